import contextlib
import gc
import random

import numpy as np
import pytest

import fusewright
from fusewright import Graph, InputError, Pipeline


def step_graph():
    graph = Graph()
    weights = graph.add_input("weights", "float32", (2, 3))
    gradient = graph.add_input("gradient", np.float32, [2, 3])
    graph.add_output("new", weights - 0.5 * gradient, updates=weights)
    graph.add_output("sums", graph.add("Reduce", gradient, kind="sum", axes=[1]))
    return graph


def test_a_graph_reads_back_from_its_text():
    graph = step_graph()
    assert str(Graph.parse(str(graph))) == str(graph)
    assert graph.output_names == ["new", "sums"]


def test_values_and_nodes_describe_themselves():
    graph = step_graph()
    sums = graph.outputs[1]
    assert (sums.dtype, sums.shape, sums.uses) == ("float32", (2,), [(None, 1)])
    node = sums.producer
    assert (node.op, node.op_class, node.inputs) == ("Reduce", "reduction", graph.inputs[1:])
    assert node.attrs == {"axes": [1], "keep_dims": False, "kind": "sum"}
    assert {node, *graph.nodes("Reduce")} == {node}
    assert node != sums
    node.set_label("skip", True)
    assert node.labels == {"skip": True}


def test_a_value_keeps_its_graph_alive():
    value = step_graph().outputs[0]
    gc.collect()
    assert value.producer.op == "Sub"


def test_several_results_are_a_tuple():
    graph = Graph()
    values, positions = graph.add("Sort", graph.add_input("x", "int8", (4,)), axis=np.int32(0))
    assert (values.dtype, positions.dtype) == ("int8", "int64")


@pytest.mark.parametrize(
    ("number", "dtype"),
    [(2**64 - 1, "uint64"), (-(2**63), "int64"), (1.5, "bfloat16"), (1j, "complex64"), (1, "bool")],
)
def test_a_number_becomes_a_constant_exactly(number, dtype):
    value = Graph().constant(number, dtype)
    assert (value.dtype, value.shape, value.constant.item()) == (dtype, (), number)


@pytest.mark.parametrize(("number", "dtype"), [(300, "int8"), (-1, "uint64"), (0.5, "int32")])
def test_a_number_that_does_not_fit_is_refused(number, dtype):
    with pytest.raises(InputError, match=f"{dtype} cannot hold"):
        Graph().constant(number, dtype)


def test_a_constant_is_a_read_only_copy():
    array = np.arange(6.0).reshape(2, 3).T
    value = Graph().constant(array)
    expected = array.copy()
    array[:] = 0
    np.testing.assert_array_equal(value.constant, expected)
    assert not value.constant.flags.writeable


def test_misuse_is_an_exception():
    graph, other = step_graph(), step_graph()
    x = graph.inputs[0]
    with pytest.raises(InputError, match="unknown operator 'Addd'"):
        graph.add("Addd", x, x)
    with pytest.raises(InputError, match="unknown element type 'float'"):
        graph.add_input("y", "float", ())
    with pytest.raises(fusewright.Error):
        graph.add("Add", x, other.inputs[0])
    with pytest.raises(InputError, match="only update an input"):
        graph.add_output("y", x, updates=other.inputs[0])
    with pytest.raises(TypeError, match="operand 1 of Add"):
        graph.add("Add", x, np.ones(3))
    with pytest.raises(TypeError, match="no Value to take its type from"):
        graph.add("Select", graph.add("Less", x, 0), 1, 2)
    with pytest.raises(IndexError):
        graph.outputs[0].producer.set_input(2, x)
    for nodes in [], other.nodes():
        with pytest.raises(fusewright.Error):
            graph.fuse(nodes)


def test_random_edits_with_any_handle_raise_or_work():
    """Removed nodes, bodies and the parts of other graphs are all among the arguments."""
    chooser = random.Random(0)
    edits_made = 0
    for _ in range(150):
        graphs = [step_graph(), step_graph()]
        nodes = [node for graph in graphs for node in graph.nodes()]
        for _ in range(40):
            node, other = chooser.choices(nodes, k=2)
            graph = chooser.choice([node.graph or graphs[0], chooser.choice(graphs)])
            with contextlib.suppress(fusewright.Error, IndexError):
                nodes += random_edit(chooser, graph, node, other) or []
                graphs += [node.body] if node.body else []
                edits_made += 1
            assert node.op in repr(node)
            assert all(value.dtype == "float32" for value in node.inputs + node.outputs)
    assert edits_made > 1000


