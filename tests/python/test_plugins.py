import re
import traceback
from collections.abc import Sequence

import numpy as np
import onnx.parser
import pytest

import fusewright
from fusewright import Graph, InputError, Pipeline, Session, register_pass, register_recipe

X = np.arange(4, dtype=np.float32)


def chain():
    graph = Graph()
    x = graph.add_input("x", "float32", (4,))
    graph.add_output("y", graph.add("Sqrt", graph.add("Neg", -x)))
    return graph


def passes(names, options=None):
    return Pipeline.parse(f"backend: cpu\npasses: [{names}]", options)


def test_options_are_typed_by_their_defaults():
    seen = {}

    @register_pass("options")
    def options(graph, context, *, on=True, count=1, rate: float = 2, tags: Sequence[str] = ()):
        seen.update(on=on, count=count, rate=rate, tags=tags)

    passes("options").apply(chain())
    assert seen == {"on": True, "count": 1, "rate": 2.0, "tags": []}
    passes("{options: {count: 3, rate: 0.5}}", {"options.tags": ["a, b", "c"]}).apply(chain())
    assert seen == {"on": True, "count": 3, "rate": 0.5, "tags": ["a, b", "c"]}
    with pytest.raises(InputError, match="option 'count' of pass 'options'"):
        passes("{options: {count: many}}")


def test_a_bad_definition_is_refused_and_leaves_nothing_behind():
    with pytest.raises(TypeError, match="needs a default"):
        register_pass("bad")(lambda graph, context, *, level: None)
    with pytest.raises(TypeError, match=r"must take \(graph, context\)"):
        register_pass("bad")(lambda graph: None)
    with pytest.raises(TypeError, match="needs a name"):
        register_pass(chain)
    with pytest.raises(InputError, match="cannot be named 'repeat'"):
        register_pass("repeat")(lambda graph, context: None)
    with pytest.raises(InputError, match="unknown pass 'bad'"):
        passes("bad")


def test_order_rules_are_checked():
    register_pass("late", needs=["cse"], after=["cluster"], order_reason="why")(lambda g, c: None)
    passes("cse, late").apply(chain())
    with pytest.raises(
        InputError, match="must come after 'cse', which is not in the pipeline: why"
    ):
        passes("late").apply(chain())
    with pytest.raises(InputError, match="must come after 'cluster'"):
        passes("cse, late, cluster").apply(chain())


def test_a_new_definition_serves_new_pipelines_only():
    calls = []
    register_pass("again")(lambda graph, context: calls.append("old"))
    old = passes("again")
    register_pass("again")(lambda graph, context: calls.append("new"))
    passes("again").apply(chain())
    old.apply(chain())
    assert calls == ["new", "old"]


def test_a_pass_groups_prices_and_fuses():
    @register_pass("fuse_all")
    def fuse_all(graph, context):
        first, middle, last = graph.nodes()
        groups = fusewright.Groups(graph)
        assert groups.consumers(first) == [middle]
        assert not groups.merge([first, last])
        assert groups.merge([first, middle, last])
        price = context.price(groups.members(first))
        assert price.possible
        assert price.seconds < sum(context.price([node]).seconds for node in graph.nodes())
        assert context.target.cores == 2
        context.remark(graph.fuse(groups.members(first)), False, "nothing is left to fuse")
        assert first.graph is None

    pipeline = passes("fuse_all", {"threads": 2})
    program = pipeline.compile(chain())
    assert program.report()["kernels"] == 1
    np.testing.assert_allclose(program.run([X])[0], np.sqrt(X))
    report = Session(chain(), pipeline).explain()
    assert "fuse_all: nothing is left to fuse" in report.text
    assert "fuse_all: nothing is left to fuse" in report.html


@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_comes_back_with_its_traceback(kind):
    @register_pass("broken")
    def broken(graph, context):
        raise kind("oops")

    session = Session(chain(), passes("broken"))
    for _ in range(2):
        with pytest.raises(kind, match="oops") as raised:
            session.run(None, {"x": X})
        assert traceback.extract_tb(raised.tb)[-1].name == "broken"
        assert "pass 'broken'" in raised.value.__notes__[0]


