#!/usr/bin/env python3
"""Searches for slow kernels in what architectures.py and workloads.py exported.

    sweep.py OUTDIR [NAME...] [--threads N] [--kernels N] [--cores N]

Each model is checked against ONNX Runtime, and timed beside it. With --kernels, the kernels that
lose the most time against the roofline follow. That is the best rate of arithmetic, and of memory
traffic, that a twentieth of all the kernels reach. With --cores, each model is also compiled for
that many threads and its tasks are counted, which needs no such machine. Needs fusewright and
onnxruntime.
"""

from __future__ import annotations

import argparse
import collections
import heapq
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import peers

import fusewright

TOLERANCE = 1e-3


@dataclass(frozen=True)
class Kernel:
    """A row of `fusewright bench --profile`."""

    name: str
    microseconds: float
    share: float
    gigabytes_per_second: float
    gigaflops: float


def profile(case: peers.Case, threads: int) -> list[Kernel]:
    words = ["bench", case.model, "--inputs", case.directory / "inputs", "--threads", threads]
    command = [sys.executable, "-m", "fusewright", *map(str, words), "--profile", "--repeat", "5"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    header = next(line for line in lines if "GFLOP/s" in line)
    ends = [0, *(column.end() for column in re.finditer(r"\S+", header))]
    kernels = []
    for line in lines[lines.index(header) + 1 :]:
        number, us, share, _, rate, flops = (line[ends[i] : ends[i + 1]].strip() for i in range(6))
        if not number.isdigit():
            break
        name = f"{case.name} #{number}: {' '.join(line[ends[6] :].split())}"
        kernels.append(Kernel(name, float(us), float(share), float(rate or 0), float(flops or 0)))
    return kernels


def print_furthest_from_roofline(kernels: list[Kernel], count: int) -> None:
    memory = statistics.quantiles((k.gigabytes_per_second for k in kernels), n=20)[-1]
    arithmetic = statistics.quantiles((k.gigaflops for k in kernels), n=20)[-1]

    def efficiency(kernel: Kernel) -> float:
        return min(max(kernel.gigabytes_per_second / memory, kernel.gigaflops / arithmetic), 1)

    print(f"\nroofline: {memory:.0f} GB/s, {arithmetic:.0f} GFLOP/s")
    for kernel in sorted(kernels, key=lambda k: k.share * (efficiency(k) - 1))[:count]:
        print(
            f"{kernel.share:5.1f}% of its model, at {100 * efficiency(kernel):3.0f}% of the "
            f"roofline, {kernel.microseconds:7.0f} us  {kernel.name[:120]}"
        )


def counted_speed_up(case: peers.Case, cores: int) -> float:
    """What the chunks of each phase allow, with its work counted as its loops' iterations."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"threads": cores, "backend.dump_directory": folder}
        fusewright.Session(case.model, options=options).run(None, case.read_inputs())
        kernels = [path.read_text().split("\n\n")[0] for path in Path(folder).glob("kernel*.txt")]
    alone = together = 0.0
    for kernel in kernels:
        phases: dict[str, list[float]] = collections.defaultdict(list)
        for loop in re.split(r"^phase ", kernel, flags=re.MULTILINE)[1:]:
            chunks = int(re.findall(r"(\d+) chunks", loop)[0])
            work = sum(map(work_of, loop.split("\n  rows")[1:]))
            phases[loop.partition(":")[0]] += [work / chunks] * chunks
        for tasks in phases.values():
            busy = [0.0] * cores
            for task in tasks:
                heapq.heapreplace(busy, busy[0] + task)
            alone, together = alone + sum(tasks), together + max(busy)
    return alone / together


def work_of(stage: str) -> float:
    """A term of a sum of products counts as 1, and any other iteration as 8."""
    header = stage.partition("\n")[0]
    if product := re.search(r"product of .* over(.*)", stage):
        header = re.sub(r"(i\d+<\d+ ?){2}$", "", re.sub(r"; for.*", "", header)) + product[1]
    extents = dict(re.findall(r"(i\d+)<(\d+)", header))
    return math.prod(map(float, extents.values())) * (1 if product or "fused" in stage else 8)


def compare(case: peers.Case, threads: int, runs: int) -> float | None:
    """Prints a row, and gives the speed-up over ONNX Runtime if the result is right."""
    clock = time.process_time if threads == 1 else time.perf_counter
    model, inputs = case.model, case.read_inputs()

    def fastest(session: Any) -> float:
        times = []
        for _ in range(runs):
            start = clock()
            session.run(None, inputs)
            times.append(clock() - start)
        return min(times)

    start = clock()
    ours = fusewright.Session(model, options={"threads": threads})
    got = ours.run(None, inputs)[0]
    first, own = clock() - start, fastest(ours)
    del ours
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    peer = onnxruntime.InferenceSession(model, options)
    wanted = peer.run(None, inputs)[0]
    theirs = fastest(peer)
    error = np.abs(got - wanted).max() / np.abs(wanted).max()
    is_right = error <= TOLERANCE
    print(
        f"{case.name:<22}{1e3 * own:8.2f} /{1e3 * theirs:8.2f} ms {theirs / own:6.2f}x   "
        f"first result {first:5.2f} s{'' if is_right else f'   WRONG by {error:.0e}'}",
        flush=True,
    )
    return theirs / own if is_right else None


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("outdir", type=Path, metavar="OUTDIR")
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--runs", type=int, default=10, help="the fastest counts")
    parser.add_argument("--kernels", type=int, default=0, help="how many to list")
    parser.add_argument("--cores", type=int, default=0)
    args = parser.parse_intermixed_args()
    os.environ["FUSEWRIGHT_CACHE_DIR"] = ""
    cases = peers.named_cases(parser, args.outdir, args.names or ["networks"])

    gains = [gain for case in cases if (gain := compare(case, args.threads, args.runs))]
    if gains:
        mean = statistics.geometric_mean(gains)
        print(
            f"{mean:.2f}x ONNX Runtime (geometric mean of {len(gains)}), {min(gains):.2f}x at worst"
        )
    if args.kernels:
        kernels = [kernel for case in cases for kernel in profile(case, args.threads)]
        print_furthest_from_roofline(kernels, args.kernels)
    for case in cases if args.cores else []:
        print(f"{case.name:<22}{counted_speed_up(case, args.cores):5.1f}x on {args.cores} cores")
    return int(len(gains) < len(cases))


if __name__ == "__main__":
    sys.exit(main())
