"""ONNX's less usual operators beside ONNX Runtime and NumPy, in sessions whose shapes change."""

import zlib

import numpy as np
import onnxruntime
import pytest
from onnx_nodes import node_model, run

import fusewright

RANDOM = np.random.default_rng(0)
FIRST, *LATER = 13, 11, 14


def normal(*shape, scale=1):
    return (RANDOM.normal(size=shape) * scale).astype(np.float32)


def integers(end, *shape, dtype=np.int64):
    return RANDOM.integers(end, size=shape).astype(dtype)


def check(op, opset, inputs_of, expected_of=None, outputs=1, *, programs=1, atol=1e-4, **options):
    """`inputs_of(n)` has free extents n and 2 n. ONNX Runtime is the judge unless one is given."""
    model = node_model(op, opset, inputs_of(FIRST), outputs, free=(FIRST, 2 * FIRST), **options)
    session = fusewright.Session(model)
    for n in FIRST, *LATER:
        inputs = inputs_of(n)
        expected = (
            expected_of(*inputs)
            if expected_of
            else run(onnxruntime.InferenceSession(model), inputs)
        )
        for got, wanted in zip(run(session, inputs), expected, strict=True):
            assert got.shape == wanted.shape
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=atol)
    assert session.compilations <= programs


def once(op, opset, inputs, outputs=1, **options):
    return run(fusewright.Session(node_model(op, opset, inputs, outputs, **options)), inputs)


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize("pads", [(2, 3, 1, 4), (0, 0, 0, 1), (1, 10, 0, 0), (0, 30, 0, 2)])
def test_pads_that_repeat_the_data(mode, pads):
    check(
        "Pad",
        19,
        lambda n: [normal(n, n), np.array(pads)],
        lambda x, _: [np.pad(x, np.reshape(pads, (2, 2)).T, mode)],
        mode=mode,
    )


@pytest.mark.parametrize(
    ("mode", "padding", "corners"),
    [
        ("linear", "zeros", 0),
        ("linear", "border", 1),
        ("linear", "reflection", 0),
        ("nearest", "reflection", 1),
        ("cubic", "zeros", 1),
    ],
)
def test_grid_sample(mode, padding, corners):
    def inputs(n):
        return normal(2, 3, n, 2 * n), normal(2, n, 5, 2, scale=1.5)

    check("GridSample", 20, inputs, mode=mode, padding_mode=padding, align_corners=corners)


def test_grid_sample_takes_positions_that_are_not_finite_and_axes_of_one_pixel():
    image = np.array([[[[np.inf, 2, 3]]]], np.float32)
    grid = np.array([[[[np.inf, 0], [-9, 0], [np.nan, 0], [1, 7]]]], np.float32)

    def sampled(**options):
        return once("GridSample", 20, [image, grid], align_corners=1, **options)[0].ravel()

    assert sampled().tolist() == [0, 0, 0, 3]
    assert sampled(padding_mode="border")[0] == 3
    assert sampled(padding_mode="reflection", mode="nearest")[3] == 3


def test_affine_grid():
    def inputs(n):
        return normal(2, 3, 4), np.array([2, 1, 3, n, 2 * n])

    check("AffineGrid", 20, inputs)


def test_deformable_convolution_without_fractions_is_a_shifted_convolution():
    options = {"group": 2, "strides": [1, 2], "dilations": [2, 1], "pads": [2, 1, 2, 0]}

    def inputs(n):
        offsets = np.zeros((2, 24, n, 3), np.float32)
        offsets[:, 1::2] = 1
        x = normal(2, 4, n, 6)
        x[..., 0] = 0
        return x, normal(6, 2, 3, 2), offsets, normal(6), np.full((2, 12, n, 3), 2, np.float32)

    def expected(x, weights, _offsets, bias, _mask):
        operands = [2 * np.roll(x, -1, 3), weights, bias]
        return run(
            onnxruntime.InferenceSession(node_model("Conv", 19, operands, **options)), operands
        )

    check("DeformConv", 19, inputs, expected, offset_group=2, **options)


def boxes(count):
    corners = np.sort(normal(count, 2, 2, scale=15) + 12, axis=1)
    return corners.reshape(count, 4)


@pytest.mark.parametrize(
    ("opset", "mode", "samples"), [(16, "avg", 0), (10, "avg", 2), (16, "max", 0)]
)
def test_roi_align(opset, mode, samples):
    def inputs(n):
        return normal(2, 3, n, 9), boxes(2 * n), integers(2, 2 * n)

    size = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5}
    check("RoiAlign", opset, inputs, mode=mode, sampling_ratio=samples, **size)


