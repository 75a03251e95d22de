"""Sizes and branches that depend on data, beside ONNX Runtime, with the number of compilations."""

import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import numpy_helper

import fusewright
from fusewright import InputError

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def model_of(graph, opset=18, functions="", **constants):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} case {graph} {functions}")
    model.graph.initializer.extend(numpy_helper.from_array(x, n) for n, x in constants.items())
    return model.SerializeToString()


def compare(model, calls, most_programs=None):
    """Results are compared after the last call, so that none may lie in the session's memory."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    ours, theirs = fusewright.Session(model), onnxruntime.InferenceSession(model, options)
    names = [port.name for port in theirs.get_inputs()]
    feeds = [dict(zip(names, map(np.asarray, call), strict=True)) for call in calls]
    for given, results in zip(feeds, [ours.run(None, each) for each in feeds], strict=True):
        for got, wanted in zip(results, theirs.run(None, given), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, strict=True)
    if most_programs is not None:
        assert ours.compilations <= most_programs
    return ours


SIZES = [9, 5, 1400, 33, 17, 64, 6, 21, 12, 40]


def test_a_mask_of_any_size_compiles_a_few_times():
    graph = """(float[n,3] x) => (float[?] picked, float[n,3] y) <float zero = {0}> {
        mask = Greater(x, zero) a = NonZero(mask) at = Transpose(a) picked = GatherND(x, at)
        b = NonZero(mask) again = Transpose(b) twice = Add(picked, picked)
        y = ScatterND(x, again, twice) }"""
    calls = [(normal(n, 3),) for n in SIZES] + [(-abs(normal(7, 3)),)]
    compare(model_of(graph), calls, most_programs=5)


@pytest.mark.parametrize(
    "node",
    [
        "y = Range(zero, k, one)",
        "y, at = TopK(x, list)",
        "y = Slice(x, start, list)",
        "first = Slice(x, start, stop) y = Expand(first, list)",
        "pads = Concat<axis=0>(start, list) y = Pad(x, pads)",
    ],
)
def test_a_computed_bound_is_one_more_symbol(node):
    kind = "int64" if "Range" in node else "float"
    graph = f"""(float[64] x) => ({kind}[?] y)
        <float edge = {{0}}, int64 zero = {{0}}, int64 one = {{1}}, int64[1] start = {{0}},
         int64[1] stop = {{1}}> {{
        mask = Greater(x, edge) ones = Cast<to=7>(mask) k = ReduceSum<keepdims=0>(ones)
        list = Unsqueeze(k, start) {node} }}"""
    calls = [(normal(64) + step / 6,) for step in range(-6, 6)]
    compare(model_of(graph), calls, most_programs=4)


def test_like_classes_share_their_programs():
    classes = range(12)
    nodes = "".join(
        f"""n{c} = Constant<value_int={c}>() s{c} = Gather<axis=1>(x, n{c})
        m{c} = Greater(s{c}, edge) f{c} = NonZero(m{c}) t{c} = Transpose(f{c})
        p{c} = GatherND(s{c}, t{c}) z{c} = Shape(p{c})
        l{c} = ConstantOfShape<value=int64[1] {{{c}}}>(z{c}) """
        for c in classes
    )
    graph = f"""(float[20,12] x) => (float[?] scores, int64[?] labels) <float edge = {{1.5}}> {{
        {nodes} scores = Concat<axis=0>({",".join(f"p{c}" for c in classes)})
        labels = Concat<axis=0>({",".join(f"l{c}" for c in classes)}) }}"""
    compare(model_of(graph), [(normal(20, 12),) for _ in range(20)], most_programs=5)


@pytest.mark.parametrize("dtype", ["float", "int64", "int8"])
@pytest.mark.parametrize("attributes", ["", "<sorted=0>", "<axis=1>", "<axis=-2, sorted=0>"])
def test_unique(dtype, attributes):
    rank = "?,?" if "axis" in attributes else "?"
    graph = f"""({dtype}[?,?] x) => ({dtype}[{rank}] y, int64[?] a, int64[?] b, int64[?] c) {{
        y, a, b, c = Unique{attributes}(x) }}"""
    kind = np.float32 if dtype == "float" else dtype
    calls = [(RNG.integers(-1, 2, shape).astype(kind),) for shape in [(9, 2), (2, 30), (1, 1)]]
    compare(model_of(graph), calls, most_programs=0)


@pytest.mark.parametrize("by_centre", [0, 1])
def test_suppression(by_centre):
    graph = f"""(float[2,n,4] boxes, float[2,3,n] scores, int64[1] most) => (int64[?,3] kept)
        <float[1] overlap = {{0.3}}, float[1] least = {{-1}}> {{
        kept = NonMaxSuppression<center_point_box={by_centre}>(boxes, scores, most, overlap, least)
        }}"""
    calls = [(abs(normal(2, n, 4)), normal(2, 3, n), [most]) for n, most in [(600, 999), (9, 2)]]
    compare(model_of(graph), calls, most_programs=0)


def test_branches_do_not_multiply():
    nodes = "".join(
        f"""s{i} = Gather(signs, n{i}) c{i} = Greater(s{i}, zero)
        x{i + 1} = If<then_branch = yes () => (float[?] a{i}) {{ a{i} = Sin(x{i}) }},
                      else_branch = no () => (float[?] b{i}) {{ b{i} = Neg(x{i}) }}>(c{i}) """
        for i in range(6)
    )
    graph = f"(float[n] x0, float[6] signs) => (float[?] x6) <float zero = {{0}}> {{ {nodes} }}"
    model = model_of(graph, **{f"n{i}": np.array(i) for i in range(6)})
    compare(model, [(normal(2 + n), normal(6)) for n in range(30)], most_programs=4)


def test_a_cut_inside_a_function_with_an_attribute():
    function = """<domain: "local", opset_import: ["": 18]> Above <edge> (x) => (y) {
        e = Constant<value_float: float = @edge>() mask = Greater(x, e) y = Compress(x, mask) }"""
    graph = """(float[n] x) => (float[?] y) {
        some = local.Above<edge=-1.0>(x) turned = Neg(some) y = local.Above<edge=-0.5>(turned) }"""
    compare(model_of(graph, functions=function), [(normal(20 + n),) for n in SIZES], 3)


WHILE = """(float[n] x, int64 most) => (float[n] y, float[?] sums)
    <float edge = {100}, bool go = {1}> {
    y, sums = Loop<body = step (int64 i, bool on, float[n] old)
                            => (bool more, float[n] new, float sum) {
        count = Cast<to=1>(i) twice = Add(old, old) new = Add(twice, count)
        sum = ReduceSum<keepdims=0>(new) more = Less(sum, edge) }>(most, go, x) }"""


def test_a_loop_ends_on_what_it_computes():
    calls = [(abs(normal(n)) / n, most) for n in SIZES for most in (3, 50)] + [(normal(4), 0)]
    compare(model_of(WHILE), calls, most_programs=4)


def test_a_trip_number_may_bound_a_slice():
    graph = """(float[n,4] x) => (float[4] y)
        <int64[1] rows = {0}, int64[1] one = {1}, int64 first = {0}, float[4] none = {0,0,0,0}> {
        shape = Shape(x) n = Gather(shape, first)
        y = Loop<body = step (int64 i, bool on, float[4] old) => (bool more, float[4] new) {
            more = Identity(on) at = Unsqueeze(i, rows) stop = Add(at, one)
            head = Slice(x, rows, stop) top = ReduceMax<keepdims=0>(head, rows) new = Add(old, top)
        }>(n, , none) }"""
    compare(model_of(graph), [(normal(n, 4),) for n in (30, 50, 7)], most_programs=8)


def test_a_scan_along_any_axis_in_any_direction():
    graph = """(float[2] start, float[2,n] x, float[n,2] w) => (float[2] y, float[2,n] all) {
        y, all = Scan<num_scan_inputs=2, scan_input_axes=[1,0], scan_input_directions=[1,0],
                      scan_output_axes=[1], scan_output_directions=[1],
            body = step (float[2] old, float[2] a, float[2] b) => (float[2] new, float[2] shown) {
                both = Mul(a, b) new = Add(old, both) shown = Neg(old) }>(start, x, w) }"""
    compare(model_of(graph), [(normal(2), normal(2, n), normal(n, 2)) for n in (5, 1, 40)], 1)


def test_a_loop_with_a_cut_and_no_trip_gives_the_declared_type():
    graph = """(float[4] x, int64 trips) => (int64[?,2] y) {
        y = Loop<body = step (int64 i, bool on) => (bool more, int64[2] size) {
            more = Identity(on) found = NonZero(x) size = Shape(found) }>(trips, "") }"""
    compare(model_of(graph), [(normal(4), 2), (normal(4), 0)])


def test_sequences_cross_loops_and_branches():
    graph = """(float[n,2] x) => (float[?,2] y, int64 length)
        <float zero = {0}, int64 front = {0}> {
        rows = SplitToSequence(x) n = SequenceLength(rows) none = SequenceEmpty()
        begun = SequenceInsert(none, x)
        kept = Loop<body = step (int64 i, bool on, seq(float[?,2]) old)
                                 => (bool more, seq(float[?,2]) new) {
            more = Identity(on) row = SequenceAt(rows, i) sum = ReduceSum<keepdims=0>(row)
            good = Greater(sum, zero)
            new = If<then_branch = yes () => (seq(float[?,2]) a) { a = SequenceInsert(old, row) },
                     else_branch = no () => (seq(float[?,2]) b) {
                         longer = SequenceInsert(old, row, front) b = SequenceErase(longer) }>(good)
        }>(n, , begun)
        scaled = SequenceMap<body = each (float[?,2] p, int64 count) => (float[?,2] q) {
            real = Cast<to=1>(count) q = Mul(p, real) }>(kept, n)
        y = ConcatFromSequence<axis=0>(scaled) length = SequenceLength(kept) }"""
    compare(model_of(graph), [(normal(n, 2),) for n in (9, 30, 12, 5)], most_programs=4)


def test_an_optional_value_leaves_a_branch():
    graph = """(float[3] x) => (bool present) <float zero = {0}> {
        sum = ReduceSum<keepdims=0>(x) good = Greater(sum, zero)
        maybe = If<then_branch = yes () => (optional(float[3]) a) { a = Optional(x) },
                   else_branch = no () => (optional(float[3]) b) { b = Optional<type=float[3]>() }
                  >(good)
        present = OptionalHasElement(maybe) }"""
    compare(model_of(graph), [(abs(normal(3)),), (-abs(normal(3)),)], most_programs=1)


GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
BOTH = 'direction="bidirectional"'


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", 'direction="reverse", activations=["Softsign"]'),
        ("RNN", f'{BOTH}, activations=["LeakyRelu", "Elu"], activation_alpha=[0.3, 0.6]'),
        ("GRU", f"{BOTH}, linear_before_reset=1, clip=0.7"),
        ("GRU", 'activations=["HardSigmoid", "ScaledTanh"], activation_alpha=[0.3, 0.9], '
                "activation_beta=[0.4, 1.1]"),
        ("LSTM", BOTH),
        ("LSTM", 'input_forget=1, activations=["Sigmoid", "Softplus", "Affine"], '
                 "activation_alpha=[0.2], activation_beta=[0.1]"),
    ],
)  # fmt: skip
def test_a_recurrent_layer_compiles_its_step_once(op, attributes):
    ways, width, is_lstm = 1 + (BOTH in attributes), 5 * GATES[op], op == "LSTM"
    graph = f"""(float[t,2,3] x, int32[2] lengths, float[{ways},2,5] h)
        => (float[t,{ways},2,5] y, float[{ways},2,5] last) {{
        y, last = {op}<hidden_size=5, {attributes}>
            (x, w, r, b, lengths, h{", h, p" * is_lstm}) }}"""
    shapes = {"w": (width, 3), "r": (width, 5), "b": (2 * width,), "p": (15,)}
    weights = {name: normal(ways, *shape) / 3 for name, shape in shapes.items()}
    calls = [(normal(t, 2, 3), np.int32([t, t // 2]), normal(ways, 2, 5)) for t in (7, 300, 4)]
    compare(model_of(graph, **weights), calls, most_programs=4 + ways)


def test_an_error_inside_a_script_leaves_the_session_usable():
    graph = """(float limit) => (float[?] y) <float zero = {0}, float one = {1}> {
        twice = Add(limit, limit) y = Range(zero, twice, one) }"""
    session = fusewright.Session(model_of(graph))
    with pytest.raises(InputError, match=r"node 'y' \(Range\).* is too large: it needs"):
        session.run(None, {"limit": np.array(1e14, np.float32)})
    assert session.run(None, {"limit": np.array(1.5, np.float32)})[0].tolist() == [0, 1, 2]


def test_the_command_runs_a_script_or_names_the_cause(tmp_path):
    (tmp_path / "m.onnx").write_bytes(model_of("(int8[5] x) => (int8[?] y) { y = Unique(x) }"))
    np.save(tmp_path / "x.npy", np.int8([3, 1, 3, 1, 2]))

    def command(*words):
        call = [sys.executable, "-m", "fusewright", *words, "m.onnx", "--inputs", "."]
        return subprocess.run(call, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert "a script of" in command("run", "--outputs", "got", "--repeat", "2").stdout
    assert np.load(tmp_path / "got/y.npy").tolist() == [1, 2, 3]
    assert "over 3 runs" in command("bench", "--repeat", "3").stdout
    assert "(Unique): the size of its result depends on data" in command("run", "--check").stderr
