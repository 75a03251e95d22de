"""Matrix products."""

from __future__ import annotations

from .._tensor import Operand, Tensor
from .table import Call, lowers


@lowers("mm.default bmm.default")
def mm(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@lowers("mv")
def mv(call: Call, matrix: Tensor, vector: Tensor) -> Tensor:
    return (matrix @ vector.unsqueeze(1)).flatten()


@lowers("dot vdot")
def dot(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return (a.widen() * b.widen()).total()


def _plus(product: Tensor, bias: Tensor, beta: Operand, alpha: Operand) -> Tensor:
    # A bias that is scaled by 0 is not read, so its NaNs do not spread.
    return product.scaled(alpha) if beta == 0 else product.scaled(alpha) + bias.widen().scaled(beta)


@lowers("addmm.default baddbmm.default")
def addmm(
    call: Call, bias: Tensor, a: Tensor, b: Tensor, *, beta: Operand = 1, alpha: Operand = 1
) -> Tensor:
    return _plus(a.widen() @ b.widen(), bias, beta, alpha)


@lowers("addbmm")
def addbmm(
    call: Call, bias: Tensor, a: Tensor, b: Tensor, *, beta: Operand = 1, alpha: Operand = 1
) -> Tensor:
    return _plus((a.widen() @ b.widen()).sum([0], keep=False), bias, beta, alpha)


@lowers("addmv")
def addmv(
    call: Call, bias: Tensor, a: Tensor, b: Tensor, *, beta: Operand = 1, alpha: Operand = 1
) -> Tensor:
    return _plus(mv(call, a.widen(), b.widen()), bias, beta, alpha)
