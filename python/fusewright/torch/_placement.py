"""Decides which nodes are ours, and orders all nodes in as few alternating stages as possible."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from enum import Enum, auto

import torch
from torch import fx

from ._devices import CPU
from ._layout import has_gaps
from ._strides import exposed, is_view, only_eager_knows
from ._tensor import Unsupported, require
from ._traced import results_of, traced
from ._translate import check_tensor, is_size_arithmetic, rehearse

aten = torch.ops.aten


class Role(Enum):
    PYTORCH = auto()
    OURS = auto()
    UPDATE = auto()
    """A final `copy_` into an input, which becomes an output that updates it."""
    DERIVED = auto()
    """A view or a size. It costs nothing, so each side derives it from its roots for itself."""


def operator_name(node: fx.Node) -> str:
    if isinstance(node.target, torch._ops.OpOverload):
        return str(node.target.overloadpacket)
    return getattr(node.target, "__name__", str(node.target))


def argument(node: fx.Node, index: int) -> fx.Node:
    source = node.args[index]
    assert isinstance(source, fx.Node)
    return source


def _mutates(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


class Placement:
    """Even stages are PyTorch's and odd ones ours. Derived nodes belong to no stage."""

    def __init__(
        self,
        module: fx.GraphModule,
        leave: frozenset[str],
        doubts_strides: bool,
        device: torch.device = CPU,
    ) -> None:
        self.module = module
        self.roles: dict[fx.Node, Role] = {}
        self.reasons: dict[fx.Node, str] = {}
        """Why each operator on tensors that stays with PyTorch does."""
        self._leave = leave
        self._roots: dict[fx.Node, dict[fx.Node, None]] = {}
        *self._nodes, self.output = module.graph.nodes
        self.device = device
        """Operators with a tensor anywhere else stay with PyTorch."""
        self._exposed = exposed([*self._nodes, self.output])
        self._eager = only_eager_knows(self._nodes) if doubts_strides else set()
        # After `set_` or a resize, a view that is derived late would see other memory.
        self._rebinds = any(_mutates(n) and n.target is not aten.copy_.default for n in self._nodes)
        for node in self._nodes:
            self._assign_role(node)
        self._find_updates()
        self.stages = self._make_stages()

    def roots(self, nodes: Iterable[fx.Node]) -> list[fx.Node]:
        """The nodes themselves, with each derived one replaced by what it is derived from."""
        return list({root: None for node in nodes for root in self._roots.get(node, [node])})

    def _assign_role(self, node: fx.Node) -> None:
        try:
            self.roles[node] = self._role(node)
        except Unsupported as refusal:
            self.roles[node] = Role.PYTORCH
            self.reasons[node] = str(refusal)
        if self.roles[node] is Role.DERIVED:
            self._roots[node] = dict.fromkeys(self.roots(node.all_input_nodes))

    def _role(self, node: fx.Node) -> Role:
        if node.op != "call_function":
            return Role.PYTORCH
        if node.target is operator.getitem:
            return self.roles[argument(node, 0)]
        if is_size_arithmetic(node) and not self._rebinds:
            return Role.DERIVED
        values = [value for each in (node, *node.all_input_nodes) for value in results_of(each)]
        if not any(isinstance(value, torch.Tensor) for value in values):
            return Role.PYTORCH
        require(operator_name(node) not in self._leave, "the option 'leave' names it")
        require(not _mutates(node), "it changes a tensor in place")
        require(node not in self._eager, "as_strided sees strides that only eager knows")
        rehearse(node)
        require(self._are_here(values), f"a tensor is not on the device '{self.device}'")
        if is_view(node):
            require(not self._rebinds, "the graph replaces a tensor's storage")
            return Role.DERIVED
        if isinstance(traced(node), torch.Tensor) and has_gaps(traced(node)):
            require(node not in self._exposed, "its result has gaps in memory")
        return Role.OURS

    def _are_here(self, values: Iterable[object]) -> bool:
        return all(x.device == self.device for x in values if isinstance(x, torch.Tensor))

    def _find_updates(self) -> None:
        updated = set()
        for node in reversed(self._nodes):
            if self.roles[node] is Role.DERIVED:
                continue
            if node.target is not aten.copy_.default or "aten.copy_" in self._leave:
                return
            target = argument(node, 0)
            if target.op != "placeholder" or target in updated or self._rebinds:
                return
            if any(user is not self.output for user in node.users):
                return
            if not self._are_here([traced(target), traced(argument(node, 1))]):
                return
            try:
                check_tensor(traced(target))
                check_tensor(traced(argument(node, 1)))
            except Unsupported:
                return
            updated.add(target)
            self.roles[node] = Role.UPDATE
            del self.reasons[node]

    def _make_stages(self) -> list[list[fx.Node]]:
        numbers = self._earliest_stages()
        self._delay_generated(numbers)
        stages: list[list[fx.Node]] = [[] for _ in range(max(numbers.values(), default=0) + 1)]
        for node, number in numbers.items():
            stages[number].append(node)
        return stages

    def _earliest_stages(self) -> dict[fx.Node, int]:
        numbers: dict[fx.Node, int] = {}
        last = last_mutation = last_effect = 0
        for node in self._nodes:
            role = self.roles[node]
            if role is Role.DERIVED:
                continue
            roots = self.roots(node.all_input_nodes)
            number = max([last_mutation, *(numbers[root] for root in roots)])
            if _mutates(node):
                number = last
            has_effect = role is Role.PYTORCH and node.op == "call_function" and node.is_impure()
            if has_effect:  # Such as drawing random numbers.
                number = max(number, last_effect)
            if number % 2 != (role is not Role.PYTORCH):
                number += 1
            numbers[node], last = number, max(last, number)
            last_effect = number if has_effect else last_effect
            last_mutation = number if _mutates(node) else last_mutation
        return numbers

    def _delay_generated(self, numbers: dict[fx.Node, int]) -> None:
        """Moves what is made from no tensor, such as a mask, to its first reader's stage."""
        generated: set[fx.Node] = set()
        for node in numbers:
            if self.roles[node] is Role.OURS and all(
                root in generated or not isinstance(traced(root), torch.Tensor | list | tuple)
                for root in self.roots(node.all_input_nodes)
            ):
                generated.add(node)
        first_read: dict[fx.Node, int] = {}
        for node in reversed(numbers):
            if node in generated and node in first_read and node.target is not operator.getitem:
                numbers[node] = first_read[node] - (first_read[node] + 1) % 2
            for root in self.roots(node.all_input_nodes):
                first_read[root] = min(first_read.get(root, numbers[node]), numbers[node])
