"""Each family of operators: values, types, strides and gradients."""

import math
import re

import pytest
import torch
from beside_eager import check, compiled, randn
from torch.nn import functional

import fusewright.torch


def test_reductions():
    def function(x):
        sums = x.sum(), x.sum((0, -1), keepdim=True), x.mean(1), x.cumsum(1), x.logsumexp(2)
        spreads = x.var(1), x.std((0, 2), correction=0), x.norm(dim=1), x.norm(1), x.norm(math.inf)
        extremes = x.amax(0), x.min(), *x.max(1), x.argmin(), *x.sort(1, descending=True)
        return sums, spreads, extremes, x.softmax(1), x.log_softmax(0)

    check(function, randn(3, 4, 5), tolerance=1e-5)


def test_reductions_of_integers_nan_and_nothing():
    def function(small, x, empty):
        counted = small.sum(), small.prod(0), (small > 99).any(1), small.all(), small.cumsum(0)
        return counted, *x.max(1), x.argmin(1), x.amin(1), empty.sum(0), empty.mean(0), empty + 1

    x = torch.tensor([[1, math.nan, 3, math.nan], [2, 2, -1, -1]])
    check(function, torch.arange(97, 103, dtype=torch.int8).view(2, 3), x, torch.ones(0, 3))


def test_movement():
    def function(x, y):
        cut = x[1:, ::2, -1], x[:, 5:], *x.split(3, 2), *x.unbind(0), x.unfold(2, 2, 1)
        joined = torch.cat([x, y], 1), torch.stack([x, x], -1), x.repeat(2, 1, 1, 2), x.roll(1, 2)
        padded = functional.pad(x, (1, -2, 0, 3), value=2.0), x.flip(0, 2), x.tril(1), x.triu(-1)
        return [2 * part for part in (*cut, *joined, *padded, x.diagonal(1, 1, 2))]

    check(function, randn(2, 4, 5), randn(2, 1, 5), tolerance=1e-5)


def test_writes_into_slices():
    def function(x, y):
        z = x * 2
        z[1] = y
        z[:, 1::2] += 1
        z[2:, :1] = 0
        z[z > 1] = 5
        return z

    check(function, randn(4, 5), randn(5))


def test_writes_at_positions_of_inner_axes():
    def function(x, rows, columns, new):
        y = x.clone()
        y[:, rows, columns] = new
        return y, x.index_fill(1, rows[:, 0], 2.0), x.index_copy(2, columns, x[:, :, :3] * 2)

    rows, columns = torch.tensor([[0], [-1]]), torch.tensor([1, 2, 4])
    check(function, randn(3, 4, 5, 6), rows, columns, randn(2, 3, 6))


def test_products():
    def function(a, b, vector, bias):
        scaled = torch.addmm(bias, a[0], b, beta=0.5, alpha=2), torch.addmv(bias, b.t(), vector)
        batched = a @ b, a @ a.mT, functional.linear(a, b.t(), bias), a[0] @ vector
        return scaled, batched, vector @ vector, torch.einsum("bij,bik->jk", a, a)

    check(function, randn(2, 3, 4), randn(4, 5), randn(4), randn(5), tolerance=1e-5)


def test_a_bias_scaled_by_zero_is_not_read():
    nan = torch.full((3,), math.nan)
    check(lambda bias, a: torch.addmm(bias, a, a, beta=0), nan, torch.randn(3, 3))


@pytest.mark.parametrize("kind", ["causal", "masked", "grouped"])
def test_attention(kind):
    mask = torch.rand(5, 7) > 0.3
    mask[2] = False
    options = {
        "causal": {"is_causal": True},
        "masked": {"attn_mask": mask, "scale": 0.3},
        "grouped": {"enable_gqa": True},
    }[kind]
    heads = 2 if kind == "grouped" else 4
    operands = randn(2, 4, 5, 8), randn(2, heads, 7, 8), randn(2, heads, 7, 8)
    attend = functional.scaled_dot_product_attention
    check(lambda q, k, v: attend(q, k, v, **options), *operands, tolerance=1e-5)


