"""Tensors that do not lie at a multiple of their element size, as safetensors maps weights."""

from __future__ import annotations

import torch

from ._layout import span


def is_aligned(x: torch.Tensor) -> bool:
    return x.data_ptr() % x.element_size() == 0


def aligned_copy(x: torch.Tensor) -> torch.Tensor:
    """The same strides in new memory. Autograd's zeros, which have none, get some too."""
    count = int(span(x.shape, x.stride())) if x.numel() else 0
    with torch.inference_mode(x.is_inference()):
        memory = torch.zeros(count, dtype=x.dtype, device=x.device)
        if not x._is_zerotensor():
            memory.copy_(x.detach().as_strided([count], [1]))
        return memory.as_strided(x.shape, x.stride())


def move_weight(x: torch.Tensor) -> bool:
    """Gives a module's parameter or buffer aligned memory for good, as `Module.to` would.

    Any other tensor, and a weight that has views, stays: writes through those must still reach it.
    """
    is_weight = isinstance(x, torch.nn.Parameter) or hasattr(x, "_dynamo_static_input_type")
    storage = x.untyped_storage()  # It counts as a user too.
    if not is_weight or torch._C._storage_Use_Count(storage._cdata) > 2:
        return False
    x.data = aligned_copy(x)
    return True
