"""Reads and writes at positions that tensors hold.

A position that eager refuses is replaced by one past the end, which fails the run.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from ..._extents import Size
from .._tensor import Operand, Tensor, require
from .table import Call, lowers


def without_negatives(index: Tensor, extent: Size) -> Tensor:
    """For operators in which, unlike in the primitives, no index counts from the end."""
    return (index < 0).select(extent, index.cast(torch.int64))


def gather_along(x: Tensor, axis: int, index: Tensor) -> Tensor:
    """`index` has the extents of `x` on every other axis."""
    last = x.rank - 1
    places = without_negatives(index, x.shape[axis]).swap(axis, last)
    found = x.builder.add("Gather", x.swap(axis, last), places, axis=last, batch_dims=last)
    return found.swap(axis, last)


def scatter_rows(base: Tensor, rows: Tensor, updates: Operand, kind: str) -> Tensor:
    if base.dtype == torch.bool:
        kind = {"sum": "max", "prod": "min"}.get(kind, kind)
    elif kind in ("sum", "prod"):  # Scatter rounds at each step, so a half type would stall.
        base = base.widen()
    spread = base.builder.full([*rows.shape, *base.shape[1:]], updates, base.dtype)
    return base.builder.add("Scatter", base, rows, spread, kind=kind)


def _flat_index(indices: Sequence[Tensor], extents: Sequence[Size]) -> Tensor:
    """One index into the joined axes, from one for each. Negative ones count from the end."""
    if len(indices) == 1:
        return indices[0]
    flat = indices[0].builder.convert(0, torch.int64)
    is_valid = flat.builder.convert(True, torch.bool)
    for index, extent in zip(indices, extents, strict=True):
        place = flat.like(index)
        is_valid = is_valid & (place >= -extent) & (place < extent)
        flat = flat * extent + (place < 0).select(place + extent, place)
    return is_valid.select(flat, math.prod(extents))


@lowers("embedding")
def embedding(
    call: Call,
    table: Tensor,
    index: Tensor,
    padding: int = -1,
    scale_by_frequency: bool = False,
    sparse: bool = False,
) -> Tensor:
    return call.builder.add("Gather", table, without_negatives(index, table.shape[0]))


@lowers("embedding_dense_backward")
def embedding_backward(
    call: Call, grad: Tensor, index: Tensor, rows: int, padding: int, scale_by_frequency: bool
) -> Tensor:
    grad = grad.widen()
    if scale_by_frequency:
        counts = scatter_rows(call.builder.full([rows], 0, grad.dtype), index, 1, "sum")
        grad = grad / call.builder.add("Gather", counts, index).unsqueeze(-1)
    if padding >= 0:
        grad = index.equals(padding).unsqueeze(-1).select(0, grad)
    zeros = call.builder.full([rows, grad.shape[-1]], 0, grad.dtype)
    return scatter_rows(zeros, index, grad, "sum")


@lowers("index_select")
def index_select(call: Call, x: Tensor, dim: int, index: Tensor) -> Tensor:
    source = x.at_least_1d()
    places = without_negatives(index.flatten(), source.shape[dim])
    found = call.builder.add("Gather", source, places, axis=x.axis(dim))
    return found if x.rank else found.reshape([])


def _corner(x: Tensor, shape: Sequence[Size], but: int | None = None) -> Tensor:
    for axis, extent in enumerate(shape):
        x = x if axis == but else x.narrow(axis, 0, extent)
    return x


@lowers("gather")
def gather(call: Call, x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Tensor:
    if index.size == 0:
        return call.builder.full(index.shape, 0, x.dtype)
    places, axis = index.at_least_1d(), x.axis(dim)
    source = _corner(x.at_least_1d(), places.shape, but=axis)
    return gather_along(source, axis, places).reshape(index.shape)


def _scatter(x: Tensor, dim: int, index: Tensor, source: Operand, kind: str) -> Tensor:
    if index.size == 0:
        return x
    index, shape, axis = index.at_least_1d(), x.at_least_1d().shape, x.axis(dim)
    if isinstance(source, Tensor) and source.rank:
        source = _corner(source, index.shape)
    indices = [x.builder.positions(n, index.rank - 1 - i) for i, n in enumerate(index.shape)]
    indices[axis] = without_negatives(index, shape[axis])
    return scatter_rows(x.flatten(), _flat_index(indices, shape), source, kind).reshape(x.shape)


@lowers("scatter")
def scatter(
    call: Call, x: Tensor, dim: int, index: Tensor, source: Operand, reduce: str | None = None
) -> Tensor:
    kind = {None: "replace", "add": "sum", "multiply": "prod"}[reduce]
    return _scatter(x, dim, index, x.like(source), kind)


@lowers("scatter_add")
def scatter_add(call: Call, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return _scatter(x, dim, index, source, "sum")


@lowers("scatter_reduce")
def scatter_reduce(
    call: Call,
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    include_self: bool = True,
) -> Tensor:
    require(reduce != "mean", "it takes a mean")
    if not include_self:  # An extreme may start from any of its own operands.
        x = _scatter(x, dim, index, {"sum": 0, "prod": 1}.get(reduce, source), "replace")
    return _scatter(x, dim, index, source, reduce.removeprefix("a"))


class _Selection:
    """`x[indices]`, seen as rows of `x` with the indexed axes joined and moved first."""

    def __init__(self, x: Tensor, indices: Sequence[Tensor | None]) -> None:
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        is_mask = any(index.dtype in (torch.bool, torch.uint8) for index in given.values())
        require(not is_mask, "a mask makes shapes depend on data")
        require(given, "it has no index")
        self.x, self.given = x, given
        axes = list(given)
        self.order = axes + [axis for axis in range(x.rank) if axis not in given]
        self.moved = x.permute(self.order)
        extents, rest = self.moved.shape[: len(axes)], self.moved.shape[len(axes) :]
        self.table = self.moved.reshape([math.prod(extents), *rest])
        self.rows = _flat_index(list(given.values()), extents)
        # The indices' axes take the place of adjacent indexed axes, and otherwise come first.
        self.place = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
        picked, others = range(self.rows.rank), range(self.rows.rank, self.rows.rank + len(rest))
        self.result_order = [*others[: self.place], *picked, *others[self.place :]]

    def read(self) -> Tensor:
        before = range(1, self.place + 1)
        table = self.table.permute([*before, 0, *range(self.place + 1, self.table.rank)])
        return table.builder.add("Gather", table, self.rows, axis=self.place)

    def write(self, values: Tensor, kind: str) -> Tensor:
        shape = [*self.rows.shape, *self.table.shape[1:]]
        values = values.without_axes(range(values.rank - len(shape)))
        updates = values.expand([shape[axis] for axis in self.result_order])
        if 0 < self.place < self.x.rank - len(self.given):
            return self._write_where_it_lies(updates, kind)
        table = scatter_rows(self.table, self.rows, updates.unpermute(self.result_order), kind)
        return table.reshape(self.moved.shape).unpermute(self.order)

    def _write_where_it_lies(self, updates: Tensor, kind: str) -> Tensor:
        """The axes before the indexed ones count rows too, so that a cache is not moved."""
        shape, end = self.x.shape, self.place + len(self.given)
        leading = [
            self.x.builder.positions(extent, self.rows.rank + self.place - 1 - axis)
            for axis, extent in enumerate(shape[: self.place])
        ]
        rows = _flat_index([*leading, *self.given.values()], shape[:end])
        table = self.x.reshape([math.prod(shape[:end]), *shape[end:]])
        return scatter_rows(table, rows, updates, kind).reshape(shape)


@lowers("index.Tensor _unsafe_index.Tensor")
def index(call: Call, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    return _Selection(x, indices).read()


@lowers("index_put _unsafe_index_put")
def index_put(
    call: Call,
    x: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
) -> Tensor:
    mask = indices[0] if len(indices) == 1 else None
    if mask is not None and mask.dtype == torch.bool and values.size == 1:
        value = x.like(values).reshape([])
        mask = mask.reshape([*mask.shape, *[1] * (x.rank - mask.rank)])
        return mask.select(x + value if accumulate else value, x)
    return _Selection(x, indices).write(values, "sum" if accumulate else "replace")


def _write_slices(x: Tensor, dim: int, index: Tensor, source: Tensor, kind: str) -> Tensor:
    base = x.at_least_1d()
    places = without_negatives(index.flatten(), base.shape[dim])
    return _Selection(base, [*[None] * x.axis(dim), places]).write(source, kind).reshape(x.shape)


@lowers("index_add")
def index_add(
    call: Call, x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Operand = 1
) -> Tensor:
    return _write_slices(x, dim, index, source.widen().scaled(alpha), "sum")


@lowers("index_copy")
def index_copy(call: Call, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return _write_slices(x, dim, index, source, "replace")


@lowers("index_fill")
def index_fill(call: Call, x: Tensor, dim: int, index: Tensor, fill: Operand) -> Tensor:
    """Unlike its kin, it lets an index count from the end."""
    selection = _Selection(x.at_least_1d(), [*[None] * x.axis(dim), index.flatten()])
    return selection.write(x.like(fill), "replace").reshape(x.shape)
