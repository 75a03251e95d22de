"""Layer, group and batch normalisation, and their gradients."""

from __future__ import annotations

from collections.abc import Sequence

from .._tensor import Tensor, require
from .table import Call, lowers


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    require(x.size, "the input is empty")
    mean = x.mean(axes)
    deviation = x - mean
    return mean, (deviation * deviation).mean(axes)


def _inverse_spread(variance: Tensor, epsilon: float) -> Tensor:
    return (variance + epsilon).apply("Rsqrt")


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None = None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _through_statistics(grad: Tensor, normal: Tensor, axes: Sequence[int]) -> Tensor:
    """The gradient of standardising over `axes`, before its scale."""
    return grad - grad.mean(axes) - normal * (grad * normal).mean(axes)


def _per_channel(vector: Tensor | None, x: Tensor) -> Tensor | None:
    return None if vector is None else _along_channels(vector, x)


def _along_channels(vector: Tensor, x: Tensor) -> Tensor:
    return x.like(vector).reshape([vector.size] + [1] * (x.rank - 2))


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
    x = x.widen()
    mean, variance = _moments(x, range(x.rank - len(shape), x.rank))
    scale = _inverse_spread(variance, epsilon)
    return [_affine((x - mean) * scale, weight, bias), mean, scale]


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
    x_grad = _through_statistics(_affine(grad, weight), normal, features) * scale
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
    mean, variance = _moments(grouped, [2])
    scale = _inverse_spread(variance, epsilon)
    normal = ((grouped - mean) * scale).reshape(x.shape)
    y = _affine(normal, _per_channel(weight, normal), _per_channel(bias, normal))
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
    x_grad = _through_statistics(weighted, normal, [2]) * scale.unsqueeze(2)
    axes = _all_but_channels(x)
    weight_grad = (grad * normal.reshape(x.shape)).sum(axes, keep=False)
    return [x_grad.reshape(x.shape), weight_grad, grad.sum(axes, keep=False)]


def _normalise_channels(
    x: Tensor, mean: Tensor, scale: Tensor, weight: Tensor | None, bias: Tensor | None
) -> Tensor:
    factor = _affine(_along_channels(scale, x), _per_channel(weight, x))
    return _affine(x - _along_channels(mean, x), factor, _per_channel(bias, x))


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
    x = x.widen()
    y = _normalise_channels(x, mean, _inverse_spread(x.like(variance), epsilon), weight, bias)
    nothing = call.builder.full([0], 0, x.dtype)
    return [y, nothing, nothing]


def _batch_norm_training(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, epsilon: float
) -> list[Tensor]:
    """The result, and the batch's mean, inverse spread and unbiased variance."""
    x, axes = x.widen(), _all_but_channels(x)
    mean, variance = (moment.flatten() for moment in _moments(x, axes))
    scale, count = _inverse_spread(variance, epsilon), x.count(axes)
    unbiased = variance * count / (count - 1)
    return [_normalise_channels(x, mean, scale, weight, bias), mean, scale, unbiased]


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
    return _batch_norm_training(x, weight, bias, epsilon)[:3]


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
    y, mean, scale, variance = _batch_norm_training(x, weight, bias, epsilon)
    new_mean = mean * momentum + mean.like(old_mean) * (1 - momentum)
    new_variance = variance * momentum + variance.like(old_variance) * (1 - momentum)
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
    grad, x, axes = grad.widen(), x.widen(), _all_but_channels(x)
    if not training:
        assert running_variance is not None
        mean, scale = running_mean, _inverse_spread(x.like(running_variance), epsilon)
    assert mean is not None and scale is not None
    normal = _normalise_channels(x, mean, scale, None, None)
    factor = _affine(_along_channels(scale, x), _per_channel(weight, x))
    x_grad = (_through_statistics(grad, normal, axes) if training else grad) * factor
    return [x_grad, (grad * normal).sum(axes).flatten(), grad.sum(axes).flatten()]
