"""The module among other libraries, threads, forks and signals. Each has a process of its own."""

import textwrap

import pytest

SETUP = """
import os, signal, sys, threading, time
import numpy as np
import fusewright

def product(size=256):
    graph = fusewright.Graph()
    x = graph.add_input("x", "float32", (size, size))
    graph.add_output("y", graph.add("MatMul", x, x))
    return graph

session = fusewright.Session(product(), options={"threads": 2})

def work():
    assert (session.run(None, {"x": np.ones((256, 256), "f")})[0] == 256).all()
"""

PEERS = {
    "torch": """
        import torch
        assert torch.ones(600, 600).exp().log().round().sum() == 360000
    """,
    "jax": """
        import jax
        ones = jax.jit(lambda x: x + 1)(jax.numpy.zeros((256, 256)))
    """,
    "onnxruntime": """
        import onnx.checker, onnx.parser, onnxruntime
        model = onnx.parser.parse_model(
            '<ir_version: 10, opset_import: ["": 18]> g (float[1] x) => (float[1] y) {y = Neg(x)}')
        onnx.checker.check_model(model)
        peer = onnxruntime.InferenceSession(model.SerializeToString())
        assert peer.run(None, {"x": [2.0]})[0] == -2
    """,
}
TOGETHER = {
    "torch": """
        runtimes = {line.split()[-1] for line in open("/proc/self/maps") if "libgomp" in line}
        assert len(runtimes) == 1, runtimes
        torch.set_num_threads(3)
        fusewright.register_pass("cores")(lambda graph, context: print(context.target.cores))
        fusewright.Pipeline.parse("{backend: cpu, passes: [cores]}").apply(product())
    """,
    "jax": 'print(int(session.run(None, {"x": ones})[0][0, 0]) - 253)',
    "onnxruntime": 'print(int(fusewright.Session(model).run(None, {"x": [-3.0]})[0][0]))',
}


@pytest.fixture
def script(python):
    return lambda *parts: python(script="\n".join(map(textwrap.dedent, parts)))


@pytest.mark.parametrize("peer_first", [True, False])
@pytest.mark.parametrize("peer", PEERS)
def test_it_works_beside_a_peer(script, need, monkeypatch, peer, peer_first):
    need(peer)
    monkeypatch.setenv("FUSEWRIGHT_CACHE_DIR", "")  # So that LLVM compiles.
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    ours = SETUP + "work()"
    order = (PEERS[peer], ours) if peer_first else (ours, PEERS[peer])
    assert script(*order, "work()", TOGETHER[peer]).stdout == "3\n"


def test_importing_brings_in_no_framework(script):
    loaded = script(SETUP, "work(); print(*sys.modules)").stdout.split()
    assert not {"torch", "jax", "onnx", "onnxruntime", "ml_dtypes"} & set(loaded)


def test_a_run_releases_the_gil(script):
    # With this interval, the other thread runs only when this one lets go of the GIL.
    script(
        SETUP,
        """
        feeds = {"x": np.ones((256, 256), "f")}
        session.run(None, feeds)
        sys.setswitchinterval(1000)
        gate, passed = threading.Lock(), []
        gate.acquire()
        threading.Thread(target=lambda: passed.append(gate.acquire())).start()
        gate.release()
        assert any(session.run(None, feeds) and passed for _ in range(10000))
        """,
    )


BUSY_DAEMONS = """
    fusewright.register_pass("nap")(lambda graph, context: time.sleep(0.01))
    napping = fusewright.Pipeline.parse("{backend: cpu, passes: [nap]}", {"cache_directory": None})

    def forever(job):
        while True:
            job()

    for job in work, lambda: napping.compile(product(8)), lambda: napping.apply(product(8)):
        threading.Thread(target=forever, args=[job], daemon=True).start()
    work()
    time.sleep(0.1)
"""


def test_a_forked_child_runs_and_compiles(script):
    script(
        SETUP,
        BUSY_DAEMONS,
        """
        for size in range(3):
            if (child := os.fork()) == 0:
                signal.alarm(300)
                work()
                napping.compile(product(9 + size))
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
            work()
        """,
    )


def test_the_interpreter_may_end_while_daemon_threads_work(script):
    for _ in range(3):
        assert script(SETUP, BUSY_DAEMONS).stderr == ""


def test_a_finalizer_may_compile_while_the_interpreter_ends(script):
    last_words = """
        class Late:
            def __del__(self, pipeline=fusewright.Pipeline(), graph=product(8), write=os.write):
                write(1, b"%d" % pipeline.compile(graph).report()["kernels"])

        late = Late()
    """
    assert script(SETUP, last_words).stdout == "1"


def test_ctrl_c_stops_a_compilation_between_passes(script):
    script(
        SETUP,
        """
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        calls = {}  # A built-in method, unlike Python code, would run with the signal pending.
        fusewright._native.add_pass("last", "", calls.setdefault, [], [], [], "")
        pipeline = fusewright.Pipeline.parse(f"{{backend: cpu, passes: [{'cse, ' * 999}last]}}")
        graph = fusewright.Graph()
        value = graph.add_input("x", "float32", (4,))
        for _ in range(20000):
            value = -value
        graph.add_output("y", value)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            pipeline.compile(graph)
        except KeyboardInterrupt:
            sys.exit(len(calls))
        sys.exit("it was not interrupted")
        """,
    )
