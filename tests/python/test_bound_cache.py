"""A cache of keys and values may be one buffer for both its past and its present."""

import numpy as np
import onnx
import onnx.parser
import pytest

import fusewright

GROUPED = """
<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
step (float[1, n, 32] q, float[1, n, 16] k, float[1, n, 16] v, float[1, 2, room, 8] past_k,
      float[1, 2, room, 8] past_v, int32[1] last, int32 total) => (y, present_k, present_v) {
  y, present_k, present_v = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2> (
      q, k, v, past_k, past_v, last, total)
}"""
SHIFTED = """
<ir_version: 10, opset_import: ["" : 21]>
shift (float[3] x) => (y) <int64[3, 1] places = {1, 2, 0}> { y = ScatterND (x, places, x) }"""


def open_text(text):
    return fusewright.Session(onnx.parser.parse_model(text).SerializeToString())


def test_tokens_written_in_place_give_what_a_growing_cache_does():
    session, random = open_text(GROUPED), np.random.default_rng(0)
    buffers = {name: np.full((1, 2, 40, 8), np.nan, np.float32) for name in ("past_k", "past_v")}
    grown = {name: np.zeros((1, 2, 0, 8), np.float32) for name in buffers}
    total = 0
    for count in 5, 1, 1, 1:
        total += count
        feeds = {
            name: random.standard_normal((1, count, width), np.float32)
            for name, width in (("q", 32), ("k", 16), ("v", 16))
        }
        feeds |= {"last": np.array([total - 1], np.int32), "total": np.array(total, np.int32)}
        wanted, grown["past_k"], grown["past_v"] = session.run(None, feeds | grown)
        outputs = {"present_k": buffers["past_k"], "present_v": buffers["past_v"]}
        (y,) = session.run(["y"], feeds | buffers, outputs=outputs)
        np.testing.assert_allclose(y, wanted, atol=1e-5)
        for name, buffer in buffers.items():
            np.testing.assert_array_equal(buffer[:, :, :total], grown[name])
            assert np.isnan(buffer[:, :, total:]).all()


def test_an_input_that_others_read_is_not_written_in_place():
    session, x = open_text(SHIFTED), np.array([1, 2, 3], np.float32)
    with pytest.raises(fusewright.InputError, match="shares memory"):
        session.run(None, {"x": x}, outputs={"y": x})
    binding, state = session.io_binding(), fusewright.OrtValue.ortvalue_from_numpy(x)
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(x, [3, 1, 2])
