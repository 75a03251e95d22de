"""The `options` of `torch.compile`."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

import fusewright

from ._devices import CPU

_CPU_BACKEND = re.compile(r"^backend: (\{name: )?cpu\b", re.MULTILINE)


def _operator_names(names: str | list[str]) -> frozenset[str]:
    """`aten.add`, from `add` or `aten.add`."""
    listed = [names] if isinstance(names, str) else names
    qualified = frozenset(name if "." in name else f"aten.{name}" for name in listed)
    for name in qualified:
        namespace, _, operator = name.partition(".")
        if not hasattr(getattr(torch.ops, namespace), operator):
            raise ValueError(f"option 'leave': PyTorch has no operator {name}")
    return qualified


@dataclass
class Settings:
    source: str | os.PathLike[str] | fusewright.Pipeline | None
    """None for the pipeline of the tensors' device."""
    pipeline_options: dict[str, Any]
    leave: frozenset[str]
    max_programs: int
    save_graphs: Path | None
    _pipelines: dict[tuple[int, torch.device], fusewright.Pipeline] = field(default_factory=dict)

    @classmethod
    def parse(cls, options: Mapping[str, Any], device: torch.device = CPU) -> Settings:
        rest = dict(options)
        folder = rest.pop("save_graphs", None)
        settings = cls(
            source=rest.pop("pipeline", None),
            leave=_operator_names(rest.pop("leave", [])),
            max_programs=rest.pop("max_programs", 32),
            save_graphs=None if folder is None else Path(folder).absolute(),
            pipeline_options=rest,
        )
        if not isinstance(settings.max_programs, int) or settings.max_programs < 1:
            raise ValueError(f"option 'max_programs' is {settings.max_programs!r}, not 1 or more")
        if isinstance(settings.source, fusewright.Pipeline) and rest:
            raise ValueError(f"give {', '.join(rest)} to the Pipeline itself, which is ready-made")
        settings.pipeline(
            torch.get_num_threads(), device if settings.serves(device) else CPU
        )  # Refuses a wrong option now.
        return settings

    def serves(self, device: torch.device) -> bool:
        """Whether the pipeline can work on tensors there. If not, they stay with PyTorch."""
        if device == CPU:
            return True
        try:
            fusewright.Device(self.pipeline(torch.get_num_threads(), device))
        except fusewright.InputError as error:
            why = str(error).partition("\n")[0]
            warnings.warn(f"tensors on '{device}' stay with PyTorch: {why}", stacklevel=1)
            return False
        return True

    def pipeline(self, threads: int, device: torch.device = CPU) -> fusewright.Pipeline:
        if isinstance(self.source, fusewright.Pipeline):
            return self.source
        if (threads, device) not in self._pipelines:
            source = device.type if self.source is None else self.source
            options = {"threads": threads, **self.pipeline_options}
            if device.type == "cuda":
                options = {"backend.device": f"gpu{device.index or 0}", **options}
            pipeline = fusewright.Pipeline(source, options)
            if _CPU_BACKEND.search(str(pipeline)):  # A second pool would compete with PyTorch's.
                options = {"backend.thread_pool": "openmp", **options}
                pipeline = fusewright.Pipeline(source, options)
            self._pipelines[threads, device] = pipeline
        return self._pipelines[threads, device]
