"""Writes the function that calls our regions and PyTorch's operators in turn."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from torch import fx

from ._placement import Placement, Role, argument
from ._region import Region
from ._report import GraphRecord
from ._settings import Settings
from ._specialise import Outline
from ._traced import traced
from ._walk import Memo


def _outlines(placement: Placement) -> dict[int, Outline]:
    """What each of our stages reads and gives."""
    stages = [*placement.stages, [placement.output]]
    read_later: set[fx.Node] = set()
    outlines = {}
    for number, nodes in reversed(list(enumerate(stages))):
        own = set(nodes)
        read = placement.roots(source for node in nodes for source in node.all_input_nodes)
        if number % 2 and nodes and nodes[0] is not placement.output:
            computed = [node for node in nodes if placement.roles[node] is Role.OURS]
            outlines[number] = Outline(
                nodes=nodes,
                inputs=[root for root in read if root not in own],
                outputs=[n for n in computed if n in read_later and traced(n) is not None],
                updates=[node for node in nodes if placement.roles[node] is Role.UPDATE],
            )
        read_later.update(read)
    return outlines


def _named(region: Region) -> Callable[..., Any]:
    """FX calls only functions that have a name."""

    def run_region(*arguments: Any) -> Any:
        return region.run(arguments)

    return run_region


def assemble(
    module: fx.GraphModule, placement: Placement, settings: Settings, record: GraphRecord
) -> Callable[[list[Any]], Any]:
    graph = fx.Graph()
    copies = Memo(graph.node_copy)
    outlines = _outlines(placement)
    for number, nodes in enumerate(placement.stages):
        outline = outlines.get(number)
        if outline is None:
            copies.fill(nodes)
            continue
        region = Region(outline, settings, record, number // 2, placement.device)
        results = graph.call_function(_named(region), tuple(copies[x] for x in outline.inputs))
        copies.update(dict.fromkeys(nodes))
        for index, node in enumerate(outline.outputs):
            copies[node] = graph.call_function(operator.getitem, (results, index))
        copies.update({node: copies[argument(node, 0)] for node in outline.updates})
    copies.fill([placement.output])

    # The function empties its list of arguments, so each is freed after its last use.
    graph.set_codegen(fx.graph._BoxedCodeGen())
    forward = fx.GraphModule(module, graph).forward

    def run(arguments: list[Any]) -> Any:
        return forward(arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run
