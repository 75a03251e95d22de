"""Sessions, shaped like ONNX Runtime's. Their `run` is native."""

from __future__ import annotations

import html
import operator
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from . import _native
from ._binding import IOBinding, OrtValue, array_of, onnx_type
from ._metadata import ModelMetadata, read_metadata
from ._native import DeviceTensor, Graph, InputError
from ._ort_options import Providers, SessionOptions, pipeline_options
from ._pipeline import Options, Pipeline
from ._providers import Preference

_Bytes = bytes | bytearray | memoryview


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
    return NodeArg(name, onnx_type(dtype), shape)


@contextmanager
def _memory_file() -> Iterator[Path]:
    """A file that lives on only in what has been mapped of it."""
    descriptor = _native.memory_file()  # Conda's Python has no os.memfd_create.
    try:
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def _serialized(model: _Bytes | _Serializable | None) -> _Bytes:
    if isinstance(model, _Bytes):
        return model
    if model is not None and hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise TypeError(
        f"a model is a path, bytes, an onnx.ModelProto or a Graph, not {type(model).__name__}"
    )


def _pipeline_for(pipeline: object, options: Options) -> Pipeline:
    if isinstance(pipeline, str | os.PathLike):
        return Pipeline(pipeline, options)
    if not isinstance(pipeline, Pipeline):
        raise TypeError(f"`pipeline` must be a name, a path or a Pipeline, not {pipeline!r}")
    if options:
        raise InputError("a Pipeline cannot be changed: give it the options when it is made")
    return pipeline


_Model = str | os.PathLike[str] | _Bytes | _Serializable | Graph


class Session(_native.Session):
    """A model that compiles itself for the input shapes it meets. Any thread may run it.

    `model` is a file, the bytes of an ONNX or a saved model, an onnx.ModelProto or a Graph.
    `options` are those of Pipeline. It keeps the `capacity` most recently used programs.

    The other arguments are ONNX Runtime's, whose SessionOptions may also stand in the place of
    `pipeline`.
    """

    def __init__(
        self,
        model: _Model | None = None,
        pipeline: str | os.PathLike[str] | Pipeline | SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: object = None,
        *,
        options: Options | None = None,
        capacity: int = 32,
        sess_options: object = None,
        path_or_bytes: _Model | None = None,
        disabled_optimizers: object = None,
    ) -> None:
        if operator.index(capacity) < 1:
            raise InputError(f"`capacity` must be 1 or more, not {capacity}")
        preference = Preference(providers, provider_options)
        if pipeline is None or hasattr(pipeline, "intra_op_num_threads"):
            pipeline, sess_options = None, pipeline or sess_options
        edits = {**pipeline_options(sess_options), **(options or {})}
        chosen = preference.pipeline(edits) if pipeline is None else _pipeline_for(pipeline, edits)
        self._pipeline = chosen
        self._sess_options = sess_options or SessionOptions()
        self._metadata = ModelMetadata()
        # Programs such as insightface and optimum read these three of ONNX Runtime's sessions.
        self._providers = preference.served_by(chosen)
        self._provider_options = self.get_provider_options()
        self._model_path: str | None = None

        model = path_or_bytes if model is None else model
        if isinstance(model, Graph):
            super().__init__(chosen, model, capacity)
        elif isinstance(model, str | os.PathLike):
            self._model_path = os.fspath(model)
            self._open_path(chosen, self._model_path, capacity)
        else:
            with _memory_file() as copy:
                copy.write_bytes(_serialized(model))
                self._open_onnx(chosen, copy, "<model>", capacity)

    def _open_onnx(self, pipeline: Pipeline, path: Path, title: str, capacity: int) -> None:
        super().__init__(pipeline, str(path), "onnx", title, capacity)
        if not self._is_saved():
            self._metadata = read_metadata(path)

    def _open_path(self, pipeline: Pipeline, path: str, capacity: int) -> None:
        title = os.fsencode(path).decode(errors="replace")
        # Weights are mapped, so a model that was saved over this one would change them. A copy is
        # safe from that. External data is only found from the file itself, which also reports any
        # other failure.
        is_onnx = Path(path).suffix.lower() == ".onnx" and Path(path).is_file()
        if is_onnx:
            with suppress(OSError, InputError), _memory_file() as copy:
                shutil.copyfile(path, copy)
                self._open_onnx(pipeline, copy, title, capacity)
                return
        super().__init__(pipeline, path, "", title, capacity)
        if is_onnx and not self._is_saved():
            self._metadata = read_metadata(Path(path))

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

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        isa: str | Sequence[str] = (),
        examples: Sequence[Mapping[str, Any]] = (),
    ) -> int:
        """Compile all that the options' `extents` need, and write one file that a Session opens.

        `isa` names instruction sets, of which the first that fits is run; without it, the code is
        for this processor. `examples` are feeds that the file must serve, which few models need.
        It gives the number of programs.
        """
        if isinstance(examples, Mapping):
            raise TypeError("`examples` must be a list of feeds, not one of them")
        names = [isa] if isinstance(isa, str) else isa
        return self._save(path, [f"backend.isa={name}" for name in names], list(examples))

    # The rest is for programs that were written for ONNX Runtime.

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> Any:
        return self._sess_options

    def get_providers(self) -> list[str]:
        """CUDA comes first if `providers` preferred it, and the session runs on a device."""
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self._providers}

    def set_providers(
        self, providers: Providers | None = None, provider_options: object = None
    ) -> None:
        """Warns of those that the session lacks. It keeps its pipeline, and so its device."""
        Preference(providers, provider_options).served_by(self._pipeline)

    def disable_fallback(self) -> None:
        """A session never changes its device after a failure, so this changes nothing."""

    enable_fallback = disable_fallback

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: object = None,
        run_options: object = None,
    ) -> None:
        """Run on a new thread, which then calls `callback(results, user_data, error)`.

        `error` is the message of a failure, and otherwise empty.
        """
        feeds = dict(input_feed)

        def run_and_call_back() -> None:
            try:
                results, message = self.run(output_names, feeds, run_options), ""
            except Exception as error:
                results, message = [], str(error) or repr(error)
            callback(results, user_data, message)

        threading.Thread(target=run_and_call_back, name="fusewright-run").start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: object = None,
    ) -> list[OrtValue]:
        feeds = {name: array_of(value) for name, value in input_dict_ort_values.items()}
        on_device = any(isinstance(feed, DeviceTensor) for feed in feeds.values())
        run = self.run_on_device if on_device else self.run
        return [OrtValue(result) for result in run(output_names, feeds, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: object = None) -> None:
        iobinding._run(self, run_options)


InferenceSession = Session
