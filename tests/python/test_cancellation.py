"""Models whose runs depend on data: their results' shapes, and stopping them."""

import signal
import threading

import numpy as np
import onnx.parser
import pytest

import fusewright

FOR_EVER = 2**62


@pytest.fixture(scope="module")
def session():
    return fusewright.Session(
        onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18]>
        g (int64 trips, float[n] x) => (float[n] y, int64[1, ?] places) {
          y = Loop(trips, , x) <
           body = step (int64 i, bool go, float[n] old) => (bool on, float[n] new) {
            on = Identity(go)
            new = Neg(old)
          }>
          places = NonZero(x)
        }""")
    )


def run(session, trips, options=None, x=(0, 2, 3)):
    return session.run(None, {"trips": np.array(trips), "x": np.array(x, np.float32)}, options)


def test_results_have_the_shapes_that_the_run_gave_them(session):
    for x, places in [((0, 2, 3), [1, 2]), ((0, 0, 0), []), ((1, 0, 1, 1), [0, 2, 3])]:
        assert [y.tolist() for y in run(session, 3, x=x)] == [[-n for n in x], [places]]


def test_another_thread_terminates_a_loop(session):
    options = fusewright.RunOptions()
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(fusewright.CancelledError):
        run(session, FOR_EVER, options)
    assert run(session, 2)[0].tolist() == [0, 2, 3]


def test_ctrl_c_stops_a_loop(session):
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            run(session, FOR_EVER)
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)
    assert run(session, 2)[0].tolist() == [0, 2, 3]
