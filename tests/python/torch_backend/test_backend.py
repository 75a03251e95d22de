"""Changing shapes, fallbacks, the report, options and threads."""

import importlib

import pytest
import torch
from beside_eager import assert_agree, check, compiled, randn
from torch.nn import functional

import fusewright
import fusewright.torch


def programs():
    return [graph.programs for graph in fusewright.torch.report().graphs]


def test_the_least_recently_used_program_is_dropped(caplog):
    ours = compiled(lambda x: x + 1, dynamic=True, max_programs=2, pin_shapes=True)
    for length, expected in [(2, 1), (3, 2), (2, 2), (4, 3), (2, 3), (3, 4)]:
        assert ours(torch.zeros(length)).sum() == length
        assert programs() == [expected]
    assert caplog.text.count("max_programs") == 1


def test_a_changing_float_compiles_nothing():
    ours, x = compiled(lambda x, rate: x * rate + 1, dynamic=True), torch.randn(4)
    for rate in (0.1, 0.2, 0.3):
        torch.testing.assert_close(ours(x, rate), x * rate + 1)
    assert programs() == [1]


def test_values_and_shapes_that_depend_on_data():
    def function(x):
        y = x * (x.max().item() + 1)
        return y[y > 0].exp().sum() + 1

    with torch._dynamo.config.patch(
        capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True
    ):
        ours = compiled(function)
        for _ in range(3):
            assert_agree(ours, function, torch.randn(9))
    reasons = {each.operator: each.reason for each in fusewright.torch.report().fallbacks}
    assert reasons["aten.exp"] == "a shape depends on data"
    assert "aten.mul" not in reasons


def test_fallbacks_share_cuts_and_are_counted_and_logged_once(caplog):
    def function(x):
        return sum(torch.lgamma((x + i).t()).exp() for i in (1, 2, 3))

    report = check(function, torch.rand(2, 3), left=["aten.lgamma"])
    assert report.fallbacks == (fusewright.torch.Fallback("aten.lgamma", "it has no lowering", 3),)
    assert (report.ours, report.total, report.share) == (9, 12, 0.75)
    assert report.graphs[0].regions == 2
    assert "3 x aten.lgamma: it has no lowering" in str(report)
    assert caplog.text.count("aten.lgamma stays with PyTorch") == 1


def test_a_graph_that_is_mostly_pytorchs_warns_once(caplog):
    check(lambda x: x.lgamma() + 1, torch.rand(3), left=["aten.lgamma"])
    assert "less than half" not in caplog.text
    for function in lambda x: x.lgamma().digamma() + 1, lambda x: x.digamma():
        compiled(function)(torch.rand(3))
    assert caplog.text.count("less than half") == 1


def test_gradients_pass_through_a_fallback():
    left = ["aten.lgamma", "aten.digamma"]
    check(lambda x: torch.lgamma(x * x + 1).sum(0), randn(3, 4), left=left)


def test_complex_tensors_stay_with_pytorch():
    x = torch.randn(4, dtype=torch.complex64)
    report = check(lambda x: (x * x).abs() + 1, x, left=["aten.mul", "aten.abs"])
    assert report.ours == 1 and "complex64" in str(report)


def test_control_flow_counts_the_operators_of_its_branches():
    def function(x):
        return torch.cond(x.sum() > 0, lambda x: x.sin() + 1, lambda x: x.cos(), (x,)) * 2

    assert check(function, torch.randn(3), left=["cond"]).fallbacks[0].count == 4


def test_pytorch_draws_its_random_numbers_in_order():
    def function(x):
        return torch.rand_like(x + 1) + x, torch.randn(3), functional.dropout(x)

    def seeded(inner):
        return lambda x: (torch.manual_seed(3), inner(x))[1]

    assert_agree(seeded(compiled(function, leave="native_dropout")), seeded(function), randn(9))


def test_options_reach_the_pipeline():
    x = torch.tensor([float("inf"), 1.0])
    assert compiled(lambda x: x - x)(x)[0].isnan()
    assert compiled(lambda x: x - x, fast_math=True)(x)[0] == 0
    check(lambda x: x.softmax(0), randn(4), pipeline="reference")
    check(lambda x: x.softmax(0), randn(4), pipeline=fusewright.Pipeline(disable=["cse"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fast_maths": True}, "fast_maths"),
        ({"pipeline": "nowhere"}, "nowhere"),
        ({"leave": ["nothing"]}, "no operator aten.nothing"),
        ({"max_programs": 0}, "1 or more"),
    ],
)
def test_a_wrong_option_is_an_error(options, message):
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=message):
        compiled(lambda x: x + 1, **options)(torch.ones(2))


def test_a_failure_of_the_compiler_is_an_error():
    class Failing(fusewright.Pipeline):
        def compile(self, graph):
            raise fusewright.InternalError("a pass went wrong")

    with pytest.raises(fusewright.InternalError, match="a pass went wrong"):
        compiled(lambda x: x + 1, pipeline=Failing())(torch.ones(2))


def test_importing_registers_the_name_where_no_entry_point_does(monkeypatch):
    registry = torch._dynamo.backends.registry
    monkeypatch.delitem(registry._BACKENDS, "fusewright")
    monkeypatch.delitem(registry._COMPILER_FNS, "fusewright", raising=False)
    importlib.reload(fusewright.torch)
    check(lambda x: x + 1, torch.ones(2))


def test_a_region_that_refuses_a_later_shape_goes_to_pytorch(caplog):
    ours = compiled(lambda x, y: x // (y.shape[0] - 3), dynamic=True)
    x = torch.arange(6)
    assert torch.equal(ours(x, torch.ones(5)), x // 2)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        ours(x, torch.ones(3))
    assert "may be zero" in caplog.text and "may be zero" in str(fusewright.torch.report())


THREADS = """
import os, threading, torch
def threads():
    return len(os.listdir("/proc/self/task")) - threading.active_count()
ours = torch.compile(lambda x: (x @ x).softmax(1), backend="fusewright")
torch.set_num_threads(1)
x = torch.ones(512, 512)
alone = threads()
ours(x)
assert threads() == alone, (alone, threads())
torch.set_num_threads(3)
(x @ x).softmax(1)
shared = threads()
assert shared > alone
for _ in range(3):
    ours(x)
assert threads() == shared, (shared, threads())
import fusewright.torch
assert sum(graph.programs for graph in fusewright.torch.report().graphs) == 2
"""


def test_the_entry_point_works_and_threads_are_shared(python, monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    python(script=THREADS)
