"""Which operators were ours, and why the others were not."""

from __future__ import annotations

import itertools
import logging
import operator
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from torch import fx

from ._placement import Placement, Role, operator_name

_log = logging.getLogger("fusewright.torch")


@dataclass(frozen=True)
class Fallback:
    """Uses of one operator that stay with PyTorch, for one reason."""

    operator: str
    reason: str
    count: int


def _share(ours: int, total: int) -> float:
    return ours / total if total else 0.0


@dataclass(frozen=True)
class GraphReport:
    """One graph. Operators are counted if they compute: our views and sizes are not."""

    kind: str
    """`forward`, `backward`, or `inference` for any graph with no gradient, as an optimiser's."""
    ours: int
    fallbacks: tuple[Fallback, ...]
    regions: int
    """The calls of Fusewright in one run of the graph."""
    programs: int
    """The compilations so far: one for each region, and more where a program's guards failed."""

    @property
    def total(self) -> int:
        return self.ours + sum(fallback.count for fallback in self.fallbacks)

    @property
    def share(self) -> float:
        return _share(self.ours, self.total)


@dataclass(frozen=True)
class Report:
    """The graphs that were compiled, in order. Printing it gives a summary."""

    graphs: tuple[GraphReport, ...]

    @property
    def ours(self) -> int:
        return sum(graph.ours for graph in self.graphs)

    @property
    def total(self) -> int:
        return sum(graph.total for graph in self.graphs)

    @property
    def share(self) -> float:
        """The part of the operators that Fusewright runs; 0 if there are none."""
        return _share(self.ours, self.total)

    @property
    def fallbacks(self) -> tuple[Fallback, ...]:
        counts: Counter[tuple[str, str]] = Counter()
        for graph in self.graphs:
            counts.update({(each.operator, each.reason): each.count for each in graph.fallbacks})
        return _listed(counts)

    def __str__(self) -> str:
        lines = [f"Fusewright runs {self.ours} of {self.total} operators ({self.share:.1%})"]
        for graph in self.graphs:
            regions = f"{graph.regions} region{'' if graph.regions == 1 else 's'}"
            lines.append(f"  {graph.kind}: {graph.ours} of {graph.total}, in {regions}")
            lines += [
                f"    PyTorch runs {each.count} x {each.operator}: {each.reason}"
                for each in graph.fallbacks
            ]
        return "\n".join(lines)


def _listed(counts: Counter[tuple[str, str]]) -> tuple[Fallback, ...]:
    return tuple(Fallback(name, reason, count) for (name, reason), count in counts.most_common())


def _weight(node: fx.Node, module: fx.GraphModule) -> int:
    """1, and for control flow also the operators of its branches."""
    attributes = (source for source in node.all_input_nodes if source.op == "get_attr")
    bodies = (operator.attrgetter(str(source.target))(module) for source in attributes)
    return 1 + sum(
        _weight(inner, body)
        for body in bodies
        if isinstance(body, fx.GraphModule)
        for inner in body.graph.nodes
        if inner.op == "call_function" and inner.target is not operator.getitem
    )


class GraphRecord:
    """The running account of one graph. It holds names only, so the graph can be freed."""

    def __init__(self, kind: str, placement: Placement) -> None:
        self.name = f"{next(_graph_numbers)}_{kind}"
        self.programs = 0
        self._kind = kind
        self._regions = sum(bool(nodes) for nodes in placement.stages[1::2])
        self._ours = {
            node.name
            for node, role in placement.roles.items()
            if role in (Role.OURS, Role.UPDATE) and node.target is not operator.getitem
        }
        self._left: Counter[tuple[str, str]] = Counter()
        for node, reason in placement.reasons.items():
            self._left[operator_name(node), reason] += _weight(node, placement.module)
            _warn_once(f"{operator_name(node)} stays with PyTorch: {reason}")
        self._check_share()

    def note_refusal(self, nodes: Iterable[fx.Node], reason: str) -> None:
        _warn_once(f"a region of the {self._kind} graph stays with PyTorch: {reason}")
        for node in nodes:
            if node.name in self._ours:
                self._ours.remove(node.name)
                self._left[operator_name(node), reason] += 1
        self._check_share()

    def _check_share(self) -> None:
        if len(self._ours) < self._left.total():
            _warn_once(
                "less than half of a graph's operators run in Fusewright, so expect little gain: "
                "print(fusewright.torch.report()) says why"
            )

    def note_copy(self) -> None:
        _warn_once(
            "a large tensor is not aligned to its elements, and is copied on every call: "
            "clone() it once, before compiling"
        )

    def note_eviction(self, limit: int) -> None:
        _warn_once(
            f"a region needs more than {limit} programs, and compiles again those that it dropped: "
            "pad the inputs to fewer shapes, or raise the option 'max_programs'"
        )

    def snapshot(self) -> GraphReport:
        fallbacks = _listed(self._left)
        return GraphReport(self._kind, len(self._ours), fallbacks, self._regions, self.programs)


_graph_numbers = itertools.count()
_records: list[GraphRecord] = []
_warned: set[str] = set()


def _warn_once(message: str) -> None:
    if message not in _warned:
        _warned.add(message)
        _log.warning("fusewright: %s", message)


def record(kind: str, placement: Placement) -> GraphRecord:
    account = GraphRecord(kind, placement)
    _records.append(account)
    return account


def report() -> Report:
    """Every graph that this process has compiled since the last `clear_report()`."""
    return Report(tuple(account.snapshot() for account in _records))


def clear_report() -> None:
    """Forgets the graphs compiled so far, and which warnings were logged."""
    _records.clear()
    _warned.clear()
