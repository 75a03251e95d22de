"""Pooling over the last two or three axes, and its gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce
from operator import mul
from typing import Any

import torch

from ..._extents import Size, most
from .._tensor import Operand, Tensor, require
from .convolution import Geometry, per_axis
from .indexing import scatter_rows
from .table import Call, Lowering, lowers

_NOWHERE = 2**31 - 1
_MAX_OVERHANG = 4
"""How many times as long as the image a window may be, once trimmed, before eager is cheaper."""


class _Windows:
    """Where the windows of a pooling operator lie on its input."""

    def __init__(
        self,
        rank: int,
        x: Tensor,
        sizes: Sequence[int],
        strides: Sequence[int] = (),
        padding: Sequence[int] = (0,),
        dilations: Sequence[int] = (1,),
        ceil_mode: bool = False,
    ) -> None:
        require(x.size, "the input is empty")
        self.rank, self.builder = rank, x.builder
        self.batch, self.extents = x.shape[:-rank], x.shape[-rank:]
        self.kernel, self.strides = per_axis(sizes, rank), per_axis(strides or sizes, rank)
        self.padding, self.dilations = per_axis(padding, rank), per_axis(dilations, rank)
        self.counts = [self._count(i, ceil_mode) for i in range(rank)]
        # The kernel and the padding, less the taps that fall outside the image in every window.
        self.sizes: list[Size] = []
        self.low: list[Size] = []
        self.high: list[Size] = []
        for i, extent in enumerate(self.extents):
            step, padded = self.dilations[i], self.padding[i]
            travel = (self.counts[i] - 1) * self.strides[i]
            first = (padded - travel) // step if padded > travel else 0
            is_wide = step * (self.kernel[i] - 1) >= extent + padded
            end = (extent + padded - 1) // step + 1 if is_wide else self.kernel[i]
            require(end - first <= _MAX_OVERHANG * extent, "a window lies mostly in the padding")
            self.sizes.append(end - first)
            self.low.append(padded - first * step)
            self.high.append(travel + step * (end - 1) + 1 - extent - padded)

    def _count(self, i: int, ceil_mode: bool) -> Size:
        extent, stride, padded = self.extents[i], self.strides[i], self.padding[i]
        reach = self.dilations[i] * (self.kernel[i] - 1) + 1
        steps = (extent + 2 * padded - reach + (stride - 1 if ceil_mode else 0)) // stride
        starts_in_padding = ceil_mode and steps * stride >= extent + padded
        return steps if starts_in_padding else steps + 1

    @property
    def are_tiles(self) -> bool:
        return self.sizes == self.strides and set(self.dilations) == {1}

    def of(self, x: Tensor, fill: Operand) -> Tensor:
        padded = x.pad(self.low, self.high, fill)
        return padded.windows(self.sizes, self.strides, dilations=self.dilations)

    def reduce(self, kind: str, windows: Tensor) -> Tensor:
        return windows.reduce(kind, range(windows.rank - self.rank, windows.rank), keep=False)

    def places(self) -> Tensor:
        """The flat position of each element of one image."""
        count = math.prod(self.extents)
        require(count < _NOWHERE, "an image is too large")
        return self.builder.positions(count, dtype=torch.int32).reshape(self.extents)

    def untile(self, pooled: Tensor) -> Tensor:
        """Repeats each element over its tile of the input. What no tile covers is 0."""
        pairs = list(zip(self.counts, self.sizes, strict=True))
        spaced = pooled.reshape([*self.batch, *(n for count, _ in pairs for n in (count, 1))])
        tiles = spaced.expand([*self.batch, *(n for pair in pairs for n in pair)])
        joined = tiles.reshape([*self.batch, *(count * size for count, size in pairs)])
        return joined.pad([-n for n in self.low], [-n for n in self.high])

    def divisor(self, count_padding: bool, override: int | None) -> Operand:
        if override:
            return override
        if self.sizes == self.kernel and all(most(n) <= 0 for n in (*self.low, *self.high)):
            return math.prod(self.sizes)
        covered = []
        for i, extent in enumerate(self.extents):
            margin = self.padding[i] if count_padding else 0
            steps = self.builder.positions(self.counts[i], self.rank - 1 - i, torch.int32)
            starts = steps * self.strides[i] - self.padding[i]
            ends = (starts + self.kernel[i]).apply("Min", extent + margin)
            covered.append(ends - starts.apply("Max", -margin))
        return reduce(mul, (length.cast(torch.int64) for length in covered))


def _max_pool(rank: int, call: Call, x: Tensor, *settings: Any) -> list[Tensor]:
    pool = _Windows(rank, x, *settings)
    windows = pool.of(x, -math.inf if x.is_float else torch.iinfo(x.dtype).min)
    peaks = pool.reduce("max", windows)
    # Eager picks the last NaN, or else the first of the largest: the least of these ranks.
    places = pool.of(pool.places(), _NOWHERE)
    is_peak = windows.equals(peaks.reshape([*peaks.shape, *[1] * rank]))
    best = pool.reduce("min", windows.is_nan().select(~places, is_peak.select(places, _NOWHERE)))
    return [peaks, (best < 0).select(~best, best)]


def _max_pool_backward(rank: int, call: Call, grad: Tensor, x: Tensor, *rest: Any) -> Tensor:
    *settings, chosen = rest
    pool = _Windows(rank, x, *settings)
    if pool.are_tiles:
        return (
            pool.untile(chosen.cast(torch.int32)).equals(pool.places()).select(pool.untile(grad), 0)
        )
    images = call.builder.positions(math.prod(pool.batch)).reshape([*pool.batch, *[1] * rank])
    zeros = call.builder.full([x.size], 0, grad.widen().dtype)
    places = images * math.prod(pool.extents) + chosen
    return scatter_rows(zeros, places, grad, "sum").reshape(x.shape)


def _average(
    rank: int,
    x: Tensor,
    sizes: Sequence[int],
    strides: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    count_padding: bool = True,
    override: int | None = None,
) -> tuple[_Windows, Operand]:
    pool = _Windows(rank, x, sizes, strides, padding, ceil_mode=ceil_mode)
    return pool, pool.divisor(count_padding, override)


def _avg_pool(rank: int, call: Call, x: Tensor, *settings: Any) -> Tensor:
    pool, divisor = _average(rank, x, *settings)
    return pool.reduce("sum", pool.of(x.widen(), 0)) / divisor


def _avg_pool_backward(rank: int, call: Call, grad: Tensor, x: Tensor, *settings: Any) -> Tensor:
    pool, divisor = _average(rank, x, *settings)
    shares = grad.widen() / divisor
    if pool.are_tiles:
        return pool.untile(shares)
    channels = int(pool.batch[-1])
    ones = call.builder.full([channels, 1, *pool.sizes], 1, shares.dtype)
    depthwise = Geometry(pool.strides, pool.low, pool.dilations, channels)
    images = shares.reshape([-1, channels, *pool.counts])
    return depthwise.input_grad(images, ones, pool.extents).reshape(x.shape)


def _tile_sizes(x: Tensor, counts: Sequence[Size]) -> list[int]:
    pairs = list(zip(x.shape[-len(counts) :], counts, strict=True))
    is_even = all(count and extent % count == 0 for extent, count in pairs)
    require(is_even, "the output's size does not divide the input's")
    return [int(extent // count) for extent, count in pairs]


def _adaptive_avg_pool(rank: int, call: Call, x: Tensor, counts: Sequence[Size]) -> Tensor:
    return _avg_pool(rank, call, x, _tile_sizes(x, counts))


def _adaptive_avg_pool_backward(rank: int, call: Call, grad: Tensor, x: Tensor) -> Tensor:
    return _avg_pool_backward(rank, call, grad, x, _tile_sizes(x, grad.shape[-rank:]))


def _adaptive_max_pool(rank: int, call: Call, x: Tensor, counts: Sequence[Size]) -> list[Tensor]:
    return _max_pool(rank, call, x, _tile_sizes(x, counts))


def _adaptive_max_pool_backward(
    rank: int, call: Call, grad: Tensor, x: Tensor, chosen: Tensor
) -> Tensor:
    return _max_pool_backward(rank, call, grad, x, _tile_sizes(x, grad.shape[-rank:]), chosen)


_OF_ANY_RANK: dict[str, Lowering] = {
    "max_pool{}d_with_indices": _max_pool,
    "max_pool{}d_with_indices_backward": _max_pool_backward,
    "avg_pool{}d": _avg_pool,
    "avg_pool{}d_backward": _avg_pool_backward,
    "_adaptive_avg_pool{}d": _adaptive_avg_pool,
    "_adaptive_avg_pool{}d_backward": _adaptive_avg_pool_backward,
    "adaptive_max_pool{}d": _adaptive_max_pool,
    "adaptive_max_pool{}d_backward": _adaptive_max_pool_backward,
}

for _rank in (2, 3):
    for _name, _lowering in _OF_ANY_RANK.items():
        lowers(_name.format(_rank))(partial(_lowering, _rank))
