"""Scaled dot-product attention, written out so that the compiler can stitch it.

As in eager, the backward pass computes the weights again from each row's log-sum-exp, so nothing
of the size of the scores is kept between the passes.
"""

from __future__ import annotations

import math

from .._tensor import Tensor, require
from .activations import softmax_parts
from .movement import diagonal_numbers
from .table import Call, lowers


def _for_each_query_head(x: Tensor, query: Tensor) -> Tensor:
    """Repeats the heads of keys or values that a group of query heads shares."""
    batch, heads, length, width = x.shape
    if heads == query.shape[1]:
        return x.widen()
    grouped = x.widen().unsqueeze(2).expand([batch, heads, query.shape[1] // heads, length, width])
    return grouped.reshape([batch, query.shape[1], length, width])


def _summed_over_groups(grad: Tensor, x: Tensor) -> Tensor:
    batch, heads, length, width = x.shape
    if heads == grad.shape[1]:
        return grad
    return grad.reshape([batch, heads, -1, length, width]).sum([2], keep=False)


def _scale(query: Tensor, scale: float | None) -> float:
    return 1 / math.sqrt(query.shape[-1]) if scale is None else scale


def _scores(
    query: Tensor, key: Tensor, is_causal: bool, mask: Tensor | None, scale: float | None
) -> Tensor:
    require(query.size and key.size, "the input is empty")
    scores = (query.widen() @ _for_each_query_head(key, query).swap()) * _scale(query, scale)
    if is_causal:
        scores = (diagonal_numbers(scores) <= 0).select(scores, -math.inf)
    if mask is None:
        return scores
    require(mask.is_float, "the mask is not floating point")
    return scores + mask


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    call: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> list[Tensor]:
    require(dropout == 0, "it has dropout")
    scores = _scores(query, key, is_causal, attn_mask, scale)
    weights, peak, total = softmax_parts(scores, [3], is_safe=True)
    return [weights @ _for_each_query_head(value, query), (peak + total.log()).without_axes([3])]


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    call: Call,
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    result: Tensor,
    log_sum_exp: Tensor,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> list[Tensor]:
    require(dropout == 0, "it has dropout")
    grad = grad.widen()
    weights = (_scores(query, key, is_causal, attn_mask, scale) - log_sum_exp.unsqueeze(3)).exp()
    weights_grad = grad @ _for_each_query_head(value, query).swap()
    scores_grad = weights * (weights_grad - (grad * result).sum([3])) * _scale(query, scale)
    return [
        scores_grad @ _for_each_query_head(key, query),
        _summed_over_groups(scores_grad.swap() @ query.widen(), key),
        _summed_over_groups(weights.swap() @ grad, value),
    ]
