#!/usr/bin/env python3
"""Times the compiler on seeded random graphs of N nodes, and of ten times that.

Each node reads the one before it, and most also read another: a recent one, or with the chance
`far`, any earlier one. Such edges keep many values alive, and make most merges a cycle. It fails
if ten times the nodes take more than 12 times as long.
"""

from __future__ import annotations

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

BUILT_COMMAND = Path(__file__).resolve().parent.parent / "build/bin/fusewright"
LIMIT = 12
RECENT = 8
# The chances of a far edge, a reduction and a matrix product.
MIXTURES = {
    "pointwise": (0.1, 0.0, 0.0),
    "reductions": (0.1, 0.05, 0.0),
    "products": (0.1, 0.05, 0.03),
    "tangled": (0.9, 0.05, 0.03),
}


def drawn_graph(nodes: int, far: float, reductions: float, products: float) -> str:
    draw = random.Random(1)
    lines = ["fwir 1", "input v0: float32[32, 32]"]
    for node in range(1, nodes + 1):
        last = f"v{node - 1}"
        other = f"v{draw.randrange(0 if draw.random() < far else max(node - RECENT, 0), node)}"
        kind = draw.random()
        if kind < reductions:
            lines.append(f"r{node} = Reduce({last}) {{kind: max, axes: [1], keep_dims: true}}")
            formula = f"Sub({other}, r{node})"
        elif kind < reductions + products:
            formula = f"MatMul({last}, {other})"
        elif kind < 0.3:
            formula = f"{draw.choice(['Abs', 'Neg', 'Tanh'])}({last})"
        else:
            formula = f"{draw.choice(['Add', 'Mul', 'Sub', 'Max'])}({last}, {other})"
        lines.append(f"v{node} = {formula}")
    return "\n".join([*lines, f"output v{nodes}", ""])


def compile_graph(command: Path, graph: str) -> tuple[float, int]:
    """The processor's seconds, which other work on the machine hardly changes, and the kernels."""
    with tempfile.TemporaryDirectory() as scratch:
        model, stats = Path(scratch, "graph.fwir"), Path(scratch, "stats.json")
        model.write_text(graph)
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        words = [command, "run", model, "--no-cache", "--threads", "1", "--stats", stats]
        subprocess.run(list(map(str, words)), check=True, stdout=subprocess.DEVNULL)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        return seconds, json.loads(stats.read_text())["kernels"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=500, help="default: %(default)s")
    parser.add_argument("--command", type=Path, default=BUILT_COMMAND, help="default: the build's")
    args = parser.parse_args()
    worst = 0.0
    for name, chances in MIXTURES.items():
        (small, few), (large, many) = (
            compile_graph(args.command, drawn_graph(nodes, *chances))
            for nodes in (args.nodes, 10 * args.nodes)
        )
        worst = max(worst, large / small)
        print(
            f"{name:<12}{small:6.2f} s -> {large:6.2f} s ({large / small:4.1f} times), "
            f"{few} -> {many} kernels",
            flush=True,
        )
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
