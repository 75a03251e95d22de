"""What `quantise_weights` does to a float language model: its time, memory and perplexity.

    python bench/quantised_weights.py FOLDER TEXT_FILE

The folder holds `model.onnx`, as Optimum exports it with a past, and `tokenizer.json`. Each setting
runs in a process of its own. It needs `tokenizers` 1.0.
"""

from __future__ import annotations

import argparse
import multiprocessing
import statistics
import time
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import fusewright

SETTINGS = {
    "float32": None,
    "8 bits": "{bits: 8}",
    "4 bits": "{bits: 4}",
}
PROMPT, GENERATED, SCORED, CHUNK = 32, 64, 1024, 64


class Decoder:
    def __init__(self, model: Path, options: str | None) -> None:
        edit = f"insert: [{{pass: {{quantise_weights: {options}}}, after: expander}}]"
        pipeline = fusewright.Pipeline.parse(f"extends: cpu\n{edit if options else ''}")
        self.session = fusewright.Session(model, pipeline)
        self.forget()

    def forget(self) -> None:
        self.seen = 0
        self.cache = {
            port.name: np.zeros(
                (1, int(port.shape[1] or 0), 0, int(port.shape[3] or 0)), np.float32
            )
            for port in self.session.get_inputs()
            if port.name.startswith("past_key_values")
        }

    def logits(self, tokens: list[int]) -> np.typing.NDArray[np.float32]:
        feeds = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, self.seen + len(tokens)), np.int64),
            "position_ids": self.seen + np.arange(len(tokens))[None],
        }
        names = ["logits", *(name.replace("past_key_values", "present") for name in self.cache)]
        logits, *present = self.session.run(names, self.cache | feeds)
        self.cache = dict(zip(self.cache, present, strict=True))
        self.seen += len(tokens)
        return np.asarray(logits[0])


def perplexity(decoder: Decoder, tokens: list[int]) -> float:
    decoder.forget()
    surprise = 0.0
    for start in range(0, SCORED, CHUNK):
        logits = decoder.logits(tokens[start : start + CHUNK])
        logits -= logits.max(1, keepdims=True)
        actual = logits[np.arange(CHUNK), tokens[start + 1 : start + CHUNK + 1]]
        surprise += float((np.log(np.exp(logits).sum(1)) - actual).sum())
    return float(np.exp(surprise / SCORED))


def measure(name: str, args: argparse.Namespace, tokens: list[int]) -> None:
    decoder = Decoder(args.folder / "model.onnx", SETTINGS[name])
    decoder.logits(tokens[:PROMPT])
    times = []
    for token in tokens[PROMPT : PROMPT + GENERATED]:
        start = time.perf_counter()
        decoder.logits([token])
        times.append(time.perf_counter() - start)
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    figures = f"{1e3 * statistics.median(times):.1f} | {peak:.0f}"
    print(f"| {name} | {figures} | {perplexity(decoder, tokens):.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--only", choices=SETTINGS, action="append")
    args = parser.parse_args()
    tokenizer = Tokenizer.from_file(str(args.folder / "tokenizer.json")).compile()
    tokens = tokenizer.encode(" ".join(args.text.read_text().split())).ids
    if len(tokens) <= SCORED:
        parser.error(f"the text has {len(tokens)} tokens, and more than {SCORED} are needed")

    print(
        "| Weights | A token, ms | Peak memory, MiB | Perplexity |\n|---|--:|--:|--:|", flush=True
    )
    for name in args.only or SETTINGS:
        process = multiprocessing.get_context("spawn").Process(
            target=measure, args=(name, args, tokens)
        )
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(f"{name} failed")


if __name__ == "__main__":
    main()
