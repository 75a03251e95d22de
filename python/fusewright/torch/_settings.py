"""The `options` of `torch.compile`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

import fusewright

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
    source: str | os.PathLike[str] | fusewright.Pipeline
    pipeline_options: dict[str, Any]
    leave: frozenset[str]
    max_programs: int
    save_graphs: Path | None
    _pipelines: dict[int, fusewright.Pipeline] = field(default_factory=dict)

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Settings:
        rest = dict(options)
        folder = rest.pop("save_graphs", None)
        settings = cls(
            source=rest.pop("pipeline", "cpu"),
            leave=_operator_names(rest.pop("leave", [])),
            max_programs=rest.pop("max_programs", 32),
            save_graphs=None if folder is None else Path(folder).absolute(),
            pipeline_options=rest,
        )
        if not isinstance(settings.max_programs, int) or settings.max_programs < 1:
            raise ValueError(f"option 'max_programs' is {settings.max_programs!r}, not 1 or more")
        if isinstance(settings.source, fusewright.Pipeline) and rest:
            raise ValueError(f"give {', '.join(rest)} to the Pipeline itself, which is ready-made")
        settings.pipeline(torch.get_num_threads())  # Refuses a wrong option now.
        return settings

    def pipeline(self, threads: int) -> fusewright.Pipeline:
        if isinstance(self.source, fusewright.Pipeline):
            return self.source
        if threads not in self._pipelines:
            options = {"threads": threads, **self.pipeline_options}
            pipeline = fusewright.Pipeline(self.source, options)
            if _CPU_BACKEND.search(str(pipeline)):  # A second pool would compete with PyTorch's.
                options = {"backend.thread_pool": "openmp", **options}
                pipeline = fusewright.Pipeline(self.source, options)
            self._pipelines[threads] = pipeline
        return self._pipelines[threads]
