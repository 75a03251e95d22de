"""The random operators. With their seeds the tests are repeatable; bounds are 5 deviations wide."""

import math

import numpy as np
import onnx.parser
import pytest
from onnx_nodes import node_model, run

import fusewright

COUNT = 100_000


def draw(op, inputs=(), outputs=1, **attributes):
    return run(
        fusewright.Session(node_model(op, 22, inputs, outputs, seed=1.0, **attributes)), inputs
    )


def assert_share(events, chance):
    assert abs(events.mean() - chance) <= 5 * math.sqrt(chance * (1 - chance) / events.size)


def assert_independent(a, b):
    assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 5 / math.sqrt(a.size)


def session_of(graph, **options):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 22, "my": 1]>' + graph)
    return fusewright.Session(model.SerializeToString(), **options)


def test_uniform():
    (y,) = draw("RandomUniform", shape=[COUNT], low=-1.0, high=3.0)
    assert y.min() >= -1 and y.max() <= 3
    for bound in -0.99, 0, 1, 2.9:
        assert_share(y < bound, (bound + 1) / 4)
    assert_independent(y[1:], y[:-1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normal(dtype):
    (y,) = draw("RandomNormalLike", [np.zeros(COUNT, dtype)], mean=2.0, scale=3.0)
    assert y.dtype == dtype
    for deviations in -3, -1, 0, 0.5, 2:
        assert_share(y < 2 + 3 * deviations, math.erfc(-deviations / math.sqrt(2)) / 2)


def test_bernoulli():
    chances = np.array([0, 0.1, 0.5, 1], np.float32)
    (y,) = draw("Bernoulli", [np.tile(chances, (COUNT, 1))], dtype=onnx.TensorProto.BOOL)
    for column, chance in zip(y.T, chances, strict=True):
        assert_share(column, chance)


def test_multinomial():
    chances = np.array([[0, 0.2, 0.8, 0], [0.5, 0, 0.01, 0.49]])
    with np.errstate(divide="ignore"):
        logits = (np.log(chances) + 1000).astype(np.float32)
    (y,) = draw("Multinomial", [logits], sample_size=COUNT)
    assert y.dtype == np.int32
    for (row, kind), chance in np.ndenumerate(chances):
        assert_share(y[row] == kind, chance)


def test_dropout_in_training():
    inputs = [np.full(COUNT, 3, np.float32), np.array(0.25, np.float32), np.array(True)]
    y, mask = run(fusewright.Session(node_model("Dropout", 22, inputs, 2, seed=1)), inputs)
    assert_share(mask, 0.75)
    np.testing.assert_allclose(y, 4 * mask, rtol=1e-6)


TWINS = """twins (float[n] x) => (float[n] a, float[n] b) {{
    a = RandomUniformLike {0} (x)
    b = RandomUniformLike {0} (x)
}}"""


def sequence(graph, **options):
    session = session_of(graph, **options)
    assert [port.name for port in session.get_inputs()] == ["x"]
    runs = [session.run(None, {"x": np.zeros(n, np.float32)}) for n in (5000, 5000, 6000)]
    return [y[:5000] for outputs in runs for y in outputs]


@pytest.mark.parametrize("options", [{}, {"pin_shapes": True}])
def test_every_node_and_run_has_new_values_and_a_seed_repeats_them(options):
    seeded = TWINS.format("<seed = 7.0>")
    drawn = sequence(seeded, options=options)
    for i, later in enumerate(drawn):
        for earlier in drawn[:i]:
            assert_independent(earlier, later)
    np.testing.assert_array_equal(drawn, sequence(seeded))
    assert_independent(drawn[0], sequence(TWINS.format("<seed = 8.0>"))[0])


def test_sessions_without_a_seed_differ():
    assert not np.array_equal(sequence(TWINS.format(""))[0], sequence(TWINS.format(""))[0])


@pytest.mark.parametrize("trips", [3, 300])
def test_every_trip_and_call_has_new_values(trips):
    session = session_of(
        f"""looped (bool go) => (float[n, 8] ys, float[n, 8] zs) {{
            count = Constant <value = int64 {{{trips}}}> ()
            ys, zs = Loop (count, go) <body =
            step (int64 i, bool on) => (bool again, float[8] y, float[8] z) {{
                again = Identity(on)
                y = my.noise()
                z = my.noise()
            }}>
        }}
        <domain: "my", opset_import: ["": 22]>
        noise () => (y) {{ y = RandomNormal <shape = [8], seed = 1.0> () }}"""
    )
    rows = np.vstack([y for _ in range(2) for y in session.run(None, {"go": np.array(True)})])
    assert len(np.unique(rows, axis=0)) == len(rows) == 4 * trips
