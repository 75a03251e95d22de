"""Generates text with a language model in ONNX form, and prints how many tokens it makes a second.

    pip install "tokenizers>=1" huggingface_hub
    python examples/generate.py FOLDER "Why is the sky blue?"
    python examples/generate.py OWNER/REPOSITORY "Why is the sky blue?" --file onnx/model_q4.onnx

The folder, or the repository on Hugging Face, holds the model and its `tokenizer.json`. The model
may come from ONNX Runtime GenAI's builder or from Optimum, and may be quantised or not.
"""

from __future__ import annotations

import argparse
import glob
import json
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

import fusewright

CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
ENDS = ("<|im_end|>", "<|endoftext|>", "</s>")
CACHE_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


def folder_of(model: str, file: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import snapshot_download

    # The pattern takes in the model's external data.
    patterns = [glob.escape(file) + "*", "tokenizer.json", "*genai_config.json"]
    return Path(snapshot_download(model, allow_patterns=patterns))


def open_session(path: Path, bits: int | None) -> fusewright.Session:
    if bits is None:
        return fusewright.Session(path)
    edit = f"insert: [{{pass: {{quantise_weights: {{bits: {bits}}}}}, after: expander}}]"
    return fusewright.Session(path, fusewright.Pipeline.parse(f"extends: cpu\n{edit}"))


def empty_cache(session: fusewright.Session, folder: Path) -> dict[str, NDArray[Any]]:
    """Each layer's keys and values are [batch, heads, tokens, size]."""
    cache = {}
    for port in session.get_inputs():
        if port.name.startswith("past_key_values"):
            _, heads, _, size = port.shape
            if not isinstance(size, int):  # GenAI's builder leaves it free.
                settings = json.loads((folder / "genai_config.json").read_text())
                size = settings["model"]["decoder"]["head_size"]
            cache[port.name] = np.zeros((1, int(heads or 0), 0, size), CACHE_TYPES[port.type])
    return cache


def generate(
    session: fusewright.Session, cache: dict[str, NDArray[Any]], prompt: Sequence[int]
) -> Iterator[int]:
    """The likeliest next token, again and again."""
    names = [port.name for port in session.get_inputs()]
    outputs = ["logits", *(name.replace("past_key_values", "present") for name in cache)]
    tokens, seen = list(prompt), 0
    while True:
        feeds = cache | {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, seen + len(tokens)), np.int64),
            "position_ids": seen + np.arange(len(tokens))[None],
        }
        logits, *present = session.run(outputs, {name: feeds[name] for name in names})
        cache = dict(zip(cache, present, strict=True))
        seen += len(tokens)
        tokens = [int(logits[0, -1].argmax())]
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="a folder, or a repository on Hugging Face")
    parser.add_argument("prompt")
    parser.add_argument("--file", default="model.onnx", help="the model's name there")
    parser.add_argument("--tokens", type=int, default=128, help="the most to generate")
    parser.add_argument("--quantise", type=int, choices=[4, 8], help="round float weights to these")
    args = parser.parse_args()

    folder = folder_of(args.model, args.file)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    is_chat = tokenizer.token_to_id("<|im_start|>") is not None
    prompt = tokenizer.encode(CHAT.format(args.prompt) if is_chat else args.prompt).ids
    if not prompt:
        parser.error("the prompt is empty")
    ends = {tokenizer.token_to_id(end) for end in ENDS}

    path = folder / args.file
    session = open_session(path, args.quantise)
    stream, times = tokenizer.decode_stream(), []
    for token in islice(generate(session, empty_cache(session, path.parent), prompt), args.tokens):
        times.append(time.perf_counter())
        if token in ends:
            break
        print(stream.step(token) or "", end="", flush=True)
    print()
    # The first token waits for the program of prompts, and the second for that of single tokens.
    if len(times) > 2:
        print(f"\n{(len(times) - 2) / (times[-1] - times[1]):.1f} tokens a second")


if __name__ == "__main__":
    main()
