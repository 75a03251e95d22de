"""Views, joins, padding, and writes into slices."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import torch

from ..._extents import Size, slice_bounds
from .._tensor import Operand, Tensor, concat, require
from .table import Call, lowers


@lowers("alias detach lift_fresh prims.view_of")
def alias(call: Call, x: Tensor) -> Tensor:
    return x


@lowers("view.default _unsafe_view view_copy.default")
def view(call: Call, x: Tensor, shape: Sequence[Size]) -> Tensor:
    return x.reshape(shape)


@lowers("unsqueeze unsqueeze_copy")
def unsqueeze(call: Call, x: Tensor, dim: int) -> Tensor:
    return x.unsqueeze(dim)


@lowers("squeeze squeeze_copy")
def squeeze(call: Call, x: Tensor, dims: int | Sequence[int] | None = None) -> Tensor:
    if dims is not None and not isinstance(dims, int) and not dims:
        return x
    return x.without_axes([axis for axis in x.axes(dims) if x.shape[axis] == 1])


@lowers("permute permute_copy")
def permute(call: Call, x: Tensor, dims: Sequence[int]) -> Tensor:
    return x.permute(dims)


@lowers("t t_copy transpose.int transpose_copy")
def transpose(call: Call, x: Tensor, first: int = 0, second: int = -1) -> Tensor:
    return x.swap(first, second)


@lowers("expand expand_copy")
def expand(call: Call, x: Tensor, shape: Sequence[Size], implicit: bool = False) -> Tensor:
    return x.expand([x.shape[i - len(shape)] if n == -1 else n for i, n in enumerate(shape)])


@lowers("prims.broadcast_in_dim")
def broadcast_in_dim(call: Call, x: Tensor, shape: Sequence[Size], dims: Sequence[int]) -> Tensor:
    extents = dict(zip(dims, x.shape, strict=True))
    return x.reshape([extents.get(axis, 1) for axis in range(len(shape))]).expand(shape)


@lowers("slice.Tensor slice_copy")
def slice_(
    call: Call,
    x: Tensor,
    dim: int = 0,
    start: Size | None = None,
    end: Size | None = None,
    step: int = 1,
) -> Tensor:
    return x.narrow(dim, *slice_bounds(slice(start, end, step), x.shape[dim]))


def _from_start(index: Size, extent: Size) -> Size:
    require(-extent <= index < extent, "an index is out of range")
    return index + extent if index < 0 else index


@lowers("select.int select_copy")
def select(call: Call, x: Tensor, dim: int, index: Size) -> Tensor:
    return x.narrow(dim, _from_start(index, x.shape[dim]), 1).without_axes([x.axis(dim)])


@lowers("split_with_sizes unsafe_split_with_sizes split_with_sizes_copy")
def split_with_sizes(call: Call, x: Tensor, sizes: Sequence[Size], dim: int = 0) -> list[Tensor]:
    starts = accumulate(sizes, initial=0)
    return [x.narrow(dim, start, size) for start, size in zip(starts, sizes, strict=False)]


@lowers("split.Tensor unsafe_split.Tensor")
def split(call: Call, x: Tensor, size: Size, dim: int = 0) -> list[Tensor]:
    """The graph has fixed the number of pieces."""
    sizes = [size] * (len(call.dtypes) - 1)
    return split_with_sizes(call, x, [*sizes, x.shape[dim] - sum(sizes)], dim)


@lowers("unbind.int")
def unbind(call: Call, x: Tensor, dim: int = 0) -> list[Tensor]:
    return [select(call, x, dim, index) for index in range(x.shape[dim])]


@lowers("unfold")
def unfold(call: Call, x: Tensor, dim: int, size: Size, step: int) -> Tensor:
    if x.rank == 0:
        return x.expand([size])
    return x.swap(dim, -1).windows([size], [step]).swap(x.axis(dim), -2)


def _matrices_last(x: Tensor, first: int, second: int) -> list[int]:
    pair = [x.axis(first), x.axis(second)]
    return [axis for axis in range(x.rank) if axis not in pair] + pair


@lowers("diagonal.default diagonal_copy")
def diagonal(call: Call, x: Tensor, offset: int = 0, first: int = 0, second: int = 1) -> Tensor:
    x = x.permute(_matrices_last(x, first, second))
    *batch, rows, columns = x.shape
    row, column = max(-offset, 0), max(offset, 0)
    count = max(min(rows - row, columns - column), 0)
    flat = x.reshape([*batch, rows * columns])
    return flat.narrow(-1, row * columns + column, count, columns + 1)


@lowers("flip prims.rev")
def flip(call: Call, x: Tensor, dims: Sequence[int]) -> Tensor:
    return x.flip(dims)


@lowers("repeat")
def repeat(call: Call, x: Tensor, counts: Sequence[int]) -> Tensor:
    pairs = list(zip(counts, [1] * (len(counts) - x.rank) + list(x.shape), strict=True))
    spaced = x.reshape([n for _, extent in pairs for n in (1, extent)])
    return spaced.expand([n for pair in pairs for n in pair]).reshape([a * b for a, b in pairs])


@lowers("cat")
def cat(call: Call, pieces: Sequence[Tensor], dim: int = 0) -> Tensor:
    # PyTorch lets an empty vector join tensors of any shape.
    joined = [piece for piece in pieces if piece.shape != (0,)] or pieces[:1]
    return concat([piece.cast(call.dtype) for piece in joined], joined[0].axis(dim))


@lowers("stack")
def stack(call: Call, pieces: Sequence[Tensor], dim: int = 0) -> Tensor:
    return cat(call, [piece.unsqueeze(dim) for piece in pieces], dim)


@lowers("constant_pad_nd")
def constant_pad(call: Call, x: Tensor, counts: Sequence[int], fill: Operand = 0) -> Tensor:
    return x.pad(counts[0::2][::-1], counts[1::2][::-1], fill)


def _spread(x: Tensor, axis: int, start: Size, step: int, extent: Size) -> Tensor:
    """Zeros of that extent along `axis`, with the slices of `x` at every `step` from `start`."""
    count = x.shape[axis]
    if count == 0:
        return x.builder.full(x.shape_with(axis, extent), 0, x.dtype)
    rest = [0] * (x.rank - axis - 1)
    if step > 1 and count > 1:
        spaced = x.unsqueeze(axis + 1).pad([0, *rest], [step - 1, *rest])
        x = spaced.reshape(x.shape_with(axis, count * step))
    return x.pad([start, *rest], [extent - start - x.shape[axis], *rest])


@lowers("slice_backward")
def slice_backward(
    call: Call, grad: Tensor, shape: Sequence[Size], dim: int, start: Size, end: Size, step: int
) -> Tensor:
    first, _, stride = slice_bounds(slice(start, end, step), shape[dim])
    return _spread(grad, grad.axis(dim), first, stride, shape[dim])


@lowers("select_backward")
def select_backward(
    call: Call, grad: Tensor, shape: Sequence[Size], dim: int, index: Size
) -> Tensor:
    start = _from_start(index, shape[dim])
    return slice_backward(call, grad.unsqueeze(dim), shape, dim, start, start + 1, 1)


@lowers("slice_scatter")
def slice_scatter(
    call: Call,
    x: Tensor,
    source: Tensor,
    dim: int = 0,
    start: Size | None = None,
    end: Size | None = None,
    step: int = 1,
) -> Tensor:
    axis, extent = x.axis(dim), x.shape[dim]
    first, count, step = slice_bounds(slice(start, end, step), extent)
    source = source.cast(x.dtype).expand(x.shape_with(axis, count))
    if step == 1:
        stop = first + count
        return concat([x.narrow(axis, 0, first), source, x.narrow(axis, stop, extent - stop)], axis)
    marks = call.builder.full([count] + [1] * (x.rank - axis - 1), True, torch.bool)
    is_written = _spread(marks, 0, first, step, extent)
    return is_written.select(_spread(source, axis, first, step, extent), x)


@lowers("select_scatter")
def select_scatter(call: Call, x: Tensor, source: Tensor, dim: int, index: Size) -> Tensor:
    start = _from_start(index, x.shape[dim])
    return slice_scatter(call, x, source.unsqueeze(dim), dim, start, start + 1)


def diagonal_numbers(x: Tensor) -> Tensor:
    """For each element of the last two axes, its column less its row."""
    columns = x.builder.positions(x.shape[-1], dtype=torch.int32)
    return columns - x.builder.positions(x.shape[-2], 1, torch.int32)


@lowers("tril")
def tril(call: Call, x: Tensor, offset: int = 0) -> Tensor:
    return (diagonal_numbers(x).cast(torch.int64) <= offset).select(x, 0)


@lowers("triu")
def triu(call: Call, x: Tensor, offset: int = 0) -> Tensor:
    return (diagonal_numbers(x).cast(torch.int64) >= offset).select(x, 0)


@lowers("diagonal_scatter")
def diagonal_scatter(
    call: Call, x: Tensor, source: Tensor, offset: int = 0, first: int = 0, second: int = 1
) -> Tensor:
    if source.size == 0:
        return x
    order = _matrices_last(x, first, second)
    x, column = x.permute(order), max(offset, 0)
    row = x.like(source).pad([column], [x.shape[-1] - column - source.shape[-1]]).unsqueeze(-2)
    return diagonal_numbers(x).equals(offset).select(row, x).unpermute(order)
