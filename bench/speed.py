#!/usr/bin/env python3
"""Time the built `fusewright` command beside the peers of peers.py.

    speed.py OUTDIR [NAME...] [--peers ort,xla] [--json FILE [--resume]]

OUTDIR holds what workloads.py exported, and NAME is a workload or a suite. Every result is
verified before it is timed. The command and the peers then take turns for several rounds, and each
keeps its lowest median. report.py turns the JSON file into a table and a chart.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import platform
import subprocess
import sys
import tempfile
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import peers
from results import PEERS, Results, Row, summary

BUILT_COMMAND = Path(__file__).resolve().parent.parent / "build/bin/fusewright"


class MeasurementError(Exception):
    """A workload has no trustworthy time."""


def call(
    args: argparse.Namespace, action: str, case: peers.Case, scratch: Path, *flags: object
) -> dict[str, Any]:
    """Run the command with a kernel cache in `scratch`, and return its statistics."""
    stats = scratch / "stats.json"
    model, inputs = case.model, case.directory / "inputs"
    words = [args.command, action, model, "--inputs", inputs, "--threads", args.threads, *flags]
    words += ["--stats", stats]
    env = {**os.environ, "FUSEWRIGHT_CACHE_DIR": str(scratch / "kernels")}
    done = subprocess.run(
        list(map(str, words)), env=env, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise MeasurementError(f"exit status {done.returncode}: {done.stderr.strip()[-300:]}")
    return dict(json.loads(stats.read_text()))


def verify(args: argparse.Namespace, case: peers.Case, scratch: Path) -> None:
    """Run twice, since an accumulator that is not cleared shows only the second time."""
    call(args, "run", case, scratch, "--outputs", scratch, "--repeat", 2)
    try:
        peers.verify(case, [np.load(scratch / f"{name}.npy") for name in case.outputs])
    except (OSError, ValueError) as error:
        raise MeasurementError(error) from None


def milliseconds(job: str, result: peers.Result) -> float:
    if "failed" in result:
        raise MeasurementError(f"{job} could not be timed: {result['failed']}")
    return float(result["ms"])


def measure(args: argparse.Namespace, case: peers.Case, scratch: Path) -> Row:
    times = dict.fromkeys(filter(case.takes, args.peers), math.inf)
    if not times:
        raise MeasurementError("none of the chosen peers runs it")
    verify(args, case, scratch)
    runs, warm_starts, ort_loads = [], [], []
    for _ in range(args.rounds):
        for peer in times:
            result = peers.spawn(peer, case, args, inductor_cache=str(scratch / "inductor"))
            times[peer] = min(times[peer], milliseconds(peer, result))
            if peer == "ort":
                ort_loads.append(1e3 * result["load_s"])
        runs.append(call(args, "bench", case, scratch, "--no-cache"))
        warm_starts.append(call(args, "run", case, scratch)["compile_ms"])
    best = min(runs, key=lambda run: run["median_ms"])
    has_floor = not args.no_floor and case.suite != "networks"
    floor = milliseconds("the floor", peers.measure_floor(case, args)) if has_floor else None
    return Row(
        case.name,
        case.suite,
        best["median_ms"],
        best["kernels"],
        compile_ms=min(run["compile_ms"] for run in runs),
        peer_ms=times,
        floor_ms=floor,
        warm_ms=min(warm_starts),
        ort_load_ms=min(ort_loads, default=None),
    )


def describe_setup(args: argparse.Namespace) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    facts = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    flags = facts.get("flags", "").split()
    vectors = "AVX-512" if "avx512f" in flags else "AVX2" if "avx2" in flags else platform.machine()
    versions = ", ".join(
        f"{PEERS[peer].title} {metadata.version(PEERS[peer].package)}" for peer in args.peers
    )
    processor = facts.get("model name", "An unnamed processor")
    return f"{processor} ({vectors}), {args.threads} threads, {args.rounds} rounds; {versions}"


def parse_arguments() -> tuple[argparse.Namespace, list[peers.Case]]:
    parser = peers.argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--command", type=Path, default=BUILT_COMMAND, help="default: the build's")
    parser.add_argument("--resume", action="store_true", help="skip what the JSON file has")
    args = parser.parse_intermixed_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if args.resume and not args.json:
        parser.error("--resume needs --json")
    if not os.access(args.command, os.X_OK):
        parser.error(f"{args.command} is not built")
    return args, peers.chosen_cases(parser, args)


def main() -> int:
    args, cases = parse_arguments()
    peers.confine(args.threads)
    try:
        results = Results(describe_setup(args), [])
    except metadata.PackageNotFoundError as error:
        sys.exit(f"{error.name} is not installed: see environment.yml, or choose --peers")
    if args.resume and args.json.exists():
        earlier = Results.load(args.json)
        if earlier.setup != results.setup:
            sys.exit(f"{args.json} was measured another way: {earlier.setup}")
        results = earlier

    failures = 0
    for case in cases:
        if any(row.name == case.name for row in results.rows):
            continue
        try:
            with tempfile.TemporaryDirectory() as scratch:
                row = measure(args, case, Path(scratch))
        except MeasurementError as error:
            print(f"FAIL {case.name}: {error}", flush=True)
            failures += 1
            continue
        print(f"{row.name:<25}{row.ms:9.3f} ms {row.gain:6.2f}x {row.best_peer}", flush=True)
        results.rows.append(row)
        if args.json:
            args.json.write_text(json.dumps(asdict(results), indent=2) + "\n")
    for suite, rows in results.suites().items():
        print(f"{suite}: {summary(rows)}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
