"""Run a model with the operator and the pass of passes.py, and compare its result with NumPy's."""

from pathlib import Path

import numpy as np
import passes  # noqa: F401  Importing registers them.

import fusewright

here = Path(__file__).parent
session = fusewright.Session(here / "model.fwir", pipeline=here / "pipeline.yaml")

random = np.random.default_rng(0)
queries = random.standard_normal((64, 8), dtype=np.float32)
keys = random.standard_normal((8, 64), dtype=np.float32)
(y,) = session.run(None, {"queries": queries, "keys": keys})

scores = queries @ keys * 0.35
np.testing.assert_allclose(y, scores + np.sin(0.5 * scores) ** 2 / 0.5, atol=1e-5)
print(session.explain())
