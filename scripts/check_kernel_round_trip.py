#!/usr/bin/env python3
"""Check that kernels, written back out and read again, still give the original's results.

    check_kernel_round_trip.py TOOLS CORPUS [--max-elements N] [--only TEXT] [-- FLAGS...]

TOOLS is the folder of kernel_oracle.py, and CORPUS that of kernels.tar.xz and kernels-quick.txt.
Each listed kernel goes through `opt -o FILE.info`, and the written file is run on the oracle's
inputs for the original. FLAGS go to both commands. The command is $FUSEWRIGHT, else
build/bin/fusewright. The exit status is 0 only if something ran and nothing failed.
"""

import argparse
import importlib
import math
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

TIMEOUT_SECONDS = 300


def listed_kernels(corpus: Path, only: str) -> Iterator[tuple[str, bytes]]:
    """Give the name and text of each kernel of the short list."""
    wanted = {name for name in (corpus / "kernels-quick.txt").read_text().split() if only in name}
    with tarfile.open(corpus / "kernels.tar.xz") as archive:
        for member in archive:
            name = member.name.removeprefix("./")
            if name in wanted and (file := archive.extractfile(member)):
                wanted.remove(name)
                yield name, file.read()
    if wanted:
        sys.exit(f"listed, but not in the archive: {', '.join(sorted(wanted))}")


def find_fault(oracle: ModuleType, original: Path, flags: list[str]) -> str | None:
    """Make the round trip in the original's folder, and say what went wrong."""
    folder = original.parent
    written, got = folder / "written.info", folder / "got"
    kernel = oracle.load(original)
    oracle.write_case(oracle.make_case(kernel), folder)
    steps: list[list[str | Path]] = [
        ["opt", original, "-o", written],
        ["run", written, "--inputs", folder / "inputs", "--outputs", got, "--repeat", "2"],
    ]
    for words in steps:
        command = [os.environ.get("FUSEWRIGHT", "build/bin/fusewright"), *words, *flags]
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
        if done.returncode:
            return f"{words[0]} gave exit status {done.returncode}: {done.stderr.strip()}"
    try:
        oracle.load(written)
    except oracle.UnsupportedError as error:
        return f"the oracle cannot read the written file: {error}"
    for name, verdict in oracle.check(kernel, folder, got):
        if not verdict.ok:
            return f"{name}: {verdict.message}"
    return None


def main() -> int:
    """Run the command line and return the exit status."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tools", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--max-elements", type=int, default=100_000_000, help="over all op results")
    parser.add_argument("--only", default="", metavar="TEXT", help="kernels with TEXT in the name")
    words = sys.argv[1:]
    cut = words.index("--") if "--" in words else len(words)
    args = parser.parse_args(words[:cut])
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(args.tools))
    oracle = importlib.import_module("kernel_oracle")

    passed = failed = left_out = 0
    for name, content in listed_kernels(args.corpus, args.only):
        with tempfile.TemporaryDirectory() as scratch:
            original = Path(scratch) / "original.info"
            original.write_bytes(content)
            elements = sum(math.prod(op.output.shape) for op in oracle.load(original).ops)
            if elements > args.max_elements:
                left_out += 1
            elif fault := find_fault(oracle, original, words[cut + 1 :]):
                print(f"FAIL {name}: {fault}", flush=True)
                failed += 1
            else:
                passed += 1
    if left_out:
        print(f"left out: {left_out} kernels over --max-elements {args.max_elements}")
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0 or passed == 0)


if __name__ == "__main__":
    sys.exit(main())
