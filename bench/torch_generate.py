#!/usr/bin/env python3
"""Times `generate()` of a `transformers` model with its `forward` compiled, beside eager.

Needs torch and transformers, and downloads the model. Both contestants decode greedily from the
same prompts, in turns, and must give the same tokens. No timed prompt has a length met before.
"""

from __future__ import annotations

import argparse
import statistics
import time
from typing import Any

import torch
import transformers

import fusewright.torch

WARM_UP_LENGTHS = 9, 14, 21


def generate(model: Any, prompt: torch.Tensor, tokens: int) -> tuple[torch.Tensor, float]:
    """The tokens, and the seconds that they took."""
    start = time.perf_counter()
    text = model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        min_new_tokens=tokens,
        max_new_tokens=tokens,
        do_sample=False,
        pad_token_id=0,
    )
    return text, time.perf_counter() - start


def main() -> None:
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("model", nargs="?", default="distilbert/distilgpt2")
    command.add_argument("--tokens", type=int, default=32)
    command.add_argument("--turns", type=int, default=7)
    arguments = command.parse_args()

    load = transformers.AutoModelForCausalLM.from_pretrained
    eager, ours = (load(arguments.model, dtype=torch.float32).eval() for _ in range(2))
    for parameter in eager.parameters():  # Aligned, as ours will be.
        parameter.data = parameter.data.clone()
    ours.forward = torch.compile(ours.forward, backend="fusewright")

    torch.manual_seed(0)
    lengths = [*WARM_UP_LENGTHS, *range(24, 24 + 5 * arguments.turns, 5)]
    turns = []
    for length in lengths:
        prompt = torch.randint(100, 5000, (1, length))
        (expected, theirs), (text, own) = (
            generate(m, prompt, arguments.tokens) for m in (eager, ours)
        )
        if not torch.equal(text, expected):
            raise SystemExit(f"the tokens differ from eager's, for a prompt of {length}")
        turns.append((theirs, own))

    warm_up, timed = turns[: len(WARM_UP_LENGTHS)], turns[len(WARM_UP_LENGTHS) :]
    report = fusewright.torch.report()
    print(report)
    print("programs of each graph:", *(graph.programs for graph in report.graphs))
    print(f"warming up, with tracing and compiling: {sum(own for _, own in warm_up):.1f} s")
    for name, seconds in zip(("eager", "fusewright"), zip(*timed, strict=True), strict=True):
        print(f"{name}: {1e3 * statistics.median(seconds) / arguments.tokens:.1f} ms a token")
    print(f"{statistics.median(theirs / own for theirs, own in timed):.2f} times as fast as eager")


if __name__ == "__main__":
    main()
