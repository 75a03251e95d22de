"""Pipelines, with their options written as Python values."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from . import _native

Options = Mapping[str, object]


def _as_yaml(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list | tuple):
        items = (
            json.dumps(item, ensure_ascii=False) if isinstance(item, str) else _as_yaml(item)
            for item in value
        )
        return f"[{', '.join(items)}]"
    return "" if value is None else str(value)


def _edits(
    options: Options | None, disable: Sequence[str]
) -> tuple[list[tuple[str, str]], list[str]]:
    settings = [(key, _as_yaml(value)) for key, value in (options or {}).items()]
    return settings, [disable] if isinstance(disable, str) else list(disable)


class Pipeline(_native.Pipeline):
    """Passes in order, and a backend. Its programs share compiled kernels and packed weights.

    `source` is an installed pipeline's name, or a YAML file. The keys of `options` are `threads`,
    `fast_math`, `deterministic`, `pin_shapes`, `extents.NAME`, `cache_directory`, `PASS.OPTION` and
    `backend.OPTION`. `disable` names passes to leave out.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] = "cpu",
        options: Options | None = None,
        *,
        disable: Sequence[str] = (),
    ) -> None:
        name = source if isinstance(source, str) else str(Path(source).absolute())
        super().__init__(name, False, *_edits(options, disable))

    @classmethod
    def parse(
        cls, yaml: str, options: Options | None = None, *, disable: Sequence[str] = ()
    ) -> Self:
        """Read a pipeline from the text of its file."""
        pipeline = cls.__new__(cls)
        _native.Pipeline.__init__(pipeline, yaml, True, *_edits(options, disable))
        return pipeline
