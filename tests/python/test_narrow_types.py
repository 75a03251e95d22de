"""ONNX's types of 8 bits or fewer, beside ml_dtypes."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import fusewright

RANDOM = np.random.default_rng(0)
INTEGERS = ["int4", "uint4", "int2", "uint2"]
FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]


CONSTANT_BYTES = []


@fusewright.register_pass("count_constants")
def count_constants(graph, context):
    CONSTANT_BYTES.append(sum(node.output.constant.nbytes for node in graph.nodes("Constant")))


def session(graph, pipeline="cpu", **constants):
    parsed = onnx.parser.parse_graph(f"test {graph}")
    parsed.initializer.extend(numpy_helper.from_array(x, name) for name, x in constants.items())
    model = helper.make_model(parsed, opset_imports=[helper.make_opsetid("", 25)])
    return fusewright.Session(model.SerializeToString(), pipeline)


def code_of(name):
    return helper.np_dtype_to_tensor_dtype(np.dtype(getattr(ml_dtypes, name)))


def every_value(name):
    dtype = getattr(ml_dtypes, name)
    limits = ml_dtypes.iinfo(dtype) if name in INTEGERS else ml_dtypes.finfo(dtype)
    return np.arange(2**limits.bits, dtype=np.uint8).view(dtype)


@pytest.mark.parametrize("name", [*INTEGERS, *FLOATS, "float8_e8m0fnu"])
def test_every_stored_code_is_read(name):
    stored = np.resize(every_value(name), (3, 87))
    (y,) = session("() => (float y) { t = Transpose(w) y = Cast<to=1>(t) }", w=stored).run(None, {})
    np.testing.assert_array_equal(y, stored.astype(np.float32).T)


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("saturate", [0, 1])
def test_floats_round_to_the_nearest_even(name, saturate):
    exact = every_value(name).astype(np.float32)
    exact = np.unique(exact[np.isfinite(exact)])
    ties = (exact[1:] + exact[:-1]) / 2
    x = np.concatenate(
        [exact, ties, ties * 1.001, exact * 1.07, [1e30, np.inf, -np.inf]], dtype="f"
    )
    graph = f"""(float[n] x) => (float[n] y) {{
        narrow = Cast<to={code_of(name)}, saturate={saturate}>(x) y = Cast<to=1>(narrow) }}"""
    (y,) = session(graph).run(None, {"x": x})
    bounded = np.clip(x, exact[0], exact[-1]) if saturate or name == "float4_e2m1fn" else x
    np.testing.assert_array_equal(y, bounded.astype(getattr(ml_dtypes, name)).astype(np.float32))


@pytest.mark.parametrize("name", INTEGERS)
def test_quantising_saturates_and_casting_wraps(name):
    every = every_value(name).astype(int)
    graph = """(float[n] x) => (float[n] y, int32[n] wrapped) <float scale = {0.5}> {
        q = QuantizeLinear(x, scale, zero) y = DequantizeLinear(q, scale, zero)
        whole = Cast<to=6>(x) narrow = CastLike(whole, zero) wrapped = Cast<to=6>(narrow) }"""
    x = np.arange(-40, 41, dtype=np.float32) / 4
    y, wrapped = session(graph, zero=np.array(1, getattr(ml_dtypes, name))).run(None, {"x": x})
    np.testing.assert_array_equal(y, np.clip(np.rint(2 * x), every.min() - 1, every.max() - 1) / 2)
    np.testing.assert_array_equal(wrapped, (x.astype(int) - every.min()) % len(every) + every.min())


@pytest.mark.parametrize("name", ["int4", "uint2", "float8_e4m3fn", "float4_e2m1fn"])
def test_weights_with_a_scale_for_each_block(name):
    every = every_value(name)
    w = RANDOM.choice(every[np.isfinite(every.astype(float))], (136, 67))
    scales = RANDOM.random((5, 67), np.float32) / abs(w.astype(np.float32)).max()
    graph = """(float[n,136] x) => (float[n,67] y) {
        wide = DequantizeLinear<axis=0, block_size=32>(w, scales) y = MatMul(x, wide) }"""
    model = session(graph, w=w, scales=scales)
    for rows in 1, 9:
        x = RANDOM.standard_normal((rows, 136), np.float32)
        wanted = x @ (w.astype(float) * scales.repeat(32, 0)[:136])
        np.testing.assert_allclose(model.run(None, {"x": x})[0], wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("() => (float y) { s = Add(w, w) y = Cast<to=1>(s) }", "int4 as an input of Add"),
        ("() => (int4[16] y) { y = Identity(w) }", "int4 as an output"),
        ("(uint4[2] x) => (float y) { y = Cast<to=1>(x) }", "uint4 as an input"),
        ("() => (float y) { p = Cast<to=24>(w) y = Cast<to=1>(p) }", "to float8e8m0 is not"),
    ],
)
def test_other_uses_are_refused(graph, message):
    with pytest.raises(fusewright.InputError, match=message):
        session(graph, w=every_value("int4")).run(None, {})


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, np.int8, np.float16])
def test_folding_leaves_weights_narrow(dtype):
    w = RANDOM.integers(-8, 8, (128, 192)).astype(dtype)
    widen = "Cast<to=1>(turned)" if dtype == np.float16 else "DequantizeLinear(turned, scale)"
    model = session(
        f"""(float[1,192] x) => (float[1,128] y) <float scale = {{1}}> {{
        turned = Transpose(w) wide = {widen} y = MatMul(x, wide) }}""",
        fusewright.Pipeline.parse("backend: reference\npasses: [simplify, count_constants]"),
        w=w,
    )
    x = np.ones((1, 192), np.float32)
    np.testing.assert_array_equal(model.run(None, {"x": x})[0], x @ w.astype(np.float32).T)
    stored = w.size // 2 if dtype == ml_dtypes.int4 else w.nbytes
    assert stored <= CONSTANT_BYTES.pop() < stored + 64


def test_folding_leaves_scales_and_zero_points_narrow():
    w, zeros = RANDOM.integers(-8, 8, (2, 192, 128)).astype(np.int8)
    scales = (2.0 ** RANDOM.integers(-3, 3, 128)).astype(np.float16)
    model = session(
        """(float[1,192] x) => (float[1,128] y) {
        wide = DequantizeLinear<output_dtype=1>(w, scales, zeros) y = MatMul(x, wide) }""",
        fusewright.Pipeline.parse("backend: reference\npasses: [simplify, count_constants]"),
        w=w,
        scales=scales,
        zeros=zeros[0],
    )
    (y,) = model.run(None, {"x": np.ones((1, 192), np.float32)})
    np.testing.assert_array_equal(y[0], (w - zeros[0]).sum(0) * scales.astype(float))
    assert CONSTANT_BYTES.pop() == w.nbytes + scales.nbytes + zeros[0].nbytes


def test_folding_dequantises_the_filters_of_a_float_convolution():
    w = RANDOM.integers(-8, 8, (32, 16, 3)).astype(np.int8)
    model = session(
        """(float[1,16,3] x) => (float[1,32,1] y) <float scale = {0.5}> {
        wide = DequantizeLinear(w, scale) y = Conv(x, wide) }""",
        fusewright.Pipeline.parse("backend: reference\npasses: [simplify, count_constants]"),
        w=w,
    )
    (y,) = model.run(None, {"x": np.ones((1, 16, 3), np.float32)})
    np.testing.assert_array_equal(y.ravel(), w.sum((1, 2)) / 2)
    assert CONSTANT_BYTES.pop() == 4 * w.size


def test_a_branch_that_depends_on_data_reads_narrow_weights():
    w = RANDOM.integers(-8, 8, (6, 3))
    model = session(
        """(float[n,6] x) => (float[n,3] y) <float scale = {0.5}, float zero = {0}> {
        sum = ReduceSum<keepdims=0>(x) bright = Greater(sum, zero)
        y = If<
          then_branch = yes () => (float a) { v = DequantizeLinear(w, scale) a = MatMul(x, v) },
          else_branch = no () => (float b) { u = Cast<to=1>(w) b = MatMul(x, u) }>(bright) }""",
        w=w.astype(ml_dtypes.int4),
    )
    for sign, factor in (1, 0.5), (-1, 1):
        x = np.full((1000, 6), sign, np.float32)
        np.testing.assert_array_equal(model.run(None, {"x": x})[0], x @ w * factor)
