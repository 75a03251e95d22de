#!/usr/bin/env python3
"""Run an ONNX model that uses the two operators, and compare its result with NumPy's.

Usage: check.py PLUGIN_FOLDER, with `fusewright` on the PATH.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

MODEL = """
<ir_version: 10, opset_import: ["": 18, "example": 1]>
median_of_snake (float[rows, 7] x) => (float[rows] y) {
  waved = example.Snake <alpha = 0.5> (x)
  y = example.Median (waved)
}
"""


def main(plugins: str, folder: Path) -> None:
    x = np.random.default_rng(0).standard_normal((5, 7), dtype=np.float32)
    np.save(folder / "x.npy", x)
    onnx.save(onnx.parser.parse_model(MODEL), folder / "model.onnx")
    files: list[str | Path] = [folder / "model.onnx", "--inputs", folder, "--outputs", folder]
    subprocess.run(["fusewright", "run", *files, "--plugin-path", plugins], check=True)
    expected = np.median(x + np.sin(0.5 * x) ** 2 / 0.5, axis=-1)
    np.testing.assert_allclose(np.load(folder / "y.npy"), expected, atol=1e-6)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
