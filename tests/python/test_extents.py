"""Symbolic extents in graphs, passes and sessions."""

import warnings

import numpy as np
import onnx.parser
import pytest

import fusewright
from fusewright import Extent, Graph, InputError, Pipeline, Session


def model():
    return onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18]> g (float[n, 4] x) => (float[n, 4] y) {
          y = Neg(x)
        }""")


def run_sizes(session, sizes):
    for n in sizes:
        x = np.arange(4.0 * n, dtype=np.float32).reshape(n, 4)
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], -x, strict=True)
    return session.compilations


def with_pass(function):
    fusewright.register_pass("under_test")(function)
    return Pipeline.parse("extends: cpu\ninsert: [{pass: under_test, before: cluster}]")


def test_arithmetic_records_nothing_and_gives_ints_where_it_can():
    graph = Graph()
    n = graph.add_symbol("n", 7)
    assert isinstance(n, Extent) and graph.add_symbol("one", 1) == 1
    formulas = [2 * n + 1, 3 - n, -n // 2, n % 4, 30 // n, n.min(5), n.max(9), abs(4 - n)]
    assert [each.hint for each in formulas] == [15, -4, -4, 3, 4, 5, 9, 3]
    assert [type(each) for each in (n + 1 - n, 12 * n // n, n.max(2) - n)] == [int] * 3
    assert n > 1 and n != 0 and n and (n + 3).least == 5 and repr(n) == "n"
    assert n != "n" and graph.guards == []
    with pytest.raises(ZeroDivisionError):
        n // 0


@pytest.mark.parametrize("use", [int, hash, range, lambda n: n / 2, lambda n: n * 0.5])
def test_use_as_a_number_pins(use):
    graph = Graph()
    x = graph.add_input("x", "float32", [graph.add_symbol("n", 7)])
    assert use(x.extents[0]) == use(7)
    assert [guard.pins for guard in graph.guards] == [True] and type(x.extents[0]) is int


def test_a_symbolic_program_takes_what_its_guards_allow():
    graph = Graph()
    n = graph.add_symbol("n", 7)
    x = graph.add_input("x", "float32", [n, 2])
    assert n < 10 and (x.rank, x.dtype) == (2, "float32") and "n" in repr(x)
    graph.add_output("y", graph.add("Reshape", x[1:] / n, shape=[2 * n - 2]))
    program = Pipeline().compile(Graph.parse(graph.to_text()), symbolic=True)
    for size in 7, 4:
        np.testing.assert_allclose(
            program.run([np.ones((size, 2), "f")])[0], [1 / size] * (2 * size - 2)
        )
    with pytest.raises(InputError, match="guard"):
        program.run([np.ones((10, 2), "f")])


def test_a_session_compiles_once_unless_it_is_told_to_pin():
    session = Session(model())
    assert run_sizes(session, [5, 9, 6]) == 1
    session.shrink()
    assert run_sizes(session, [7]) == 1
    assert run_sizes(Session(model(), options={"pin_shapes": True}), [5, 9, 5]) == 2
    ranged = Session(model(), options={"extents.n": [2, 8, 16]})
    assert run_sizes(ranged, [5, 16]) == 1
    assert any("16" in guard.condition for guard in ranged.guards()[0])


def test_a_pass_costs_only_the_compilations_that_its_questions_do():
    kept = []

    def reads_extents(graph, context):
        kept.append(graph.inputs[0].extents[0])
        context.remark(None, False, f"{graph.inputs[0]} is large: {kept[-1] > 6}")

    assert run_sizes(Session(model(), with_pass(reads_extents)), [5, 9, 6, 8]) == 2
    with pytest.raises(InputError, match="has returned"):
        kept[0] + 1


def test_a_pass_that_reads_a_shape_pins_it_and_is_named():
    session = Session(model(), with_pass(lambda graph, context: graph.inputs[0].shape), capacity=2)
    assert run_sizes(session, [5, 9, 5]) == 2
    assert all(g.pins and "under_test" in g.asker for each in session.guards() for g in each)
    assert "under_test" in session.explain().text
    with pytest.warns(UserWarning, match="keeps compiling.*under_test"):
        run_sizes(session, range(10, 30))


def test_a_warning_can_be_an_error():
    graph = Graph()
    x = graph.add_input("x", "float32", [2])
    with warnings.catch_warnings(), pytest.raises(UserWarning, match="slpoe"):
        warnings.simplefilter("error")
        graph.add("LeakyRelu", x, slpoe=0.5)


def test_a_pass_cannot_run_its_own_session():
    runs_itself = [True]

    def run_again(graph, context):
        if runs_itself:
            run_sizes(session, [1])

    session = Session(model(), with_pass(run_again))
    with pytest.raises(InputError, match="cannot run the session that it is compiling for"):
        run_sizes(session, [5])
    runs_itself.clear()
    assert run_sizes(session, [5]) == 1
