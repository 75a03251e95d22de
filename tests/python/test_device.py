"""Tensors on a device, which here is the CUDA backend's emulator."""

import ctypes

import numpy as np
import pytest
from onnx import parser

import fusewright as fw

EMULATE = {"backend.device": "emulate"}
CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
X = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)

pytestmark = pytest.mark.skipif(
    not (fw.get_prefix() / "lib/fusewright/libfusewright_cuda.so").exists(),
    reason="the CUDA backend is not built",
)


def model(graph):
    return parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> model {graph}')


@pytest.fixture(scope="module")
def doubling():
    graph = "(float[n, 3] x) => (float[n, 3] y) { y = Add(x, x) }"
    return fw.Session(model(graph), providers=[CUDA, CPU], options=EMULATE)


class Foreign:
    """Another library's tensor, known only by DLPack."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def test_results_stay_on_the_device_and_feed_the_next_run(doubling):
    device = doubling.device
    (y,) = doubling.run_on_device(None, {"x": X})
    before = device.copied_bytes
    buffer = device.empty([2, 3], np.float32)
    given = Foreign(buffer)
    assert doubling.run_on_device(["y"], {"x": Foreign(y)}, outputs={"y": given}) == [given]
    assert device.copied_bytes == before
    assert (buffer.shape, buffer.dtype) == ((2, 3), "float32")
    np.testing.assert_array_equal(buffer.numpy(), 4 * X)
    assert device.from_dlpack(y).data_ptr() == y.data_ptr()
    with pytest.raises(fw.InputError, match="is on a device"):
        doubling.run(None, {"x": y})
    with pytest.raises(fw.InputError, match="not on device 0 of the type 12"):
        device.from_dlpack(X)


def relabelled(capsule, device_type):
    """The emulator's memory is the host's, so NumPy can check what the capsule says."""
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    ctypes.c_int32.from_address(address + 40).value = device_type
    return type("Relabelled", (), {"__dlpack__": lambda self, **_: capsule})()


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint32, np.float16, np.complex64])
def test_numpy_agrees_with_our_capsules(doubling, dtype):
    device, x = doubling.device, np.abs(X).astype(dtype)
    ours = device.tensor(x).__dlpack__(max_version=(1, 0))
    np.testing.assert_array_equal(np.from_dlpack(relabelled(ours, 1)), x, strict=True)
    theirs = device.from_dlpack(relabelled(x.__dlpack__(max_version=(1, 0)), 12))
    np.testing.assert_array_equal(theirs.numpy(), x, strict=True)
    with pytest.raises(fw.InputError, match="not contiguous"):
        device.from_dlpack(relabelled(x.T.__dlpack__(max_version=(1, 0)), 12))


def test_a_branch_copies_only_its_condition():
    session = fw.Session(
        model("""(float[2, 3] x) => (float[2, 3] y) {
            total = ReduceSum<keepdims = 0>(x)
            zero = Constant<value = float {0}>()
            is_low = Less(total, zero)
            y = If(is_low) <
                then_branch = low () => (float[2, 3] a) { a = Neg(x) },
                else_branch = high () => (float[2, 3] b) { b = Identity(x) }>
        }"""),
        "cuda",
        options=EMULATE,
    )
    for x in X, -X:
        given = session.device.tensor(x)
        before = session.device.copied_bytes
        (y,) = session.run_on_device(None, {"x": given})
        assert np.subtract(session.device.copied_bytes, before).tolist() == [0, 1]
        np.testing.assert_array_equal(y.numpy(), -X)
        assert y.data_ptr() != given.data_ptr()


def test_a_size_that_depends_on_data_is_found_on_the_host():
    graph = "(float[2, 3] x) => (int64[2, n] y) { r = Relu(x) at = NonZero(r) y = Neg(at) }"
    session = fw.Session(model(graph), "cuda", options=EMULATE)
    for x in X, -X, np.zeros_like(X):
        (y,) = session.run_on_device(None, {"x": session.device.tensor(x)})
        np.testing.assert_array_equal(y.numpy(), -np.array(np.nonzero(x > 0)))


def test_io_binding(doubling):
    state = doubling.device.tensor(X)
    binding = doubling.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, X.shape, state.data_ptr())
    for where in "cuda", "cpu":
        binding.bind_output("y", where)
        doubling.run_with_iobinding(binding)
        assert binding.get_outputs()[0].device_name() == where
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu()[0], 2 * X)
    binding.bind_ortvalue_output("y", fw.OrtValue(state))
    doubling.run_with_iobinding(binding)
    (y,) = doubling.run_with_ort_values(None, {"x": fw.OrtValue(state)})
    np.testing.assert_array_equal(y.numpy(), 4 * X)


def test_providers_are_an_order_of_preference(doubling):
    assert doubling.get_providers() == [CUDA, CPU]
    negation = model("(float[2] x) => (float[2] y) { y = Neg(x) }")
    assert fw.Session(negation, providers=[CPU, CUDA]).get_providers() == [CPU]
    with pytest.warns(UserWarning, match=f"ignoring {CUDA}: there is no GPU"):
        assert fw.Session(negation, providers=[(CUDA, {"device_id": 999})]).get_providers() == [CPU]
    with pytest.warns(UserWarning, match="another pipeline"):
        assert fw.Session(negation, "cpu", [CUDA]).get_providers() == [CPU]
