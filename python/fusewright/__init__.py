"""Fusewright compiles tensor graphs into fused kernels."""

from pathlib import Path as _Path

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
from ._plugins import register_pass, register_recipe
from ._session import NodeArg, Report, Session

__version__: str = _native.version

__all__ = [
    "DeclinedError",
    "Error",
    "Graph",
    "Groups",
    "InputError",
    "InternalError",
    "Node",
    "NodeArg",
    "PassContext",
    "Pipeline",
    "Price",
    "Program",
    "Report",
    "Session",
    "Target",
    "Value",
    "add_plugin_path",
    "get_prefix",
    "register_pass",
    "register_recipe",
]


def get_prefix() -> _Path:
    """The folder with the installation's bin, include, lib and share, for CMAKE_PREFIX_PATH."""
    return _native.prefix
