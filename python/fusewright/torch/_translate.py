"""Translation of FX nodes into a Fusewright graph, whose extents may be symbolic."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from .._extents import Size, larger, smaller
from .._native import Extent
from ._layout import example, example_layout
from ._lowerings import Call, find_lowering
from ._tensor import DTYPE_NAMES, Builder, Tensor, Unsupported, require
from ._traced import results_of, traced

_IN_METADATA = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}
"""Keyword arguments whose whole effect is on the type and layout that PyTorch inferred."""

_SHAPE_QUERIES: dict[Any, Callable[..., Size]] = {
    torch.ops.aten.sym_size.int: lambda x, dim: x.shape[dim],
    torch.ops.aten.sym_numel.default: lambda x: x.size,
}

_OPERATORS = "getitem add sub mul floordiv mod neg eq ne lt le gt ge"
_ON_EXTENTS: dict[Any, Callable[..., Size]] = {
    **_SHAPE_QUERIES,
    **{getattr(operator, name): getattr(operator, name) for name in _OPERATORS.split()},
    torch.sym_max: larger,
    torch.sym_min: smaller,
    torch.sym_sum: sum,
}
"""The arithmetic that keeps an extent symbolic. Any other pins its operands."""

_MAX_RANK = 32

_signature = functools.cache(inspect.signature)


def is_size_arithmetic(node: fx.Node) -> bool:
    """Whether the node is an integer that follows from shapes and other integers."""

    def is_known_integer(value: Any) -> bool:
        return isinstance(value, torch.SymInt | torch.SymBool | int) and example(value) is not None

    if not is_known_integer(traced(node)):
        return False
    return node.target in _SHAPE_QUERIES or (
        not isinstance(node.target, torch._ops.OperatorBase)
        and all(is_known_integer(traced(source)) for source in node.all_input_nodes)
    )


def number_input(builder: Builder, name: str) -> Tensor:
    """A Python float that is passed on each run, so that a new value compiles nothing."""
    number = builder.input(name, torch.float64, ())
    number.is_number = True
    return number


def translate(builder: Builder, node: fx.Node, value_of: Callable[[fx.Node], Any]) -> Any:
    arguments, options = fx.node.map_arg((node.args, node.kwargs), value_of)
    assert callable(node.target)
    if node.target is operator.getitem or is_size_arithmetic(node):
        if node.target in _ON_EXTENTS:
            return _ON_EXTENTS[node.target](*arguments)
        return node.target(*(int(n) if isinstance(n, Extent) else n for n in arguments))

    lowering = find_lowering(str(node.target))
    assert lowering is not None
    options = {key: value for key, value in options.items() if key not in _IN_METADATA}
    expected = results_of(node)
    call = Call(builder, node, [result.dtype for result in expected if result is not None])
    try:
        _signature(lowering).bind(call, *arguments, **options)
    except TypeError as error:
        raise Unsupported(f"this overload has no lowering ({error})") from error

    made = lowering(call, *arguments, **options)
    if isinstance(made, Tensor):
        return made.cast(call.dtype)
    if len(made) != len(expected):
        raise Unsupported(f"it has {len(expected)} results where {len(made)} were expected")
    pairs = zip(made, expected, strict=True)
    return [None if result is None else x.cast(result.dtype) for x, result in pairs]


def check_tensor(tensor: Any) -> None:
    require(isinstance(tensor, torch.Tensor), f"it works on a {type(tensor).__name__}")
    require(
        tensor.device.type in ("cpu", "cuda"), f"a tensor is on the device '{tensor.device.type}'"
    )
    require(tensor.layout == torch.strided and not tensor.is_nested, "a tensor is not strided")
    require(tensor.dtype in DTYPE_NAMES, f"a tensor has the type {tensor.dtype}")
    require(tensor.dim() <= _MAX_RANK, f"a tensor has more than {_MAX_RANK} axes")
    require(not tensor.is_neg(), "a tensor is a negated view")
    require(None not in example_layout(tensor)[0], "a shape depends on data")
    require(None not in example_layout(tensor)[1], "a stride depends on data")


def rehearse(node: fx.Node) -> None:
    """Translates the node alone, at the traced shapes. Raises `Unsupported` if that fails."""
    require(find_lowering(str(node.target)), "it has no lowering")
    builder = Builder()

    @functools.cache
    def stand_in(source: fx.Node) -> Any:
        value = traced(source)
        if isinstance(value, torch.SymFloat | float):
            return number_input(builder, source.name)
        if isinstance(value, torch.SymInt | torch.SymBool | int):
            require(example(value) is not None, "an integer operand depends on data")
            return example(value)
        check_tensor(value)
        return builder.input(source.name, value.dtype, example_layout(value)[0])

    expected = results_of(node)
    for result in expected:
        if result is not None:
            check_tensor(result)
    made = translate(builder, node, stand_in)
    for x, result in zip(made if isinstance(made, list) else [made], expected, strict=True):
        if result is not None:
            shape = tuple(example_layout(result)[0])
            require(x.shape == shape, f"PyTorch infers the shape {shape}, and we {x.shape}")
