"""Measure fusewright.Session beside ONNX Runtime: the cost of a call, and MiniLM on real sentences.

    session.py call
    session.py sentences minilm.onnx tokenizer.json

The second needs `tokenizers` 0.23, and the two files of Xenova/all-MiniLM-L6-v2.
"""

from __future__ import annotations

import argparse
import random
import re
import statistics
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnx.parser
import onnxruntime

import fusewright

SENTENCES = 200
LONGEST = 256


def sum_model(inputs: int) -> bytes:
    """So little work that a run is all overhead."""
    names = [f"x{i}" for i in range(inputs)]
    ports = ", ".join(f"float[1, n] {name}" for name in names)
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 18]>'
        f"sum ({ports}) => (float[1, n] y) {{ y = Sum({', '.join(names)}) }}"
    )
    return bytes(model.SerializeToString())


def microseconds_a_call(session: Any, feeds: dict[str, Any], calls: int = 2000) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        session.run(None, feeds)
    return (time.perf_counter() - start) / calls * 1e6


def measure_calls() -> None:
    print("inputs  Fusewright  ONNX Runtime  (a whole call, median)")
    for inputs in 1, 3, 10:
        model = sum_model(inputs)
        feeds = {f"x{i}": np.ones((1, 8), np.float32) for i in range(inputs)}
        sessions = fusewright.Session(model), onnxruntime.InferenceSession(model)
        rounds = [[microseconds_a_call(each, feeds) for each in sessions] for _ in range(21)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        print(f"{inputs:6}  {ours:7.2f} us  {theirs:9.2f} us")


def tokenised_sentences(tokenizer_file: Path) -> list[dict[str, Any]]:
    """Prose from Python's own manual: mostly one sentence, and now and then several in a row."""
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_file))
    tokenizer.no_padding()
    tokenizer.enable_truncation(LONGEST)
    prose = re.findall(r"[A-Z][a-z][\w ,;()'-]{10,}\.", " ".join(" ".join(topics.values()).split()))
    chooser = random.Random(0)
    all_feeds = []
    for start in chooser.sample(range(len(prose)), SENTENCES):
        passage = " ".join(prose[start : start + chooser.choice([1, 1, 1, 2, 4, 8])])
        ids = np.array([tokenizer.encode(passage).ids], np.int64)
        all_feeds.append(
            {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        )
    return all_feeds


def resident_mib() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 >> 20


def summary(seconds: list[float]) -> str:
    median, late, worst = np.percentile(seconds, [50, 95, 100]) * 1e3
    return f"median {median:.0f} ms, 95% {late:.0f} ms, worst {worst:.0f} ms"


def measure_sentences(model: Path, tokenizer_file: Path, rounds: int) -> None:
    all_feeds = tokenised_sentences(tokenizer_file)
    lengths = [feeds["input_ids"].size for feeds in all_feeds]
    print(f"{len(lengths)} texts in {len(set(lengths))} lengths, {min(lengths)} to {max(lengths)}")
    unseen: dict[int, float] = {}
    again: list[float] = []
    results: list[Any] = [None] * len(all_feeds)
    resident = [resident_mib()]
    with tempfile.TemporaryDirectory() as cold_cache:
        start = time.perf_counter()
        session = fusewright.Session(model, options={"cache_directory": cold_cache})
        print(f"opening: {(time.perf_counter() - start) * 1e3:.0f} ms")
        for step in range(rounds * len(all_feeds)):
            index = step % len(all_feeds)
            start = time.perf_counter()
            (hidden,) = session.run(None, all_feeds[index])
            seconds = time.perf_counter() - start
            if lengths[index] in unseen:
                again.append(seconds)
            unseen.setdefault(lengths[index], seconds)
            results[index] = hidden if step == index else results[index]
            if step == 0 or step % 50 == 49:
                resident.append(resident_mib())

    first, *later = unseen.values()
    print(f"the first length, which loads LLVM and packs the weights: {first * 1e3:.0f} ms")
    print(f"another unseen length, compiled and run: {summary(later)}")
    print(f"a length seen before: {summary(again)}")
    kept = sum(result.nbytes for result in results) >> 20
    print(f"resident MiB at the start, after 1 text, and after each 50: {resident}")
    print(f"  of which {kept} MiB are the results, kept for the comparison")
    peer = onnxruntime.InferenceSession(model)
    errors = [
        abs(peer.run(None, feeds)[0] - result).max()
        for feeds, result in zip(all_feeds, results, strict=True)
    ]
    print(f"largest difference from ONNX Runtime: {np.max(errors):.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("call")
    sentences = commands.add_parser("sentences")
    sentences.add_argument("model", type=Path)
    sentences.add_argument("tokenizer", type=Path)
    sentences.add_argument("--rounds", type=int, default=1, help="passes over the sentences")
    args = parser.parse_args()
    if args.command == "call":
        measure_calls()
    else:
        measure_sentences(args.model, args.tokenizer, args.rounds)


if __name__ == "__main__":
    main()
