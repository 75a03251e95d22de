"""ONNX Runtime's OrtValue and IOBinding, over NumPy arrays and tensors on a device."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._native import Device, DeviceTensor, InputError
from ._pipeline import Pipeline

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


def _is_on_device(device_type: str) -> bool:
    if device_type not in ("cpu", "cuda"):
        raise InputError(f"tensors are on 'cpu' or 'cuda', not on '{device_type}'")
    return device_type == "cuda"


@functools.cache
def _gpu(index: int) -> Device:
    return Device(Pipeline("cuda", {"backend.device": f"gpu{index}"}))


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
    """A tensor. It shares the memory of the array or the DeviceTensor that it is made from."""

    def __init__(self, array: NDArray[Any] | DeviceTensor) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        array = np.asarray(numpy_obj, order="C")
        return cls(_gpu(device_id).tensor(array) if _is_on_device(device_type) else array)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> Self:
        zeros = np.zeros(shape, _numpy_type(element_type))
        return cls.ortvalue_from_numpy(zeros, device_type, device_id)

    def numpy(self) -> NDArray[Any]:
        """Of a tensor on a device, a copy."""
        return self._array.numpy() if isinstance(self._array, DeviceTensor) else self._array

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        new, own, size = np.asarray(data), self._array, math.prod(self._array.shape)
        if (str(new.dtype), new.size) != (str(own.dtype), size):
            raise InputError(f"{size} x {own.dtype} cannot take {new.size} x {new.dtype}")
        self._assign(new.reshape(own.shape))

    def _assign(self, new: Any) -> None:
        if isinstance(self._array, DeviceTensor):
            self._array.copy_from(new)
        else:
            self._array[...] = new

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def _type_name(self) -> str:
        return (
            self._array.dtype if isinstance(self._array, DeviceTensor) else self._array.dtype.name
        )

    def data_type(self) -> str:
        return onnx_type(self._type_name())

    def element_type(self) -> int:
        return _ONNX_TYPE_CODES[self._type_name()]

    def data_ptr(self) -> int:
        own = self._array
        return own.data_ptr() if isinstance(own, DeviceTensor) else own.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        if isinstance(self._array, DeviceTensor):
            return math.prod(self._array.shape) * _numpy_type(self.element_type()).itemsize
        return self._array.nbytes

    def device_name(self) -> str:
        return "cuda" if isinstance(self._array, DeviceTensor) else "cpu"

    def is_tensor(self) -> bool:
        return True

    def has_value(self) -> bool:
        return True

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        array = np.asarray(self.numpy(), dtype)
        return array.copy() if copy else array

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()


def array_of(value: Any) -> Any:
    """The memory of an OrtValue. That of ONNX Runtime's own lives only as long as `value`."""
    if isinstance(value, OrtValue):
        return value._array
    if value.device_name() != "cpu":
        raise InputError(
            f"ONNX Runtime's own values must be on 'cpu', not on '{value.device_name()}'"
        )
    return _array_at(value.data_ptr(), value.element_type(), value.shape())


def _empty_like(x: Any) -> Any:
    return x.device.empty(x.shape, x.dtype) if isinstance(x, DeviceTensor) else np.empty_like(x)


def _overlap(a: Any, b: Any) -> bool:
    if isinstance(a, DeviceTensor) != isinstance(b, DeviceTensor):
        return False
    if not isinstance(a, DeviceTensor):
        return bool(np.may_share_memory(a, b))
    ends = [x.data_ptr() + OrtValue(x).tensor_size_in_bytes() for x in (a, b)]
    return bool(max(a.data_ptr(), b.data_ptr()) < min(ends))


class IOBinding:
    """Inputs and outputs for `Session.run_with_iobinding`. Bound memory is read on each run."""

    def __init__(self, session: Any) -> None:
        inputs = [*session.get_inputs(), *session.get_overridable_initializers()]
        self._input_names = {port.name for port in inputs}
        self._output_names = {port.name for port in session.get_outputs()}
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, Any] = {}
        """None where each run makes a new result."""
        self._left_on_device: set[str] = set()
        self._results: list[Any] | None = None
        self._session = session

    def _device(self, index: int) -> Device:
        try:
            device: Device = self._session.device
        except InputError as error:
            raise InputError(f"this session's tensors are not on 'cuda': {error}") from None
        if device.dlpack_device[1] != index:
            raise InputError(f"the session runs on device {device.dlpack_device[1]}, not {index}")
        return device

    def _value_at(
        self,
        where: tuple[str, int],
        address: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
    ) -> OrtValue:
        if not _is_on_device(where[0]):
            return OrtValue(_array_at(address, element_type, shape))
        return OrtValue(
            self._device(where[1])._tensor_at(address, shape, _numpy_type(element_type))
        )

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
        value = self._value_at((device_type, device_id), buffer_ptr, element_type, shape)
        self.bind_ortvalue_input(name, value)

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
        _check_name(name, self._output_names, "output")
        if buffer_ptr is None:
            self._left_on_device.discard(name)
            if _is_on_device(device_type):
                self._device(device_id)
                self._left_on_device.add(name)
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise InputError(f"the buffer for output '{name}' needs `element_type` and `shape`")
        else:
            self._outputs[name] = self._value_at(
                (device_type, device_id), buffer_ptr, element_type, shape
            )

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        _check_name(name, self._output_names, "output")
        self._outputs[name] = ortvalue

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._left_on_device.clear()
        self._results = None

    def synchronize_inputs(self) -> None:
        """A run takes its inputs in the order of the device's default stream."""

    def synchronize_outputs(self) -> None:
        """A run has written its outputs when it returns."""

    def get_outputs(self) -> list[OrtValue]:
        """The latest run's results, in the order in which the outputs were bound."""
        if self._results is None:
            raise InputError("the binding has no results yet: call run_with_iobinding")
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [OrtValue(array_of(value)).numpy().copy() for value in self.get_outputs()]

    def _run(self, session: Any, run_options: object) -> None:
        if not self._outputs:
            raise InputError("no output is bound: call bind_output")
        feeds = {name: array_of(value) for name, value in self._inputs.items()}
        given = {name: array_of(v) for name, v in self._outputs.items() if v is not None}
        tensors = (*feeds.values(), *given.values())
        on_device = self._left_on_device or any(isinstance(x, DeviceTensor) for x in tensors)
        run = session.run_on_device if on_device else session.run
        names = list(self._outputs)
        staged: dict[str, Any] = {}
        try:
            made = run(names, feeds, run_options, outputs=given)
        except InputError as error:
            # Only a cache can be written in place, but a program may bind any state to one buffer.
            staged = {
                name: _empty_like(buffer)
                for name, buffer in given.items()
                if any(_overlap(buffer, feed) for feed in feeds.values())
            }
            if not staged or "out of range" in str(error):
                raise
            made = run(names, feeds, run_options, outputs=given | staged)
        for name, result in staged.items():
            OrtValue(given[name])._assign(result)
        if on_device:
            session.device.synchronize()
        results = dict(zip(names, made, strict=True))
        self._results = [
            self._result(name, results[name]) if bound is None else bound
            for name, bound in self._outputs.items()
        ]

    def _result(self, name: str, made: Any) -> OrtValue:
        return OrtValue(made if name in self._left_on_device else OrtValue(made).numpy())


def _check_name(name: str, known: Collection[str], kind: str) -> None:
    if name not in known:
        raise InputError(f"the model has no {kind} '{name}'")
