#!/usr/bin/env python3
"""Check tensors on a device: DLPack, the caller's stream and graph, and torch.compile.

check_device.py runs this, with the bundle's Python package. With --emulate, it runs the checks that
need no CUDA tensors of PyTorch's.
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

import fusewright

EMULATES = "--emulate" in sys.argv
STEP = """fwir 2
input token: int64[1]
input cache: float32[past, 64]
input table: float32[64, 64]
row = Gather(table, token)
longer = Concat(cache, row) {axis: 0}
total = Reduce(longer) {kind: max, axes: [0], keep_dims: true}
chosen = ArgReduce(total) {kind: min, axis: 1}
output chosen
output longer
"""
BOUND_STEP = """fwir 2
input cache: float32[64, 64]
input at: int64[1]
input row: float32[1, 64]
next = Scatter(cache, at, row)
peaks = Reduce(next) {kind: max, axes: [0]}
output next updates cache
output peaks
"""
TABLE = np.random.default_rng(0).standard_normal((64, 64), np.float32)


def step_session(folder: Path, step: str = STEP) -> fusewright.Session:
    (folder / "step.fwir").write_text(step)
    device = "emulate" if EMULATES else "gpu"
    return fusewright.Session(folder / "step.fwir", "cuda", options={"backend.device": device})


def generation_copies_only_tokens(session: fusewright.Session) -> None:
    device, tokens = session.device, 300
    wanted = TABLE[:0]
    cache, table, token = device.tensor(wanted), device.tensor(TABLE), np.zeros(1, np.int64)
    before = device.copied_bytes
    for _ in range(tokens):
        wanted = np.concatenate([wanted, TABLE[token]])
        chosen, cache = session.run_on_device(
            None, {"token": token, "cache": cache, "table": table}
        )
        token = chosen.numpy()
        np.testing.assert_array_equal(token, [wanted.max(0).argmin()])
    np.testing.assert_array_equal(np.subtract(device.copied_bytes, before), 8 * tokens)
    np.testing.assert_array_equal(cache.numpy(), wanted)
    np.testing.assert_array_less(session.compilations, 5)


def a_bound_cache_is_written_in_place(_: fusewright.Session) -> None:
    with tempfile.TemporaryDirectory() as folder:
        session = step_session(Path(folder), BOUND_STEP)
    wanted, cache = TABLE.copy(), session.device.tensor(TABLE)
    for at in 5, 63, 0:
        wanted[at] = 3 * TABLE[at - 1]
        feeds = {"cache": cache, "at": np.array([at]), "row": wanted[at : at + 1]}
        (peaks,) = session.run_on_device(["peaks"], feeds, outputs={"next": cache})
        np.testing.assert_array_equal(peaks.numpy(), wanted.max(0))
    np.testing.assert_array_equal(cache.numpy(), wanted)


def a_bad_index_is_reported(session: fusewright.Session) -> None:
    session.run_on_device(None, {"token": [64], "cache": TABLE, "table": TABLE})
    with np.testing.assert_raises_regex(fusewright.InputError, "index 64 is out of range"):
        session.device.synchronize()


def torch_feeds() -> dict[str, Any]:
    table = torch.from_numpy(TABLE).cuda()
    return {"token": torch.tensor([3], device="cuda"), "cache": table[:5].clone(), "table": table}


def pytorchs_tensors_on_its_stream(session: fusewright.Session) -> None:
    with torch.cuda.stream(torch.cuda.Stream()):
        feeds = torch_feeds()
        torch.cuda._sleep(50_000_000)  # A run that kept no order would read too early.
        feeds["cache"].neg_()
        stream = torch.cuda.current_stream().cuda_stream
        (longer,) = session.run_on_device(["longer"], feeds, stream=stream)
    shared = from_dlpack(longer)
    np.testing.assert_equal(shared.data_ptr(), longer.data_ptr())
    np.testing.assert_array_equal(shared.cpu().numpy(), np.concatenate([-TABLE[:5], TABLE[3:4]]))


def a_run_joins_pytorchs_graph(session: fusewright.Session) -> None:
    feeds = torch_feeds()
    outputs = {"chosen": feeds["token"].clone(), "longer": torch.empty(6, 64, device="cuda")}
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        stream = torch.cuda.current_stream().cuda_stream
        session.run_on_device(None, feeds, outputs=outputs, stream=stream)
    for token in 7, 9:
        feeds["token"].fill_(token)
        graph.replay()
        np.testing.assert_array_equal(outputs["longer"][-1].cpu().numpy(), TABLE[token])


def torch_compile_trains(session: fusewright.Session) -> None:
    from fusewright.torch import backend, report

    layers = torch.nn.Linear(96, 200), torch.nn.GELU(), torch.nn.LayerNorm(200)
    model = torch.nn.Sequential(*layers).cuda()
    ours = torch.compile(model, backend=backend, dynamic=True)
    for rows in 33, 500:
        x = torch.randn(rows, 96, device="cuda")
        gradients = (
            torch.autograd.grad(f(x).sin().mean(), [*model.parameters()]) for f in (ours, model)
        )
        torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)
    np.testing.assert_equal(report().share, 1)


def main() -> int:
    checks: list[Callable[[fusewright.Session], None]] = [
        generation_copies_only_tokens,
        a_bound_cache_is_written_in_place,
        a_bad_index_is_reported,
    ]
    if not EMULATES:
        checks += [pytorchs_tensors_on_its_stream, a_run_joins_pytorchs_graph, torch_compile_trains]
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for check in checks:
            try:
                check(step_session(Path(folder)))
            except Exception as error:
                failures += 1
                print(f"FAIL {check.__name__}: {error!r:.600}", flush=True)
    print(f"tensors on the device: {len(checks) - failures} of {len(checks)} checks passed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
