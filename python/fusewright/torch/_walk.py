"""Evaluation of FX nodes on demand, without recursion: a chain of views may be of any length."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from torch import fx


class Memo(dict[fx.Node, Any]):
    """Each node's value. A missing one is computed by `compute`, after those of its inputs."""

    def __init__(self, compute: Callable[[fx.Node, Callable[[fx.Node], Any]], Any]) -> None:
        self._compute = compute

    def fill(self, nodes: Iterable[fx.Node]) -> list[Any]:
        return [self[node] for node in nodes]

    def __missing__(self, wanted: fx.Node) -> Any:
        pending = [wanted]
        while pending:
            node = pending.pop()
            if missing := [source for source in node.all_input_nodes if source not in self]:
                pending += [node, *reversed(missing)]
            elif node not in self:
                self[node] = self._compute(node, self.__getitem__)
        return self[wanted]
