"""The decorators that make Python functions passes and recipes."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

from . import _native
from ._native import Graph, InputError, PassContext, Value

_Pass = TypeVar("_Pass", bound=Callable[..., None])
_Recipe = TypeVar("_Recipe", bound=Callable[..., Value | Sequence[Value]])

_OPTION_TYPES = (bool, int, float, str)
_ITEM_TYPES = (int, float, str)


def _summary(function: Callable[..., object]) -> str:
    return (inspect.getdoc(function) or "").partition("\n")[0].removesuffix(".")


def _check_name(name: object, decorator: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f'{decorator} needs a name: write @{decorator}("name")')


def _names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _annotation(function: Callable[..., object], parameter: inspect.Parameter) -> Any:
    """One at a time, since the others may name types that only a type checker imports."""
    if not isinstance(parameter.annotation, str):
        return parameter.annotation
    return eval(parameter.annotation, getattr(inspect.unwrap(function), "__globals__", {}))


def _option(parameter: inspect.Parameter, annotation: Any) -> tuple[str, object, str, str]:
    """The name, the default, the type of a list's items, and the summary."""
    name, default, summary = parameter.name, parameter.default, ""
    if typing.get_origin(annotation) is Annotated:
        annotation, *notes = typing.get_args(annotation)
        summary = next((note for note in notes if isinstance(note, str)), "")
    if isinstance(default, _OPTION_TYPES):
        return name, float(default) if annotation is float else default, "", summary
    if not isinstance(default, list | tuple):
        raise TypeError(f"option '{name}' needs a default: a bool, a number, a string or a list")
    item_types = [*typing.get_args(annotation), *map(type, default)]
    if not item_types or item_types[0] not in _ITEM_TYPES:
        raise TypeError(
            f"option '{name}' must be a Sequence[int], Sequence[float] or Sequence[str]"
        )
    return name, default, item_types[0].__name__, summary


def register_pass(
    name: str, *, needs: Sequence[str] = (), after: Sequence[str] = (), order_reason: str = ""
) -> Callable[[_Pass], _Pass]:
    """Register `function(graph, context, *, option=default, ...)` as a pass that edits the graph.

    Its keyword-only parameters are its options, and the first line of its docstring its summary.
    The passes in `needs` must run earlier, and those in `after` too if they run at all.
    """
    _check_name(name, "register_pass")

    def register(function: _Pass) -> _Pass:
        signature = inspect.signature(function)
        parameters = list(signature.parameters.values())
        if len(parameters) < 2 or any(each.kind != each.KEYWORD_ONLY for each in parameters[2:]):
            raise TypeError(f"pass '{name}' must take (graph, context), and options after a `*`")
        options = [_option(each, _annotation(function, each)) for each in parameters[2:]]

        def run(graph: Graph, context: PassContext) -> None:
            if isinstance(function(graph, context, **context.options), Graph):
                raise TypeError(f"pass '{name}' must edit its graph in place, and return nothing")

        order = _names(needs), _names(after), order_reason
        _native.add_pass(name, _summary(function), run, options, *order)
        return function

    return register


def register_recipe(name: str) -> Callable[[_Recipe], _Recipe]:
    """Register an operator, `vendor.Name`, defined by `function(graph, *operands, **attrs)`.

    The function adds nodes, and returns the result or a sequence of results. It may depend on the
    operands' types, but not on what produces them.
    """
    _check_name(name, "register_recipe")

    def register(function: _Recipe) -> _Recipe:
        signature = inspect.signature(function)

        def expand(graph: Graph, operands: list[Value], attrs: dict[str, Any]) -> Sequence[Value]:
            try:
                signature.bind(graph, *operands, **attrs)
            except TypeError as mismatch:
                raise InputError(str(mismatch)) from None
            returned = function(graph, *operands, **attrs)
            results = returned if isinstance(returned, Sequence) else [returned]
            if not all(isinstance(result, Value) for result in results):
                raise TypeError(f"recipe '{name}' must return Values, but returned {returned!r}")
            return results

        _native.add_recipe(name, _summary(function), expand)
        return function

    return register
