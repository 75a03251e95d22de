"""The operators that PyTorch's own decompositions write in those that have lowerings.

Tracing a decomposition is far slower than a lowering, so the common operators are not here.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions

_NAMES = """
    _fused_rms_norm _fused_rms_norm_backward _prelu_kernel _prelu_kernel_backward _reshape_alias
    _unsafe_masked_index _unsafe_masked_index_put_accumulate _weight_norm_interface addr aminmax
    binary_cross_entropy_backward binary_cross_entropy_with_logits celu channel_shuffle
    count_nonzero deg2rad diag_embed diagonal_backward elu elu_backward eye glu glu_backward
    hardshrink hardsigmoid hardsigmoid_backward hardswish_backward hardtanh_backward
    heaviside huber_loss huber_loss_backward im2col isneginf isposinf
    leaky_relu_backward linalg_cross linspace log_sigmoid_backward log_sigmoid_forward logaddexp
    logaddexp2 logit logit_backward logsumexp mish_backward mse_loss mse_loss_backward
    nan_to_num nansum pixel_shuffle pixel_unshuffle rad2deg reflection_pad1d reflection_pad2d
    reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward
    reflection_pad3d replication_pad1d replication_pad2d replication_pad3d roll rot90 sinc
    smooth_l1_loss smooth_l1_loss_backward soft_margin_loss soft_margin_loss_backward softplus
    softplus_backward softshrink special_entr special_xlog1py threshold trace unfold_backward
    xlogy
"""


def decompositions(leave: frozenset[str]) -> dict[Any, Callable[..., Any]]:
    names = (name for name in _NAMES.split() if f"aten.{name}" not in leave)
    return get_decompositions([getattr(torch.ops.aten, name) for name in names])