@pytest.mark.parametrize(
    ("name", "x", "weight", "options"),
    [
        ("conv1d", (2, 4, 11), (6, 4, 3), {"stride": 3, "padding": 4}),
        ("conv2d", (2, 4, 9, 8), (6, 2, 3, 2), {"stride": (2, 1), "dilation": 2, "groups": 2}),
        ("conv2d", (2, 6, 8, 8), (6, 1, 3, 3), {"stride": 2, "padding": 1, "groups": 6}),
        ("conv3d", (1, 2, 4, 5, 4), (6, 2, 2, 3, 1), {"padding": (1, 0, 1)}),
        ("conv_transpose2d", (2, 4, 4, 5), (4, 3, 3, 3), {"stride": 2, "padding": 1, "groups": 2}),
        ("conv_transpose1d", (2, 4, 5), (4, 6, 3), {"dilation": 3, "output_padding": 2}),
    ],
)
def test_convolution(name, x, weight, options):
    convolve = getattr(functional, name)
    operands = randn(*x), randn(*weight), randn(6)
    check(lambda x, w, b: convolve(x, w, b, **options), *operands, tolerance=1e-4)


def test_pooling():
    def function(x):
        return (
            functional.max_pool2d(x, 2),
            functional.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
            functional.max_pool2d(x, 2, 1, dilation=2),
            functional.max_pool3d(x, 2, padding=1),
            functional.avg_pool2d(x, 2),
            functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
            functional.adaptive_avg_pool2d(x, (3, 2)),
            functional.adaptive_max_pool2d(x, (3, 2)),
            functional.pad(x, (2, 1, 0, 3), "reflect"),
            functional.interpolate(x, scale_factor=2),
        )

    check(function, randn(2, 3, 9, 8), tolerance=1e-5)


def test_windows_wider_than_the_image_are_trimmed(tmp_path):
    def function(x):
        return (
            functional.avg_pool2d(x, 1280, ceil_mode=True),
            functional.avg_pool2d(x, 1001, 1, 500),
            functional.avg_pool2d(x, (1000, 2), (3, 1), (500, 0), count_include_pad=False),
            functional.max_pool2d(x, 1280, ceil_mode=True, return_indices=True),
            functional.max_pool2d(x, 1001, 2, 500),
            functional.max_pool2d(x, (6, 2), 1, (3, 0), (2, 1), return_indices=True),
        )

    check(function, randn(1, 2, 7, 6), tolerance=1e-5, save_graphs=tmp_path)
    graphs = "".join(path.read_text() for path in tmp_path.iterdir())
    assert max(int(size) for size in re.findall(r"sizes: \[(\d+)", graphs)) < 14


def test_max_pooling_picks_the_position_that_eager_does():
    x = torch.tensor([[[-math.inf, -math.inf, 1, 1], [-math.inf, -math.inf, math.nan, math.nan]]])
    check(lambda x: functional.max_pool2d(x, 2, 1, 1, return_indices=True), x)


@pytest.mark.parametrize("training", [True, False])
def test_batch_norm_and_its_running_statistics(training):
    def function(x, weight, bias, mean, variance):
        return functional.batch_norm(x, mean, variance, weight, bias, training, momentum=0.3)

    statistics = torch.randn(3), torch.rand(3) + 0.5
    check(function, randn(4, 3, 5, 2), randn(3), randn(3), *statistics, tolerance=1e-5)


def test_other_norms():
    def function(x, weight, bias):
        return (
            functional.layer_norm(x, [6], weight, bias),
            functional.layer_norm(x, [6, 6]),
            functional.group_norm(x, 2, weight, bias),
            functional.instance_norm(x, weight=weight),
            functional.rms_norm(x, [6], weight),
        )

    check(function, randn(2, 6, 6), randn(6), randn(6), tolerance=1e-4)


@pytest.mark.parametrize(("offset", "spread"), [(0.7, 0), (-41.9, 0), (1e4, 1), (0, 1e25)])
def test_statistics_of_constant_offset_and_huge_rows(offset, spread):
    def function(x):
        return (
            x.std(2) / max(spread, 1),
            torch.std_mean(x, (0, 2), correction=0)[0] / max(spread, 1),
            x.var(2) == 0,
            functional.layer_norm(x, [100], eps=1e-12),
            functional.group_norm(x, 2, eps=1e-12),
            functional.instance_norm(x, eps=1e-12),
            functional.batch_norm(x, None, None, training=True, eps=1e-12),
        )

    x = torch.randn(3, 4, 100) * spread + offset
    for ours, exact in zip(compiled(function)(x), function(x.double()), strict=True):
        torch.testing.assert_close(ours, exact.to(ours.dtype), atol=1e-5, rtol=1e-5)
    assert fusewright.torch.report().share == 1


