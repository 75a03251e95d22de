import html
import sys
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import numpy as np
import onnx
import onnx.numpy_helper
import onnx.parser
import onnxruntime
import pytest

import fusewright
from fusewright import InputError, Pipeline, Session

WIDTH = 160


def layer(seed=0):
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 18]>
        layer (float[batch, {WIDTH}] x, double[?] unused, float shift)
            => (float[batch, {WIDTH}] y, int64[batch] best) <float shift = {{1.0}}> {{
          product = MatMul(x, weights)
          shifted = Add(product, shift)
          y = Tanh(shifted)
          best = ArgMax <axis = 1, keepdims = 0> (shifted)
        }}""")
    weights = np.random.default_rng(seed).standard_normal((WIDTH, WIDTH), np.float32) / 10
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    return model


def feeds(batch):
    x = np.random.default_rng(batch).standard_normal((batch, WIDTH), np.float32)
    return {"x": x, "unused": np.zeros(1)}


@pytest.fixture(scope="module")
def peer():
    return onnxruntime.InferenceSession(layer().SerializeToString())


def assert_agrees(session, peer, given, names=None):
    for ours, theirs in zip(session.run(names, given), peer.run(names, given), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)


def test_every_form_of_a_model_runs(peer, tmp_path):
    onnx.save(layer(), tmp_path / "whole.onnx")
    onnx.save(layer(), tmp_path / "parts.onnx", save_as_external_data=True)
    paths = [tmp_path / "whole.onnx", str(tmp_path / "parts.onnx")]
    for model in [layer(), layer().SerializeToString(), *paths]:
        assert_agrees(Session(model), peer, feeds(3))


def test_the_file_may_change_once_the_session_exists(peer, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(layer(), path)
    session = Session(path)
    onnx.save(layer(seed=1), path)
    assert_agrees(session, peer, feeds(3))
    path.write_bytes(b"")
    assert_agrees(session, peer, feeds(40))


def test_ports_are_those_of_onnx_runtime(peer):
    session = Session(layer())
    for method in "get_inputs", "get_outputs", "get_overridable_initializers":
        theirs = [fusewright.NodeArg(a.name, a.type, a.shape) for a in getattr(peer, method)()]
        assert getattr(session, method)() == theirs


def test_calls_are_those_of_onnx_runtime(peer):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = Session(layer(), options, providers=["CPUExecutionProvider"])
    assert "threads: 1" in session.explain().html
    for names in None, [], ["best"], ["best", "y"]:
        assert_agrees(session, peer, feeds(3), names)
    assert_agrees(session, peer, {**feeds(3), "shift": np.array(-2, np.float32)})
    (best,) = session.run(output_names=["best"], input_feed=MappingProxyType(feeds(3)))
    assert (best == session.run(["best"], feeds=feeds(3))[0]).all()
    with pytest.warns(UserWarning, match="ignoring CUDAExecutionProvider"):
        Session(layer(), providers=[("CUDAExecutionProvider", {})])
    with pytest.warns(UserWarning, match="ignoring CUDAExecutionProvider"):
        Session(layer(), providers="CUDAExecutionProvider")


def test_a_shape_compiles_once_while_it_is_recent():
    compiled = []

    @fusewright.register_pass("note_shape")
    def note_shape(graph, context):
        compiled.append(graph.inputs[0].shape[0])

    pipeline = Pipeline.parse("extends: cpu\ninsert: [{pass: note_shape, before: cluster}]")
    session = Session(layer(), pipeline, capacity=2)
    for batch in 1, 2, 1, 2, 3, 2, 1:
        session.run(None, feeds(batch))
    assert compiled == [1, 2, 3, 1]


def test_threads_share_a_session(peer):
    session = Session(layer(), capacity=3)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: assert_agrees(session, peer, feeds(1 + i // 8 % 4)), range(64)))


def test_a_run_keeps_no_reference():
    session, given, buffer = Session(layer()), feeds(3), np.empty(3, np.int64)
    counts = sys.getrefcount(given["x"]), sys.getrefcount(buffer)
    session.run(None, given, outputs={"best": buffer})
    with pytest.raises(InputError):
        session.run(None, {**given, "other": buffer})
    assert (sys.getrefcount(given["x"]), sys.getrefcount(buffer)) == counts


def test_mistakes_in_a_call_are_named():
    session = Session(layer())
    with pytest.raises(InputError, match="no output 'bets'; did you mean 'best'"):
        session.run(["bets"], feeds(1))
    for name in "z", 7, "\udc80":
        with pytest.raises(InputError, match="the model has no input '"):
            session.run(None, {**feeds(1), name: 0})
    with pytest.raises(InputError, match="input 'x' is missing"):
        session.run(None, {})
    with pytest.raises(TypeError, match="list of names"):
        session.run("y", feeds(1))
    with pytest.raises(TypeError, match="must map names to arrays"):
        session.run(None, [feeds(1)["x"]])
    with pytest.raises(TypeError, match="a model is a path"):
        Session(7)


@pytest.mark.parametrize(
    "content", [None, b"", b"not a model", layer().SerializeToString()[:999]], ids=range(4)
)
def test_a_bad_file_has_the_commands_message(python, tmp_path, content):
    path = tmp_path / "bad.onnx"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError) as raised:
        Session(path)
    assert python("-m", "fusewright", "run", path, status=1).stderr == f"error: {raised.value}\n"


def test_bad_bytes_name_no_file():
    with pytest.raises(InputError, match=r"^<model>: "):
        Session(b"not a model")


def test_explain_follows_the_latest_run():
    session = Session(layer())
    assert f"float32[1, {WIDTH}]" in session.explain().text
    session.run(None, feeds(5))
    report = session.explain()
    assert f"float32[5, {WIDTH}]" in repr(report)
    assert "MatMul" in report.html
    assert html.escape(report.html) in report._repr_html_()
    assert f"float32[7, {WIDTH}]" in session.explain(feeds(7)).text
