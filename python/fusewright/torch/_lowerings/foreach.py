"""The operators over lists of tensors that optimisers use: each is its plain operator, repeated."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from .._tensor import Tensor
from .table import Call, find_lowering, lowers

_PLAIN_OPERATORS = {
    **{
        name: f"{name}.default"
        for name in (
            "abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min copy cos cosh div erf "
            "erfc exp expm1 floor frac lerp log log10 log1p log2 max maximum minimum mul neg pow "
            "reciprocal round rsqrt sigmoid sign sin sinh sqrt sub tan tanh trunc zero"
        ).split()
    },
    "norm": "linalg_vector_norm.default",
}


def _item(argument: Any, index: int) -> Any:
    if isinstance(argument, list | tuple):
        return argument[index]
    if isinstance(argument, Tensor) and argument.rank == 1:  # One scalar for each tensor.
        return argument.narrow(0, index, 1).reshape([])
    return argument


def _for_each(name: str, call: Call, *arguments: Any, **options: Any) -> list[Tensor]:
    lowering = find_lowering(f"aten.{name}")
    assert lowering is not None
    if name.startswith("linalg_vector_norm"):
        arguments = arguments[:2]  # The third is the type, which the call knows.
    return [
        lowering(replace(call, dtypes=[dtype]), *(_item(x, index) for x in arguments), **options)
        for index, dtype in enumerate(call.dtypes)
    ]


for _name, _plain in _PLAIN_OPERATORS.items():
    lowers(f"_foreach_{_name}")(partial(_for_each, _plain))