def test_indexing():
    def function(x, rows, places):
        reads = x[rows - 2], x[:, rows, rows], x[rows, :, rows[:, None]], x.index_select(2, rows)
        table = functional.embedding(places, x[0], padding_idx=1, scale_grad_by_freq=True)
        writes = x.index_put((rows, rows), x[0, 0], True), x.index_add(1, rows, x[:, :3], alpha=2)
        return reads, table, writes, x.gather(1, places), x.scatter_add(2, places, x[:2, :3, :2])

    places = torch.randint(4, (2, 3, 2))
    check(function, randn(4, 4, 5), torch.tensor([3, 0, 3]), places, tolerance=1e-5)


def test_writes_along_inner_axes():
    def function(x, rows, new):
        pairs = x.clone()
        pairs[:, rows - 4, rows[:, None]] = new[:, :2, :2]
        return x.index_copy(2, rows, new[:, :, :2]), x.index_fill(1, rows - 4, 7), pairs

    check(function, randn(2, 4, 5, 3), torch.tensor([3, 0]), randn(2, 4, 5, 3))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_sums_by_index_do_not_stall(dtype):
    def function(total, index, rows):
        spread = index[:, None].expand(rows.shape)
        return (
            total.index_add(0, index, rows),
            total.index_put((index,), rows, accumulate=True),
            total.scatter_add(0, spread, rows),
            total.scatter_reduce(0, spread, rows, "sum", include_self=False),
        )

    index, rows = torch.randint(2, (12_000,)), torch.rand(12_000, 3).to(dtype)
    exact = torch.zeros(2, 3).index_add(0, index, rows.float()).to(dtype)
    for result in compiled(function)(torch.zeros(2, 3, dtype=dtype), index, rows):
        torch.testing.assert_close(result, exact)


@pytest.mark.parametrize(
    ("function", "index"),
    [
        (lambda x, i: functional.embedding(i, x), -1),
        (lambda x, i: x.gather(0, i[None]), -1),
        (lambda x, i: x[i - i, i], 4),
        (lambda x, i: x.scatter(1, i[None], 1.0), 4),
        (lambda x, i: functional.cross_entropy(x[:1], i), -2),
    ],
)
def test_an_index_that_eager_refuses_is_an_error(function, index):
    x, ours = torch.randn(3, 4), compiled(function)
    with pytest.raises(IndexError, match="out of range"):
        ours(x, torch.tensor([index]))
    torch.testing.assert_close(ours(x, torch.tensor([1])), function(x, torch.tensor([1])))


def test_losses():
    def function(x, classes, weight, wanted):
        entropy = functional.cross_entropy
        return (
            entropy(x, classes, ignore_index=2),
            entropy(x, classes, weight, reduction="none"),
            entropy(x[..., 0], classes[:, 0], weight, label_smoothing=0.1),
            functional.mse_loss(x, wanted),
            functional.smooth_l1_loss(x, wanted, reduction="sum"),
            functional.binary_cross_entropy_with_logits(x, wanted),
        )

    operands = randn(4, 5, 3), torch.randint(5, (4, 3)), torch.rand(5), torch.rand(4, 5, 3)
    check(function, *operands, tolerance=1e-5)


def test_dropout_is_fresh_seeded_and_matches_its_gradient():
    ours = compiled(lambda x: (functional.dropout(x, 0.25), functional.dropout(x, 0.25)))
    x = torch.ones(20_000, requires_grad=True)
    torch.manual_seed(5)
    first, sibling = ours(x)
    second, _ = ours(x)
    torch.manual_seed(5)
    assert torch.equal(ours(x)[0], first)

    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (first == 0).float().mean() == pytest.approx(0.25, abs=0.02)
    for other in (sibling, second):
        assert ((first == 0) & (other == 0)).float().mean() == pytest.approx(1 / 16, abs=0.01)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)


def test_index_fill_counts_from_the_end():
    def function(x, index, fill):
        return x.index_fill(1, index, 2.0), x.index_fill(-2, index[1], fill)

    check(function, randn(3, 4), torch.tensor([0, -1]), torch.tensor(5.0))
