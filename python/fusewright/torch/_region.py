"""Runs one of our stages, and compiles a program when none serves the arguments."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any

import torch

import fusewright

from . import _devices
from ._alignment import aligned_copy, is_aligned, move_weight
from ._placement import argument
from ._programs import Bound, Compiled, Interpreted
from ._report import GraphRecord
from ._settings import Settings
from ._specialise import Outline, Specialisation
from ._symbols import numbers_of
from ._tensor import Unsupported
from ._traced import traced

_COSTLY_COPY_BYTES = 1 << 20


def _is_addressable(x: torch.Tensor) -> bool:
    """Autograd may pass zeros that have no memory."""
    return not x._is_zerotensor() and is_aligned(x)


class Region:
    def __init__(
        self,
        outline: Outline,
        settings: Settings,
        record: GraphRecord,
        number: int,
        device: torch.device,
    ) -> None:
        self._outline, self._settings, self._record = outline, settings, record
        self._device = device
        self._name = f"{record.name}_{number}"
        kinds = [traced(node) for node in outline.inputs]
        self._tensors = [i for i, kind in enumerate(kinds) if isinstance(kind, torch.Tensor)]
        self._integers = [
            i
            for i, kind in enumerate(kinds)
            if not isinstance(kind, torch.Tensor | torch.SymFloat | float)
        ]
        dynamic = set(outline.dynamic)
        self._is_dynamic_tensor = [i in dynamic for i in self._tensors]
        self._fixed_integers = [i for i in self._integers if i not in dynamic]
        self._programs: OrderedDict[Compiled, object] = OrderedDict()
        """Each with what its guards do not cover. The most recently used is last."""
        self._bound: OrderedDict[Hashable, Bound | Interpreted] = OrderedDict()
        self._latest: tuple[Hashable, Bound | Interpreted] | None = None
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
        self, key: Any, arguments: Sequence[Any], in_place: bool = True
    ) -> Bound | Interpreted:
        with self._lock:
            bound = self._bound.pop(key, None)
            if not in_place or bound is None or not self._is_kept(bound):
                bound = self._find_or_compile(key, arguments, in_place)
            if isinstance(bound, Bound):
                self._programs.move_to_end(bound.compiled)
            self._bound[key] = bound
            if len(self._bound) > self._settings.max_programs:
                self._bound.popitem(last=False)
            self._latest = key, bound
            return bound

    def _is_kept(self, bound: Bound | Interpreted) -> bool:
        return isinstance(bound, Interpreted) or bound.compiled in self._programs

    def _find_or_compile(
        self, key: Any, arguments: Sequence[Any], in_place: bool
    ) -> Bound | Interpreted:
        tensors, _, threads = key
        pairs = zip(tensors, self._is_dynamic_tensor, strict=True)
        fixed = (
            [facts[2:] if is_dynamic else facts for facts, is_dynamic in pairs],
            [arguments[i] for i in self._fixed_integers],
            threads,
        )
        numbers = [numbers_of(arguments[i]) for i in self._outline.dynamic]
        for compiled, its_fixed in reversed(self._programs.items()):
            fits = its_fixed == fixed and (in_place or not compiled.written)
            if fits and (bound := compiled.bind(numbers)):
                return bound
        try:
            plan = Specialisation(self._outline, arguments, in_place)
        except Unsupported as refusal:
            self._record.note_refusal(self._outline.nodes, f"for some arguments, {refusal}")
            return Interpreted(self._outline)
        compiled = self._compile(plan, threads)
        self._programs[compiled] = fixed
        if len(self._programs) > self._settings.max_programs:
            self._programs.popitem(last=False)
            self._record.note_eviction(self._settings.max_programs)
        if bound := compiled.bind(numbers):
            return bound
        raise fusewright.InternalError("a program does not serve the call that it was built for")

    def _compile(self, plan: Specialisation, threads: int) -> Compiled:
        if folder := self._settings.save_graphs:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{self._name}_{self._compilations}.fwir").write_text(plan.graph.to_text())
        pipeline = self._settings.pipeline(threads, self._device)
        compile_graph = pipeline.compile
        is_symbolic = bool(plan.symbols.symbols)
        program = (
            compile_graph(plan.graph, symbolic=True) if is_symbolic else compile_graph(plan.graph)
        )
        self._compilations += 1
        self._record.programs += 1
        on_stream = _devices.runs_on_stream(self._device)
        lent = (self._device, fusewright.Device(pipeline)) if on_stream else None
        return Compiled(plan, program, lent)