def test_a_pass_that_breaks_the_graph_is_named():
    @register_pass("make_cycle")
    def make_cycle(graph, context):
        graph.nodes()[0].set_input(0, graph.outputs[0])

    with pytest.raises(
        fusewright.InternalError, match=r"pass 'make_cycle'.* left an invalid graph"
    ):
        passes("make_cycle").compile(chain())


def test_handles_that_outlive_their_pass_raise():
    kept = []

    @register_pass("keep")
    def keep(graph, context):
        kept.extend([graph, graph.nodes()[0], graph.inputs[0], context, fusewright.Groups(graph)])

    pipeline = passes("keep, simplify")
    pipeline.compile(chain())
    graph, node, value, context, groups = kept
    for use in [
        lambda: str(graph),
        lambda: pipeline.compile(graph),
        lambda: node.inputs,
        lambda: value + 1,
        lambda: chain().add("Neg", value),
        lambda: context.options,
        lambda: groups.members(chain().nodes()[0]),
    ]:
        with pytest.raises(InputError, match="has returned"):
            use()
    assert "expired" in repr(node)


def test_a_recipe_serves_a_custom_onnx_domain():
    @register_recipe("test.Spread")
    def spread(graph, x, *, by=1.0):
        return x - by, x + by

    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18, "test": 1]>
        spread (float[n] x) => (float[n] low, float[n] high) {
          low, high = test.Spread <by = 0.5> (x)
        }""")
    np.testing.assert_array_equal(Session(model).run(None, {"x": X}), [X - 0.5, X + 0.5])


def test_a_recipes_refusals_and_faults():
    @register_recipe("test.Picky")
    def picky(graph, x):
        raise fusewright.DeclinedError(f"not for {x.dtype}")

    register_recipe("test.Empty")(lambda graph, x: None)
    register_recipe("test.Endless")(lambda graph, x: graph.add("test.Endless", x))
    graph = chain()
    (x,) = graph.inputs
    with pytest.raises(
        fusewright.DeclinedError, match=r"test.Picky\(float32\[4\]\): not for float32"
    ):
        graph.add("test.Picky", x)
    with pytest.raises(InputError, match="unexpected keyword argument 'size'"):
        graph.add("test.Picky", x, size=1)
    with pytest.raises(TypeError, match="must return Values"):
        graph.add("test.Empty", x)
    with pytest.raises(InputError, match="nested recipes"):
        graph.add("test.Endless", x)


def test_the_manuals_graph_and_plugins_run(root):
    manual = (root / "docs/python.md").read_text().partition("## Graphs")[2]
    names = {"fusewright": fusewright, "np": np}
    for block in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(block, names)
    assert (names["w"] == 0.5).all()
    graph = Graph()
    x = graph.add_input("x", "float32", (2, 2))
    graph.add_output("y", graph.add("example.Snake", x) / graph.add("Sqrt", x))
    assert "Rsqrt" in str(names["pipeline"].apply(graph))


def test_the_example_runs(python, root):
    assert "MatMul" in python(root / "examples/python_pass/run_model.py").stdout


def test_the_command_takes_python_plugins(python, root, tmp_path):
    example = root / "examples/python_pass"
    command = ["-m", "fusewright", "run", example / "model.fwir", "--check", "--remarks"]
    command += ["--pipeline", example / "pipeline.yaml", "--plugin-path", example / "passes.py"]
    done = python(*command)
    assert "hoist_scale: applied" in done.stderr
    assert "check passed" in done.stdout
    listing = python("-m", "fusewright", "plugins", f"--plugin-path={example}/passes.py").stdout
    assert "How many times fewer" in listing

    broken = tmp_path / "broken.py"
    broken.write_text("import fusewright\nfusewright.register_pass('cse')(lambda g, c: 1 / 0)")
    errors = python(*command, "--plugin-path", broken, status=1).stderr
    assert "pass 'cse'" in errors
    assert 'broken.py", line 2' in errors
