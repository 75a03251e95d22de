"""The cache of whole programs: a second session compiles nothing, and is never stale."""

import os
import shutil

import numpy as np
import onnx
import pytest
from test_control_flow import model_of, normal

import fusewright
from fusewright import Pipeline, Session

X = normal(5, 256)
W = normal(256, 2048)


def product(weights):
    return model_of("(float[n,256] x) => (float[n,?] y) { y = MatMul(x, w) }", w=weights)


@pytest.fixture(autouse=True, name="cache")
def cache_fixture(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("FUSEWRIGHT_CACHE_MIB", "5")
    return tmp_path / "cache/programs"


def hits(model, weights=W, x=X, **arguments):
    session = Session(model, **arguments)
    np.testing.assert_allclose(session.run(None, {"x": x})[0], x @ weights, atol=1e-3)
    assert session.compilations == 1
    return session.cache_hits


def bytes_in(folder):
    return sum(file.stat().st_size for file in folder.glob("*/*"))


def test_programs_share_their_weights_and_keep_their_guards(cache):
    model = product(W)
    assert [hits(model, x=x) for x in (X, X[:3], X[:1], X[:1])] == [0, 1, 0, 1]
    assert W.nbytes < bytes_in(cache) < 1.1 * W.nbytes
    ranged = [Session(model, options={"extents.n": [1, 9]}) for _ in range(2)]
    for session in ranged:
        session.run(None, {"x": X})
    assert ranged[1].cache_hits == 1
    assert str(ranged[0].guards()) == str(ranged[1].guards()) != "[[]]"


def test_a_session_may_mix_cached_and_new_programs():
    model = product(W)
    hits(model)
    session = Session(model)
    for x in X, X[:1], X, X[:1]:
        np.testing.assert_allclose(session.run(None, {"x": x})[0], x @ W, atol=1e-3)
    assert (session.compilations, session.cache_hits) == (2, 1)


@pytest.mark.parametrize("external", [False, True])
def test_a_changed_weight_is_seen_whatever_the_files_times(tmp_path, external):
    path, data = tmp_path / "model.onnx", tmp_path / "weights"
    onnx.save(
        onnx.load_from_string(product(W)), path, save_as_external_data=external, location=data.name
    )
    assert [hits(path), hits(path)] == [0, 1]
    changed, holder = W.copy(), data if external else path
    changed[100, 100] += 1
    before = holder.stat()
    holder.write_bytes(holder.read_bytes().replace(W.tobytes(), changed.tobytes()))
    os.utime(holder, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [hits(path, changed), hits(path, changed)] == [0, 1]


def test_options_and_files_of_rules_are_in_the_key(tmp_path):
    model, rules = model_of("(float[2] x) => (float[2] y) { y = Neg(x) }"), tmp_path / "my.rules"
    yaml = f"{{backend: cpu, passes: [{{rewrite: {{files: ['{rules}']}}}}]}}"

    def run(**options):
        session = Session(model, Pipeline.parse(yaml, options))
        return session.run(None, {"x": np.float32([-3, 4])})[0].tolist(), session.cache_hits

    rules.write_text("rule a: Neg(x) -> Abs(x)")
    assert [run(), run(), run(fast_math=True)] == [([3, 4], 0), ([3, 4], 1), ([3, 4], 0)]
    rules.write_text("rule a: Neg(x) -> x")
    assert run() == ([-3, 4], 0)


def test_a_changed_plugin_is_in_the_key(tmp_path, python):
    plugin, path = tmp_path / "plugin.so", tmp_path / "model.onnx"
    path.write_bytes(product(W))
    script = f"""
        import fusewright, numpy as np
        yaml = "{{backend: cpu, plugins: ['{plugin}'], passes: [cluster]}}"
        session = fusewright.Session({str(path)!r}, fusewright.Pipeline.parse(yaml))
        session.run(None, {{"x": np.ones((1, 256), np.float32)}})
        print(session.cache_hits)"""
    shutil.copy(fusewright.get_prefix() / "lib/fusewright/libfusewright_cluster.so", plugin)
    assert [python(script=script).stdout for _ in range(2)] == ["0\n", "1\n"]
    plugin.write_bytes(plugin.read_bytes() + b"\0")
    assert python(script=script).stdout == "0\n"


def test_undeclared_plugins_and_dumps_bypass_it(tmp_path, cache):
    @fusewright.register_pass("do_nothing")
    def do_nothing(graph, context):
        pass

    @fusewright.register_recipe("local.Twice")
    def twice(graph, x):
        return x + x

    hits(product(W), pipeline=Pipeline.parse("{backend: cpu, passes: [do_nothing]}"))
    hits(product(W), options={"backend.dump_directory": str(tmp_path)})
    doubling = model_of("(float[n,256] x) => (float[n,256] y) { y = local.Twice(x) }")
    hits(doubling, 2 * np.eye(256, dtype=np.float32))
    assert bytes_in(cache) == 0


@pytest.mark.parametrize("damage", ["cut", "weight", "code"])
def test_a_damaged_entry_is_a_miss_and_is_replaced(cache, damage):
    model = product(W)
    hits(model)
    (entry,) = cache.glob("*/*")
    whole, at = entry.read_bytes(), {"cut": 0, "weight": 5000, "code": -500}[damage]
    entry.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] if at else whole[:9000])
    (entry.parent / ".fusewright-1-0.tmp").write_bytes(b"what a killed writer left")
    assert [hits(model), hits(model)] == [0, 1]
    assert len(list(cache.glob("*/*"))) == 1


def test_it_drops_what_was_used_longest_ago(cache, monkeypatch):
    a, b, c = ((product(W + step), W + step) for step in range(3))
    assert [hits(*each) for each in (a, b, a, c, a, b)] == [0, 0, 1, 0, 1, 0]
    assert bytes_in(cache) <= 5 << 20
    monkeypatch.setenv("FUSEWRIGHT_CACHE_MIB", "0")
    assert hits(*b) == 0


def test_a_large_entry_waits_until_its_session_goes(cache, monkeypatch):
    monkeypatch.setenv("FUSEWRIGHT_CACHE_MIB", "100")
    weights = np.tile(W, 17)
    model = product(weights)
    session = Session(model)
    for x in X, X[:1]:
        session.run(None, {"x": x})
    assert bytes_in(cache) == 0
    del session
    assert weights.nbytes < bytes_in(cache) < 1.1 * weights.nbytes
    assert [hits(model, weights, x) for x in (X, X[:1])] == [1, 1]


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    assert [hits(product(W)), hits(product(W))] == [0, 0]
