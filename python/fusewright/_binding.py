"""ONNX Runtime's OrtValue and IOBinding, over NumPy arrays in the CPU's memory."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._native import InputError

_ONNX_TYPE_CODES = {
    "float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7, "bool": 9,
    "float16": 10, "float64": 11, "uint32": 12, "uint64": 13, "complex64": 14, "complex128": 15,
    "bfloat16": 16,
}  # fmt: skip
_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double", None: "undefined"}


def onnx_type(dtype: str | None) -> str:
    return f"tensor({_ONNX_TYPE_NAMES.get(dtype, dtype)})"


def _numpy_type(element_type: int | DTypeLike) -> np.dtype[Any]:
    """From a NumPy type, or from its number in onnx.TensorProto."""
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    name = next((name for name, code in _ONNX_TYPE_CODES.items() if code == element_type), None)
    if name is None:
        raise InputError(f"ONNX's element type {element_type} is not supported")
    if name == "bfloat16":
        import ml_dtypes

        name = ml_dtypes.bfloat16.__name__  # The import has taught NumPy this name.
    return np.dtype(name)


def _check_device(device_type: str) -> None:
    if device_type != "cpu":
        raise InputError(f"arrays are passed in the CPU's memory, not on '{device_type}'")


def _array_at(address: int, element_type: int | DTypeLike, shape: Sequence[int]) -> NDArray[Any]:
    dtype = _numpy_type(element_type)
    if min(shape, default=0) < 0:
        raise InputError(f"the shape {list(shape)} has a negative extent")
    if 0 in shape:
        return np.empty(shape, dtype)
    if not address:
        raise InputError("the buffer's address is null")
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


class OrtValue:
    """A tensor. It shares the memory of the array that it is made from."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        _check_device(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> Self:
        _check_device(device_type)
        return cls(np.zeros(shape, _numpy_type(element_type)))

    def numpy(self) -> NDArray[Any]:
        return self._array

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        new, own = np.asarray(data), self._array
        if (new.dtype, new.size) != (own.dtype, own.size):
            raise InputError(f"{own.size} x {own.dtype} cannot take {new.size} x {new.dtype}")
        own[...] = new.reshape(own.shape)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return onnx_type(self._array.dtype.name)

    def element_type(self) -> int:
        return _ONNX_TYPE_CODES[self._array.dtype.name]

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    def has_value(self) -> bool:
        return True

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        array = np.asarray(self._array, dtype)
        return array.copy() if copy else array

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()


def array_of(value: Any) -> NDArray[Any]:
    """The memory of an OrtValue. That of ONNX Runtime's own lives only as long as `value`."""
    if isinstance(value, OrtValue):
        return value.numpy()
    _check_device(value.device_name())
    return _array_at(value.data_ptr(), value.element_type(), value.shape())


class IOBinding:
    """Inputs and outputs for `Session.run_with_iobinding`. Bound memory is read on each run."""

    def __init__(self, session: Any) -> None:
        inputs = [*session.get_inputs(), *session.get_overridable_initializers()]
        self._input_names = {port.name for port in inputs}
        self._output_names = {port.name for port in session.get_outputs()}
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, Any] = {}
        """None where each run makes a new result."""
        self._results: list[Any] | None = None

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self.bind_ortvalue_input(name, OrtValue(np.asarray(arr_on_cpu)))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _check_device(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        _check_name(name, self._input_names, "input")
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _check_device(device_type)
        _check_name(name, self._output_names, "output")
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise InputError(f"the buffer for output '{name}' needs `element_type` and `shape`")
        else:
            self._outputs[name] = OrtValue(_array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        _check_name(name, self._output_names, "output")
        self._outputs[name] = ortvalue

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = None

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for in the CPU's memory."""

    def synchronize_outputs(self) -> None:
        """A run has written its outputs when it returns."""

    def get_outputs(self) -> list[OrtValue]:
        """The latest run's results, in the order in which the outputs were bound."""
        if self._results is None:
            raise InputError("the binding has no results yet: call run_with_iobinding")
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [array_of(value).copy() for value in self.get_outputs()]

    def _run(self, session: Any, run_options: object) -> None:
        if not self._outputs:
            raise InputError("no output is bound: call bind_output")
        feeds = {name: array_of(value) for name, value in self._inputs.items()}
        given = {name: array_of(v) for name, v in self._outputs.items() if v is not None}
        names = list(self._outputs)
        try:
            results = session.run(names, feeds, run_options, outputs=given)
        except InputError:
            # Only a cache can be written in place, but a program may bind any state to one buffer.
            staged = {
                name: np.empty_like(buffer)
                for name, buffer in given.items()
                if any(np.may_share_memory(buffer, feed) for feed in feeds.values())
            }
            if not staged:
                raise
            results = session.run(names, feeds, run_options, outputs=given | staged)
            for name, result in staged.items():
                given[name][...] = result
        self._results = [
            OrtValue(result) if bound is None else bound
            for bound, result in zip(self._outputs.values(), results, strict=True)
        ]


def _check_name(name: str, known: Collection[str], kind: str) -> None:
    if name not in known:
        raise InputError(f"the model has no {kind} '{name}'")
