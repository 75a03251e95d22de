#!/usr/bin/env python3
"""Measure how much busy neighbours slow a session down, beside ONNX Runtime.

    busy.py WORKLOAD... [--baseline BUILD]

A WORKLOAD is a folder that workloads.py exported. Each contestant has a process of its own, with
default options. They take turns, first alone and then beside one spinning process for each core.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

BUILD = Path(__file__).resolve().parent.parent / "build"
SETTLING_SECONDS = 0.1
"""Long enough for the threads of the last contestant to stop spinning."""


def serve(module: str, workload: Path) -> None:
    """For each line that gives a number of seconds, run for so long and print the mean time."""
    library = __import__(module)
    opener = library.Session if module == "fusewright" else library.InferenceSession
    session = opener(str(workload / "model.onnx"))
    feeds = {file.stem: np.load(file) for file in (workload / "inputs").glob("*.npy")}
    for line in sys.stdin:
        session.run(None, feeds)
        start, runs = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < float(line) or runs == 0:
            session.run(None, feeds)
            runs += 1
        print(elapsed / runs, flush=True)


@contextmanager
def child(words: list[str], env: dict[str, str] | None = None) -> Iterator[subprocess.Popen[str]]:
    pipe = subprocess.PIPE
    command = [sys.executable, *words]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env) as process:
        try:
            yield process
        finally:
            process.kill()


def milliseconds(contestant: subprocess.Popen[str], seconds: float) -> float:
    assert contestant.stdin is not None and contestant.stdout is not None
    time.sleep(SETTLING_SECONDS)
    print(seconds, file=contestant.stdin, flush=True)
    return 1e3 * float(contestant.stdout.readline())


def take_turns(
    contestants: dict[str, subprocess.Popen[str]], rounds: int, seconds: float
) -> dict[str, float]:
    times = [[milliseconds(each, seconds) for each in contestants.values()] for _ in range(rounds)]
    return dict(zip(contestants, map(statistics.median, zip(*times, strict=True)), strict=True))


def measure(workload: Path, args: argparse.Namespace) -> None:
    entries = {"Fusewright": ("fusewright", BUILD), "ONNX Runtime": ("onnxruntime", BUILD)}
    if args.baseline:
        entries["baseline"] = ("fusewright", args.baseline)
    with ExitStack() as stack:
        contestants = {}
        for name, (module, build) in entries.items():
            env = {**os.environ, "PYTHONPATH": str(build / "python")}
            words = [__file__, str(workload), "--serve", module]
            contestants[name] = stack.enter_context(child(words, env))
        take_turns(contestants, 1, 0)
        idle = take_turns(contestants, args.rounds, args.seconds)
        for _ in os.sched_getaffinity(0):
            stack.enter_context(child(["-c", "while True: pass"]))
        busy = take_turns(contestants, args.rounds, args.seconds)
    for name in entries:
        times = f"{idle[name]:.3f} | {busy[name]:.3f} | {busy[name] / idle[name]:.2f}"
        print(f"| {workload.name} | {name} | {times} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("workloads", nargs="+", type=Path)
    parser.add_argument("--baseline", type=Path, help="another build folder to take part")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="the length of a turn")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        serve(args.serve, args.workloads[0])
        return
    print("| Workload | Runtime | Idle, ms | Busy, ms | Slowdown |\n|---|---|--:|--:|--:|")
    for workload in args.workloads:
        measure(workload, args)


if __name__ == "__main__":
    main()
