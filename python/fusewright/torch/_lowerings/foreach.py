"""The operators over lists of tensors that optimisers use: each is its plain operator, repeated."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import torch

from .._tensor import Tensor
from .table import Call, find_lowering, lowers

_NAMES = """
    abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min copy cos cosh div erf erfc exp
    expm1 floor frac lerp log log10 log1p log2 max maximum minimum mul neg pow reciprocal round
    rsqrt sigmoid sign sin sinh sqrt sub tan tanh trunc zero
"""


def _item(argument: Any, index: int) -> Any:
    if isinstance(argument, list | tuple):
        return argument[index]
    if isinstance(argument, Tensor) and argument.rank == 1:  # One scalar for each tensor.
        return argument.narrow(0, index, 1).reshape([])
    return argument


def _for_each(name: str, call: Call, *arguments: Any, **options: Any) -> list[Tensor]:
    lowering = find_lowering(f"aten.{name}.default")
    assert lowering is not None
    return [
        lowering(replace(call, dtypes=[dtype]), *(_item(x, index) for x in arguments), **options)
        for index, dtype in enumerate(call.dtypes)
    ]


for _name in _NAMES.split():
    lowers(f"_foreach_{_name}")(partial(_for_each, _name))


@lowers("_foreach_norm")
def norms(
    call: Call, tensors: list[Tensor], order: float = 2, dtype: torch.dtype | None = None
) -> list[Tensor]:
    return _for_each("linalg_vector_norm", call, tensors, order)
