import numpy as np
import pytest

import fusewright


def scaled_quotient():
    graph = fusewright.Graph()
    x = graph.add_input("x", "float32", (4,))
    graph.add_output("y", x / graph.add("Sqrt", x * 4.0))
    return graph


def test_two_functions_make_a_pass_that_runs_when_allowed():
    @fusewright.register_rewrite(
        lambda op, x, y, *, c: x / op.Sqrt(y * c), inexact=True, where="$c > 0"
    )
    def use_rsqrt(op, x, y, *, c):
        return x * op.Rsqrt(c * y)

    assert "is close for" in use_rsqrt.check()
    for options, expected in (("{}", 0), ("{allow: [use_rsqrt]}", 1)):
        pipeline = fusewright.Pipeline.parse(f"backend: reference\npasses: [use_rsqrt: {options}]")
        program = pipeline.compile(scaled_quotient())
        assert str(program.plan).count("Rsqrt") == expected
        np.testing.assert_allclose(program.run([np.full(4, 9, np.float32)])[0], 1.5)


def test_a_wrong_rule_gets_a_counter_example():
    @fusewright.register_rewrite(lambda op, x: x * 0)
    def times_zero(op, x):
        return 0

    with pytest.raises(AssertionError, match=r"x = float32\[\]"):
        times_zero.check()


def test_types_attributes_and_several_results_reach_the_rule():
    @fusewright.register_rewrite(
        lambda op, x, *, k: op.Sort(op.Not(x), axis=k, results=2)[1], types={"x": "integer"}
    )
    def sort_down(op, x, *, k):
        return op.Sort(x, axis=k, descending=True, results=2)[1]

    assert sort_down.check().startswith("is exact for int8")


def test_mistakes_are_named():
    with pytest.raises(fusewright.InputError, match="'y' is not a variable of the pattern"):
        fusewright.register_rewrite(lambda op, x: -x, name="wrong")(lambda op, y: y)
    with pytest.raises(TypeError, match="cannot branch"):
        fusewright.register_rewrite(lambda op, x: -x if x else x, name="wrong")(lambda op, x: x)


def test_rules_in_text_apply_to_a_graph():
    graph = scaled_quotient()
    assert fusewright.Rules("rule r: Sqrt(x * 4) -> Sqrt(x) * 2").apply(graph) == 1
    assert graph.nodes("Sqrt")[0].inputs[0].name == "x"