def test_roi_align_is_quick_on_a_vast_box_and_refuses_a_missing_image():
    image, vast = normal(1, 1, 4, 4), np.array([[-1e15, -1e15, 1e15, 1e15]], np.float32)
    assert abs(once("RoiAlign", 16, [image, vast, np.array([0])])[0].item()) < 1e-20
    with pytest.raises(fusewright.InputError, match="image 1 of a batch of 1"):
        once("RoiAlign", 16, [image, vast, np.array([1])])


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [7, 5], "pads": [3, 1, 2, 4]},
        {"kernel_shape": [5, 9], "strides": [2, 1], "dilations": [2, 1], "ceil_mode": 1},
    ],
)
def test_wide_windows_are_pooled_axis_by_axis(op, window):
    check(op, 22, lambda n: [normal(2, 3, n, 2 * n)], programs=2, **window)


@pytest.mark.parametrize("pads", [[6, 6, 6, 6], [12, 1, 0, 12], [0, 9, 11, 4]])
def test_taps_that_meet_only_padding_change_nothing(pads):
    inputs = [normal(1, 3, 5, 6), normal(4, 3, 3, 3)]
    model = node_model("Conv", 22, inputs, fixed=[1], pads=pads, dilations=[6, 6], strides=[1, 2])
    (got,), (wanted,) = (
        run(opener(model), inputs) for opener in (fusewright.Session, onnxruntime.InferenceSession)
    )
    np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_max_roi_pool():
    def inputs(n):
        return normal(2, 3, n, 9), np.hstack([integers(2, n, 1, dtype=np.float32), boxes(n)])

    check("MaxRoiPool", 19, inputs, pooled_shape=[3, 2], spatial_scale=0.5)


def test_col2im():
    def inputs(n):
        return normal(2, 12, 2 * n), np.array([n, 5]), np.array([3, 2])

    check("Col2Im", 18, inputs, fixed=[2], pads=[1, 0, 1, 1], strides=[1, 2], dilations=[1, 2])


def test_max_unpool():
    def inputs(n):
        return normal(1, 2, n), RANDOM.permutation(4 * n)[: 2 * n].reshape(1, 2, n)

    check("MaxUnpool", 11, inputs, kernel_shape=[2], strides=[2])


def test_det():
    def inputs(n):
        matrices = normal(n, 5, 5)
        matrices[0, 0, 0] = matrices[1, :, 2] = 0
        return (matrices,)

    check("Det", 11, inputs, lambda x: [np.linalg.det(x)])


def as_pairs(numbers):
    return np.stack([numbers.real, numbers.imag], -1)


# By one matrix, by two and three factors, a prime, and a product with a large prime.
@pytest.mark.parametrize("length", [7, 400, 8192, 101, 6 * 127])
def test_dft_of_any_length(length):
    def expected(x):
        return [as_pairs(np.fft.fft(x[..., 0] + 1j * x[..., 1].astype(np.float64)))]

    check(
        "DFT", 20, lambda n: [normal(n, length, 2)], expected, atol=1e-5 * length**0.5, programs=2
    )


def test_dft_of_a_free_length():
    def spectrum(x):
        return [as_pairs(np.fft.rfft(x[..., 0], axis=1))]

    def signal(x, length):
        return [np.fft.irfft(x[..., 0] + 1j * x[..., 1], length)[..., None]]

    check("DFT", 17, lambda n: [normal(2, n, 3, 1)], spectrum, onesided=1)
    for length in 9, 40:
        check(
            "DFT",
            20,
            lambda n, length=length: [normal(2, n, 2), np.array(length)],
            signal,
            fixed=[1],
            onesided=1,
            inverse=1,
        )


def test_stft():
    def inputs(n):
        return normal(n, 1000, 1), np.array(160), np.hanning(400).astype(np.float32)

    def expected(x, step, window):
        frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 400, 1)[:, ::step]
        return [as_pairs(np.fft.rfft(frames * window))]

    check("STFT", 17, inputs, expected, fixed=[1, 2])


def test_reverse_sequence():
    check("ReverseSequence", 10, lambda n: [normal(n, 2 * n, 3), 1 + integers(n, 2 * n)])


def test_quantised_products_by_channel():
    def codes(*shape):
        return integers(256, *shape, dtype=np.uint8)

    def steps(*shape):
        return (2.0 ** -integers(3, *shape) / 64).astype(np.float32)

    result = np.array(0.25, np.float32), np.array(127, np.uint8)

    def image(n):
        first = codes(1, 4, n, 5), np.array(0.5, np.float32), np.array(120, np.uint8)
        weights = codes(6, 2, 3, 3), steps(6) / 8, np.full(6, 125, np.uint8)
        return *first, *weights, *result, integers(9000, 6, dtype=np.int32)

    def matrices(n):
        first = codes(2, n, 7), np.array(0.5, np.float32), np.array(120, np.uint8)
        return *first, codes(7, 5), steps(5) / 8, 120 + integers(9, 5, dtype=np.uint8), *result

    check("QLinearConv", 10, image, group=2, pads=[1, 1, 1, 1])
    check("QLinearMatMul", 10, matrices)


