"""What programs written for ONNX Runtime call. Most tests run on it too, to keep us honest."""

import queue

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import fusewright
from fusewright import InputError

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def model():
    return onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18]>
        doubling (float[n, 3] x) => (float[n, 3] y, float[n, 3] z) { y = Add(x, x)  z = Neg(x) }""")


@pytest.fixture(params=[fusewright, onnxruntime], ids=lambda module: module.__name__)
def runtime(request):
    return request.param


@pytest.fixture
def session(runtime):
    return runtime.InferenceSession(model().SerializeToString())


@pytest.mark.parametrize("is_described", [True, False])
def test_metadata(tmp_path, is_described):
    described, path = model(), tmp_path / "model.onnx"
    described.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(999), "unused"))
    if is_described:
        described.producer_name, described.domain, described.model_version = "maker", "org", -300
        described.doc_string, described.graph.doc_string = "whole", "x" * 200
        onnx.helper.set_model_props(described, {"names": "{0: 'caf\xe9'}", "empty": ""})
    content = described.SerializeToString()
    onnx.save(described, path, save_as_external_data=True)
    theirs = onnxruntime.InferenceSession(content).get_modelmeta()
    for source in content, path:
        ours = vars(fusewright.Session(source).get_modelmeta())
        assert ours == {name: getattr(theirs, name) for name in ours}


def test_options_and_providers(runtime):
    class Subclass(runtime.InferenceSession):
        def __init__(self, content, **options):
            super().__init__(path_or_bytes=content, **options)

    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = runtime.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    cpu = runtime.get_available_providers()[-1:]
    session = Subclass(model().SerializeToString(), sess_options=options, providers=cpu)
    session.set_providers(cpu, [{}])
    session.disable_fallback()
    assert session.get_providers() == session._providers == ["CPUExecutionProvider"]
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    assert session.get_session_options().intra_op_num_threads == 1
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1


def test_what_cannot_be_had_is_said():
    with pytest.warns(UserWarning, match="ignoring enable_profiling"):
        session = fusewright.Session(model(), fusewright.SessionOptions(enable_profiling=True))
    with pytest.warns(UserWarning, match="ignoring CUDAExecutionProvider"):
        session.set_providers(["CUDAExecutionProvider", "CPUExecutionProvider"])
    binding = session.io_binding()
    with pytest.raises(InputError, match="not on 'cuda'"):
        binding.bind_input("x", "cuda", 0, np.float32, X.shape, 4096)
    with pytest.raises(InputError, match="address is null"):
        binding.bind_input("x", "cpu", 0, np.float32, X.shape, 0)
    with pytest.raises(InputError, match="no output 'x'"):
        binding.bind_output("x")
    with pytest.raises(InputError, match="no output is bound"):
        session.run_with_iobinding(binding)


def test_run_async_calls_back_with_results_or_an_error():
    session, calls = fusewright.Session(model()), queue.Queue()
    session.run_async(["y"], {"x": X}, lambda *call: calls.put(call), "mine")
    (y,), data, error = calls.get(timeout=300)
    assert (y == 2 * X).all() and (data, error) == ("mine", "")
    session.run_async(["y"], {}, lambda *call: calls.put(call), None)
    results, _, error = calls.get(timeout=300)
    assert results == [] and "input 'x' is missing" in error


def test_terminate_stops_a_run_and_leaves_the_session_usable(runtime, session):
    options = runtime.RunOptions()
    options.terminate = True
    with pytest.raises(Exception, match=r"terminate|cancel"):
        session.run(None, {"x": X}, options)
    options.terminate = False
    assert (session.run(None, {"x": X}, options)[1] == -X).all()


def test_values(runtime, session):
    value = runtime.OrtValue.ortvalue_from_numpy(X.copy())
    value.update_inplace(X + 1)
    (z,) = session.run_with_ort_values(["z"], {"x": value})
    assert (z.shape(), z.data_type(), z.element_type()) == ([2, 3], "tensor(float)", 1)
    assert (z.numpy() == -X - 1).all() and z.device_name() == "cpu"
    assert (session.run(["z"], {"x": z})[0] == X + 1).all()


def test_a_binding_makes_results_for_changing_shapes(session):
    binding = session.io_binding()
    for x in X, X[:1]:
        binding.bind_output("z")
        binding.bind_output("y")
        binding.bind_cpu_input("x", x)
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [-x, 2 * x])


def test_a_binding_reads_and_writes_the_callers_memory(session):
    x, y, binding = X.copy(), np.empty_like(X), session.io_binding()
    z = onnxruntime.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32)
    binding.bind_input("x", "cpu", 0, onnx.TensorProto.FLOAT, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    binding.bind_ortvalue_output("z", z)
    x += 1
    session.run_with_iobinding(binding)
    assert (y == 2 * x).all() and (z.numpy() == -x).all()
    assert binding.get_outputs()[0].data_ptr() == y.ctypes.data


def test_one_buffer_may_be_a_states_old_and_new_value():
    session, state = fusewright.Session(model()), fusewright.OrtValue.ortvalue_from_numpy(X.copy())
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    for _ in range(2):
        session.run_with_iobinding(binding)
    assert (state.numpy() == 4 * X).all()
