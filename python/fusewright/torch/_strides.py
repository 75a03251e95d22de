"""Where a program can see strides, and where eager's may differ from those of PyTorch's trace.

Our results have the traced strides. But the trace can be wrong for an operator such as `roll` on
channels last, and an `as_strided` that the user wrote would then read other elements than in eager.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

from ._layout import example_layout, is_row_major
from ._traced import results_of

aten = torch.ops.aten

_KEEP_LAYOUT = {aten.clone.default, aten._to_copy.default}
_ROW_MAJOR = {aten.mm.default, aten.addmm.default, aten.bmm.default, aten.baddbmm.default}


def is_view(node: fx.Node) -> bool:
    """Whether the node shares its first operand's memory. A piece of a split does."""
    if node.target is operator.getitem and isinstance(node.args[0], fx.Node):
        node = node.args[0]
    return getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default


def _reads_strides(node: fx.Node) -> bool:
    return node.op.startswith("call_") and "as_strided" in str(node.target)


def _is_reordered(value: Any) -> bool:
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return False
    shape, strides = example_layout(value)
    return None in shape or None in strides or not is_row_major(shape, strides)


def needs_eager_strides(captured: fx.GraphModule) -> bool:
    """Whether Dynamo's graph has the user's `as_strided`, and any tensor that is not row-major."""
    nodes = captured.graph.nodes
    others = (node.meta.get("example_value") for node in nodes if not _reads_strides(node))
    return any(map(_reads_strides, nodes)) and any(map(_is_reordered, others))


def exposed(nodes: Sequence[fx.Node]) -> set[fx.Node]:
    """The nodes whose strides and offset something can observe."""
    found: set[fx.Node] = set()
    for node in reversed(nodes):
        if node.op == "output" or _reads_strides(node) or (node in found and is_view(node)):
            found.update(node.all_input_nodes)
    return found


def _has_sure_strides(node: fx.Node, unsure: set[fx.Node]) -> bool:
    ordered = node.kwargs.get("memory_format") not in (None, torch.preserve_format)
    if node.op != "call_function" or node.target in _ROW_MAJOR or ordered:
        return True
    if not unsure.isdisjoint(node.all_input_nodes):
        return False
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    if is_pointwise or is_view(node) or node.target in (operator.getitem, *_KEEP_LAYOUT):
        return True
    return not any(_is_reordered(x) for source in node.all_input_nodes for x in results_of(source))


def only_eager_knows(nodes: Sequence[fx.Node]) -> set[fx.Node]:
    """Each `as_strided` of a tensor whose traced strides are in doubt, and what decides those."""
    unsure: set[fx.Node] = set()
    for node in nodes:
        if not _has_sure_strides(node, unsure):
            unsure.add(node)
    found: set[fx.Node] = set()
    for node in reversed(nodes):
        if node in found or (_reads_strides(node) and node.args[0] in unsure):
            found.update([node], unsure.intersection(node.all_input_nodes))
    return found
