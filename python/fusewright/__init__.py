"""Fusewright compiles tensor graphs into fused kernels."""

from . import _native
from ._native import (
    DeclinedError,
    Error,
    Graph,
    Groups,
    InputError,
    InternalError,
    Node,
    PassContext,
    Price,
    Program,
    Target,
    Value,
    add_plugin_path,
)
from ._pipeline import Pipeline

__version__: str = _native.version

__all__ = [
    "DeclinedError",
    "Error",
    "Graph",
    "Groups",
    "InputError",
    "InternalError",
    "Node",
    "PassContext",
    "Pipeline",
    "Price",
    "Program",
    "Target",
    "Value",
    "add_plugin_path",
]
