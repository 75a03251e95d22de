"""The two ways to run a region: a compiled program, and PyTorch's own operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

import fusewright

from .._native import Extent, evaluate_extents
from . import _devices
from ._specialise import Outline, Specialisation
from ._walk import Memo

# torch.empty_strided without the dispatcher.
_allocate: Callable[..., torch.Tensor] = vars(torch._C._dynamo.guards)["_empty_strided_cpu"]


class Compiled:
    """A program, for all the shapes that its guards allow."""

    def __init__(
        self,
        plan: Specialisation,
        program: fusewright.Program,
        device: tuple[torch.device, fusewright.Device] | None,
    ) -> None:
        self.device = device
        """As PyTorch knows it and as we do; None for the CPU."""
        self.read, self.numbers, self.is_random = plan.read, plan.numbers, plan.is_random
        self.written, self.staged = plan.written, plan.staged
        self.symbol_addresses = [0] * len(plan.symbols.symbols)
        self._program = program
        self._places = plan.symbols.places
        self._expected: list[Any] = plan.symbols.extents
        # The symbols' own inputs are not evaluated: a guard may have rewritten one as another.
        shapes = {value.index: value.extents for value in plan.graph.inputs[len(self._places) :]}
        shapes = {i: shape for i, shape in shapes.items() if Extent in map(type, shape)}
        self._changing = [*range(len(self._places)), *shapes]
        self._input_shapes: list[Any] = list(shapes.values())
        self._layouts: list[Any] = [part for buffer in plan.buffers for part in buffer[:2]]
        self._dtypes = [buffer.dtype for buffer in plan.buffers]

    def bind(self, numbers: list[list[int]]) -> Bound | None:
        """For dynamic arguments with these `numbers_of`, if it serves them."""
        symbols = [numbers[i][k] for i, k in self._places]
        if min(symbols, default=2) < 2 or evaluate_extents(self._expected, symbols) != numbers:
            return None
        shapes = [[0, n] for n in symbols] + evaluate_extents(self._input_shapes, symbols)
        program = self._program._at_shapes(self._changing, shapes)
        if program is None:
            return None
        layouts = [tuple(part) for part in evaluate_extents(self._layouts, symbols)]
        return Bound(
            self, program, list(zip(layouts[::2], layouts[1::2], self._dtypes, strict=True))
        )


@dataclass(frozen=True)
class Bound:
    """A compiled program at one set of shapes."""

    compiled: Compiled
    program: fusewright.Program
    buffers: list[tuple[tuple[int, ...], tuple[int, ...], torch.dtype]]

    def run(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        plan = self.compiled
        tensors = [arguments[i] for i in plan.read]
        where = _devices.CPU if plan.device is None else plan.device[0]
        for i in plan.numbers:
            tensors.append(torch.scalar_tensor(arguments[i], dtype=torch.float64, device=where))
        if plan.is_random:
            tensors.append(torch.empty((), dtype=torch.int64, device=where).random_())
        if plan.device is None:
            results = [_allocate(*buffer) for buffer in self.buffers]
        else:
            results = [torch.empty_strided(*b[:2], dtype=b[2], device=where) for b in self.buffers]
        outputs = [result.data_ptr() for result in results]
        if plan.written:
            outputs += [arguments[i].data_ptr() for i in plan.written]
        inputs = plan.symbol_addresses + [tensor.data_ptr() for tensor in tensors]
        if plan.device is None:
            self.program._run_addresses(inputs, outputs)
        else:
            stream = _devices.current_stream(where)
            self.program._run_addresses_on(plan.device[1], stream, inputs, outputs)
        for i in reversed(plan.staged):
            arguments[i].detach().copy_(results.pop())
        return results


def _call_operator(node: fx.Node, value_of: Callable[[fx.Node], Any]) -> Any:
    assert callable(node.target)
    operands, options = fx.node.map_arg((node.args, node.kwargs), value_of)
    return node.target(*operands, **options)


class Interpreted:
    """PyTorch runs the region, for arguments that a lowering refuses."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline

    def run(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        values = Memo(_call_operator)
        values.update(zip(self._outline.inputs, arguments, strict=True))
        values.fill(self._outline.nodes)
        return values.fill(self._outline.outputs)
