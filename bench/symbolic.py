#!/usr/bin/env python3
"""What free extents cost: each model at its own size, symbolic beside pinned.

    workloads.py export OUTDIR models --free
    symbolic.py OUTDIR [NAME...] [--threads N] [--turns N]

Both programs come from one file, are verified, and are timed in turns. Needs fusewright.
"""

from __future__ import annotations

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
import peers

import fusewright

TURN_SECONDS = 0.1


def fastest_run(session: fusewright.Session, inputs: dict[str, np.ndarray]) -> float:
    times: list[float] = []
    while len(times) < 2 or sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        session.run(None, inputs)
        times.append(time.perf_counter() - start)
    return min(times)


def compare(case: peers.Case, threads: int, turns: int) -> float:
    """Prints a row, and gives the symbolic program's time over the pinned one's."""
    model, inputs = case.directory / "free.onnx", case.read_inputs()
    sessions = [
        fusewright.Session(model, options={"threads": threads, "pin_shapes": is_pinned})
        for is_pinned in (False, True)
    ]
    for session in sessions:
        peers.verify(case, session.run(None, inputs))
    times = [[fastest_run(session, inputs) for session in sessions] for _ in range(turns)]
    symbolic, pinned = np.median(times, axis=0)
    ratio = statistics.median(own / other for own, other in times)
    print(f"{case.name:<16}{1e3 * symbolic:8.2f} /{1e3 * pinned:8.2f} ms {ratio:6.3f}", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("outdir", type=Path, metavar="OUTDIR")
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=15)
    args = parser.parse_intermixed_args()
    models = [args.outdir / name / "free.onnx" for name in args.names]
    models = models or sorted(args.outdir.glob("*/free.onnx"))
    if not models or not all(model.exists() for model in models):
        parser.error(f"export the models into {args.outdir} first, with workloads.py and --free")

    ratios = [compare(peers.Case.load(model.parent), args.threads, args.turns) for model in models]
    mean = statistics.geometric_mean(ratios)
    print(f"symbolic over pinned: {mean:.3f} in geometric mean, {max(ratios):.3f} at worst")


if __name__ == "__main__":
    main()
