"""Activation functions, softmax, dropout, and their gradients."""

from __future__ import annotations

import math
from functools import partial

import torch

from .._tensor import Operand, Tensor, require
from .table import Call, lowers

_SAME_AS_IN_LIBRARY = {"hardswish": "HardSwish", "mish": "Mish", "silu": "Swish"}


@lowers("relu")
def relu(call: Call, x: Tensor) -> Tensor:
    return x.apply("ReLU")


@lowers("threshold_backward")
def threshold_backward(call: Call, grad: Tensor, x: Tensor, threshold: Operand) -> Tensor:
    return (x.widen() <= threshold).select(0, grad)


@lowers("leaky_relu")
def leaky_relu(call: Call, x: Tensor, slope: Operand = 0.01) -> Tensor:
    if isinstance(slope, Tensor):  # Known only at run time, so it cannot be an attribute.
        return (x < 0).select(x.widen() * slope, x.widen())
    return x.apply("LeakyRelu", alpha=float(slope))


@lowers("hardtanh")
def hardtanh(call: Call, x: Tensor, low: Operand = -1, high: Operand = 1) -> Tensor:
    return x.apply("Max", low).apply("Min", high)


@lowers("sigmoid_backward")
def sigmoid_backward(call: Call, grad: Tensor, y: Tensor) -> Tensor:
    return call.promote(y).apply("SigmoidGrad", call.promote(grad))


@lowers("tanh_backward")
def tanh_backward(call: Call, grad: Tensor, y: Tensor) -> Tensor:
    return call.promote(y).apply("TanhGrad", call.promote(grad))


def _from_library(operator: str, call: Call, x: Tensor) -> Tensor:
    return x.apply(operator)


for _name, _operator in _SAME_AS_IN_LIBRARY.items():
    lowers(_name)(partial(_from_library, _operator))


@lowers("silu_backward")
def silu_backward(call: Call, grad: Tensor, x: Tensor) -> Tensor:
    x = call.promote(x)
    gate = x.apply("Sigmoid")
    return call.promote(grad) * gate * (1 + x * (1 - gate))


@lowers("gelu")
def gelu(call: Call, x: Tensor, approximate: str = "none") -> Tensor:
    return x.apply("GeLU" if approximate == "tanh" else "Gelu")


@lowers("gelu_backward")
def gelu_backward(call: Call, grad: Tensor, x: Tensor, approximate: str = "none") -> Tensor:
    grad, x = call.promote(grad), call.promote(x)
    if approximate == "tanh":
        return grad.apply("GeLUGrad", x)
    odds = 0.5 * (1 + (x * math.sqrt(0.5)).apply("Erf"))
    density = (x * x * -0.5).exp() * (1 / math.sqrt(2 * math.pi))
    return grad * (odds + x * density)


@lowers("_softmax")
def softmax(call: Call, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return x.widen().apply("Softmax", axis=x.axes(dim))


@lowers("_safe_softmax")
def safe_softmax(call: Call, x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    return call.promote(x).apply("Softmax", axis=x.axes(dim), zero_if_masked=True)


@lowers("_log_softmax")
def log_softmax(call: Call, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return x.widen().apply("LogSoftmax", axis=x.axes(dim))


@lowers("_softmax_backward_data")
def softmax_backward(call: Call, grad: Tensor, y: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    return grad.widen().apply("SoftmaxGradExt", y, 1, axis=y.axes(dim))


@lowers("_log_softmax_backward_data")
def log_softmax_backward(
    call: Call, grad: Tensor, y: Tensor, dim: int, dtype: torch.dtype
) -> Tensor:
    return y.widen().apply("LogSoftmaxGrad", grad, axis=y.axes(dim))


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
