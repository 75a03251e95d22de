"""The sizes, strides and integers that may change from call to call, as extents of one graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

import fusewright

from .._extents import Size, hint
from ._layout import memory_order


class Layout(NamedTuple):
    shape: Sequence[Size]
    strides: Sequence[Size]


def _formula(traced: Any) -> Any:
    """PyTorch's SymPy expression for a traced integer, or None if it is fixed."""
    if isinstance(traced, torch.SymInt) and not traced.node.expr.is_number:
        return traced.node.expr
    return None


def _traced_numbers(traced: Any) -> list[Any]:
    return [*traced.shape, *traced.stride()] if isinstance(traced, torch.Tensor) else [traced]


def is_dynamic(traced: Any) -> bool:
    return any(_formula(number) is not None for number in _traced_numbers(traced))


def numbers_of(given: Any) -> list[int]:
    """An integer itself; or a tensor's shape and strides, with 0 for a stride that is unused."""
    if not isinstance(given, torch.Tensor):
        return [given]
    shape = given.shape
    if 0 in shape:
        return [*shape, *[0] * len(shape)]
    return [*shape, *[0 if n == 1 else step for n, step in zip(shape, given.stride(), strict=True)]]


class Symbols:
    """Gives each dynamic argument extents in place of its numbers.

    A later call fits if its numbers are what these extents then come to. So PyTorch's formulas only
    suggest which extents are related, and a wrong suggestion costs no more than a compilation.
    """

    def __init__(
        self, graph: fusewright.Graph, traced: Sequence[Any], given: Sequence[Any]
    ) -> None:
        self.symbols: list[fusewright.Extent] = []
        self.places: list[tuple[int, int]] = []
        """For each symbol, the argument that gives its value, and where among `numbers_of` that."""
        self._graph = graph
        self._known: dict[Any, Size] = {}
        self._numbers = [numbers_of(argument) for argument in given]
        self._formulas = [list(map(_formula, _traced_numbers(each))) for each in traced]

        ranks = [x.dim() if isinstance(x, torch.Tensor) else None for x in given]
        sizes = [(i, k) for i, rank in enumerate(ranks) for k in range(1 if rank is None else rank)]
        for (
            i,
            k,
        ) in sizes:  # Plain symbols come first, since the other formulas are written in them.
            if self._formulas[i][k] is not None and self._formulas[i][k].is_Symbol:
                self._extent(i, k)
        self.extents = [
            [self._extent(i, 0)] if rank is None else self._layout(i, rank)
            for i, rank in enumerate(ranks)
        ]
        """What stands for `numbers_of` each argument."""

    def _layout(self, i: int, rank: int) -> list[Size]:
        shape = [self._extent(i, axis) for axis in range(rank)]
        actual = self._numbers[i][rank:]
        strides: list[Size] = [0] * rank
        packed: Size = 1  # The stride that leaves no gap after the axes inside.
        for axis in reversed(memory_order(actual)):
            if actual[axis]:
                is_packed = actual[axis] == hint(packed)
                strides[axis] = packed if is_packed else self._extent(i, rank + axis)
                packed = strides[axis] * shape[axis]
        return shape + strides

    def _extent(self, i: int, k: int) -> Size:
        formula, number = self._formulas[i][k], self._numbers[i][k]
        if formula is None:
            return number
        extent = self._translated(formula)
        if extent is None or hint(extent) != number:
            extent = self._graph.add_symbol(f"s{len(self.symbols)}", number)
            self._known.setdefault(formula, extent)
            if isinstance(extent, fusewright.Extent):
                self.symbols.append(extent)
                self.places.append((i, k))
        return extent

    def _translated(self, formula: Any) -> Size | None:
        if formula in self._known:
            return self._known[formula]
        if formula.is_Integer:
            return int(formula)
        if not (formula.is_Add or formula.is_Mul):
            return None
        terms = [term for term in map(self._translated, formula.args) if term is not None]
        if len(terms) < len(formula.args):
            return None
        return sum(terms) if formula.is_Add else math.prod(terms)
