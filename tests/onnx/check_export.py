#!/usr/bin/env python3
"""Export every primitive in every real type, and ask ONNX's checker and ONNX Runtime about it.

    check_export.py [build/bin/fusewright]

Needs numpy, onnx and onnxruntime.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]
TYPES = {
    "any": ["bool", *INTEGERS, *FLOATS],
    "numbers": [*INTEGERS, *FLOATS],
    "integers": INTEGERS,
    # ONNX Runtime lacks most of these functions for float64.
    "floats": ["float16", "float32"],
}
TOLERANCES = {"float16": 4e-3, "float32": 1e-5, "float64": 1e-12}
PIPELINE = "backend: reference\npasses: [cluster]\n"


def sample(dtype: str, shape: list[int], rng: np.random.Generator) -> NDArray[Any]:
    """Ordinary values, among those at which integer operators are undefined in ONNX."""
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in FLOATS:
        scales = rng.choice([0, 1e-4, 1, 1, 1, 4], shape)
        return np.asarray(rng.standard_normal(shape) * scales + 0.0, dtype)
    limits = np.iinfo(dtype)
    edges = [limits.min, limits.max, limits.max // 3, 0, 1, 2, 3, 7, 70, max(limits.min, -1)]
    return np.asarray(rng.choice(np.array(edges, dtype), shape))


def faults(command: str, graph: str, dtype: str, folder: Path) -> Iterator[str]:
    source, exported, pipeline = folder / "graph.fwir", folder / "out.onnx", folder / "fuse.yaml"
    source.write_text(graph.replace("TYPE", dtype))
    pipeline.write_text(PIPELINE)
    subprocess.run(
        [command, "opt", source, "--pipeline", pipeline, "-o", exported],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported)

    rng = np.random.default_rng(0)
    inputs = {port.name: sample(dtype, port.shape, rng) for port in session.get_inputs()}
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
    subprocess.run(
        [
            command,
            "run",
            source,
            "--pipeline",
            "reference",
            "--inputs",
            folder,
            "--outputs",
            folder / "ours",
        ],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    for port, theirs in zip(session.get_outputs(), session.run(None, inputs), strict=True):
        ours = np.load(folder / "ours" / f"{port.name}.npy")
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            yield f"{port.name} is {theirs.dtype}{theirs.shape}"
        elif ours.dtype.kind == "f":
            tolerance = TOLERANCES[ours.dtype.name]
            if not np.allclose(theirs, ours, tolerance, tolerance, equal_nan=True):
                yield f"{port.name} differs"
        elif not np.array_equal(theirs, ours):
            yield f"{port.name} differs"


def main() -> int:
    command = sys.argv[1] if len(sys.argv) > 1 else "build/bin/fusewright"
    onnxruntime.set_default_logger_severity(3)
    failed = 0
    for name, dtypes in TYPES.items():
        graph = (Path(__file__).parent / "primitives" / f"{name}.fwir").read_text()
        for dtype in dtypes:
            with tempfile.TemporaryDirectory() as folder:
                for fault in faults(command, graph, dtype, Path(folder)):
                    print(f"FAIL {name} in {dtype}: {fault}")
                    failed += 1
    print(f"{sum(map(len, TYPES.values()))} models, {failed} faults")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
