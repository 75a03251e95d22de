"""Runs one of our stages, compiling a program for each set of shapes that it meets."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import fx

import fusewright

from ._alignment import aligned_copy, is_aligned, move_weight
from ._placement import argument
from ._report import GraphRecord
from ._settings import Settings
from ._specialise import Outline, Specialisation
from ._tensor import Unsupported
from ._traced import traced
from ._walk import Memo

# torch.empty_strided without the dispatcher.
_allocate: Callable[..., torch.Tensor] = vars(torch._C._dynamo.guards)["_empty_strided_cpu"]


_COSTLY_COPY_BYTES = 1 << 20


def _is_addressable(x: torch.Tensor) -> bool:
    """Autograd may pass zeros that have no memory."""
    return not x._is_zerotensor() and is_aligned(x)


def _call_operator(node: fx.Node, value_of: Callable[[fx.Node], Any]) -> Any:
    assert callable(node.target)
    operands, options = fx.node.map_arg((node.args, node.kwargs), value_of)
    return node.target(*operands, **options)


class _Compiled:
    def __init__(self, plan: Specialisation, program: fusewright.Program) -> None:
        self._read, self._numbers, self._is_random = plan.read, plan.numbers, plan.is_random
        self._written, self._staged = plan.written, plan.staged
        self._run = program._run_addresses
        self._buffers = plan.buffers

    def run(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        tensors = [arguments[i] for i in self._read]
        for i in self._numbers:
            tensors.append(torch.scalar_tensor(arguments[i], dtype=torch.float64, device="cpu"))
        if self._is_random:
            tensors.append(torch.empty((), dtype=torch.int64, device="cpu").random_())
        results = [_allocate(*buffer) for buffer in self._buffers]
        outputs = [result.data_ptr() for result in results]
        if self._written:
            outputs += [arguments[i].data_ptr() for i in self._written]
        self._run([tensor.data_ptr() for tensor in tensors], outputs)
        for i in reversed(self._staged):
            arguments[i].detach().copy_(results.pop())
        return results


class _Interpreted:
    """PyTorch runs the region, for arguments that a lowering refuses."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline

    def run(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        values = Memo(_call_operator)
        values.update(zip(self._outline.inputs, arguments, strict=True))
        values.fill(self._outline.nodes)
        return values.fill(self._outline.outputs)


class Region:
    def __init__(
        self, outline: Outline, settings: Settings, record: GraphRecord, number: int
    ) -> None:
        self._outline, self._settings, self._record = outline, settings, record
        self._name = f"{record.name}_{number}"
        kinds = [traced(node) for node in outline.inputs]
        self._tensors = [i for i, kind in enumerate(kinds) if isinstance(kind, torch.Tensor)]
        self._integers = [
            i
            for i, kind in enumerate(kinds)
            if not isinstance(kind, torch.Tensor | torch.SymFloat | float)
        ]
        self._programs: OrderedDict[Hashable, _Compiled | _Interpreted] = OrderedDict()
        self._latest: tuple[Hashable, _Compiled | _Interpreted] | None = None
        self._compilations = 0
        self._lock = threading.Lock()

    def run(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        tensors = [arguments[i] for i in self._tensors]
        key = (
            tuple([(x.shape, x.stride(), x.dtype, x.is_neg()) for x in tensors]),
            tuple([arguments[i] for i in self._integers]),
            torch.get_num_threads(),
        )
        latest = self._latest
        program = latest[1] if latest and latest[0] == key else self._switch(key, arguments)
        try:
            return program.run(arguments)
        except fusewright.InputError as error:
            if "out of range" in str(error):
                raise IndexError(str(error)) from error
            if not all(map(_is_addressable, tensors)):
                return self._run_on_copies(arguments)
            if "shares memory" not in str(error):
                raise
        # An updated argument overlaps another, and nothing has run: write the updates afterwards.
        return self._switch(key, arguments, in_place=False).run(arguments)

    def _run_on_copies(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        """Weights are moved once. Other tensors that a kernel cannot address are copied."""
        copies = {
            i: aligned_copy(arguments[i])
            for i in self._tensors
            if not _is_addressable(arguments[i])
            and (arguments[i]._is_zerotensor() or not move_weight(arguments[i]))
        }
        if any(
            not is_aligned(arguments[i]) and copies[i].nbytes >= _COSTLY_COPY_BYTES for i in copies
        ):
            self._record.note_copy()
        results = self.run([copies.get(i, given) for i, given in enumerate(arguments)])
        updated = {argument(node, 0) for node in self._outline.updates}
        for i, copy in copies.items():
            if self._outline.inputs[i] in updated:
                arguments[i].detach().copy_(copy)
        return results

    def _switch(
        self, key: Hashable, arguments: Sequence[Any], in_place: bool = True
    ) -> _Compiled | _Interpreted:
        with self._lock:
            program = self._programs.pop(key, None)
            if program is None or not in_place:
                program = self._compile(arguments, in_place)
            self._programs[key] = program
            if len(self._programs) > self._settings.max_programs:
                self._programs.popitem(last=False)
                self._record.note_eviction(self._settings.max_programs)
            self._latest = key, program
            return program

    def _leave(self, reason: str) -> _Interpreted:
        self._record.note_refusal(self._outline.nodes, f"for some arguments, {reason}")
        return _Interpreted(self._outline)

    def _compile(self, arguments: Sequence[Any], in_place: bool) -> _Compiled | _Interpreted:
        try:
            plan = Specialisation(self._outline, arguments, in_place)
        except Unsupported as refusal:
            return self._leave(str(refusal))
        if folder := self._settings.save_graphs:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{self._name}_{self._compilations}.fwir").write_text(str(plan.graph))
        program = self._settings.pipeline(torch.get_num_threads()).compile(plan.graph)
        self._compilations += 1
        self._record.programs += 1
        return _Compiled(plan, program)
