"""Runs a function compiled and eager, on equal copies of its arguments, and compares everything."""

import torch
from torch.utils import _pytree as pytree

import fusewright.torch


def compiled(function, dynamic=False, **options):
    return torch.compile(
        function, backend="fusewright", fullgraph=True, dynamic=dynamic, options=options
    )


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def twin(x):
    """An equal tensor with the same strides and offset, in memory of its own."""
    if not isinstance(x, torch.Tensor):
        return x
    copy = torch.empty(0, dtype=x.dtype)
    copy.set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())
    return copy.requires_grad_(x.requires_grad)


def outcome(function, arguments):
    arguments = [twin(x) for x in arguments]
    results = pytree.tree_leaves(function(*arguments))
    leaves = [x for x in arguments if isinstance(x, torch.Tensor) and x.requires_grad]
    generator = torch.Generator().manual_seed(0)
    differentiable = [y for y in results if y.requires_grad]
    seeds = [torch.randn(y.shape, generator=generator).to(y.dtype) for y in differentiable]
    gradients = seeds and torch.autograd.grad(differentiable, leaves, seeds)
    return {"results": results, "gradients": gradients, "arguments": arguments}


def significant_strides(x):
    return [stride for extent, stride in zip(x.shape, x.stride(), strict=True) if extent > 1]


def assert_agree(ours, eager, *arguments, tolerance=None):
    """Values, types and strides of the results, gradients, and the arguments afterwards."""
    actual, expected = outcome(ours, arguments), outcome(eager, arguments)
    bounds = {} if tolerance is None else {"rtol": tolerance, "atol": tolerance}
    torch.testing.assert_close(actual, expected, equal_nan=True, **bounds)
    for got, wanted in zip(actual["results"], expected["results"], strict=True):
        assert got.numel() == 0 or significant_strides(got) == significant_strides(wanted)


def check(function, *arguments, left=(), tolerance=None, **options):
    """Also checks that PyTorch ran exactly the operators in `left`. Gives the report."""
    torch.compiler.reset()
    fusewright.torch.clear_report()
    assert_agree(compiled(function, **options), function, *arguments, tolerance=tolerance)
    report = fusewright.torch.report()
    assert {fallback.operator for fallback in report.fallbacks} == set(left), str(report)
    assert report.graphs
    return report
