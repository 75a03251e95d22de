"""A region's graph for some arguments. What PyTorch traced as dynamic in them stays symbolic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import fx

from .._extents import Size
from ._layout import (
    dense_strides,
    from_memory_order,
    in_memory_order,
    is_dense,
    memory_shape,
    promised_strides,
)
from ._placement import argument
from ._symbols import Layout, Symbols, is_dynamic
from ._tensor import Builder, Tensor, require
from ._traced import traced
from ._translate import check_tensor, number_input, translate
from ._walk import Memo


@dataclass(frozen=True)
class Outline:
    """One of our stages."""

    nodes: list[fx.Node]
    inputs: list[fx.Node]
    outputs: list[fx.Node]
    updates: list[fx.Node]

    @cached_property
    def dynamic(self) -> list[int]:
        """The inputs whose shapes, strides or integer values may change under this trace."""
        return [i for i, node in enumerate(self.inputs) if is_dynamic(traced(node))]


class Buffer(NamedTuple):
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]
    dtype: torch.dtype


class Specialisation:
    """The graph, and where each of its inputs and outputs lies.

    Its inputs are an empty one for each of the `symbols`, the arguments `read`, the floats
    `numbers`, and a random step if it draws any.
    Its outputs are the `buffers`, and then the arguments `written`. The first buffers are the
    region's results; the others are new values, to be copied into the arguments `staged`.
    """

    def __init__(self, outline: Outline, arguments: Sequence[Any], in_place: bool) -> None:
        self.read: list[int] = []
        self.numbers: list[int] = []
        self.buffers: list[Buffer] = []
        self.staged: list[int] = []
        self.written: list[int] = []
        self._builder = Builder()
        self._values = Memo(partial(translate, self._builder))
        self._memory: dict[fx.Node, Tensor] = {}
        self.graph = self._builder.graph

        self._layouts: dict[fx.Node, Layout] = {}
        self._add_symbols(outline, arguments)
        self._add_inputs(outline.inputs, arguments)
        updates = set(outline.updates)
        self._values.fill(node for node in outline.nodes if node not in updates)
        for node in outline.outputs:
            value = self._values[node]
            self._add_buffer(node.name, value, promised_strides(traced(node), value.shape))
        self._add_updates(outline, in_place)
        self.is_random = self._builder.random_step is not None

    def _add_symbols(self, outline: Outline, arguments: Sequence[Any]) -> None:
        nodes = [outline.inputs[i] for i in outline.dynamic]
        given = [arguments[i] for i in outline.dynamic]
        self.symbols = Symbols(self.graph, [traced(node) for node in nodes], given)
        for number, symbol in enumerate(self.symbols.symbols):
            self._builder.input(f"symbol.{number}", torch.bool, [0, symbol])
        for node, each, extents in zip(nodes, given, self.symbols.extents, strict=True):
            if isinstance(each, torch.Tensor):
                self._layouts[node] = Layout(extents[: each.dim()], extents[each.dim() :])
            else:
                self._values[node] = extents[0]

    def _add_inputs(self, nodes: list[fx.Node], arguments: Sequence[Any]) -> None:
        for index, (node, given) in enumerate(zip(nodes, arguments, strict=True)):
            if not isinstance(given, torch.Tensor):
                self._values.setdefault(node, given)
                continue
            expected = traced(node).dtype
            require(given.dtype == expected, f"{node.name} is {given.dtype}, not {expected}")
            check_tensor(given)
            layout = self._layouts.setdefault(node, Layout(given.shape, given.stride()))
            if given.numel() == 0:
                self._values[node] = self._builder.full(layout.shape, 0, given.dtype)
                continue
            self._memory[node] = self._builder.input(node.name, given.dtype, memory_shape(*layout))
            self._values[node] = from_memory_order(self._memory[node], *layout)
            self.read.append(index)
        for index, node in enumerate(nodes):
            if isinstance(traced(node), torch.SymFloat | float):
                self._values[node] = number_input(self._builder, node.name)
                self.numbers.append(index)

    def _add_buffer(self, name: str, value: Tensor, strides: Sequence[Size]) -> None:
        self.buffers.append(Buffer(value.shape, tuple(strides), value.dtype))
        self.graph.add_output(name, in_memory_order(value, strides).value)

    def _add_updates(self, outline: Outline, in_place: bool) -> None:
        positions = {node: index for index, node in enumerate(outline.inputs)}
        direct = []
        for node in outline.updates:
            target = argument(node, 0)
            layout, dtype = self._layouts[target], traced(target).dtype
            value = self._values[argument(node, 1)].cast(dtype).expand(layout.shape)
            if in_place and target in self._memory and is_dense(*layout):
                direct.append((target, in_memory_order(value, layout.strides)))
            else:
                strides = dense_strides(value.shape, range(value.rank))
                self._add_buffer(f"new_{target.name}", value, strides)
                self.staged.append(positions[target])
        for target, value in direct:
            self.graph.add_output(f"new_{target.name}", value.value, self._memory[target].value)
            self.written.append(positions[target])
