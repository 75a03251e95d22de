"""Strides, views, updates in place, and overlapping calls."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from beside_eager import assert_agree, check, compiled, randn
from torch.nn import functional

import fusewright.torch

LAYOUTS = {
    "transposed": lambda x: x.permute(2, 0, 1),
    "gaps": lambda x: x[1:, ::2, 1:4],
    "expanded": lambda x: x[:, :1].expand(4, 3, 6),
    "overlapping": lambda x: x[0].unfold(1, 3, 1),
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strided_inputs(layout):
    x = LAYOUTS[layout](torch.randn(4, 5, 6))
    check(lambda x: (x.exp(), x.sum(1), x @ x.mT), x, tolerance=1e-5)


def test_channels_last_is_kept_and_read_in_place(tmp_path):
    def function(x, weight):
        return functional.conv2d(x, weight).relu()

    x = torch.randn(2, 3, 6, 7).contiguous(memory_format=torch.channels_last).requires_grad_()
    check(function, x, randn(4, 3, 3, 3), tolerance=1e-4, save_graphs=tmp_path)
    assert "float32[2, 6, 7, 3]" in next(tmp_path.glob("*forward*.fwir")).read_text()


def test_as_strided_sees_the_memory_that_eager_has():
    def function(x):
        y = x.t() * 2
        inside = y.as_strided((2, 3), (2, 3), 1) + 1, x.as_strided((3, 2), (0, 1)) + 1
        y.as_strided((2, 2), (1, 2), 3).zero_()
        return inside, y

    check(function, torch.randn(3, 4))
    shifted = torch.arange(9.0)[2:]
    check(lambda x: x.as_strided((3,), (1,), 1) + 1, shifted, left=["aten.as_strided"])


@pytest.mark.parametrize(
    "piece", [lambda x: x.split(10)[0], lambda x: x.view(2, 10).unbind()[0], lambda x: x[:10]]
)
def test_an_explicit_offset_counts_from_the_start_of_the_storage(piece):
    def function(x):
        return piece(x).as_strided((3, 3), (2, 1), 1) + 1

    ours, base = compiled(function), torch.randn(30)
    for start in 0, 7:
        assert_agree(ours, function, base[start : start + 20])


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x.roll(1, 1),
        lambda x: (x.roll(1, 1) * 2).relu(),
        lambda x: functional.pixel_shuffle(x, 2),
        lambda x: functional.pad(x, (1, 1, 1, 1), "reflect"),
        lambda x: functional.group_norm(x, 2),
        lambda x: torch.cat([x, x], 1).flip(0),
    ],
)
def test_as_strided_sees_eagers_layout_where_the_trace_has_another(step):
    def function(x):
        return step(x + 1).as_strided((4, 6), (5, 1), 2) * 2

    x = torch.randn(2, 4, 4, 5).to(memory_format=torch.channels_last)
    assert_agree(compiled(function), function, x)
    assert fusewright.torch.report().ours >= 2


@pytest.mark.parametrize("last", [lambda x: x * 2, lambda x: x, torch.lgamma])
def test_a_long_chain_of_views(last):
    def function(x):
        x = x + 1
        for _ in range(400):
            x = x[1:]
        return last(x)

    assert_agree(compiled(function), function, torch.rand(410))


def test_a_rank_past_the_limit_stays_with_pytorch():
    def function(x, y):
        return x * 2, y.exp().view(x.shape) + 1

    left = ["aten.mul", "aten.view", "aten.add"]
    check(function, torch.randn([2] * 3 + [1] * 30), torch.randn(8), left=left)


def test_views_stay_views_and_copies_stay_copies():
    def function(x):
        y = x + 1
        return x.t()[1:], y, y[0], x.clone(), x.clone()

    x = torch.zeros(3, 4)
    view, y, row, first, second = compiled(function)(x)
    x += 5
    y += 1
    first += 1
    assert view.eq(5).all() and row.eq(2).all() and first.eq(1).all() and second.eq(0).all()


@pytest.mark.parametrize("layout", ["transposed", "gaps", "empty"])
def test_updates_of_strided_inputs(layout):
    def function(x, y):
        before = x * 2
        x.add_(y).mul_(3)
        y[:1].zero_()
        return before, x + y

    x = LAYOUTS[layout](torch.randn(4, 5, 6))
    check(function, x, torch.randn(x.shape))


def test_an_update_leaves_the_gaps_alone():
    x = torch.zeros(4, 4)
    compiled(lambda part: part.add_(1))(x[1:3, ::2])
    assert x.sum() == 4 and x[1:3, ::2].eq(1).all()


def test_updates_read_the_old_values():
    def function(x, y):
        old = x.clone()
        x.copy_(y.t() + x.flip(0))
        y.copy_(old)
        return x

    check(function, torch.randn(40, 40), torch.randn(40, 40))


def test_an_update_waits_for_what_pytorch_reads():
    def function(x):
        y = torch.lgamma(x + 1) + torch.lgamma(x)
        x.mul_(2)
        return torch.digamma(y) + 1

    check(function, torch.rand(5) + 2, left=["aten.lgamma", "aten.digamma"])


@pytest.mark.parametrize("second", [slice(0, 6), slice(2, 8), slice(1, None, 2)])
def test_aliased_arguments(second):
    def function(x, y):
        x.add_(1)
        return x * y

    ours, eager = torch.arange(12.0), torch.arange(12.0)
    result = compiled(function)(ours[:6], ours[second])
    assert torch.equal(result, function(eager[:6], eager[second])) and torch.equal(ours, eager)


def test_interleaved_arguments_that_share_no_element():
    def function(x, y):
        x.add_(y.flip(0))

    ours, eager = torch.arange(12.0), torch.arange(12.0)
    step = compiled(function)
    step(torch.zeros(2), torch.zeros(12)[::11])
    step(ours[4:6], ours[::11])
    function(eager[4:6], eager[::11])
    assert torch.equal(ours, eager)


def test_a_gradient_of_zeros_that_has_no_memory():
    def function(x):
        return x * x

    ours = compiled(function)
    assert_agree(lambda x: ours(x).sgn(), lambda x: function(x).sgn(), randn(2, 2))


def unaligned(values):
    memory = torch.frombuffer(bytearray(values.nbytes + 1), dtype=values.dtype, offset=1)
    return memory.resize_(values.shape).copy_(values)


def test_an_unaligned_argument_is_read_and_updated_where_it_lies():
    x = unaligned(torch.zeros(2))
    address, ours = x.data_ptr(), compiled(lambda x: x.add_(1) * 2)
    assert ours(x).tolist() == [2, 2] and ours(x).tolist() == [4, 4] and x.tolist() == [2, 2]
    assert x.data_ptr() == address and fusewright.torch.report().share == 1


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_unaligned_weights_are_moved_once(mode, caplog):
    layer, x = torch.nn.Linear(600, 600), torch.randn(2, 600)
    layer.weight = torch.nn.Parameter(unaligned(layer.weight.detach()))
    ours, addresses = compiled(layer), set()
    for _ in range(3):
        with mode():
            torch.testing.assert_close(ours(x), layer(x))
        addresses.add(layer.weight.data_ptr())
        layer.weight.data.mul_(0.5)
    assert [address % 4 for address in addresses] == [0]
    assert fusewright.torch.report().share == 1 and "copied" not in caplog.text
    assert_agree(ours, layer, randn(2, 600), tolerance=1e-5)


def test_an_unaligned_weight_that_has_a_view_stays_shared(caplog):
    layer, x = torch.nn.Linear(600, 600), torch.randn(2, 600)
    view = unaligned(layer.weight.detach())
    layer.weight = torch.nn.Parameter(view)
    ours = compiled(layer)
    for _ in range(2):
        torch.testing.assert_close(ours(x), functional.linear(x, view, layer.bias))
        view.mul_(0.5)
    assert caplog.text.count("copied on every call") == 1


def test_autograd_notices_an_update():
    x, scale = randn(3), torch.ones(3)
    y = x * scale
    compiled(lambda scale: scale.mul_(2))(scale)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_two_forward_passes_before_their_backward_passes():
    def function(x):
        return x.exp().sin() @ x

    ours = compiled(function)
    assert_agree(
        lambda x, y: ours(x) + ours(y),
        lambda x, y: function(x) + function(y),
        randn(128, 128),
        randn(128, 128),
        tolerance=1e-3,
    )


def test_calls_from_several_threads():
    # Any other `dynamic` patches Dynamo's global settings on each call, which threads would leak.
    ours = compiled(lambda x: x * 2, dynamic=None)
    ours(torch.zeros(50_000))

    def is_right(value):
        return bool(ours(torch.full((50_000,), float(value))).eq(2 * value).all())

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(is_right, range(60)))