@pytest.mark.parametrize("groups", [3, 40])
def test_grouped_matmul(groups):
    def inputs(n):
        return normal(n, 5), normal(groups, 4, 5), integers(groups, n, 2), normal(groups, 4)

    def expected(x, weights, chosen, bias):
        return [np.einsum("mk,msnk->msn", x, weights[chosen]) + bias[chosen]]

    check("GroupedMatMul", 29, inputs, expected, transB=1)


def test_causal_convolution():
    def expected(x, weights, _bias, past):
        history = np.concatenate([past, x], 2)
        y = sum(weights[:, :, j] * history[..., 2 * j : 2 * j + x.shape[2]] for j in range(3))
        return y, history[..., -4:]

    def inputs(n):
        return normal(2, 5, n), normal(5, 1, 3), None, normal(2, 5, 4)

    check("CausalConvWithState", 29, inputs, expected, 2, dilation=2)


def test_linear_attention():
    def inputs(n):
        keys, decay = normal(1, n, 4, scale=0.4), -abs(normal(1, n, 4))
        return (
            normal(1, n, 8),
            keys,
            normal(1, n, 3),
            normal(1, 1, 4, 3),
            decay,
            abs(normal(1, n, 1)),
        )

    def expected(queries, keys, values, past, decay, rates):
        state, rows = past[0, 0], []
        for q, k, v, fading, rate in zip(
            queries[0], keys[0], values[0], decay[0], rates[0], strict=True
        ):
            state = state * np.exp(fading)[:, None]
            state = state + np.outer(k, rate * (v - k @ state))
            rows.append((q.reshape(2, 4) @ state / 2).ravel())
        return np.array([rows]), state[None, None]

    check("LinearAttention", 29, inputs, expected, 2, q_num_heads=2, kv_num_heads=1)


def test_log_cum_sum_exp_is_stable():
    def expected(x):
        return [np.logaddexp.accumulate(x, 0)]

    check("LogCumSumExp", 29, lambda n: [normal(n, 3, scale=500)], expected)


@pytest.mark.parametrize(
    ("digits", "radix", "word"),
    [({"bits": 5}, 32, np.uint32), ({"radix": 7, "group_size": 22}, 7, np.uint8)],
)
def test_pack_and_unpack(digits, radix, word):
    size = digits.get("group_size", 1)
    width, word_bytes = (radix**size - 1).bit_length(), np.dtype(word).itemsize
    codes = integers(radix, 51, dtype=np.uint8)
    stream = sum(
        int(code) * radix ** (i % size) << (i // size * width) for i, code in enumerate(codes)
    )
    count = -(-(-(-len(codes) // size) * width) // (8 * word_bytes))
    words = np.frombuffer(stream.to_bytes(count * word_bytes, "little"), word)
    stored = {np.uint8: 2, np.uint32: 12}[word]
    assert once("Pack", 29, [codes], output_type=stored, **digits)[0].tolist() == words.tolist()
    assert once("Unpack", 29, [words, np.array(51)], **digits)[0].tolist() == codes.tolist()


# Each format's elements and bytes, and the checksum of what ONNX 1.24's reference decodes.
BLOCK_FORMATS = [
    ("iq4_nl", 32, 18, 0x3EE2CFC4),
    ("iq4_xs", 256, 136, 0x842059A5),
    ("mxfp4", 32, 17, 0xF5F129AF),
    ("nvfp4", 64, 36, 0x88B05C0B),
    ("q1_0", 128, 18, 0x6218F084),
    ("q2_0", 64, 18, 0x62EB459D),
    ("q2_k", 256, 84, 0x479935DE),
    ("q3_k", 256, 110, 0x2ADD6920),
    ("q4_0", 32, 18, 0x8113622F),
    ("q4_1", 32, 20, 0x7C13A582),
    ("q4_k", 256, 144, 0xC2A76433),
    ("q5_0", 32, 22, 0xED1FCBAE),
    ("q5_1", 32, 24, 0xD4D099C3),
    ("q5_k", 256, 176, 0x499CBF23),
    ("q6_k", 256, 210, 0x6474994C),
    ("q8_0", 32, 34, 0x6CE9C7FC),
    ("q8_1", 32, 36, 0xF240C9B3),
    ("q8_k", 256, 292, 0x00BC7B28),
    ("tq1_0", 256, 54, 0x68EE6BBA),
    ("tq2_0", 256, 66, 0xE87C5580),
]


@pytest.mark.parametrize(("name", "elements", "size", "checksum"), BLOCK_FORMATS)
def test_dequantize_packed(name, elements, size, checksum):
    packed = (np.arange(3 * size) ** 3 * 37 // 11 % 251).astype(np.uint8)
    packed[packed % 128 >= 124] = 60  # No scale is infinite.
    model = node_model("DequantizePacked", 29, [packed], format=f"gguf:{name}", shape=[3, elements])
    (decoded,) = run(fusewright.Session(model, pipeline="reference"), [packed])
    assert zlib.crc32((decoded + np.float32(0)).tobytes()) == checksum
