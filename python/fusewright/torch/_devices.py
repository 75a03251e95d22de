"""Where a graph's tensors are, and what PyTorch lends to a run there."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

CPU = torch.device("cpu")


def device_of(values: Iterable[Any]) -> torch.device:
    """The first GPU that any of these is on, or else the CPU."""
    devices = (x.device for x in values if isinstance(x, torch.Tensor))
    return next((device for device in devices if device.type == "cuda"), CPU)


def runs_on_stream(device: torch.device) -> bool:
    return device.type == "cuda"


def current_stream(device: torch.device) -> int:
    return int(torch.cuda.current_stream(device).cuda_stream)
