"""Fusewright compiles tensor graphs into fused kernels."""

from pathlib import Path as _Path

from . import _native
from ._binding import IOBinding, OrtValue
from ._metadata import ModelMetadata
from ._native import (
    CancelledError,
    DeclinedError,
    Device,
    DeviceTensor,
    Error,
    Extent,
    Graph,
    Groups,
    Guard,
    InputError,
    InternalError,
    Node,
    PassContext,
    Price,
    Program,
    Rules,
    Target,
    Value,
    add_plugin_path,
)
from ._ort_options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from ._pipeline import Pipeline
from ._plugins import register_pass, register_recipe
from ._rules import register_rewrite
from ._session import InferenceSession, NodeArg, Report, Session

__version__: str = _native.version

__all__ = [
    "CancelledError",
    "DeclinedError",
    "Device",
    "DeviceTensor",
    "Error",
    "ExecutionMode",
    "Extent",
    "Graph",
    "GraphOptimizationLevel",
    "Groups",
    "Guard",
    "IOBinding",
    "InferenceSession",
    "InputError",
    "InternalError",
    "ModelMetadata",
    "Node",
    "NodeArg",
    "OrtValue",
    "PassContext",
    "Pipeline",
    "Price",
    "Program",
    "Report",
    "Rules",
    "RunOptions",
    "Session",
    "SessionOptions",
    "Target",
    "Value",
    "add_plugin_path",
    "get_available_providers",
    "get_device",
    "get_prefix",
    "register_pass",
    "register_recipe",
    "register_rewrite",
    "set_default_logger_severity",
]


def get_prefix() -> _Path:
    """The folder with the installation's bin, include, lib and share, for CMAKE_PREFIX_PATH."""
    return _native.prefix
