"""Questions about extents that record no guard, whether they are numbers or formulas."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TypeAlias

from ._native import Extent

Size: TypeAlias = int | Extent

_BEYOND_ANY_EXTENT = 2**62


def same(a: Size, b: Size) -> bool:
    """Whether they are provably equal."""
    difference = a - b
    return not isinstance(difference, Extent) and difference == 0


def same_shape(a: Sequence[Size], b: Sequence[Size]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def most(size: Size) -> int:
    return size.most if isinstance(size, Extent) else size


def hint(size: Size) -> int:
    return size.hint if isinstance(size, Extent) else size


def larger(a: Size, b: Size) -> Size:
    if isinstance(a, Extent):
        return a.max(b)
    return b.max(a) if isinstance(b, Extent) else max(a, b)


def smaller(a: Size, b: Size) -> Size:
    return -larger(-a, -b)


def slice_bounds(key: slice, extent: Size) -> tuple[Size, Size, int]:
    """The first position, the count and the step. It guards only which bounds are clamped."""
    step = 1 if key.step is None else operator.index(key.step)
    if step == 0:
        raise ValueError("a slice's step cannot be zero")
    lowest, highest = (0, extent) if step > 0 else (-1, extent - 1)

    def clamped(given: Size | None, default: Size) -> Size:
        if given is None:
            return default
        bound = given if isinstance(given, Extent) else operator.index(given)
        if abs(hint(bound)) >= _BEYOND_ANY_EXTENT:  # As PyTorch writes "to the end".
            return lowest if bound < 0 else highest
        if bound < 0:
            return lowest if bound + extent < lowest else bound + extent
        return highest if bound > highest else bound

    first, last = (lowest, highest) if step > 0 else (highest, lowest)
    start, stop = clamped(key.start, first), clamped(key.stop, last)
    return start, step_count(start, stop, step), step


def step_count(start: Size, stop: Size, step: int) -> Size:
    """The length of `range(start, stop, step)`."""
    distance = stop - start if step > 0 else start - stop
    return (distance + (abs(step) - 1)) // abs(step) if distance > 0 else 0
