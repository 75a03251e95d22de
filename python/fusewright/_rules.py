"""Rewrite rules as two small functions, which are traced into the text of docs/rules.md."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._native import Graph, PassContext, Rules
from ._plugins import _check_name, _summary, register_pass

_Side = Callable[..., Any]


@dataclass(frozen=True)
class Term:
    """A value of a pattern or of its replacement. `a | b` matches either."""

    _side: Operators
    _text: str

    def _infix(self, left: object, sign: str, right: object) -> Term:
        return self._side._define(f"{_operand(left)} {sign} {_operand(right)}")[0]

    def __add__(self, other: Term | float) -> Term:
        return self._infix(self, "+", other)

    def __radd__(self, other: float) -> Term:
        return self._infix(other, "+", self)

    def __sub__(self, other: Term | float) -> Term:
        return self._infix(self, "-", other)

    def __rsub__(self, other: float) -> Term:
        return self._infix(other, "-", self)

    def __mul__(self, other: Term | float) -> Term:
        return self._infix(self, "*", other)

    def __rmul__(self, other: float) -> Term:
        return self._infix(other, "*", self)

    def __truediv__(self, other: Term | float) -> Term:
        return self._infix(self, "/", other)

    def __rtruediv__(self, other: float) -> Term:
        return self._infix(other, "/", self)

    def __or__(self, other: Term | float) -> Term:
        return self._infix(self, "|", other)

    def __neg__(self) -> Term:
        return self._side._define(f"-{self._text}")[0]

    def __pow__(self, other: Term | float) -> Term:
        return self._side._define(f"Pow({self._text}, {_operand(other)})")[0]

    def __matmul__(self, other: Term) -> Term:
        return self._side._define(f"MatMul({self._text}, {_operand(other)})")[0]

    def __bool__(self) -> bool:
        raise TypeError("a rule is traced once, so it cannot branch; give a condition in `where`")


def _operand(item: object) -> str:
    if isinstance(item, Term):
        return item._text
    if isinstance(item, bool | int | float):
        return _attribute(item)
    raise TypeError(f"an operand must be a value of the rule or a number, not {item!r}")


def _attribute(item: object) -> str:
    if isinstance(item, Term):
        return item._text
    if isinstance(item, list | tuple):
        return f"[{', '.join(map(_attribute, item))}]"
    if isinstance(item, bool | str):
        return json.dumps(item, ensure_ascii=False)
    if isinstance(item, int | float):
        return repr(float(item) if isinstance(item, float) else int(item))
    raise TypeError(f"an attribute must be a number, a string, a list or a variable, not {item!r}")


class Operators:
    """The first argument of both functions: `op.Exp(x)`, or `op("vendor.Name", x, alpha=2)`."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._lines: list[str] = []

    def _define(self, formula: str, results: int = 1) -> list[Term]:
        names = [f"{self._prefix}.{len(self._lines)}.{i}" for i in range(results)]
        self._lines.append(f"{', '.join(names)} = {formula}")
        return [Term(self, name) for name in names]

    def __call__(
        self,
        name: str,
        /,
        *operands: Term | float,
        optional: bool = False,
        results: int = 1,
        **attrs: object,
    ) -> Any:
        """A Term, or with several `results` a list. An `optional` node may be absent."""
        listed = ", ".join(f"{json.dumps(key)}: {_attribute(item)}" for key, item in attrs.items())
        call = f"{json.dumps(name)}{'?' * optional}({', '.join(map(_operand, operands))})"
        terms = self._define(f"{call} {{{listed}}}" if attrs else call, results)
        return terms[0] if results == 1 else terms

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *operands, **attrs: self(name, *operands, **attrs)

    def near(self, number: float, tolerance: float) -> Term:
        """A constant that is within the tolerance of the number."""
        return Term(self, f"({float(number)!r} ~ {float(tolerance)!r})")


def _traced(function: _Side, prefix: str, head: Sequence[str] = ()) -> str:
    op = Operators(prefix)
    parameters = list(inspect.signature(function).parameters.values())[1:]
    values = [Term(op, each.name) for each in parameters if each.kind != each.KEYWORD_ONLY]
    others = {e.name: Term(op, "$" + e.name) for e in parameters if e.kind == e.KEYWORD_ONLY}
    returned = function(op, *values, **others)
    results = returned if isinstance(returned, list | tuple) else [returned]
    lines = [*head, *op._lines, "output " + ", ".join(map(_operand, results))]
    return "{\n" + "".join(f"  {line}\n" for line in lines) + "}"


@dataclass(frozen=True)
class Rewrite:
    """A rule that has been registered as a pass."""

    text: str
    rules: Rules

    def check(self) -> str:
        """Test it on the interpreter. If it is wrong, AssertionError has a counter-example."""
        ((name, passed, report),) = self.rules.check()
        if not passed:
            raise AssertionError(f"rule '{name}' {report}")
        return report


def register_rewrite(
    pattern: _Side,
    *,
    name: str | None = None,
    types: Mapping[str, str] | None = None,
    where: str = "",
    inexact: bool | str = False,
) -> Callable[[_Side], Rewrite]:
    """Register a pass that replaces what `pattern` matches by what the decorated function builds.

    Both take `(op, value, ..., *, attribute, ...)`, and variables go by their names. `types` gives
    values a type, such as "float[n, 64]", and `where` has conditions. `inexact` is True, or the
    types for which the rule is inexact. The pass has the function's name, unless given another.
    """
    if not callable(pattern):
        raise TypeError("register_rewrite needs the pattern, as a function: lambda op, x: ...")

    def register(replacement: _Side) -> Rewrite:
        called = replacement.__name__ if name is None else name
        _check_name(called, "register_rewrite")
        head = [f"input {value}: {kind}" for value, kind in (types or {}).items()]
        text = f"rule {json.dumps(called)}: {_traced(pattern, 'matched', head)}"
        text += f" -> {_traced(replacement, 'built')}"
        text += f" where {where}" if where else ""
        text += " inexact" * bool(inexact) + (
            f" for {inexact}" if isinstance(inexact, str) and inexact else ""
        )
        rules = Rules(text, f"the rule of {replacement.__qualname__}")

        def run(
            graph: Graph, context: PassContext, *, allow: Sequence[str] = (), check: bool = False
        ) -> None:
            rules.apply(graph, context)

        run.__doc__ = _summary(replacement) or "Apply a rewrite rule"
        register_pass(called)(run)
        return Rewrite(text, rules)

    return register
