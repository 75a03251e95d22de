"""Saved and cached programs of the CUDA backend, in its emulator."""

import numpy as np
import pytest
from test_control_flow import model_of, normal
from test_device import EMULATE, pytestmark  # noqa: F401
from test_saved import DENSE, compare

from fusewright import InputError, Session

OPTIONS = EMULATE | {"extents.rows": [1, 40]}


def emulated(model, options=EMULATE):
    return Session(model, pipeline="cuda", options=options)


def test_a_saved_program_serves_its_range_on_the_host_and_the_device(tmp_path):
    emulated(DENSE, OPTIONS).save(tmp_path / "dense.fwp")
    session = emulated(tmp_path / "dense.fwp")
    compare(session, DENSE, [(normal(rows, 64),) for rows in (1, 2, 9, 40)])
    x = normal(7, 64)
    (y,) = session.run_on_device(None, {"x": x})
    np.testing.assert_array_equal(y.numpy(), session.run(None, {"x": x})[0])


def test_a_saved_program_still_reports_a_bad_index(tmp_path):
    model = model_of("(int64[3] i) => (float[3,4] y) { y = Gather(w, i) }", w=normal(5, 4))
    emulated(model).save(tmp_path / "gather.fwp")
    session = emulated(tmp_path / "gather.fwp")
    compare(session, model, [([4, 0, 2],)])
    with pytest.raises(InputError, match="out of range"):
        session.run(None, {"i": np.array([0, 5, 1])})


def test_code_for_another_device_is_refused_by_name(tmp_path):
    model = model_of("(float[8] x) => (float[8] y) { y = Exp(x) }")
    emulated(model).save(tmp_path / "exp.fwp", isa="sm_80")
    with pytest.raises(InputError, match="its code is for sm_80, and this device is the emulator"):
        emulated(tmp_path / "exp.fwp").run(None, {"x": normal(8)})
    with pytest.raises(InputError, match="an architecture such as sm_90, not 'avx2'"):
        emulated(model).save(tmp_path / "exp.fwp", isa="avx2")


def test_a_second_session_reads_its_program_from_the_cache(monkeypatch):
    monkeypatch.setenv("FUSEWRIGHT_CACHE_MIB", "5")
    feeds = {"x": normal(9, 64)}
    sessions = [emulated(DENSE) for _ in range(2)]
    first, second = (session.run(None, feeds)[0] for session in sessions)
    np.testing.assert_array_equal(first, second)
    assert [session.cache_hits for session in sessions] == [0, 1]
