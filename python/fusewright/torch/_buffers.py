"""Memory for a region's results.

The C library gives large freed blocks back to the system, so a training loop would fault in all its
activations anew on each step. A region keeps the storage of its last large results instead, and
uses each again once nothing else refers to it.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence

import torch

from ._specialise import Buffer

_WORTH_KEEPING = 64 * 1024

# torch.empty_strided without the dispatcher.
_allocate: Callable[..., torch.Tensor] = vars(torch._C._dynamo.guards)["_empty_strided_cpu"]


class _Kept:
    def __init__(self, tensor: torch.Tensor) -> None:
        self.storage = tensor.untyped_storage()
        self._first_state = self._state()

    def _state(self) -> tuple[int, int, bool]:
        return self.storage.data_ptr(), self.storage.nbytes(), self.storage.resizable()

    def references(self) -> tuple[int, int]:
        return torch._C._storage_Use_Count(self.storage._cdata), sys.getrefcount(self.storage)

    def is_free(self) -> bool:
        """Its last owner may also have resized it, or moved it to memory shared with a process."""
        return self.references() == _UNREFERENCED and self._state() == self._first_state


with torch.utils._python_dispatch._disable_current_modes():
    _UNREFERENCED = _Kept(_allocate((1,), (1,), torch.uint8)).references()


class Allocator:
    def __init__(self, buffers: Sequence[Buffer], keep: bool) -> None:
        self._buffers = [
            (buffer, keep and math.prod(buffer.shape) * buffer.dtype.itemsize >= _WORTH_KEEPING)
            for buffer in buffers
        ]
        self._kept: dict[int, _Kept] = {}

    def allocate(self) -> list[torch.Tensor]:
        return [
            self._reuse(index, buffer) if is_large else _allocate(*buffer)
            for index, (buffer, is_large) in enumerate(self._buffers)
        ]

    def release(self) -> None:
        self._kept.clear()

    def _reuse(self, index: int, buffer: Buffer) -> torch.Tensor:
        kept = self._kept.pop(index, None)  # Taken out, so that no other thread finds it free.
        if kept is not None and kept.is_free():
            tensor = _allocate((0,), (1,), buffer.dtype)
            tensor.set_(kept.storage, 0, buffer.shape, buffer.strides)
        else:
            tensor = _allocate(*buffer)
            kept = _Kept(tensor)
        self._kept[index] = kept
        return tensor
