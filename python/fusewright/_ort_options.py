"""ONNX Runtime's options and providers, for programs that were written for it."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, TypeAlias

CPU_PROVIDER = "CPUExecutionProvider"
CUDA_PROVIDER = "CUDAExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Any]]


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """Only the first two have an effect. The others tune parts that only ONNX Runtime has."""

    intra_op_num_threads: int = 0
    use_deterministic_compute: bool = False
    inter_op_num_threads: int = 0
    execution_mode: int = ExecutionMode.ORT_SEQUENTIAL
    graph_optimization_level: int = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]


@dataclass(slots=True, kw_only=True)
class RunOptions:
    """Any thread may set `terminate`, which stops the runs that were given these options."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]


def get_available_providers() -> list[str]:
    """Only the CPU's, so that CUDA is used only by a program that names it."""
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Accepted for ONNX Runtime's sake. Fusewright has no log, only Python's warnings."""


def pipeline_options(sess_options: object) -> dict[str, object]:
    """What these SessionOptions, or ONNX Runtime's own, ask of a pipeline."""
    for name in "enable_profiling", "optimized_model_filepath":
        if getattr(sess_options, name, None):
            warnings.warn(f"ignoring {name}: Session.explain() shows and times what runs", None, 3)
    settings = {
        "threads": getattr(sess_options, "intra_op_num_threads", 0),
        "deterministic": getattr(sess_options, "use_deterministic_compute", False),
    }
    return {name: value for name, value in settings.items() if value}
