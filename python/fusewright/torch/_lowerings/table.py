"""The table of lowerings.

A lowering takes a `Call` and then the operator's own arguments, with a `Tensor` for each tensor.
It gives one `Tensor` or a sequence of them, which the caller rounds to the types that PyTorch
inferred. It raises `Unsupported` for a use that it cannot compute as eager does.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import fx

from .._tensor import Builder, Operand, Tensor, wide_type

Lowering = Callable[..., Any]
_Function = TypeVar("_Function", bound=Lowering)
_TABLE: dict[str, Lowering] = {}


@dataclass(frozen=True)
class Call:
    """One use of an operator."""

    builder: Builder
    node: fx.Node
    dtypes: Sequence[torch.dtype]
    """The types of its results, so PyTorch's own promotion rules decide them."""

    @property
    def dtype(self) -> torch.dtype:
        return self.dtypes[0]

    def promote(self, x: Operand) -> Tensor:
        """An operand as eager's kernel sees it: rounded to the result's type, then widened."""
        return self.builder.convert(x, self.dtype).widen()

    def precise(self, x: Operand) -> Tensor:
        """As `promote`, for where eager does not round a scalar to a half type."""
        if isinstance(x, Tensor) and x.rank:
            return self.promote(x)
        return self.builder.convert(x, wide_type(self.dtype))


def lowers(names: str) -> Callable[[_Function], _Function]:
    """Registers a lowering for each name: `add` for all its overloads, or `max.dim` for one."""

    def register(lowering: _Function) -> _Function:
        for name in names.split():
            assert name not in _TABLE, f"{name} has two lowerings"
            _TABLE[name] = lowering
        return lowering

    return register


def find_lowering(name: str) -> Lowering | None:
    """The lowering for a full name, such as `aten.add.Tensor` or `prims.iota.default`."""
    if not name.startswith(("aten.", "prims.")):
        return None
    name = name.removeprefix("aten.")
    return _TABLE.get(name) or _TABLE.get(name.rpartition(".")[0])
