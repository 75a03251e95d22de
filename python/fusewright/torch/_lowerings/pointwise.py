"""Element-wise arithmetic, comparisons and logic."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ..._native import Extent
from .._tensor import Operand, Tensor, require
from .table import Call, lowers


def _trunc(x: Tensor) -> Tensor:
    return (x < 0).select(x.apply("Ceil"), x.apply("Floor"))


def sign(x: Tensor) -> Tensor:
    """Unlike the primitive, gives 0 for NaN."""
    return x if x.dtype == torch.bool else (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)


def _sign_bit(x: Tensor) -> Tensor:
    if x.is_float:
        x = x.builder.add("BitCast", x, to=f"int{8 * x.dtype.itemsize}")
    return x < 0


def _logarithm(base: int, x: Tensor) -> Tensor:
    """Exact at the powers of `base`, where an error would change its floor or its ceiling."""
    quotient = x.cast(torch.float64).log() / math.log(base)
    if x.dtype != torch.float64:
        return quotient.cast(x.dtype)
    whole = quotient.apply("Round")
    return x.like(base).apply("Pow", whole).equals(x).select(whole, quotient)


def _of_floats(primitive: str) -> Callable[[Tensor], Tensor]:
    return lambda x: x.apply(primitive) if x.is_float else x


def _primitive(name: str) -> Callable[..., Tensor]:
    return lambda x, *others: x.apply(name, *others)


_SAME_NAME = (
    "abs neg sqrt rsqrt exp expm1 log log1p sigmoid erf erfc sin cos tan asin acos atan atan2 "
    "sinh cosh tanh asinh acosh atanh"
)

_IN_RESULT_TYPE: dict[str, Callable[..., Tensor]] = {
    **{name: _primitive(name.capitalize()) for name in _SAME_NAME.split()},
    "floor": _of_floats("Floor"),
    "ceil": _of_floats("Ceil"),
    "round.default": _of_floats("Round"),
    "trunc": lambda x: _trunc(x) if x.is_float else x,
    "frac": lambda x: x - _trunc(x),
    "sign sgn": sign,
    "reciprocal": lambda x: 1 / x,
    "log2": partial(_logarithm, 2),
    "log10": partial(_logarithm, 10),
    "exp2": lambda x: x.like(2).apply("Pow", x),
    "maximum max.other clamp_min": _primitive("Max"),
    "minimum min.other clamp_max": _primitive("Min"),
    "fmax": lambda x, y: (y.is_nan() | (x > y)).select(x, y),
    "fmin": lambda x, y: (y.is_nan() | (x < y)).select(x, y),
    "copysign": lambda x, y: _sign_bit(y).select(-abs(x), abs(x)),
    "bitwise_and __and__": operator.and_,
    "bitwise_or __or__": operator.or_,
    "bitwise_xor __xor__": operator.xor,
    "bitwise_not": operator.invert,
    "bitwise_left_shift __lshift__": _primitive("ShiftLeft"),
    "bitwise_right_shift __rshift__": _primitive("ShiftRight"),
}
"""Functions of operands that are all promoted to the result's type."""

_IN_COMMON_TYPE: dict[str, Callable[..., Tensor]] = {
    "eq": Tensor.equals,
    "ne": lambda x, y: ~x.equals(y),
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}

_OF_TRUTH_VALUES: dict[str, Callable[..., Tensor]] = {
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
    "logical_not": operator.invert,
}


def _in_result_type(function: Callable[..., Tensor], call: Call, *operands: Operand) -> Tensor:
    return function(*map(call.promote, operands))


def _stand_in(x: Operand) -> Any:
    if not isinstance(x, Tensor):
        return 0 if isinstance(x, Extent) else x
    return 0.0 if x.is_number else torch.empty([0] * min(x.rank, 1), dtype=x.dtype, device="meta")


def _in_common_type(function: Callable[..., Tensor], call: Call, x: Operand, y: Operand) -> Tensor:
    dtype = torch.result_type(_stand_in(x), _stand_in(y))
    return function(call.builder.convert(x, dtype), call.builder.convert(y, dtype))


for _adapter, _functions in (
    (_in_result_type, _IN_RESULT_TYPE),
    (_in_result_type, _OF_TRUTH_VALUES),
    (_in_common_type, _IN_COMMON_TYPE),
):
    for _names, _function in _functions.items():
        lowers(_names)(partial(_adapter, _function))


@lowers("isnan")
def isnan(call: Call, x: Tensor) -> Tensor:
    return x.is_nan()


@lowers("isinf")
def isinf(call: Call, x: Tensor) -> Tensor:
    return abs(x).equals(math.inf) if x.is_float else call.builder.full(x.shape, False, torch.bool)


@lowers("signbit")
def signbit(call: Call, x: Tensor) -> Tensor:
    return _sign_bit(x)


@lowers("add")
def add(call: Call, x: Operand, y: Operand, alpha: Operand = 1) -> Tensor:
    return call.promote(x) + call.promote(y).scaled(1 if alpha == 1 else call.promote(alpha))


