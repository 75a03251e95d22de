"""Values of a Fusewright graph under construction, with the arithmetic that lowerings write in."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, TypeAlias

import torch

import fusewright

from .._extents import Size, larger, most, same, same_shape, smaller

Number: TypeAlias = bool | int | float | fusewright.Extent
Operand: TypeAlias = "Tensor | Number"

_NAMES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"
DTYPES: dict[str, torch.dtype] = {name: getattr(torch, name) for name in _NAMES.split()}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


class Unsupported(Exception):
    """This use of an operator stays with PyTorch; the message says why."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


def wide_type(dtype: torch.dtype) -> torch.dtype:
    """The type in which PyTorch's kernels compute on values of `dtype`."""
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


class Builder:
    """Adds nodes to one graph."""

    def __init__(self) -> None:
        self.graph = fusewright.Graph()
        self.random_step: Tensor | None = None
        self._random_streams = 0

    def input(self, name: str, dtype: torch.dtype, shape: Sequence[Size]) -> Tensor:
        return Tensor(self, self.graph.add_input(name, DTYPE_NAMES[dtype], tuple(shape)))

    def add_many(self, operator: str, *operands: Tensor, **attributes: Any) -> list[Tensor]:
        try:
            made = self.graph.add(operator, *(x.value for x in operands), **attributes)
        except fusewright.Error as error:
            raise Unsupported(str(error)) from error
        return [Tensor(self, value) for value in (made if isinstance(made, tuple) else [made])]

    def add(self, operator: str, *operands: Tensor, **attributes: Any) -> Tensor:
        return self.add_many(operator, *operands, **attributes)[0]

    def convert(self, x: Operand, dtype: torch.dtype) -> Tensor:
        """`x` as a value of `dtype`. A float that is too large becomes infinite."""
        if isinstance(x, Tensor):
            return x.cast(dtype)
        if isinstance(x, fusewright.Extent):
            is_narrow = dtype in (torch.uint8, torch.int8, torch.int16, torch.int32)
            fits = not is_narrow or torch.iinfo(dtype).min <= x <= torch.iinfo(dtype).max
            require(fits, f"{dtype} cannot hold a scalar operand")
            return self.add("Extent", value=x).cast(dtype)
        require(isinstance(x, bool | int | float), f"an operand is a {type(x).__name__}")
        if dtype == torch.bool:
            x = bool(x)
        elif dtype.is_floating_point:
            x = float(x)
            if dtype != torch.float64 and torch.finfo(dtype).max < abs(x) < math.inf:
                return self.convert(x, torch.float64).cast(dtype)
        else:
            # Eager wraps such a number in some operators, and raises an error in others.
            limits = torch.iinfo(dtype)
            require(limits.min <= x <= limits.max, f"{dtype} cannot hold a scalar operand")
            x = int(x)
        return Tensor(self, self.graph.constant(x, DTYPE_NAMES[dtype]))

    def full(self, shape: Sequence[Size], fill: Operand, dtype: torch.dtype) -> Tensor:
        return self.convert(fill, dtype).expand(shape)

    def positions(
        self, count: Size, trailing_axes: int = 0, dtype: torch.dtype = torch.int64
    ) -> Tensor:
        """0, 1, ... along the first axis, which that many axes of length 1 follow."""
        shape = [count] + [1] * trailing_axes
        return self.add("Iota", dtype=DTYPE_NAMES[dtype], shape=shape, axis=0)

    def uniform(self, shape: Sequence[Size]) -> Tensor:
        """Noise in [0, 1), independent of all other noise, and new for each `random_step`."""
        if self.random_step is None:
            self.random_step = self.input("random_step", torch.int64, ())
        self._random_streams += 1
        return self.add(
            "Random",
            self.random_step,
            dtype="float32",
            shape=list(shape),
            seed=self._random_streams,
        )


