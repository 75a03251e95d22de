"""Sessions, shaped like ONNX Runtime's. Their `run` is native."""

from __future__ import annotations

import html
import operator
import os
import shutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from . import _native
from ._native import Graph, InputError
from ._pipeline import Options, Pipeline

_Bytes = bytes | bytearray | memoryview

_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double", None: "undefined"}
_CPU_PROVIDER = "CPUExecutionProvider"


class _Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


@dataclass(frozen=True)
class NodeArg:
    """An input or an output of a model. A free extent is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True, repr=False)
class Report:
    """What fused, what did not, and why. It prints as a table, and a notebook shows the page."""

    text: str
    html: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and script apart from the notebook's.
        return (
            f'<iframe srcdoc="{html.escape(self.html)}" sandbox="allow-scripts" '
            'style="width: 100%; height: 640px; border: 1px solid #d5d9e0"></iframe>'
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page, which needs no other file."""
        Path(path).write_text(self.html, encoding="utf-8")


def _node_arg(port: _native._Port) -> NodeArg:
    name, dtype, extents, extent_names, _ = port
    shape: list[int | str | None] = [
        extent if extent >= 0 else extent_name or None
        for extent, extent_name in zip(extents or [], extent_names, strict=True)
    ]
    return NodeArg(name, f"tensor({_ONNX_TYPE_NAMES.get(dtype, dtype)})", shape)


@contextmanager
def _memory_file() -> Iterator[Path]:
    """A file that lives on only in what has been mapped of it."""
    descriptor = os.memfd_create("fusewright-model")
    try:
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def _serialized(model: _Bytes | _Serializable) -> _Bytes:
    if isinstance(model, _Bytes):
        return model
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise TypeError(
        f"a model is a path, bytes, an onnx.ModelProto or a Graph, not {type(model).__name__}"
    )


def _pipeline_for(pipeline: object, options: Options | None, sess_options: object) -> Pipeline:
    if pipeline is None or hasattr(pipeline, "intra_op_num_threads"):
        pipeline, sess_options = "cpu", pipeline or sess_options
    if threads := getattr(sess_options, "intra_op_num_threads", 0):
        options = {"threads": threads, **(options or {})}
    if isinstance(pipeline, str | os.PathLike):
        return Pipeline(pipeline, options)
    if not isinstance(pipeline, Pipeline):
        raise TypeError(f"`pipeline` must be a name, a path or a Pipeline, not {pipeline!r}")
    if options:
        raise InputError("a Pipeline cannot be changed: give it the options when it is made")
    return pipeline


def _warn_of_providers(providers: Sequence[str | tuple[str, Any]]) -> None:
    listed = [providers] if isinstance(providers, str) else providers
    names = [provider if isinstance(provider, str) else provider[0] for provider in listed]
    if others := [name for name in names if name != _CPU_PROVIDER]:
        warnings.warn(
            f"ignoring {', '.join(others)}: `pipeline` chooses the device, as in pipeline='cuda'",
            stacklevel=3,
        )


class Session(_native.Session):
    """A model that compiles itself for the input shapes it meets. Any thread may run it.

    `model` is a file, the bytes of an ONNX model, an onnx.ModelProto or a Graph. `options` are
    those of Pipeline. The `capacity` most recently used shapes stay compiled.

    The other arguments are ONNX Runtime's, whose SessionOptions may also stand in the place of
    `pipeline`. Only their `intra_op_num_threads` has an effect.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | _Bytes | _Serializable | Graph,
        pipeline: str | os.PathLike[str] | Pipeline | None = "cpu",
        providers: Sequence[str | tuple[str, Any]] | None = None,
        *,
        options: Options | None = None,
        capacity: int = 32,
        sess_options: object = None,
        provider_options: object = None,
    ) -> None:
        if operator.index(capacity) < 1:
            raise InputError(f"`capacity` must be 1 or more, not {capacity}")
        _warn_of_providers(providers or ())
        chosen = _pipeline_for(pipeline, options, sess_options)
        if isinstance(model, Graph):
            super().__init__(chosen, model, capacity)
        elif isinstance(model, str | os.PathLike):
            self._open_path(chosen, os.fspath(model), capacity)
        else:
            with _memory_file() as copy:
                copy.write_bytes(_serialized(model))
                super().__init__(chosen, str(copy), "onnx", "<model>", capacity)

    def _open_path(self, pipeline: Pipeline, path: str, capacity: int) -> None:
        title = os.fsencode(path).decode(errors="replace")
        # Weights are mapped, so a model that was saved over this one would change them. A copy is
        # safe from that. External data is only found from the file itself, which also reports any
        # other failure.
        if Path(path).suffix.lower() == ".onnx" and Path(path).is_file():
            with suppress(OSError, InputError), _memory_file() as copy:
                shutil.copyfile(path, copy)
                super().__init__(pipeline, str(copy), "onnx", title, capacity)
                return
        super().__init__(pipeline, path, "", title, capacity)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that every run must be given."""
        return [_node_arg(port) for port in self._inputs() if not port[-1]]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default value."""
        return [_node_arg(port) for port in self._inputs() if port[-1]]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._outputs()]

    def explain(self, feeds: Mapping[str, Any] | None = None) -> Report:
        """Compile for these feeds, time the kernels, and give the report of `fusewright explain`.

        Without feeds, it takes random ones with the shapes of the latest run. Before any run, a
        free extent is 1.
        """
        return Report(*self._explain(feeds))
