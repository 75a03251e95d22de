"""Scaled dot-product attention. Only each row's log-sum-exp is kept for the backward pass."""

from __future__ import annotations

from .._tensor import Tensor, require
from .table import Call, lowers


def _apply(
    operator: str,
    operands: list[Tensor],
    dropout: float,
    mask: Tensor | None,
    **attributes: bool | float | None,
) -> list[Tensor]:
    require(dropout == 0, "it has dropout")
    require(all(x.size for x in operands), "the input is empty")
    require(mask is None or mask.is_float, "the mask is not floating point")
    first, *others = operands if mask is None else [*operands, mask]
    return first.widen().apply_many(operator, *others, **attributes)


def _number(scale: float | None) -> float | None:
    return None if scale is None else float(scale)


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
    settings = {"causal": is_causal, "scale": _number(scale), "log_sum_exp": True}
    results = _apply("Attention", [query, key, value], dropout, attn_mask, **settings)
    return [results[0], results[-1]]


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
    operands = [grad, query, key, value, result, log_sum_exp]
    settings = {"causal": is_causal, "scale": _number(scale)}
    return _apply("AttentionGrad", operands, dropout, attn_mask, **settings)
