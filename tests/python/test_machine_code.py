"""The instructions that the CPU backend lets LLVM use."""

import re
from pathlib import Path

import numpy as np
import pytest

import fusewright


@pytest.mark.skipif("sse4a" not in Path("/proc/cpuinfo").read_text(), reason="needs SSE4a")
def test_kernels_have_no_sse4a_which_stalls_among_avx(tmp_path):
    # The mask that pads such a row is a shuffle of bytes which `insertq` can do.
    graph = fusewright.Graph()
    x = graph.add_input("x", "float32", (1, 96, 77, 7))
    w = graph.add_input("w", "float32", (96, 1, 3, 3))
    graph.add_output("y", graph.add("Conv", x, w, groups=96, low=[1, 1], high=[1, 1]))
    session = fusewright.Session(graph, options={"backend.dump_directory": str(tmp_path)})
    (y,) = session.run(None, {"x": np.ones((1, 96, 77, 7), "f"), "w": np.ones((96, 1, 3, 3), "f")})
    assert y[0, 5, 5].tolist() == [6, 9, 9, 9, 9, 9, 6]
    code = (tmp_path / "kernel0.txt").read_text()
    assert "retq" in code
    assert not re.findall("insertq|extrq", code)
