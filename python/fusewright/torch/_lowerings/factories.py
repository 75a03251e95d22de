"""Operators that make tensors from nothing, and copies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import torch

from ..._extents import Size, step_count
from .._tensor import Number, Operand, Tensor
from .table import Call, lowers


@lowers("full")
def full(call: Call, shape: Sequence[Size], fill: Operand) -> Tensor:
    return call.builder.full(shape, fill, call.dtype)


@lowers("full_like fill")
def full_like(call: Call, x: Tensor, fill: Operand) -> Tensor:
    return full(call, x.shape, fill)


@lowers("new_full")
def new_full(call: Call, x: Tensor, shape: Sequence[Size], fill: Operand) -> Tensor:
    return full(call, shape, fill)


for _fill, _sized, _like, _new in (
    (
        0,
        "zeros empty.memory_format _efficientzerotensor",
        "zeros_like empty_like zero",
        "new_zeros new_empty",
    ),
    (1, "ones", "ones_like", "new_ones"),
):
    lowers(_sized)(partial(full, fill=_fill))
    lowers(_like)(partial(full_like, fill=_fill))
    lowers(_new)(partial(new_full, fill=_fill))


@lowers("empty_strided empty_permuted")
def empty_strided(call: Call, shape: Sequence[Size], layout: Sequence[int]) -> Tensor:
    return full(call, shape, 0)


@lowers("new_empty_strided")
def new_empty_strided(
    call: Call, x: Tensor, shape: Sequence[Size], layout: Sequence[int]
) -> Tensor:
    return full(call, shape, 0)


@lowers("scalar_tensor")
def scalar_tensor(call: Call, value: Operand) -> Tensor:
    return full(call, [], value)


@lowers("arange.default")
def arange_to(call: Call, end: Number) -> Tensor:
    return arange(call, 0, end)


@lowers("arange.start arange.start_step")
def arange(call: Call, start: Number, end: Number, step: Number = 1) -> Tensor:
    if isinstance(start, Size) and isinstance(end, Size) and isinstance(step, Size):
        return iota(call, step_count(start, end, int(step)), start=start, step=step)
    count = math.ceil((float(end) - float(start)) / float(step))
    exact = torch.float64 if call.dtype.is_floating_point else torch.int64
    return call.builder.positions(count, dtype=exact) * step + start


@lowers("prims.iota")
def iota(call: Call, count: Size, *, start: Number, step: Number) -> Tensor:
    return call.builder.positions(count) * step + start


@lowers("clone _to_copy lift_fresh_copy alias_copy prims.convert_element_type")
def convert(call: Call, x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return x.cast(call.dtype)


@lowers("copy")
def copy(call: Call, target: Tensor, source: Operand, non_blocking: bool = False) -> Tensor:
    return call.builder.full(target.shape, source, target.dtype)