def random_edit(chooser, graph, node, other):
    return chooser.choice(
        [
            lambda: [graph.fuse([node, other])],
            lambda: [graph.fuse([node])],
            lambda: graph.expand(node),
            lambda: graph.replace_uses(node.output, other.output),
            lambda: node.set_input(0, other.output),
            lambda: node.add_source("somewhere"),
            lambda: [(node.output + other.output).producer],
            lambda: fusewright.Groups(graph).members(node),
            lambda: Graph.parse(str(graph.copy())).verify(),
            lambda: Graph.parse(str(graph)).verify(),
            graph.nodes,
            graph.remove_dead,
        ]
    )()


def test_a_graph_that_reads_a_removed_node_cannot_be_copied():
    graph = Graph()
    graph.add_output("y", -graph.add_input("x", "float32", ()))
    fused = graph.fuse(graph.nodes())
    fused.set_input(0, fused.output)
    graph.expand(fused)
    with pytest.raises(fusewright.InternalError, match="was removed"):
        graph.copy()


def test_a_program_updates_in_place():
    program = Pipeline("cpu", {"threads": 1}).compile(step_graph())
    weights, gradient = np.ones((2, 3), np.float32), np.full((2, 3), 4, np.float32)
    new, sums = program.run([weights, gradient], [weights, None])
    assert new is weights
    assert (weights == -1).all()
    assert sums.tolist() == [12, 12]
    with pytest.raises(InputError, match="has 2 inputs, but was given 1"):
        program.run([weights])


def test_addresses_may_change_between_runs():
    program = Pipeline().compile(step_graph())
    runs = [(np.zeros(6, "f"), np.full(6, n, "f"), np.zeros(2, "f")) for n in (2, 4)]
    for weights, gradient, sums in runs + runs[:1]:
        program._run_addresses(
            [weights.ctypes.data, gradient.ctypes.data], [weights.ctypes.data, sums.ctypes.data]
        )
    assert [(weights[0], sums[0]) for weights, _, sums in runs] == [(-2, 6), (-2, 12)]
    with pytest.raises(InputError, match="no data"):
        program._run_addresses([0, 0], [0, 0])


def test_a_profile_has_a_row_for_each_kernel():
    program = Pipeline.parse("backend: cpu\npasses: []").compile(step_graph())
    rows = program.profile([np.ones((2, 3), "f")] * 2)
    assert len(rows) == program.report()["kernels"] == len(program.plan.nodes("Fused")) == 3
    assert sorted(row["node"].body.outputs[0].producer.op for row in rows) == [
        "Mul",
        "Reduce",
        "Sub",
    ]
    assert all(row["seconds"] >= 0 and row["backend"] == "cpu" for row in rows)


def test_options_reach_the_pipeline():
    text = str(Pipeline("cpu", {"splitter.stitch": False, "fast_math": True}, disable=["cse"]))
    assert "stitch: false" in text
    assert "fast_math: true" in text
    assert "cse" not in text
    with pytest.raises(InputError, match="did you mean 'stitch'"):
        Pipeline("cpu", {"splitter.stich": False})


EXPRESSIONS = """
    x**2  2**x  x**x  x<3  3<x  x<=x[0]  x>=7  x@x[0,0]  x[0,:,0]@x  x[0,0]@x[1,1]  x[:,:,:3]@x
    x[1]  x[-1,1:]  x[...,::-2]  x[None,:,-9:9,None]  x[:,2:1]  x[:,5::-1]  x[:,:-9:-1]  x[()]
    x[1,2,3]  x[rows]  x[None,1:,rows,::2]  x[...,rows]
"""


def test_operators_and_indexing_mean_what_they_do_in_numpy():
    arrays = {"x": np.arange(24.0).reshape(2, 3, 4) / 2, "rows": np.array([[1, -2], [0, 1]])}
    graph = fusewright.Graph()
    values = {name: graph.add_input(name, x.dtype, x.shape) for name, x in arrays.items()}
    for number, expression in enumerate(EXPRESSIONS.split()):
        graph.add_output(f"y{number}", eval(expression, dict(values)))
    results = fusewright.Pipeline("reference").compile(graph).run(list(arrays.values()))
    for expression, result in zip(EXPRESSIONS.split(), results, strict=True):
        expected = eval(expression, dict(arrays))
        np.testing.assert_allclose(result, expected, strict=True, err_msg=expression)


def test_a_value_is_no_container_and_refuses_wrong_indices():
    graph = fusewright.Graph()
    x, rows = graph.add_input("x", "float32", (2, 3)), graph.add_input("rows", "int64", (2,))
    assert x and x == graph.inputs[0] and x != x[...] + 0 and x in {graph.inputs[0]}
    for misuse in len, list, lambda x: 1 in x, lambda x: x[1.0], lambda x: x[True], lambda x: x @ 2:
        with pytest.raises(TypeError):
            misuse(x)
    for key in 2, -3, (0, 0, 0), (..., ...), (rows, rows), (0, rows):
        with pytest.raises(IndexError):
            x[key]
