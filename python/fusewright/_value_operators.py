"""`value[key]` and `a @ b`, with NumPy's meaning."""

from __future__ import annotations

import operator
from typing import Any

from ._extents import Size, same_shape, slice_bounds
from ._native import Extent, Value


def _spelt_out(key: Any, rank: int) -> list[Any]:
    """One item for each axis, and None for each new one."""
    items = list(key) if isinstance(key, tuple) else [key]
    ellipses = [place for place, item in enumerate(items) if item is Ellipsis]
    named = sum(item is not None for item in items) - len(ellipses)
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis")
    if named > rank:
        raise IndexError(f"{named} indices are too many for a value of rank {rank}")
    place = ellipses[0] if ellipses else len(items)
    items[place : place + 1] = [slice(None)] * (rank - named)
    return items


def _position(item: Any, extent: Size) -> Size:
    if isinstance(item, bool) or not hasattr(item, "__index__"):
        raise TypeError(
            f"a Value's index holds integers, slices, None, ... and a Value, not {item!r}"
        )
    place = item if isinstance(item, Extent) else operator.index(item)
    if not -extent <= place < extent:
        raise IndexError(f"index {place} is out of range for an axis of length {extent}")
    return place + extent if place < 0 else place


def index(value: Value, key: Any) -> Value:
    extents = value.extents
    items = _spelt_out(key, len(extents))
    gathers = [item for item in items if isinstance(item, Value)]
    has_integer = any(not isinstance(item, Value | slice | None) for item in items)
    if len(gathers) + (has_integer and bool(gathers)) > 1:  # NumPy would broadcast them together.
        raise IndexError("a Value in an index can stand only beside slices, None and ...")

    bounds: list[tuple[Size, Size, int]] = []
    shape: list[Size] = []
    gathered_axis = 0
    for item in items:
        if item is None:
            shape.append(1)
            continue
        extent = extents[len(bounds)]
        if isinstance(item, Value):
            gathered_axis, item = len(shape), slice(None)
        if isinstance(item, slice):
            start, count, step = slice_bounds(item, extent)
            bounds.append((start if count else 0, count, step))
            shape.append(count)
        else:
            bounds.append((_position(item, extent), 1, 1))

    graph = value.graph
    starts, counts, steps = ([bound[i] for bound in bounds] for i in range(3))
    if not same_shape(counts, extents) or any(step != 1 for step in steps):
        value = graph.add("Slice", value, starts=starts, steps=steps, shape=counts)
    if not same_shape(shape, counts):
        value = graph.add("Reshape", value, shape=shape)
    return graph.add("Gather", value, *gathers, axis=gathered_axis) if gathers else value


def matmul(left: Value, right: Any) -> Any:
    if not isinstance(right, Value):
        return NotImplemented
    is_row, is_column = left.rank == 1, right.rank == 1
    operands = left[None] if is_row else left, right[:, None] if is_column else right
    product = left.graph.add("MatMul", *operands)
    return product[..., 0 if is_row else slice(None), 0 if is_column else slice(None)]
