"""Activation functions, softmax, dropout, and their gradients."""

from __future__ import annotations

import math

import torch

from .._tensor import Operand, Tensor, require
from .table import Call, lowers

_GELU_CUBIC = 0.044715
_GELU_SLOPE = 2 * math.sqrt(2 / math.pi)


@lowers("relu")
def relu(call: Call, x: Tensor) -> Tensor:
    return x.apply("Max", 0)


@lowers("threshold_backward")
def threshold_backward(call: Call, grad: Tensor, x: Tensor, threshold: Operand) -> Tensor:
    return (x.widen() <= threshold).select(0, grad)


@lowers("leaky_relu")
def leaky_relu(call: Call, x: Tensor, slope: Operand = 0.01) -> Tensor:
    return (x > 0).select(x.widen(), x.widen() * slope)


@lowers("hardtanh")
def hardtanh(call: Call, x: Tensor, low: Operand = -1, high: Operand = 1) -> Tensor:
    return x.apply("Max", low).apply("Min", high)


@lowers("sigmoid_backward")
def sigmoid_backward(call: Call, grad: Tensor, y: Tensor) -> Tensor:
    return call.promote(grad) * (1 - call.promote(y)) * call.promote(y)


@lowers("tanh_backward")
def tanh_backward(call: Call, grad: Tensor, y: Tensor) -> Tensor:
    return call.promote(grad) * (1 - call.promote(y) * call.promote(y))


@lowers("silu")
def silu(call: Call, x: Tensor) -> Tensor:
    return x.widen() * x.widen().apply("Sigmoid")


@lowers("silu_backward")
def silu_backward(call: Call, grad: Tensor, x: Tensor) -> Tensor:
    x = call.promote(x)
    gate = x.apply("Sigmoid")
    return call.promote(grad) * gate * (1 + x * (1 - gate))


def _gelu_gate(x: Tensor, approximate: str) -> Tensor:
    if approximate == "tanh":
        return (x * (_GELU_SLOPE + _GELU_SLOPE * _GELU_CUBIC * (x * x))).apply("Sigmoid")
    return 0.5 * (1 + (x * math.sqrt(0.5)).apply("Erf"))


@lowers("gelu")
def gelu(call: Call, x: Tensor, approximate: str = "none") -> Tensor:
    return x.widen() * _gelu_gate(x.widen(), approximate)


@lowers("gelu_backward")
def gelu_backward(call: Call, grad: Tensor, x: Tensor, approximate: str = "none") -> Tensor:
    x = call.promote(x)
    gate = _gelu_gate(x, approximate)
    if approximate == "tanh":
        slope = gate * (1 - gate) * (_GELU_SLOPE + 3 * _GELU_SLOPE * _GELU_CUBIC * (x * x))
    else:
        slope = (x * x * -0.5).exp() * (1 / math.sqrt(2 * math.pi))
    return call.promote(grad) * (gate + x * slope)


def softmax_parts(x: Tensor, axes: list[int], is_safe: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The softmax, the largest elements, and the sums of the shifted exponentials.

    If `is_safe`, a row that is all -inf gives zeros rather than NaN.
    """
    peak = x.reduce("max", axes)
    is_masked = peak.equals(-math.inf)
    peak = is_masked.select(0, peak) if is_safe else peak
    weights = (x - peak).exp()
    total = is_masked.select(1, weights.sum(axes)) if is_safe else weights.sum(axes)
    return weights * (1 / total), peak, total


@lowers("_softmax")
def softmax(call: Call, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return softmax_parts(x.widen(), x.axes(dim), is_safe=False)[0]


@lowers("_safe_softmax")
def safe_softmax(call: Call, x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    return softmax_parts(call.promote(x), x.axes(dim), is_safe=True)[0]


@lowers("_log_softmax")
def log_softmax(call: Call, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    shifted = x.widen() - x.widen().reduce("max", x.axes(dim))
    return shifted - shifted.exp().sum(x.axes(dim)).log()


@lowers("_softmax_backward_data")
def softmax_backward(call: Call, grad: Tensor, y: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    grad, y = grad.widen(), y.widen()
    return y * (grad - (grad * y).sum(y.axes(dim)))


@lowers("_log_softmax_backward_data")
def log_softmax_backward(
    call: Call, grad: Tensor, y: Tensor, dim: int, dtype: torch.dtype
) -> Tensor:
    return grad.widen() - y.widen().exp() * grad.widen().sum(y.axes(dim))


@lowers("native_dropout")
def dropout(call: Call, x: Tensor, rate: float, train: bool | None) -> list[Tensor]:
    if train is False:
        return [x, call.builder.full(x.shape, True, torch.bool)]
    require(x.is_float, "the input is not floating point")
    kept = call.builder.uniform(x.shape) >= rate
    return [dropout_backward(call, x, kept, 0 if rate == 1 else 1 / (1 - rate)), kept]


@lowers("native_dropout_backward")
def dropout_backward(call: Call, grad: Tensor, kept: Tensor, scale: float) -> Tensor:
    return grad.widen() * kept * scale
