#!/usr/bin/env python3
"""Time a training step of the GPT in examples/train.py: eager, Inductor and Fusewright.

Each contestant lives in a process of its own, and they take turns. docs/pytorch.md has the method.
"""

from __future__ import annotations

import argparse
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from peers import ALLOCATORS

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/train.py"
CONTESTANTS: dict[str, tuple[str | None, dict[str, bool]]] = {
    "eager": (None, {}),
    "eager-foreach": (None, {"foreach": True}),
    "eager-fused": (None, {"fused": True}),
    "inductor": ("inductor", {}),
    "fusewright": ("fusewright", {}),
}
"""The backend, and the options of AdamW."""

WARM_UP_STEPS = 3
LOSS_TOLERANCE = 1e-3
SETTLE_SECONDS = 0.25
"""Long enough for the OpenMP threads of the last contestant to stop spinning."""


def serve(name: str, threads: int) -> None:
    """For each count on the standard input, takes that many steps and prints what they took."""
    import torch

    example = runpy.run_path(str(EXAMPLE))
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    backend, options = CONTESTANTS[name]
    model, batches = example["GPT"](), example["sentences"]()
    step = example["make_step"](model, backend, **options)
    for line in sys.stdin:
        measured = []
        for _ in range(int(line)):
            batch = next(batches)
            start = time.perf_counter()
            loss = step(*batch)
            measured.append((time.perf_counter() - start, loss))
        print(json.dumps(measured), flush=True)


class Contestant:
    def __init__(self, name: str, threads: int, caches: Path, allocator: str) -> None:
        self.name = name
        self.seconds: list[float] = []
        self.losses: list[float] = []
        (caches / "tmp").mkdir(parents=True, exist_ok=True)
        environment = {
            **os.environ,
            **ALLOCATORS[allocator],
            "TORCHINDUCTOR_CACHE_DIR": str(caches / "inductor"),
            "FUSEWRIGHT_CACHE_DIR": str(caches / "fusewright"),
            "TMPDIR": str(caches / "tmp"),  # Inductor keeps its precompiled headers here.
            "CCACHE_DISABLE": "1",
        }
        self._process = subprocess.Popen(
            [sys.executable, __file__, "--serve", name, "--threads", str(threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            text=True,
        )
        self.first_step = self._take(1)[0]
        self._take(WARM_UP_STEPS)

    def _take(self, steps: int) -> list[float]:
        assert self._process.stdin and self._process.stdout
        time.sleep(SETTLE_SECONDS)
        print(steps, file=self._process.stdin, flush=True)
        reply = self._process.stdout.readline()
        if not reply:
            sys.exit(f"{self.name} failed")
        measured = json.loads(reply)
        self.losses += [loss for _, loss in measured]
        return [seconds for seconds, _ in measured]

    def take_turn(self, steps: int) -> None:
        self.seconds += self._take(1 + steps)[1:]  # The first one refills the processor's caches.

    def stop(self) -> None:
        self._process.communicate()

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def show(contestants: list[Contestant]) -> bool:
    """Prints the table and the ratios. False if the contestants' losses disagree."""
    print("| | Step, ms | Fastest, ms | First step, s | Largest loss difference |")
    print("|---|--:|--:|--:|--:|")
    differences = []
    for each in contestants:
        pairs = zip(each.losses, contestants[0].losses, strict=True)
        own = [abs(loss - reference) for loss, reference in pairs]
        differences += own
        times = f"{each.median * 1e3:.1f} | {min(each.seconds) * 1e3:.1f} | {each.first_step:.1f}"
        print(f"| {each.name} | {times} | {max(own):.0e} |")

    peers = {each.name: each for each in contestants}
    ours = peers.pop("fusewright", None)
    if ours and peers:
        best = min(peers.values(), key=lambda each: each.median)
        print(f"\nStep: {best.median / ours.median:.2f} times as fast as {best.name}")
    if ours and "inductor" in peers:
        print(f"First step: {peers['inductor'].first_step / ours.first_step:.1f} times sooner")
    return all(difference <= LOSS_TOLERANCE for difference in differences)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse_arguments() -> Any:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=positive, default=20, help="turns of each contestant")
    parser.add_argument("--steps", type=positive, default=5, help="timed steps in each turn")
    parser.add_argument("--caches", type=Path, help="keep caches here: first steps are not cold")
    parser.add_argument("--allocator", choices=ALLOCATORS, default="tuned", help="see peers.py")
    parser.add_argument("--serve", choices=CONTESTANTS, help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    if arguments.serve:
        serve(arguments.serve, arguments.threads)
        return 0
    with tempfile.TemporaryDirectory() as empty:
        caches = (arguments.caches or Path(empty)).absolute()
        contestants = [
            Contestant(name, arguments.threads, caches / name, arguments.allocator)
            for name in arguments.only
        ]
        for _ in range(arguments.rounds):
            for contestant in contestants:
                contestant.take_turn(arguments.steps)
        for contestant in contestants:
            contestant.stop()
    if not show(contestants):
        sys.exit(f"the losses differ by more than {LOSS_TOLERANCE}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
