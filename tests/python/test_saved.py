"""Saved programs, beside ONNX Runtime and beside the sessions that they were saved from."""

import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from test_control_flow import model_of, normal

import fusewright
from fusewright import InputError, Session

DENSE = model_of(
    """(float[rows,64] x) => (float[rows,48] y) {
        product = MatMul(x, w) bent = Sin(product) y = Softmax(bent) }""",
    w=normal(64, 48),
)


def saved(model, path, options=None, **choices):
    Session(model, options=options).save(path, **choices)
    return Session(path)


def compare(session, model, calls):
    peer = onnxruntime.InferenceSession(model)
    for call in calls:
        feeds = {port.name: np.asarray(x) for port, x in zip(peer.get_inputs(), call, strict=True)}
        for got, wanted in zip(session.run(None, feeds), peer.run(None, feeds), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, strict=True)
    assert session.compilations == 0


@pytest.fixture(scope="module", name="dense")
def dense_fixture(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "dense.fwp"
    Session(DENSE, options={"extents.rows": [0, 300]}).save(path)
    return path


def test_it_serves_its_whole_range_and_names_it_beyond(dense):
    session = Session(dense)
    assert session.get_inputs() == Session(DENSE).get_inputs()
    compare(session, DENSE, [(normal(rows, 64),) for rows in (0, 1, 2, 3, 17, 299, 300)])
    with pytest.raises(InputError, match="rows = 301, outside the range of 0 to 300"):
        session.run(None, {"x": normal(301, 64)})
    with pytest.raises(InputError, match="input 'x' has the wrong shape"):
        session.run(None, {"x": normal(3, 5)})
    with pytest.raises(InputError, match="has no graph"):
        session.explain()
    compare(Session(dense.read_bytes()), DENSE, [(normal(5, 64),)])


def test_extents_that_the_model_ties_together_need_no_range(tmp_path):
    model = model_of(
        """(float[past,4] old, float[count,4] new, float[total,4] scale) => (float[total,4] y) {
            all = Concat<axis = 0>(old, new) y = Mul(all, scale) }"""
    )
    sizes = itertools.product((0, 1, 2, 700), (1, 2, 90))
    calls = [(normal(past, 4), normal(count, 4), normal(past + count, 4)) for past, count in sizes]
    session = saved(model, tmp_path / "cache.fwp")
    compare(session, model, calls)
    with pytest.raises(InputError, match=r"no program of .* serves old: float32\[5, 4\]"):
        session.run(None, {"old": normal(5, 4), "new": normal(5, 4), "scale": normal(7, 4)})


def test_one_name_on_two_axes_may_have_two_sizes(tmp_path):
    model = model_of(
        """(float[n] new, float[1,n] old) => (float[?] y) <int64[1] first = {0}> {
            flat = Squeeze(old, first) y = Concat<axis = 0>(flat, new) }"""
    )
    calls = [(normal(5), normal(1, size)) for size in (0, 1, 5)]
    compare(saved(model, tmp_path / "names.fwp"), model, calls)


def test_regimes_of_a_remainder_and_a_flag(tmp_path):
    model = model_of(
        """(float[1,2,n] x, bool flag) => (float[1,2,?] y) {
            pooled = MaxPool<kernel_shape = [2], strides = [2], auto_pad = "SAME_UPPER">(x)
            y = If(flag) <then_branch = a () => (float[1,2,?] p) { p = Neg(pooled) },
                          else_branch = b () => (float[1,2,?] q) { q = Identity(x) }> }"""
    )
    calls = [(normal(1, 2, n), flag) for n in (*range(1, 9), 100, 101) for flag in (False, True)]
    compare(saved(model, tmp_path / "flag.fwp"), model, calls)


def test_sizes_from_data_and_a_branch_that_no_trial_takes(tmp_path):
    model = model_of(
        """(float[n] x) => (float[?] y) <float limit = {-5}, float large = {1000}> {
            mask = Greater(x, limit) found = NonZero(mask) at = Transpose(found)
            picked = GatherND(x, at) sum = ReduceSum<keepdims = 0>(picked) far = Greater(sum, large)
            y = If(far) <then_branch = a () => (float[?] p) { p = Sqrt(picked) },
                         else_branch = b () => (float[?] q) { q = Neg(picked) }> }"""
    )
    calls = [[-9], [-9, -9, -9], [3], [-9, 3, -9], [2000], [2000, -9], [2000, 4, 9], normal(70)]
    compare(saved(model, tmp_path / "mask.fwp"), model, [(np.float32(x),) for x in calls])


def test_a_loop_and_a_host_function(tmp_path):
    model = model_of(
        """(float[3,3] x, int64 trips) => (float y) <bool yes = {1}> {
            last = Loop(trips, yes, x) <body = g (int64 i, bool c, float[3,3] v)
                => (bool d, float[3,3] w) { d = Identity(c) w = Tanh(v) }>
            size = Det(last) y = Abs(size) }"""
    )
    compare(saved(model, tmp_path / "loop.fwp"), model, [(normal(3, 3), n) for n in (0, 1, 20)])


@fusewright.register_pass("bake_rows")
def bake_rows(graph, context):
    int(graph.inputs[0].shape[0])


def test_a_pin_is_named_unless_the_range_is_narrow(tmp_path):
    def baking(options):
        return fusewright.Pipeline.parse("{backend: cpu, passes: [bake_rows]}", options)

    model = model_of("(float[rows] x) => (float[rows] y) { y = Neg(x) }")
    path = tmp_path / "baked.fwp"
    with pytest.raises(InputError, match="pass 'bake_rows' pinned rows == "):
        Session(model, baking({})).save(path)
    assert not list(tmp_path.iterdir())
    assert Session(model, baking({"extents.rows": [1, 5]})).save(path) == 5
    compare(Session(path), model, [(normal(rows),) for rows in range(1, 6)])
    with pytest.warns(Warning, match="only what the examples have for rows = 900"):
        Session(model, baking({})).save(path, examples=[{"x": normal(900)}])
    compare(Session(path), model, [(normal(900),)])


def test_the_first_instruction_set_that_fits_is_run(tmp_path):
    one_size = {"extents.rows": [1, 1]}
    session = saved(DENSE, tmp_path / "both.fwp", one_size, isa=["neon", "sse2"])
    compare(session, DENSE, [(normal(1, 64),)])
    with pytest.raises(InputError, match="its code is for aarch64, and this processor is x86_64"):
        saved(DENSE, tmp_path / "arm.fwp", one_size, isa="neon")


def test_what_cannot_be_saved_is_refused(tmp_path, dense):
    with pytest.raises(fusewright.Error, match="backend 'reference' cannot save"):
        Session(DENSE, fusewright.Pipeline.parse("backend: reference")).save(tmp_path / "a.fwp")
    with pytest.raises(InputError, match="saved program already"):
        Session(dense).save(tmp_path / "a.fwp")
    assert not list(tmp_path.iterdir())


def test_damage_anywhere_is_named_or_harmless(tmp_path, dense):
    whole, path, x = dense.read_bytes(), tmp_path / "damaged.fwp", {"x": normal(4, 64)}
    (wanted,) = Session(dense).run(None, x)
    causes = set()
    for at in [*range(0, len(whole), len(whole) // 50), 9, len(whole) - 30, len(whole) - 1]:
        path.write_bytes(whole[:at])
        with pytest.raises(InputError, match=r"is cut short|is empty"):
            Session(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        try:
            np.testing.assert_array_equal(Session(path).run(None, x)[0], wanted)
        except InputError as error:
            causes.add(re.search("its start|version|the weights|its code|its end", str(error))[0])
    assert len(causes) == 5


def test_a_save_that_is_killed_leaves_the_old_file(tmp_path, dense, python):
    path, source = tmp_path / "model.fwp", tmp_path / "model.onnx"
    path.write_bytes(dense.read_bytes())
    source.write_bytes(DENSE)
    script = f"""
        import resource, signal, fusewright
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        options = {{"cache_directory": None, "extents.rows": [1, 1]}}
        fusewright.Session({str(source)!r}, options=options).save({str(path)!r})"""
    python(script=script, status=-25)
    assert path.read_bytes() == dense.read_bytes()


def test_weights_are_mapped_and_no_compiler_is_loaded(dense, python):
    script = f"""
        import fusewright, numpy as np
        session = fusewright.Session({str(dense)!r})
        session.run(None, {{"x": np.ones((5, 64), np.float32)}})
        print(open("/proc/self/maps").read())"""
    mapped = python(script=script).stdout
    assert str(dense) in mapped
    assert not re.search("LLVM|compiler.so|protobuf", mapped)


def test_the_command_compiles_and_runs(tmp_path):
    def command(*words):
        done = subprocess.run(
            [sys.executable, "-m", "fusewright", *map(str, words)], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    (tmp_path / "dense.onnx").write_bytes(DENSE)
    np.save(tmp_path / "x.npy", normal(6, 64))
    output = tmp_path / "dense.fwp"
    made = command("compile", tmp_path / "dense.onnx", "-o", output, "--extent", "rows=1,8")
    assert "2 programs" in made
    assert "a saved program" in command("run", output, "--inputs", tmp_path, "--outputs", tmp_path)
    wanted = Session(DENSE).run(None, {"x": np.load(tmp_path / "x.npy")})[0]
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), wanted, rtol=1e-5)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="its code is for x86-64")
def test_a_file_of_format_1_still_runs():
    session = Session(Path(__file__).parents[1] / "cases/stored/saved_1.fwp")
    weights = np.arange(16, dtype=np.float32).reshape(4, 4) / 8 + np.eye(4, dtype=np.float32)
    for rows in 1, 2, 9:
        x = normal(rows, 4)
        picked, largest, size = session.run(None, {"x": x})
        bent = np.sin(x @ weights)
        np.testing.assert_allclose(picked, -bent[bent > 0], atol=1e-5)
        np.testing.assert_allclose(largest, -np.sort(-bent)[:, :2], atol=1e-5)
        np.testing.assert_allclose(size, np.linalg.det(weights + x.max()), rtol=1e-3, atol=1e-4)
