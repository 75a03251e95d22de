"""What PyTorch recorded of each node when it traced the graph."""

from __future__ import annotations

from typing import Any

from torch import fx


def traced(node: fx.Node) -> Any:
    """What the node gave when it was traced: fake tensors, or symbolic numbers."""
    return node.meta.get("val")


def results_of(node: fx.Node) -> list[Any]:
    value = traced(node)
    return list(value) if isinstance(value, list | tuple) else [value]
