"""Reductions, scans and sorting."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

import torch

from .._tensor import Tensor, require, wide_type
from .table import Call, lowers

Dims: TypeAlias = int | Sequence[int] | None


def _reduce(kind: str, call: Call, x: Tensor, dims: Dims = None, keep: bool = False) -> Tensor:
    if call.dtype == torch.bool:
        kind = {"sum": "max", "prod": "min"}.get(kind, kind)
    return call.promote(x).reduce(kind, x.axes(dims), keep)


def _truth(kind: str, call: Call, x: Tensor, dims: Dims = None, keep: bool = False) -> Tensor:
    names_no_axis = isinstance(dims, Sequence) and not dims
    return x.cast(torch.bool).reduce(kind, [] if names_no_axis else x.axes(dims), keep)


def _position(
    kind: str, call: Call, x: Tensor, dim: int | None = None, keep: bool = False
) -> Tensor:
    if dim is None or x.rank == 0:
        found = call.builder.add("ArgReduce", x.flatten(), kind=kind, axis=0)
        return found.reshape([1] * x.rank if keep else [])
    return call.builder.add("ArgReduce", x, kind=kind, axis=dim, keep_dims=keep)


def _extreme(kind: str, call: Call, x: Tensor, dim: int, keep: bool = False) -> list[Tensor]:
    return [x.reduce(kind, x.axes(dim), keep), _position(kind, call, x, dim, keep)]


def _scan(kind: str, call: Call, x: Tensor, dim: int) -> Tensor:
    x = call.promote(x)
    if x.rank == 0:
        return x
    # Eager keeps the running value of float32 in float64.
    running = x.cast(torch.float64) if call.dtype == torch.float32 else x
    return call.builder.add("Scan", running, kind=kind, axis=dim)


lowers("sum prims.sum")(partial(_reduce, "sum"))
lowers("prod prims.prod")(partial(_reduce, "prod"))
lowers("any")(partial(_truth, "max"))
lowers("all")(partial(_truth, "min"))
lowers("cumsum")(partial(_scan, "sum"))
lowers("cumprod")(partial(_scan, "prod"))
for _kind in ("max", "min"):
    lowers(f"a{_kind} {_kind}.default")(partial(_reduce, _kind))
    lowers(f"arg{_kind}")(partial(_position, _kind))
    lowers(f"{_kind}.dim")(partial(_extreme, _kind))


@lowers("mean")
def mean(call: Call, x: Tensor, dims: Dims = None, keep: bool = False) -> Tensor:
    return x.cast(wide_type(call.dtype)).mean(x.axes(dims), keep)


def _moments(
    wanted: Sequence[int],
    call: Call,
    x: Tensor,
    dims: Dims = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
) -> Tensor | list[Tensor]:
    lost = 1.0 if correction is None else float(correction)
    moments = x.widen().apply_many("Moments", axis=x.axes(dims), keep_dims=keepdim, correction=lost)
    return [moments[i] for i in wanted] if len(wanted) > 1 else moments[wanted[0]]


_MEAN, _VARIANCE, _DEVIATION = range(3)
for _name, _spread in ("var", _VARIANCE), ("std", _DEVIATION):
    lowers(f"{_name}.correction")(partial(_moments, [_spread]))
    lowers(f"{_name}_mean.correction")(partial(_moments, [_spread, _MEAN]))


@lowers("linalg_vector_norm")
def vector_norm(
    call: Call, x: Tensor, order: float = 2, dims: Dims = None, keep: bool = False
) -> Tensor:
    require(x.size, "the input is empty")
    lengths, axes = abs(call.promote(x)), x.axes(dims)
    if math.isinf(order):
        return lengths.reduce("max" if order > 0 else "min", axes, keep)
    if order == 0:
        return lengths.like(~lengths.equals(0)).sum(axes, keep)
    if lengths.count(axes) == 1:
        return lengths.sum(axes, keep)
    return lengths.apply("Pow", order).sum(axes, keep).apply("Pow", 1 / order)


@lowers("sort.default sort.stable")
def sort(
    call: Call, x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> list[Tensor]:
    results = call.builder.add_many("Sort", x.at_least_1d(), axis=dim, descending=descending)
    return [result.reshape(x.shape) for result in results]
