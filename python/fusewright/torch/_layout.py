"""Between PyTorch's strided tensors and Fusewright's dense, row-major values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from .._extents import Size
from ._tensor import Tensor


def example(value: Any) -> Any:
    """A number as it was when the graph was traced, or None if it depends on data."""
    return value.node.hint if isinstance(value, torch.SymInt | torch.SymBool) else value


def example_layout(traced: torch.Tensor) -> tuple[list[int], list[int]]:
    return [example(n) for n in traced.shape], [example(n) for n in traced.stride()]


def memory_order(strides: Sequence[Size]) -> list[int]:
    """The axes from the outermost in memory to the innermost."""
    return sorted(range(len(strides)), key=lambda axis: -strides[axis])


def dense_strides(shape: Sequence[Size], order: Sequence[int]) -> list[Size]:
    strides: list[Size] = [0] * len(shape)
    step: Size = 1
    for axis in reversed(order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return strides


def is_dense(shape: Sequence[Size], strides: Sequence[Size]) -> bool:
    """Whether the elements fill their memory, in some order of the axes."""
    return _has_order(shape, strides, memory_order(strides))


def is_row_major(shape: Sequence[Size], strides: Sequence[Size]) -> bool:
    return _has_order(shape, strides, range(len(shape)))


def _has_order(shape: Sequence[Size], strides: Sequence[Size], order: Sequence[int]) -> bool:
    dense = dense_strides(shape, order)
    return 0 in shape or all(
        n == 1 or a == b for n, a, b in zip(shape, strides, dense, strict=True)
    )


def in_memory_order(x: Tensor, strides: Sequence[Size]) -> Tensor:
    """The value whose row-major elements are the memory of `x` laid out with dense `strides`."""
    return x.permute(_moving_order(x.shape, strides))


def _moving_order(shape: Sequence[Size], strides: Sequence[Size]) -> list[int]:
    """As `memory_order`, but axes of one element stay where they are."""
    moving = iter(axis for axis in memory_order(strides) if shape[axis] != 1)
    return [axis if extent == 1 else next(moving) for axis, extent in enumerate(shape)]


def from_memory_order(memory: Tensor, shape: Sequence[Size], strides: Sequence[Size]) -> Tensor:
    """The tensor of that shape and any strides whose elements are `memory`, from first to last."""
    stored = _stored_shape(shape, strides)
    order = _moving_order(stored, strides)
    if not is_dense(stored, strides):
        for count, stride in _runs(stored, strides, order):
            memory = _rows(memory, count, stride)
    return memory.reshape([stored[axis] for axis in order]).unpermute(order).expand(shape)


def _runs(
    shape: Sequence[Size], strides: Sequence[Size], order: Sequence[int]
) -> list[tuple[Size, Size]]:
    """The count and the stride of each axis, outermost first. Those with no gap between are one."""
    runs: list[tuple[Size, Size]] = []
    for axis in order:
        count, stride = shape[axis], strides[axis]
        if runs and count > 1 and runs[-1][1] == count * stride:
            runs[-1] = runs[-1][0] * count, stride
        elif count > 1:
            runs.append((count, stride))
    return runs


def _rows(memory: Tensor, count: Size, stride: Size) -> Tensor:
    """Splits the last axis into `count` rows that start `stride` apart, and reach its end."""
    width = memory.shape[-1] - (count - 1) * stride
    if isinstance(stride, int) or width > stride:
        return memory.windows([width], [stride])
    # Window would pin its stride.
    whole = memory.pad([0], [stride - width]).reshape([*memory.shape[:-1], count, stride])
    return whole.narrow(-1, 0, width)


def _stored_shape(shape: Sequence[Size], strides: Sequence[Size]) -> list[Size]:
    return [extent if stride else 1 for extent, stride in zip(shape, strides, strict=True)]


def span(shape: Sequence[Size], strides: Sequence[Size]) -> Size:
    """The elements in memory from a tensor's first to its last."""
    return 1 + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))


def memory_shape(shape: Sequence[Size], strides: Sequence[Size]) -> list[Size]:
    """The shape of the input through which a tensor is read where it lies."""
    stored = _stored_shape(shape, strides)
    if is_dense(stored, strides):
        return [stored[axis] for axis in _moving_order(stored, strides)]
    return [span(shape, strides)]


def promised_strides(traced: torch.Tensor, shape: Sequence[Size]) -> Sequence[Size]:
    """Dense strides for `shape`, with the axes in the order that the traced tensor has them."""
    traced_shape, strides = example_layout(traced)
    if (
        all(isinstance(n, int) for n in shape)
        and traced_shape == list(shape)
        and is_dense(shape, strides)
    ):
        return strides
    # Of two axes with one stride, one has a single element, and is the inner one.
    order = sorted(range(len(shape)), key=lambda axis: (-strides[axis], -traced_shape[axis]))
    return dense_strides(shape, order)


def has_gaps(traced: torch.Tensor) -> bool:
    """Whether the tensor is anything but dense, at the start of its storage."""
    return not is_dense(*example_layout(traced)) or example(traced.storage_offset()) != 0
