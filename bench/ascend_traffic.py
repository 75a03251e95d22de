#!/usr/bin/env python3
"""Print the table of global-memory traffic on the simulated Ascend.

    bench/ascend_traffic.py DIR    where bench/workloads.py exported the models to DIR

The exit status is 1 if our total is ever above the reference's, or not 25% below it on average.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

BENCH = Path(__file__).resolve().parent
PIPELINES = {
    "unfused": ["--pipeline", "ascend-reference", "--disable-pass", "ub_pattern_fusion"],
    "reference": ["--pipeline", "ascend-reference"],
    "ours": ["--pipeline", "ascend"],
}


def measure(command: str, model: Path, flags: list[str]) -> dict[str, int]:
    with tempfile.TemporaryDirectory() as folder:
        stats = Path(folder) / "stats.json"
        words = [command, "run", str(model), "--stats", str(stats), *flags]
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
        return dict(json.loads(stats.read_text()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--command", default=str(BENCH.parent / "build/bin/fusewright"))
    args = parser.parse_args()
    models = {n: args.dir / n / "model.onnx" for n in ("resnet50", "mobilenet_v2", "minilm_l6")}
    models["training step"] = BENCH / "conv_bn_relu_step.fwir"

    print("| Workload | Fusion | Kernels | Weights, MB | Activations, MB | Total, MB |")
    print("|---|---|--:|--:|--:|--:|")
    ratios = []
    for name, model in models.items():
        totals = {}
        for pipeline, flags in PIPELINES.items():
            stats = measure(args.command, model, flags)
            total = totals[pipeline] = stats["global_memory_bytes"] / 1e6
            weights = stats["global_memory_weight_bytes"] / 1e6
            sizes = f"{weights:.1f} | {total - weights:.1f} | {total:.1f}"
            print(f"| {name} | {pipeline} | {stats['kernels']} | {sizes} |", flush=True)
        ratios.append(totals["ours"] / totals["reference"])
    mean = statistics.geometric_mean(ratios)
    print(f"\nOurs is {1 - mean:.1%} below the reference in geometric mean.")
    return 0 if max(ratios) <= 1 and mean <= 0.75 else 1


if __name__ == "__main__":
    sys.exit(main())
