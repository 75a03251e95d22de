"""Layer, group and batch normalisation, and their gradients."""

from __future__ import annotations

from collections.abc import Sequence

from .._tensor import Tensor, require
from .table import Call, lowers


def _standardise(x: Tensor, axes: Sequence[int], epsilon: float) -> list[Tensor]:
    """The standardised `x`, its mean and its inverse deviation."""
    require(x.size, "the input is empty")
    return x.widen().apply_many("Standardize", axis=list(axes), epsilon=float(epsilon))[:3]


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None = None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _per_channel(vector: Tensor | None, x: Tensor) -> Tensor | None:
    return None if vector is None else vector.reshape([vector.size] + [1] * (x.rank - 2))


def _all_but_channels(x: Tensor) -> list[int]:
    return [0, *range(2, x.rank)]


@lowers("native_layer_norm")
def layer_norm(
    call: Call,
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
) -> list[Tensor]:
    normal, mean, scale = _standardise(x, range(x.rank - len(shape), x.rank), epsilon)
    return [_affine(normal, weight, bias), mean, scale]


@lowers("native_layer_norm_backward")
def layer_norm_backward(
    call: Call,
    grad: Tensor,
    x: Tensor,
    shape: Sequence[int],
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    wanted: Sequence[bool],
) -> list[Tensor]:
    grad, normal = grad.widen(), (x.widen() - mean) * scale
    rows, features = range(x.rank - len(shape)), range(x.rank - len(shape), x.rank)
    x_grad = _affine(grad, weight).apply("StandardizeGrad", normal, scale, axis=list(features))
    return [x_grad, (grad * normal).sum(rows, keep=False), grad.sum(rows, keep=False)]


@lowers("native_group_norm")
def group_norm(
    call: Call,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    batch: int,
    channels: int,
    area: int,
    groups: int,
    epsilon: float,
) -> list[Tensor]:
    grouped = x.widen().reshape([batch, groups, channels // groups * area])
    normal, mean, scale = _standardise(grouped, [2], epsilon)
    y = _affine(normal.reshape(x.shape), _per_channel(weight, x), _per_channel(bias, x))
    return [y, mean.without_axes([2]), scale.without_axes([2])]


@lowers("native_group_norm_backward")
def group_norm_backward(
    call: Call,
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    batch: int,
    channels: int,
    area: int,
    groups: int,
    wanted: Sequence[bool],
) -> list[Tensor]:
    grad, shape = grad.widen(), [batch, groups, channels // groups * area]
    normal = (x.widen().reshape(shape) - mean.unsqueeze(2)) * scale.unsqueeze(2)
    weighted = _affine(grad, _per_channel(weight, grad)).reshape(shape)
    x_grad = weighted.apply("StandardizeGrad", normal, scale.unsqueeze(2), axis=[2])
    axes = _all_but_channels(x)
    weight_grad = (grad * normal.reshape(x.shape)).sum(axes, keep=False)
    return [x_grad.reshape(x.shape), weight_grad, grad.sum(axes, keep=False)]


def _or_filled(vector: Tensor | None, x: Tensor, fill: float) -> Tensor:
    return x.builder.full([x.shape[1]], fill, x.dtype) if vector is None else vector


def _batch_norm(
    x: Tensor, vectors: Sequence[Tensor | None], training: bool, momentum: float, epsilon: float
) -> list[Tensor]:
    """The result; in training also the new mean and variance, and the batch's mean and scale."""
    require(x.size or not training, "the input is empty")
    x = x.widen()
    operands = (_or_filled(v, x, fill) for v, fill in zip(vectors, (1, 0, 0, 1), strict=True))
    settings = {"momentum": float(momentum), "epsilon": float(epsilon)}
    return x.apply_many("BatchNorm", *operands, is_training=training, **settings)


@lowers("_native_batch_norm_legit_no_training")
def batch_norm_inference(
    call: Call,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    epsilon: float,
) -> list[Tensor]:
    (y,) = _batch_norm(x, [weight, bias, mean, variance], False, 0, epsilon)
    nothing = call.builder.full([0], 0, y.dtype)
    return [y, nothing, nothing]


@lowers("_native_batch_norm_legit.no_stats")
def batch_norm_without_history(
    call: Call,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    epsilon: float,
) -> list[Tensor]:
    require(training, "it has no statistics to use")
    y, _, _, mean, scale = _batch_norm(x, [weight, bias, None, None], True, 0, epsilon)
    return [y, mean, scale]


@lowers("_native_batch_norm_legit_functional")
def batch_norm(
    call: Call,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    old_mean: Tensor,
    old_variance: Tensor,
    training: bool,
    momentum: float,
    epsilon: float,
) -> list[Tensor]:
    if not training:
        history = [old_mean, old_variance]
        results = batch_norm_inference(call, x, weight, bias, old_mean, old_variance, 0, epsilon)
        return results + history
    vectors = [weight, bias, old_mean, old_variance]
    y, new_mean, new_variance, mean, scale = _batch_norm(x, vectors, True, momentum, epsilon)
    return [y, mean, scale, new_mean, new_variance]


@lowers("native_batch_norm_backward")
def batch_norm_backward(
    call: Call,
    grad: Tensor,
    x: Tensor,
    weight: Tensor | None,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    mean: Tensor | None,
    scale: Tensor | None,
    training: bool,
    epsilon: float,
    wanted: Sequence[bool],
) -> list[Tensor]:
    centre, spread = (mean, scale) if training else (running_mean, running_variance)
    assert centre is not None and spread is not None
    operands = x, _or_filled(weight, x, 1), centre, spread
    return grad.widen().apply_many(
        "BatchNormGrad", *operands, is_training=training, epsilon=float(epsilon)
    )
