"""A transformer under bfloat16 autocast, with torch.compile's backend `fusewright` and eagerly.

    python bench/autocast.py [--batch 4] [--length 128] [--width 768] [--layers 2]

The two take turns, and each time is the least of the rounds.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable

import torch

import fusewright.torch


class Block(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = torch.nn.Sequential(
            torch.nn.LayerNorm(width), torch.nn.Linear(width, 3 * width)
        )
        self.mix = torch.nn.Linear(width, width)
        self.feed_forward = torch.nn.Sequential(
            torch.nn.LayerNorm(width),
            torch.nn.Linear(width, 4 * width),
            torch.nn.GELU(),
            torch.nn.Linear(4 * width, width),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.project(x).unflatten(-1, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        heads = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(heads.transpose(1, 2).flatten(2))
        result: torch.Tensor = x + self.feed_forward(x)
        return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = {"batch": 4, "length": 128, "width": 768, "layers": 2, "rounds": 15}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    torch.manual_seed(0)
    model = torch.nn.Sequential(*(Block(args.width) for _ in range(args.layers))).eval()
    x = torch.randn(args.batch, args.length, args.width)
    runners: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
        "eager": model,
        "fusewright": torch.compile(model, backend="fusewright"),
    }
    times: dict[str, list[float]] = {name: [] for name in runners}
    errors = {}
    with torch.no_grad():
        exact = model(x)
        for _ in range(args.rounds + 1):
            for name, run in runners.items():
                start = time.perf_counter()
                with torch.autocast("cpu", torch.bfloat16):
                    y = run(x)
                times[name].append(time.perf_counter() - start)
                errors[name] = float((y - exact).norm() / exact.norm())
    print(fusewright.torch.report())
    for name, each in times.items():
        print(f"{name:<12}{min(each) * 1e3:8.2f} ms, {errors[name]:.1e} from float32")
    print(f"{min(times['eager']) / min(times['fusewright']):.2f} times eager")


if __name__ == "__main__":
    main()
