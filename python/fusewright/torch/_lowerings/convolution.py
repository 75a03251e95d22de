"""Convolutions of any rank, plain and transposed, and their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..._extents import Size
from .._tensor import Tensor, require
from .table import Call, lowers


def per_axis(setting: int | Sequence[int], rank: int) -> list[int]:
    values = [setting] if isinstance(setting, int) else list(setting)
    return values * rank if len(values) == 1 else values


@dataclass(frozen=True)
class Geometry:
    """A plain convolution. A transposed one is its `input_grad`."""

    strides: list[int]
    padding: Sequence[Size]
    dilations: list[int]
    groups: int

    def _high(self, i: int, extent: Size, kernel: Size, positions: Size) -> Size:
        """The padding at the end of axis i that the last window just reaches."""
        reach = self.strides[i] * (positions - 1) + self.dilations[i] * (kernel - 1) + 1
        return reach - extent - self.padding[i]

    def _highs(self, *shapes: Sequence[Size]) -> list[Size]:
        return [self._high(i, *extents) for i, extents in enumerate(zip(*shapes, strict=True))]

    def forward(self, x: Tensor, weight: Tensor) -> Tensor:
        return x.builder.add(
            "Conv",
            x,
            weight,
            strides=self.strides,
            dilations=self.dilations,
            low=self.padding,
            high=self.padding,
            groups=self.groups,
        )

    def input_grad(self, grad: Tensor, weight: Tensor, extents: Sequence[Size]) -> Tensor:
        outputs, inputs, *kernel = weight.shape
        grouped = weight.reshape([self.groups, outputs // self.groups, inputs, *kernel])
        mirrored = grouped.swap(1, 2).reshape([self.groups * inputs, -1, *kernel])
        reaches = [d * (k - 1) for d, k in zip(self.dilations, kernel, strict=True)]
        highs = self._highs(extents, kernel, grad.shape[2:])
        return grad.builder.add(
            "Conv",
            grad,
            mirrored.flip(range(2, weight.rank)),
            input_dilations=self.strides,
            dilations=self.dilations,
            low=[reach - low for reach, low in zip(reaches, self.padding, strict=True)],
            high=[reach - high for reach, high in zip(reaches, highs, strict=True)],
            groups=self.groups,
        )

    def weight_grad(self, grad: Tensor, x: Tensor, kernel: Sequence[Size]) -> Tensor:
        """Slides the gradient over the input, with the batch in the place of the channels."""
        batch, channels, *extents = x.shape
        if self.groups == 1:
            images = x.swap(0, 1)
        else:
            grouped = x.reshape([batch, self.groups, channels // self.groups, *extents])
            images = grouped.swap(0, 2).reshape([-1, self.groups * batch, *extents])
        return x.builder.add(
            "Conv",
            images,
            grad.swap(0, 1),
            strides=self.dilations,
            dilations=self.strides,
            low=self.padding,
            high=self._highs(extents, kernel, grad.shape[2:]),
            groups=self.groups,
        ).swap(0, 1)


def _geometry(x: Tensor, weight: Tensor, groups: int, *settings: Sequence[int]) -> Geometry:
    require(x.size and weight.size, "the input is empty")
    require(x.rank == weight.rank, "the input has no batch axis")
    strides, padding, dilations = (per_axis(setting, x.rank - 2) for setting in settings)
    return Geometry(strides, padding, dilations, groups)


@lowers("convolution")
def convolution(
    call: Call,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: Sequence[int],
    padding: Sequence[int],
    dilations: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    geometry = _geometry(x, weight, groups, strides, padding, dilations)
    if transposed:
        extents = [
            (x.shape[i + 2] - 1) * geometry.strides[i]
            + (weight.shape[i + 2] - 1) * geometry.dilations[i]
            + (1 + extra - 2 * geometry.padding[i])
            for i, extra in enumerate(per_axis(output_padding, x.rank - 2))
        ]
        y = geometry.input_grad(x.widen(), weight.widen(), extents)
    else:
        y = geometry.forward(x.widen(), weight.widen())
    return y if bias is None else y + bias.reshape([-1] + [1] * (x.rank - 2))


@lowers("convolution_backward")
def convolution_backward(
    call: Call,
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_shape: Sequence[int] | None,
    strides: Sequence[int],
    padding: Sequence[int],
    dilations: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    wanted: Sequence[bool],
) -> list[Tensor]:
    geometry = _geometry(x, weight, groups, strides, padding, dilations)
    grad, x, weight = grad.widen(), x.widen(), weight.widen()
    if transposed:
        x_grad = geometry.forward(grad, weight)
        for axis in range(2, x.rank):  # Output padding may leave room for further windows.
            x_grad = x_grad.narrow(axis, 0, x.shape[axis])
        weight_grad = geometry.weight_grad(x, grad, weight.shape[2:])
    else:
        x_grad = geometry.input_grad(grad, weight, x.shape[2:])
        weight_grad = geometry.weight_grad(grad, x, weight.shape[2:])
    return [x_grad, weight_grad, grad.sum([0, *range(2, x.rank)], keep=False)]
