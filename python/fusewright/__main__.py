"""The command, which here also takes Python files as `--plugin-path`."""

from __future__ import annotations

import os
import signal
import sys
import traceback
import types
from pathlib import Path

from . import _native

_FLAG = "--plugin-path"


def _split_python_plugins(words: list[str]) -> tuple[list[str], list[str]]:
    """The Python files that the words name as plugins, and the other words."""
    files: list[str] = []
    others: list[str] = []
    for word in words:
        if word.endswith(".py") and others[-1:] == [_FLAG]:
            others.pop()
            files.append(word)
        elif word.endswith(".py") and word.startswith(f"{_FLAG}="):
            files.append(word.partition("=")[2])
        else:
            others.append(word)
    return files, others


def main() -> int:
    files, words = _split_python_plugins(sys.argv[1:])
    if not files:
        command = str(_native.prefix / "bin/fusewright")
        os.execv(command, [command, *words])
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    for file in map(Path, files):
        if not file.is_file():
            sys.exit(f"error: cannot read the plugin path '{file}'")
        sys.path.insert(0, str(file.resolve().parent))
        module = types.ModuleType(f"_fusewright_plugin_{file.stem}")
        module.__file__ = str(file)
        sys.modules[module.__name__] = module
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), module.__dict__)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The command handles it.
    status = _native.run_command([os.fsencode(word) for word in words])
    if status != 0 and (raised := _native.latest_exception()):
        traceback.print_exception(raised)
    return status


if __name__ == "__main__":
    sys.exit(main())