@lowers("sub")
def sub(call: Call, x: Operand, y: Operand, alpha: Operand = 1) -> Tensor:
    return call.promote(x) - call.promote(y).scaled(1 if alpha == 1 else call.promote(alpha))


@lowers("rsub")
def rsub(call: Call, x: Operand, y: Operand, alpha: Operand = 1) -> Tensor:
    return sub(call, y, x, alpha)


@lowers("mul")
def mul(call: Call, x: Operand, y: Operand) -> Tensor:
    return call.promote(x) * call.precise(y)


def _check_divisor(call: Call, divisor: Operand) -> None:
    if not call.dtype.is_floating_point:
        is_safe = not isinstance(divisor, Tensor) and divisor != 0
        require(is_safe, "an integer divisor may be zero, for which PyTorch raises an error")


def _wraps(rest: Tensor, divisor: Tensor) -> Tensor:
    """Where the truncated remainder differs from the floored one."""
    return ~rest.equals(0) & ((rest < 0) ^ (divisor < 0))


def _floored_quotient(x: Tensor, y: Tensor) -> Tensor:
    rest = x.apply("Rem", y)
    quotient = (x - rest) / y - _wraps(rest, y).cast(x.dtype)
    if not x.is_float:
        return quotient
    whole = quotient.apply("Floor")
    whole = (quotient - whole > 0.5).select(whole + 1, whole)
    signed_zero = _sign_bit(x / y).select(x.like(-0.0), 0)
    return y.equals(0).select(x / y, quotient.equals(0).select(signed_zero, whole))


@lowers("div true_divide")
def div(call: Call, x: Operand, y: Operand, rounding_mode: str | None = None) -> Tensor:
    _check_divisor(call, y)
    dividend, divisor = call.promote(x), call.precise(y)
    if rounding_mode is None:
        return dividend / divisor
    require(dividend.dtype == call.dtype, "eager rounds the steps of a half-precision quotient")
    if rounding_mode == "floor":
        return _floored_quotient(dividend, divisor)
    return _trunc(dividend / divisor) if dividend.is_float else dividend / divisor


@lowers("floor_divide")
def floor_divide(call: Call, x: Operand, y: Operand) -> Tensor:
    return div(call, x, y, "floor")


@lowers("fmod")
def fmod(call: Call, x: Operand, y: Operand) -> Tensor:
    _check_divisor(call, y)
    return call.promote(x).apply("Rem", call.promote(y))


@lowers("remainder")
def remainder(call: Call, x: Operand, y: Operand) -> Tensor:
    rest, divisor = fmod(call, x, y), call.promote(y)
    return _wraps(rest, divisor).select(rest + divisor, rest)


@lowers("pow")
def power(call: Call, x: Operand, exponent: Operand) -> Tensor:
    base = call.promote(x)
    if not isinstance(exponent, Tensor):
        require(base.is_float or exponent >= 0, "PyTorch refuses a negative integer power")
        if (
            isinstance(exponent, float) and abs(exponent) == 0.5
        ):  # Eager takes the root, which differs from pow at -inf.
            return base.apply("Sqrt" if exponent > 0 else "Rsqrt")
    return base.apply("Pow", call.promote(exponent))


@lowers("clamp")
def clamp(call: Call, x: Tensor, low: Operand | None = None, high: Operand | None = None) -> Tensor:
    has_nan = any(isinstance(bound, float) and math.isnan(bound) for bound in (low, high))
    require(not has_nan, "a bound is NaN, which eager ignores only if it is alone")
    x = call.promote(x)
    x = x if low is None else x.apply("Max", call.promote(low))
    return x if high is None else x.apply("Min", call.promote(high))


@lowers("where.self")
def where(call: Call, condition: Tensor, x: Operand, y: Operand) -> Tensor:
    return condition.cast(torch.bool).select(call.builder.convert(x, call.dtype), y)


@lowers("masked_fill")
def masked_fill(call: Call, x: Tensor, mask: Tensor, fill: Operand) -> Tensor:
    return where(call, mask, fill, x)


@lowers("addcmul")
def addcmul(call: Call, x: Tensor, a: Tensor, b: Tensor, value: Operand = 1) -> Tensor:
    return call.promote(x) + call.promote(a).scaled(value) * call.promote(b)


@lowers("prims.fma")
def fma(call: Call, a: Operand, b: Operand, c: Operand) -> Tensor:
    return call.precise(a) * call.precise(b) + call.precise(c)


@lowers("addcdiv")
def addcdiv(call: Call, x: Tensor, a: Tensor, b: Tensor, value: Operand = 1) -> Tensor:
    return call.promote(x) + call.promote(a).scaled(value) / call.promote(b)


@lowers("lerp")
def lerp(call: Call, start: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """Measured from the nearer end, so that both ends are exact."""
    start, end, share = call.promote(start), call.promote(end), call.precise(weight)
    is_near_start = abs(share) < 0.5
    return is_near_start.select(start, end) + is_near_start.select(share, share - 1) * (end - start)
