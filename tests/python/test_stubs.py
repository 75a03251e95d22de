"""The stub against the module. mypy's stubtest cannot read nanobind's functions."""

import ast
import inspect
import re

import pytest

from fusewright import _native

IMPLIED = {"__init__", "__eq__", "__hash__", "__repr__", "__str__"}


@pytest.fixture
def scopes(root):
    """The module and each of its classes, with the statements that declare its members."""
    stub = ast.parse((root / "python/fusewright/_native.pyi").read_text())
    classes = [item for item in stub.body if isinstance(item, ast.ClassDef)]
    return [(_native, stub.body), *((getattr(_native, each.name), each.body) for each in classes)]


def declared_name(item):
    if isinstance(item, ast.AnnAssign):
        return None if ast.unparse(item.annotation) == "TypeAlias" else item.target.id
    return getattr(item, "name", None)


def test_the_stub_has_the_names_of_the_module(scopes):
    for owner, body in scopes:
        declared = {declared_name(item) for item in body} - {None}
        actual = {
            name for name, member in vars(owner).items() if callable(member) or name[:2] != "__"
        }
        assert declared <= set(vars(owner)), owner
        assert actual - IMPLIED - {"__new__"} <= declared, owner


def test_the_stub_has_the_properties_and_keywords_of_the_module(scopes):
    functions = [
        (item, inspect.getattr_static(owner, item.name))
        for owner, body in scopes
        for item in body
        if isinstance(item, ast.FunctionDef)
    ]
    assert functions
    for declared, actual in functions:
        decorators = {ast.unparse(each).split(".")[-1] for each in declared.decorator_list}
        assert isinstance(actual, property) == bool(decorators & {"property", "setter"})
        keywords = [a.arg for a in declared.args.args + declared.args.kwonlyargs if a.arg != "self"]
        if keywords and not isinstance(actual, property):
            overloads = [re.findall(r"(\w+): ", each[0]) for each in actual.__nb_signature__]
            assert keywords in overloads, declared.name
