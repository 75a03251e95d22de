import gc

import ml_dtypes
import numpy as np
import pytest

from fusewright import Graph, InputError, Session

DTYPES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
    "float16 bfloat16 float32 float64 complex64 complex128"
)


def session_of(op, dtype, shape, **attrs):
    graph = Graph()
    graph.add_output("y", graph.add(op, graph.add_input("x", dtype, shape), **attrs))
    return Session(graph)


@pytest.fixture(scope="module")
def negate():
    return session_of("Neg", "float32", (2, 3))


def numbers():
    return np.arange(6, dtype=np.float32).reshape(2, 3)


def misaligned():
    array = np.zeros(25, np.uint8)[1:].view(np.float32).reshape(2, 3)
    array[:] = numbers()
    return array


def read_only():
    array = numbers()
    array.flags.writeable = False
    return array


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldDlpack(OnlyDlpack):
    def __dlpack__(self):
        return self.array.__dlpack__()


LAYOUTS = {
    "column-major": lambda: np.asfortranarray(numbers()),
    "reversed": lambda: numbers()[::-1, ::-1],
    "strided": lambda: np.repeat(numbers(), 2, axis=1)[:, ::2],
    "broadcast": lambda: np.broadcast_to(np.float32(7), (2, 3)),
    "misaligned": misaligned,
    "read-only": read_only,
    "byte-swapped": lambda: numbers().astype(">f4"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read(negate, layout):
    x = LAYOUTS[layout]()
    np.testing.assert_array_equal(negate.run(None, {"x": x})[0], -x)
    if layout != "byte-swapped":
        np.testing.assert_array_equal(negate.run(None, {"x": OnlyDlpack(x)})[0], -x)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_buffer_that_cannot_be_written_in_place_is_refused(negate, layout):
    with pytest.raises(InputError, match="the buffer for output 'y' is"):
        negate.run(None, {"x": numbers()}, outputs={"y": LAYOUTS[layout]()})


@pytest.mark.parametrize("name", DTYPES.split())
def test_every_element_type_goes_in_and_out(name):
    x = numbers().astype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
    (y,) = session_of("Transpose", x.dtype, (2, 3), perm=[1, 0]).run(None, {"x": x})
    np.testing.assert_array_equal(y, x.T, strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2)])
def test_rank_zero_and_empty_arrays(shape):
    session = session_of("Neg", "float32", shape)
    x = np.full(shape, 2, np.float32)
    for given in x, x[()], OnlyDlpack(x):
        np.testing.assert_array_equal(session.run(None, {"x": given})[0], np.array(-x), strict=True)
    buffer = np.zeros(shape, np.float32)
    session.run(None, {"x": x}, outputs={"y": buffer})
    assert (buffer == -2).all()


def test_any_byte_but_zero_is_true():
    x = np.array([0, 1, 2, 255], np.uint8).view(bool)
    assert session_of("Cast", "bool", (4,), to="int32").run(None, {"x": x})[0].tolist() == [
        0,
        1,
        1,
        1,
    ]


def test_lists_take_the_inputs_type_if_their_values_fit():
    session = session_of("Neg", "int32", (2,))
    assert session.run(None, {"x": [1, 2]})[0].tolist() == [-1, -2]
    with pytest.raises(InputError, match="input 'x' has a value that int32 cannot hold"):
        session.run(None, {"x": [1, 2.5]})


@pytest.mark.parametrize("wrap", [lambda array: array, OnlyDlpack])
def test_dense_arrays_are_not_copied(negate, wrap):
    # The check for overlap can only see the memory that the kernels would use.
    memory = np.zeros(8, np.float32)
    x, y = memory[:6].reshape(2, 3), memory[2:].reshape(2, 3)
    x.flags.writeable = False
    with pytest.raises(InputError, match="output 'y' shares memory with input 'x'"):
        negate.run(None, {"x": wrap(x)}, outputs={"y": wrap(y)})


def test_a_result_outlives_its_session_and_later_runs():
    session = session_of("Neg", "float32", (2, 3))
    (first,) = session.run(None, {"x": numbers()})
    session.run(None, {"x": numbers() + 1})
    del session
    gc.collect()
    np.testing.assert_array_equal(first, -numbers())
    assert first.flags.writeable
    assert np.shares_memory(np.from_dlpack(first), first)


def test_wrong_arrays_are_named(negate):
    for x, words in [
        (numbers().astype(float), "wrong type: expected float32.2, 3., given float64"),
        (numbers().T, "wrong shape"),
        (numbers().astype(object), "element type object"),
        ("text", "must be an array"),
    ]:
        with pytest.raises(InputError, match=f"input 'x' .*{words}"):
            negate.run(None, {"x": x})
    for y, words in [
        (np.zeros((2, 3)), "wrong type"),
        (np.zeros(6, np.float32), "wrong shape"),
        ([0] * 6, "must be an array"),
        (OnlyDlpack(read_only()), "read-only"),
        (OldDlpack(numbers()), "read-only"),
    ]:
        with pytest.raises(InputError, match=f"output 'y' .*{words}"):
            negate.run(None, {"x": numbers()}, outputs={"y": y})


def test_torch_tensors(torch):
    session = session_of("Neg", "bfloat16", (2, 3))
    x = torch.arange(6, dtype=torch.bfloat16).reshape(3, 2).T
    y = torch.empty(2, 3, dtype=torch.bfloat16)
    assert session.run(None, {"x": x}, outputs={"y": y})[0] is y
    assert torch.equal(y, -x)


def test_torch_tensors_whose_memory_is_not_their_value_are_refused(torch, negate):
    conjugate = torch.ones(2, 3, dtype=torch.complex64).conj()
    for x in conjugate, conjugate.imag, torch.ones(2, 3, requires_grad=True):
        with pytest.raises(InputError, match=r"input 'x' (cannot be shared|is a negated view)"):
            negate.run(None, {"x": x})
