#!/usr/bin/env python3
"""Train a small GPT and a small convolutional network with Fusewright, beside eager PyTorch.

Both start from the same weights and see the same batches. The script fails if their losses differ
by more than 1e-3 on any step, or if Fusewright runs less than 95% of the operators.
"""

from __future__ import annotations

import argparse
import copy
import sys
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Batches = Iterator[tuple[Tensor, Tensor]]

LAYERS, WIDTH, HEADS, LENGTH, VOCABULARY, SENTENCES = 4, 256, 4, 128, 4096, 8
CLASSES, IMAGES, SIDE = 10, 32, 32
TOLERANCE, LEAST_SHARE = 1e-3, 0.95


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.query_key_value = nn.Linear(WIDTH, 3 * WIDTH)
        self.project = nn.Linear(WIDTH, WIDTH)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            part.unflatten(2, (HEADS, -1)).transpose(1, 2)
            for part in self.query_key_value(self.norm(x)).split(WIDTH, dim=2)
        )
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.project(attended.transpose(1, 2).flatten(2))
        return torch.add(x, self.feed_forward(x))


class GPT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Embedding(LENGTH, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY, bias=False))

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        x = self.tokens(tokens) + self.positions(torch.arange(tokens.shape[1]))
        return functional.cross_entropy(self.head(self.blocks(x)).flatten(0, 1), targets.flatten())


def sentences() -> Batches:
    """Arithmetic sequences of tokens, so the next one can be learnt."""
    generator = torch.Generator().manual_seed(1)
    while True:
        starts = torch.randint(VOCABULARY, (SENTENCES, 1), generator=generator)
        tokens = (starts + 7 * torch.arange(LENGTH + 1)) % VOCABULARY
        yield tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()


class ConvNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def stage(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
            convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
            return [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]

        self.layers = nn.Sequential(
            *stage(3, 16),
            nn.MaxPool2d(2),
            *stage(16, 32),
            *stage(32, 64, stride=2),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(64, CLASSES),
        )

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.layers(images), labels)


def images() -> Batches:
    """A pattern for each class, under noise."""
    generator = torch.Generator().manual_seed(1)
    patterns = torch.randn(CLASSES, 3, 4, 4, generator=generator).repeat(1, 1, SIDE // 4, SIDE // 4)
    while True:
        labels = torch.randint(CLASSES, (IMAGES,), generator=generator)
        yield patterns[labels] + torch.randn(IMAGES, 3, SIDE, SIDE, generator=generator), labels


def make_step(
    model: nn.Module, backend: str | None, **optimiser_options: Any
) -> Callable[[Tensor, Tensor], float]:
    """One step of AdamW, which gives the loss. With no backend it is eager."""
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-3, **optimiser_options)
    loss_of: Callable[..., Any] = model
    update: Callable[[], Any] = optimiser.step
    if backend:
        loss_of = torch.compile(model, backend=backend)
        update = torch.compile(optimiser.step, backend=backend)

    def step(inputs: Tensor, targets: Tensor) -> float:
        optimiser.zero_grad()
        loss = loss_of(inputs, targets)
        loss.backward()
        update()
        return float(loss.detach())

    return step


def compare(model: nn.Module, batches: Batches, steps: int) -> bool:
    import fusewright.torch

    fusewright.torch.clear_report()
    eager, ours = make_step(copy.deepcopy(model), None), make_step(model, "fusewright")
    losses = torch.tensor([(eager(*batch), ours(*batch)) for batch in islice(batches, steps)])
    difference = (losses[:, 0] - losses[:, 1]).abs().max().item()
    report = fusewright.torch.report()
    print(f"{type(model).__name__}: the loss went from {losses[0, 1]:.4f} to {losses[-1, 1]:.4f}")
    print(f"Largest difference from eager in {steps} steps: {difference:.1e}\n{report}\n")
    return difference <= TOLERANCE and report.share >= LEAST_SHARE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    steps = parser.parse_args().steps
    if steps < 1:
        parser.error("--steps must be 1 or more")
    torch.manual_seed(0)
    agreed = [compare(GPT(), sentences(), steps), compare(ConvNet(), images(), steps)]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
