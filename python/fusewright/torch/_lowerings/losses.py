"""Negative log likelihood. The other losses decompose well into element-wise operators."""

from __future__ import annotations

import torch

from .._tensor import Tensor, require
from .indexing import gather_along
from .table import Call, lowers

_NONE, _MEAN = 0, 1


class _Targets:
    """The class of each sample, with an axis of length 1 where the scores have their classes."""

    def __init__(self, scores: Tensor, target: Tensor, weight: Tensor | None, ignored: int) -> None:
        require(scores.size, "the input is empty")
        self.axis = min(scores.rank - 1, 1)
        classes = target.cast(torch.int64).reshape(scores.shape_with(self.axis, 1))
        self.counts = ~classes.equals(ignored)
        self.classes = self.counts.select(classes, 0)
        each = 1 if weight is None else scores.builder.add("Gather", weight, self.classes)
        self.weights = self.counts.select(scores.widen().like(each), 0)


@lowers("nll_loss_forward nll_loss2d_forward")
def nll_loss(
    call: Call, scores: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int
) -> list[Tensor]:
    targets = _Targets(scores, target, weight, ignored)
    picked = gather_along(scores, targets.axis, targets.classes).widen()
    losses = targets.counts.select(-picked * targets.weights, 0)
    if reduction == _NONE and scores.rank > 1:
        return [losses.reshape(target.shape), losses.like(0)]
    total_weight = targets.weights.total()
    return [losses.total() / total_weight if reduction == _MEAN else losses.total(), total_weight]


@lowers("nll_loss_backward nll_loss2d_backward")
def nll_loss_backward(
    call: Call,
    grad: Tensor,
    scores: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
    total_weight: Tensor,
) -> Tensor:
    """A comparison rather than a scatter, so that it fuses into the gradient of the softmax."""
    targets = _Targets(scores, target, weight, ignored)
    grad = grad.widen().reshape(targets.classes.shape if grad.size > 1 else [])
    grad = grad / total_weight if reduction == _MEAN else grad
    per_sample = targets.counts.select(-grad * targets.weights, 0)
    count, trailing_axes = scores.shape[targets.axis], scores.rank - 1 - targets.axis
    narrow = torch.int32 if count < 2**31 else torch.int64
    classes = call.builder.positions(count, trailing_axes, narrow)
    return classes.equals(targets.classes).select(per_sample, 0)
