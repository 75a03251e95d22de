"""One program for many shapes. A program that is pinned by mistake is right too, so they count."""

import pytest
import torch
from beside_eager import assert_agree, compiled, randn
from torch.nn import functional

import fusewright.torch


def programs():
    return [graph.programs for graph in fusewright.torch.report().graphs]


def check_sizes(function, make_arguments, sizes, most=1, **options):
    ours = compiled(function, dynamic=True, **options)
    for size in sizes:
        assert_agree(ours, function, *make_arguments(*size), tolerance=1e-4)
    assert fusewright.torch.report().share == 1
    assert 0 < max(programs()) <= most


SIZES = [(3, 9), (7, 12), (5, 5), (4, 11)]


def test_sizes_as_shapes_and_as_data():
    def function(x, weight):
        y = (x @ weight).transpose(0, 1).relu() / x.shape[1]
        return y.reshape(x.shape[0] * x.shape[1], -1)[1:].softmax(1), y + torch.arange(y.shape[1])[
            :, None
        ]

    weight = torch.nn.Parameter(torch.randn(8, 6))
    check_sizes(function, lambda b, n: (randn(b, n, 8), weight), SIZES)


def test_movement_and_indexing():
    def function(x, rows):
        y = x * 2
        y[:, 1::2] += 1
        y[-1] = 0
        cut = x[1:, -2:], x[:, ::2], x[:, -1], x.flip(1), x.repeat(2, 1), x.tril(), *x.chunk(2, 1)
        joined = torch.cat([x, y], 1), torch.stack([x, y]), functional.pad(x, (1, -1, 2, 0))
        return y, [2 * part for part in (*cut, *joined, x[rows], x.index_add(0, rows, x[rows]))]

    check_sizes(function, lambda b, n: (randn(b, n), torch.randint(b, (b + n,))), SIZES, most=2)


def test_norms_attention_and_a_loss():
    def function(x, classes):
        heads = functional.layer_norm(x, [48]).unflatten(2, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        y = functional.scaled_dot_product_attention(*heads, is_causal=True)
        return functional.cross_entropy(y.transpose(1, 2).flatten(2).mT, classes), x.std(1)

    check_sizes(function, lambda b, n: (randn(b, n, 48), torch.randint(16, (b, n))), SIZES)


def test_images():
    def function(x, weight):
        y = functional.conv2d(x, weight, stride=2, padding=1)
        y = functional.batch_norm(y, None, None, training=True)
        return functional.max_pool2d(y, 2), functional.avg_pool2d(y, 3, 2, 1)

    weight = torch.nn.Parameter(torch.randn(4, 3, 3, 3))
    sizes = [(21, 26), (22, 23), (28, 25), (27, 24)]
    check_sizes(function, lambda h, w: (randn(2, 3, h, w), weight), sizes, most=2)


@pytest.mark.parametrize(
    "view", [lambda x: x.mT, lambda x: x[:, 1:], lambda x: x[..., :3], lambda x: x[:1].expand_as(x)]
)
def test_strided_inputs(view):
    check_sizes(lambda x: (x + 1, x.sum(1)), lambda b, n: [view(torch.randn(b, n, 6))], SIZES)


def test_an_integer_argument_and_an_update():
    def function(cache, new, place):
        cache[place : place + new.shape[0]] = new
        return cache[:place].sum(0) + place

    check_sizes(function, lambda b, n: (torch.randn(9 * n, 6), torch.randn(b, 6), n + 1), SIZES[:2])


def test_a_guard_that_fails_gives_another_program():
    @fusewright.register_pass("mark_nearly_square")
    def mark_nearly_square(graph, context):
        rows, columns = graph.inputs[-1].extents
        if rows + 1 == columns:
            graph.replace_uses(graph.outputs[0], graph.inputs[-1] + 1)

    pipeline = fusewright.Pipeline.parse("{backend: cpu, passes: [mark_nearly_square]}")
    ours = compiled(lambda x: x * 2, dynamic=True, pipeline=pipeline)
    sums = [ours(torch.zeros(shape)).sum() for shape in [(3, 4), (3, 5), (6, 7), (6, 9)]]
    assert sums == [12, 0, 42, 0] and programs() == [2]


def test_a_growing_cache_under_automatic_dynamic_shapes():
    def step(cache, x):
        cache = torch.cat([cache, x], 0)
        return cache, (x @ cache.T).softmax(1) @ cache

    ours, cache = compiled(step, dynamic=None), torch.randn(2, 16)
    for x in torch.randn(12, 1, 16):
        assert_agree(ours, step, cache, x)
        cache = torch.cat([cache, x])
    assert programs() == [1, 1]