class Tensor:
    """A value. Its operators promote nothing: a number takes the tensor's type."""

    __slots__ = ("builder", "dtype", "is_number", "shape", "value")

    def __init__(self, builder: Builder, value: fusewright.Value) -> None:
        self.builder = builder
        self.value = value
        self.dtype = DTYPES[value.dtype]
        self.shape: tuple[Size, ...] = value.extents
        self.is_number = False
        """Whether this stands for a Python float that is known only at run time."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype.is_floating_point

    def axis(self, dim: int) -> int:
        return dim % max(self.rank, 1)

    def axes(self, dims: int | Iterable[int] | None) -> list[int]:
        """The axes that a reduction's `dim` argument names; none at all means every one."""
        listed = [dims] if isinstance(dims, int) else list(dims or range(self.rank))
        return sorted({self.axis(dim) for dim in listed}) if self.rank else []

    def __bool__(self) -> NoReturn:
        raise Unsupported("a setting is known only at run time")

    def __float__(self) -> NoReturn:
        raise Unsupported("a setting is known only at run time")

    # Element-wise arithmetic.

    def like(self, other: Operand) -> Tensor:
        return self.builder.convert(other, self.dtype)

    def apply(self, operator: str, *others: Operand, **attributes: Any) -> Tensor:
        return self.apply_many(operator, *others, **attributes)[0]

    def apply_many(self, operator: str, *others: Operand, **attributes: Any) -> list[Tensor]:
        return self.builder.add_many(operator, self, *map(self.like, others), **attributes)

    def cast(self, dtype: torch.dtype) -> Tensor:
        if dtype == self.dtype:
            return Tensor(self.builder, self.value) if self.is_number else self
        if self.is_float and dtype in (torch.uint8, torch.int8, torch.int16):
            return self.cast(torch.int64).cast(dtype)  # Eager wraps where Cast saturates.
        return self.builder.add("Cast", self, to=DTYPE_NAMES[dtype])

    def widen(self) -> Tensor:
        return self.cast(wide_type(self.dtype))

    def __add__(self, other: Operand) -> Tensor:
        return self.apply("Or" if self.dtype == torch.bool else "Add", other)

    def __mul__(self, other: Operand) -> Tensor:
        return self.apply("And" if self.dtype == torch.bool else "Mul", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Operand) -> Tensor:
        return self.apply("Sub", other)

    def __rsub__(self, other: Number) -> Tensor:
        return self.like(other) - self

    def __truediv__(self, other: Operand) -> Tensor:
        return self.apply("Div", other)

    def __rtruediv__(self, other: Number) -> Tensor:
        return self.like(other) / self

    def __neg__(self) -> Tensor:
        return self.apply("Neg")

    def __abs__(self) -> Tensor:
        return self.apply("Abs")

    def __and__(self, other: Operand) -> Tensor:
        return self.apply("And", other)

    def __or__(self, other: Operand) -> Tensor:
        return self.apply("Or", other)

    def __xor__(self, other: Operand) -> Tensor:
        return self.apply("Xor", other)

    def __invert__(self) -> Tensor:
        return self.apply("Not")

    def __lt__(self, other: Operand) -> Tensor:
        return self.apply("Less", other)

    def __le__(self, other: Operand) -> Tensor:
        return self.apply("LessEqual", other)

    def __gt__(self, other: Operand) -> Tensor:
        return self.like(other) < self

    def __ge__(self, other: Operand) -> Tensor:
        return self.like(other) <= self

    def equals(self, other: Operand) -> Tensor:
        return self.apply("Equal", other)

    def is_nan(self) -> Tensor:
        return ~self.equals(self)

    def exp(self) -> Tensor:
        return self.apply("Exp")

    def log(self) -> Tensor:
        return self.apply("Log")

    def scaled(self, factor: Operand) -> Tensor:
        return self if factor == 1 else self * factor

    def select(self, chosen: Operand, otherwise: Operand) -> Tensor:
        """`chosen` where this is true. One of the two is a tensor, and gives the type."""
        typed = chosen if isinstance(chosen, Tensor) else otherwise
        assert isinstance(typed, Tensor)
        return self.builder.add("Select", self, typed.like(chosen), typed.like(otherwise))

    # Movement.

    def reshape(self, shape: Sequence[Size]) -> Tensor:
        if -1 in shape:
            known = -math.prod(shape)
            require(known, "the extent -1 is ambiguous for an empty tensor")
            shape = [self.size // known if extent == -1 else extent for extent in shape]
        if same_shape(shape, self.shape):
            return self
        return self.builder.add("Reshape", self, shape=list(shape))

    def flatten(self) -> Tensor:
        return self.reshape([self.size])

    def at_least_1d(self) -> Tensor:
        return self if self.rank else self.reshape([1])

    def unsqueeze(self, dim: int) -> Tensor:
        axis = dim % (self.rank + 1)
        return self.reshape([*self.shape[:axis], 1, *self.shape[axis:]])

    def without_axes(self, axes: Sequence[int]) -> Tensor:
        return self.reshape([n for axis, n in enumerate(self.shape) if axis not in axes])

    def shape_with(self, axis: int, extent: Size) -> list[Size]:
        return [*self.shape[:axis], extent, *self.shape[axis + 1 :]]

    def expand(self, shape: Sequence[Size]) -> Tensor:
        if same_shape(shape, self.shape):
            return self
        return self.builder.add("Broadcast", self, shape=list(shape))

    def permute(self, dims: Iterable[int]) -> Tensor:
        order = [self.axis(dim) for dim in dims]
        return self if order == sorted(order) else self.builder.add("Transpose", self, perm=order)

    def unpermute(self, order: Sequence[int]) -> Tensor:
        return self.permute(order.index(axis) for axis in range(self.rank))

    def swap(self, first: int = -2, second: int = -1) -> Tensor:
        exchanged = {self.axis(first): self.axis(second), self.axis(second): self.axis(first)}
        return self.permute(exchanged.get(axis, axis) for axis in range(self.rank))

    def narrow(self, dim: int, start: Size, count: Size, step: Size = 1) -> Tensor:
        axis = self.axis(dim)
        if same(count, self.shape[axis]) and step == 1:
            return self
        if count == 0:
            return self.builder.full(self.shape_with(axis, 0), 0, self.dtype)
        starts = [start if each == axis else 0 for each in range(self.rank)]
        steps = [int(step) if each == axis else 1 for each in range(self.rank)]
        shape = self.shape_with(axis, count)
        return self.builder.add("Slice", self, starts=starts, steps=steps, shape=shape)

    def flip(self, dims: Iterable[int]) -> Tensor:
        for dim in dims if self.rank else ():
            self = self.narrow(dim, self.shape[dim] - 1, self.shape[dim], -1)
        return self

    def pad(self, low: Sequence[Size], high: Sequence[Size], fill: Operand = 0) -> Tensor:
        """Pads the last axes. A negative count crops."""
        leading = [0] * (self.rank - len(low))
        low, high = [*leading, *low], [*leading, *high]
        padded = self
        if any(most(count) > 0 for count in (*low, *high)):
            added = {"low": [larger(n, 0) for n in low], "high": [larger(n, 0) for n in high]}
            padded = self.builder.add("Pad", self, self.like(fill), **added)
        for axis, (before, after) in enumerate(zip(low, high, strict=True)):
            padded = padded.narrow(axis, -smaller(before, 0), before + self.shape[axis] + after)
        return padded

    def windows(self, sizes: Sequence[Size], strides: Sequence[Size], **more: Any) -> Tensor:
        steps = [int(stride) for stride in strides]
        return self.builder.add("Window", self, sizes=list(sizes), strides=steps, **more)

    # Reductions and contractions.

    def reduce(self, kind: str, axes: Iterable[int], keep: bool = True) -> Tensor:
        listed = list(axes)
        if not listed:
            return self
        return self.builder.add("Reduce", self, kind=kind, axes=listed, keep_dims=bool(keep))

    def sum(self, axes: Iterable[int], keep: bool = True) -> Tensor:
        return self.reduce("sum", axes, keep)

    def total(self) -> Tensor:
        return self.sum(range(self.rank), keep=False)

    def count(self, axes: Iterable[int]) -> Size:
        return math.prod(self.shape[axis] for axis in axes)

    def mean(self, axes: Sequence[int], keep: bool = True) -> Tensor:
        return self.apply("ReduceMean", axis=list(axes), keep_dims=bool(keep)) if axes else self

    def __matmul__(self, other: Tensor) -> Tensor:
        return self.builder.add("MatMul", self, other)


def concat(pieces: Sequence[Tensor], axis: int) -> Tensor:
    filled = [piece for piece in pieces if piece.shape[axis]] or pieces[:1]
    return filled[0] if len(filled) == 1 else filled[0].builder.add("Concat", *filled, axis=axis)
