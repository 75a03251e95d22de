"""`as_strided`, which sees a tensor's memory. Pooling with channels last produces it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._extents import Size
from .._layout import from_memory_order, has_gaps, in_memory_order, is_dense, promised_strides, span
from .._strides import is_view
from .._tensor import Tensor, concat, require
from .table import Call, lowers


def _memory(call: Call, x: Tensor, end: Size, offset: Size | None) -> tuple[Tensor, Sequence[Size]]:
    """The elements of `x` as PyTorch stores them, which must reach `end`, and its strides."""
    source: Any = call.node.args[0]
    traced = source.meta["val"]
    require(not has_gaps(traced) and end <= x.size, "it reaches memory outside its input")
    while is_view(source):
        source = source.args[0]
    is_relative = offset is None or source.op == "call_function"
    require(is_relative, "its offset counts from the start of an argument's storage")
    strides = promised_strides(traced, x.shape)
    return in_memory_order(x, strides).flatten(), strides


@lowers("as_strided")
def as_strided(
    call: Call, x: Tensor, shape: Sequence[Size], strides: Sequence[Size], offset: int | None = None
) -> Tensor:
    require(0 not in shape, "the result is empty")
    start, count = offset or 0, span(shape, strides)
    memory, _ = _memory(call, x, start + count, offset)
    return from_memory_order(memory.narrow(0, start, count), shape, strides)


@lowers("as_strided_scatter")
def as_strided_scatter(
    call: Call,
    x: Tensor,
    source: Tensor,
    shape: Sequence[Size],
    strides: Sequence[Size],
    offset: int | None = None,
) -> Tensor:
    require(source.size and is_dense(shape, strides), "it writes with gaps")
    start = offset or 0
    end = start + source.size
    memory, own_strides = _memory(call, x, end, offset)
    written = in_memory_order(x.like(source), strides).flatten()
    pieces = [memory.narrow(0, 0, start), written, memory.narrow(0, end, x.size - end)]
    return from_memory_order(concat(pieces, 0), x.shape, own_strides)
