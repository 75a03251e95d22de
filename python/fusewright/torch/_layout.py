"""Between PyTorch's strided tensors and Fusewright's dense, row-major values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from ._tensor import Builder, Tensor


def example(value: Any) -> Any:
    """A number as it was when the graph was traced, or None if it depends on data."""
    return value.node.hint if isinstance(value, torch.SymInt | torch.SymBool) else value


def example_layout(traced: torch.Tensor) -> tuple[list[int], list[int]]:
    return [example(n) for n in traced.shape], [example(n) for n in traced.stride()]


def memory_order(strides: Sequence[int]) -> list[int]:
    """The axes from the outermost in memory to the innermost."""
    return sorted(range(len(strides)), key=lambda axis: -strides[axis])


def dense_strides(shape: Sequence[int], order: Sequence[int]) -> list[int]:
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return strides


def is_dense(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether the elements fill their memory, in some order of the axes."""
    dense = dense_strides(shape, memory_order(strides))
    return 0 in shape or all(
        n == 1 or a == b for n, a, b in zip(shape, strides, dense, strict=True)
    )


def in_memory_order(x: Tensor, strides: Sequence[int]) -> Tensor:
    """The value whose row-major elements are the memory of `x` laid out with dense `strides`."""
    return x.permute(_moving_order(x.shape, strides))


def _moving_order(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    """As `memory_order`, but axes of one element stay where they are."""
    moving = iter(axis for axis in memory_order(strides) if shape[axis] != 1)
    return [axis if extent == 1 else next(moving) for axis, extent in enumerate(shape)]


def strided_input(
    builder: Builder, name: str, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """Reads a tensor where it lies. Gives the input that is its memory, and the tensor."""
    stored = [extent if stride else 1 for extent, stride in zip(shape, strides, strict=True)]
    order = _moving_order(stored, strides)
    arranged = [stored[axis] for axis in order]
    if is_dense(stored, strides):
        memory = view = builder.input(name, dtype, arranged)
    else:
        steps = [(stored[axis], strides[axis]) for axis in order if stored[axis] > 1]
        span = 1 + sum((extent - 1) * stride for extent, stride in steps)
        memory = view = builder.input(name, dtype, [span])
        for extent, stride in steps:  # Each axis is a row of windows over those inside it.
            span -= (extent - 1) * stride
            view = view.windows([span], [stride])
    return memory, view.reshape(arranged).unpermute(order).expand(shape)
