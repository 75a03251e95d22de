"""The passes of the plugin `quantise`."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from runtime_nodes import RANDOM, codes, f32, normal

import fusewright


def model_of(graph, **constants):
    parsed = onnx.parser.parse_graph(f"test {graph}")
    parsed.initializer.extend(numpy_helper.from_array(x, name) for name, x in constants.items())
    imports = [helper.make_opsetid("", 21)]
    return helper.make_model(parsed, opset_imports=imports, ir_version=10).SerializeToString()


class Observed:
    """A session whose graphs and remarks are kept, as they are after one pass."""

    graphs: list = []  # noqa: RUF012

    def __init__(self, model, edit="", after="integer_products"):
        inserted = f"{edit}{{pass: keep_graph, after: {after}}}"
        self.session = fusewright.Session(
            model, fusewright.Pipeline.parse(f"extends: cpu\ninsert: [{inserted}]")
        )
        Observed.graphs.clear()

    def run(self, **feeds):
        return self.session.run(None, feeds)

    def types_of(self, *ops):
        return [node.output.dtype for op in ops for node in Observed.graphs[-1].nodes(op)]


@fusewright.register_pass("keep_graph")
def keep_graph(graph, context):
    Observed.graphs.append(graph.copy())


def through(name, source, scale, zero):
    return f"""{name}_codes = QuantizeLinear({source}, {scale}, {zero})
        {name} = DequantizeLinear({name}_codes, {scale}, {zero})"""


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_network_stays_in_integers(dtype):
    graph = f"""(float[n,4,h,9] x) => (float[n,5] y) {{
        {through("a", "x", "coarse", "zero")}
        w1 = DequantizeLinear<axis=0>(q1, scales, zeros)
        bias = DequantizeLinear(wide, fine)
        first = Conv<pads=[1,1,1,1]>(a, w1, bias) active = Relu(first)
        {through("b", "active", "coarse", "zero")}
        pooled = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(b)
        {through("c", "pooled", "coarse", "zero")}
        w2 = DequantizeLinear<axis=0>(q2, scales)
        depthwise = Conv<group=8, pads=[1,1,1,1]>(c, w2)
        {through("d", "depthwise", "coarse", "zero")}
        peaks = GlobalMaxPool(d) flat = Flatten(peaks)
        {through("e", "flat", "coarse", "zero")}
        w3 = DequantizeLinear<axis=0>(q3, last_scales) y = Gemm<transB=1>(e, w3) }}"""
    # With scales that are powers of two, floats and integers give the same bits.
    model = model_of(
        graph,
        coarse=f32(1 / 16),
        fine=f32(1 / 256),
        zero=np.array(np.iinfo(dtype).min + 101, dtype),
        scales=f32(2.0 ** RANDOM.integers(-9, -7, 8)),
        last_scales=f32(2.0 ** RANDOM.integers(-9, -7, 5)),
        zeros=codes(np.int8, 8, shrink=16),
        wide=codes(np.int8, 8).astype(np.int32),
        q1=codes(np.int8, 8, 4, 3, 3),
        q2=codes(np.int8, 8, 1, 3, 3),
        q3=codes(np.int8, 5, 8),
    )
    ours, plain = Observed(model), fusewright.Session(model, "reference")
    for shape in (2, 4, 7, 9), (3, 4, 11, 9):
        x = normal(*shape, scale=2)
        np.testing.assert_array_equal(ours.run(x=x)[0], plain.run(None, {"x": x})[0])
    assert ours.types_of("Conv", "MatMul") == ["int32"] * 3
    assert len(ours.types_of("Round")) == 3
    assert len(ours.types_of("Div")) == 1


@pytest.mark.parametrize(
    ("depth", "weights", "reason"),
    [
        (8, "DequantizeLinear<axis=0>(q, scales)", "a scale varies within a sum"),
        (8, "DequantizeLinear(given, scale)", "its right operand is no constant"),
        (33100, "DequantizeLinear(q, scale)", "might overflow"),
    ],
)
def test_a_product_that_cannot_be_an_integer_one_stays(depth, weights, reason):
    graph = f"""(uint8[2,{depth}] x, uint8[{depth},8] given) => (float[2,8] y) {{
        a = DequantizeLinear(x, scale) w = {weights} y = MatMul(a, w) }}"""
    q = np.full((depth, 8), 255, np.uint8)
    scales = f32(np.arange(1, 9))
    ours = Observed(model_of(graph, q=q, scale=f32(1), scales=scales))
    (y,) = ours.run(x=q.T[:2].copy(), given=q)
    np.testing.assert_allclose(y, 255 * 255 * (36 if "scales" in weights else depth), rtol=1e-4)
    assert ours.types_of("MatMul") == ["float32"]
    assert reason in str(ours.session.explain())


def test_weights_of_4_bits_join_an_integer_product():
    graph = """(uint8[n,64] x) => (float[n,33] y) { a = DequantizeLinear(x, scale, zero)
        w = DequantizeLinear<axis=0>(q, scales, zeros) y = Gemm<transB=1>(a, w) }"""
    q, zeros = RANDOM.integers(-8, 8, (33, 64)), RANDOM.integers(-8, 8, 33)
    scales, x = f32(2.0 ** RANDOM.integers(-3, 3, 33)), codes(np.uint8, 5, 64)
    narrow = {"q": q.astype(ml_dtypes.int4), "zeros": zeros.astype(ml_dtypes.int4)}
    ours = Observed(model_of(graph, scale=f32(0.5), zero=np.uint8(99), scales=scales, **narrow))
    np.testing.assert_array_equal(ours.run(x=x)[0], (x - 99.0) / 2 @ ((q.T - zeros) * scales))
    assert ours.types_of("MatMul") == ["int32"]


def test_a_table_is_dequantised_after_the_look_up():
    graph = """(int64[n] rows) => (float[n,6] y, float[n,6] z) {
        by_row = DequantizeLinear<axis=0>(q, scales, zeros) y = Gather(by_row, rows)
        by_column = DequantizeLinear<axis=1>(q, scales, zeros) z = Gather(by_column, rows) }"""
    q, scales, zeros = codes(np.int8, 6, 6), normal(6), codes(np.int8, 6)
    ours, rows = Observed(model_of(graph, q=q, scales=scales, zeros=zeros)), np.array([4, -1, 0])
    y, z = ours.run(rows=rows)
    np.testing.assert_array_equal(y, ((q.T - f32(zeros)) * scales).T[rows])
    np.testing.assert_array_equal(z, ((q - f32(zeros)) * scales)[rows])
    assert ours.types_of("Gather").count("int8") == 2


TIED = """(int64[n] tokens) => (float[n,150] logits) {
    x = Gather(table, tokens) hidden = MatMul(x, w) small = MatMul(hidden, narrow)
    back = MatMul(small, wide) logits = Gemm<transB=1>(back, table) }"""


def quantised(model, **options):
    settings = ", ".join(f"{name}: {value}" for name, value in options.items())
    edit = f"{{pass: {{quantise_weights: {{{settings}}}}}, after: expander}}, "
    return Observed(model, edit, after="quantise_weights")


def distance(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize(("bits", "least", "most"), [(4, 0.06, 0.1), (8, 0.003, 0.007)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_quantised_weights_have_the_error_that_is_reported(bits, least, most, dtype):
    kind = "float" if dtype == np.float32 else "float16"
    graph = f"({kind}[n,136] x) => ({kind}[n,130] y) {{ y = MatMul(x, w) }}"
    w = normal(136, 130).astype(dtype)
    w[:32, 5] = 0
    ours = quantised(model_of(graph, w=w), bits=bits, round_rows="false")
    (rounded,) = ours.run(x=np.eye(136, dtype=dtype))
    error = distance(rounded.astype(float), w.astype(float))
    assert least < error < most
    reported = str(ours.session.explain()).split("KiB, with an error of ")[1].split("%")[0]
    assert float(reported) / 100 == pytest.approx(error, rel=0.01)


def test_tied_tables_and_programs_share_their_codes():
    weights = {"table": normal(150, 136), "w": normal(136, 128), "narrow": normal(128, 8)}
    model = model_of(TIED, wide=normal(8, 136), **weights)
    ours, plain = quantised(model), fusewright.Session(model, "reference")
    for tokens in np.array([3, 149, -2]), np.array([7]):
        (logits,) = ours.run(tokens=tokens)
        assert 0.01 < distance(logits, plain.run(None, {"tokens": tokens})[0]) < 0.2
    report = str(ours.session.explain())
    assert "2 matrices went" in report
    assert "'narrow' are too small" in report

    def stored_codes(graph):
        tensors = (node.output.constant for node in graph.nodes("Constant"))
        return {x.shape: x.ctypes.data for x in tensors if x.dtype == np.uint8 and x.size > 2}

    first, second = map(stored_codes, Observed.graphs[:2])
    assert first == second
    assert {np.prod(shape) for shape in first} == {150 * 160, 128 * 160 // 2}


def test_what_only_looks_like_weights_stays():
    graph = """(float[1,130] x, int64[2] at)
        => (float[1,130] y, float[130,2] z, float[2,128] s, float[1,130] rounded) {
        whole = Cast<to=6>(w) real = Cast<to=1>(whole) y = MatMul(x, real)
        z = Gather<axis=1>(w, at) s = Gather(sines, at) rounded = MatMul(x, w) }"""
    w, sines, at = normal(130, 130), normal(200, 128), np.array([5, 7])
    ours = quantised(model_of(graph, w=w, sines=sines))
    y, z, s, rounded = ours.run(x=f32(np.ones((1, 130))), at=at)
    for got, wanted in (y[0], np.trunc(w).sum(0)), (z, w[:, at]), (s, sines[at]):
        np.testing.assert_array_equal(got, wanted)
    assert 0.01 < distance(rounded, w.sum(0)) < 0.2


def test_weights_that_are_kept_or_not_finite_stay():
    graph = (
        "(float[1,128] x) => (float[1,128] y, float[1,128] z) { y = MatMul(x, v) z = MatMul(x, w) }"
    )
    v, w, x = normal(128, 128), normal(128, 128), normal(1, 128)
    w[3, 4] = np.inf
    with pytest.warns(UserWarning, match="found no weights"):
        y, z = quantised(model_of(graph, v=v, w=w), keep="[v]").run(x=x)
    np.testing.assert_allclose(y, x @ v, atol=1e-4)
    np.testing.assert_allclose(z, x @ w, atol=1e-4)
    with pytest.raises(fusewright.InputError, match="'bits' must be 4 or 8, not 3"):
        quantised(model_of(graph, v=v, w=w), bits=3).run(x=x)
