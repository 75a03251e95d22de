"""ONNX Runtime's operators on 8-bit tensors, and on weights of a few bits."""

import ml_dtypes
import numpy as np
import pytest
from runtime_nodes import RANDOM, check, codes, f32, i32, normal, once, softmax

import fusewright

# Scales and zero points: of two operands, and of a result.
A, B, Y = [(f32(s), np.array(z, np.uint8)) for s, z in [(0.03, 120), (0.02, 101), (0.05, 131)]]
# A result is within half a step of the formula, and where it is all but a tie, one of the peer's.
STEPS = {"atol": 0.501, "peer_atol": 1}


def real(x, scale, zero):
    return (x - np.asarray(zero, float)) * scale


def steps(y, scale, zero):
    return np.clip(y / scale + float(zero), 0, 255)


@pytest.mark.parametrize(("op", "formula"), [("QLinearAdd", np.add), ("QLinearMul", np.multiply)])
def test_arithmetic(op, formula):
    check(
        op,
        lambda n: (codes(np.uint8, n, 8), *A, codes(np.uint8, 8), *B, *Y),
        lambda *x: steps(formula(real(*x[:3]), real(*x[3:6])), *x[6:]),
        **STEPS,
    )


def pooled(x):
    return np.lib.stride_tricks.sliding_window_view(x, (2, 2), (1, 2)).mean((4, 5))


@pytest.mark.parametrize(
    ("op", "formula", "settings"),
    [
        ("QLinearSigmoid", lambda x: 1 / (1 + np.exp(-x)), {}),
        ("QLinearLeakyRelu", lambda x: np.maximum(x, x / 4), {"alpha": 0.25}),
        ("QLinearAveragePool", pooled, {"kernel_shape": [2, 2], "channels_last": 1}),
        ("QLinearGlobalAveragePool", lambda x: x.mean((2, 3), keepdims=True), {}),
        ("QLinearReduceMean", lambda x: x.mean(1), {"axes": [1], "keepdims": 0, "peer": False}),
    ],
)
def test_layers(op, formula, settings):
    check(
        op,
        lambda n: (codes(np.uint8, 2, n, 4, 3), *A, *Y),
        lambda *x: steps(formula(real(*x[:3])), *x[3:]),
        **STEPS,
        **settings,
    )


@pytest.mark.parametrize(("opset", "axes"), [(11, (1, 2)), (13, 1)])
def test_softmax(opset, axes):
    check(
        "QLinearSoftmax",
        lambda n: (codes(np.uint8, n, 4, 3), *A, f32(1 / 256), np.array(0, np.uint8)),
        lambda *x: steps(softmax(real(*x[:3]), axes), *x[3:]),
        fixed=range(1, 5),
        axis=1,
        opset=opset,
        **STEPS,
    )


def test_movement():
    def pair(n):
        return codes(np.uint8, n, 4), *A, codes(np.uint8, n, 4), *B

    check(
        "QLinearConcat",
        lambda n: (*Y, *pair(n)),
        lambda *x: steps(np.hstack([real(*x[2:5]), real(*x[5:])]), *x[:2]),
        axis=1,
        **STEPS,
    )
    check(
        "QLinearWhere",
        lambda n: (normal(n, 4) > 0, *pair(n), *Y),
        lambda *x: steps(np.where(x[0], real(*x[1:4]), real(*x[4:7])), *x[7:]),
        **STEPS,
    )
    check(
        "NhwcMaxPool",
        lambda n: [codes(np.int8, 1, n, 4, 3)],
        lambda x: np.lib.stride_tricks.sliding_window_view(x, (2, 2), (1, 2)).max((4, 5)),
        kernel_shape=[2, 2],
    )


def test_conversions():
    check("DequantizeLinear", lambda n: (codes(np.uint8, n), *A), real)
    check("QuantizeLinear", lambda n: (normal(n, scale=4), *A), steps, **STEPS)


def weights(*shape, columns):
    """Small enough that ONNX Runtime's sums of pairs cannot saturate on AVX2."""
    scales = f32(RANDOM.uniform(0.001, 0.002, columns))
    return codes(np.int8, *shape, shrink=2), scales, codes(np.int8, columns, shrink=32)


def test_convolution_with_channels_last():
    def inputs(n):
        w, scales, zeros = weights(4, 3, 2, 2, columns=4)
        return codes(np.uint8, 1, n, 5, 3), *A, w, scales, 0 * zeros, *Y, i32([900, -50, 7, 4000])

    def formula(x, xs, xz, w, ws, _, ys, yz, bias):
        windows = np.lib.stride_tricks.sliding_window_view(real(x, 1, xz), (2, 2), (1, 2))
        return steps((np.einsum("nhwcij,ocij->nhwo", windows, w) + bias) * xs * ws, ys, yz)

    check("QLinearConv", inputs, formula, fixed=range(1, 9), channels_last=1, **STEPS)


@pytest.mark.parametrize("result", [(), Y])
def test_gemm(result):
    def formula(a, a_scale, a_zero, b, b_scale, b_zero, bias, *y):
        product = (real(a, 1, a_zero) @ real(b.T, 1, b_zero) + bias) * a_scale * b_scale / 2
        return steps(product, *y) if y else product

    check(
        "QGemm",
        lambda n: (codes(np.uint8, n, 40), *A, *weights(5, 40, columns=5), i32([999] * 5), *result),
        formula,
        fixed=range(1, 9),
        transB=1,
        alpha=0.5,
        **(STEPS if result else {}),
    )


def test_products_with_float_results():
    w, scales, zeros = weights(40, 5, columns=5)
    check(
        "MatMulIntegerToFloat",
        lambda n: (codes(np.uint8, 2, n, 40), w, A[0], scales, A[1], zeros, normal(5)),
        lambda a, b, sa, sb, za, zb, bias: real(a, sa, za) @ real(b, sb, zb) + bias,
        fixed=(1, 3, 5, 6),
    )

    def on_a_grid(n):
        x = f32(codes(np.uint8, 2, n, 40)) / 16 - 5
        x.flat[:2] = -5, 255 / 16 - 5
        return x, w, scales, zeros, normal(5)

    check(
        "DynamicQuantizeMatMul",
        on_a_grid,
        lambda a, b, scale, zero, bias: a @ real(b, scale, zero) + bias,
        fixed=range(1, 5),
    )
    check(
        "MatMulInteger16",
        lambda n: (codes(np.int16, n, 6, shrink=8), codes(np.int16, 6, 5, shrink=8)),
        lambda a, b: a.astype(int) @ b,
    )


@pytest.mark.parametrize("parameters", [(1,), (1, 16)])
def test_lstm(parameters):
    def inputs(n):
        scale, zero = f32(RANDOM.uniform(0.004, 0.008, parameters)), np.zeros(parameters, np.int8)
        w, r = (codes(np.int8, 1, rows, 16, shrink=2) for rows in (3, 4))
        return normal(n, 2, 3), w, r, normal(1, 32), *[None] * 4, scale, zero, scale / 2, zero

    def formula(x, w, r, bias, *rest):
        hidden, cell, every = np.zeros((2, 4)), 0, []
        for row in x:
            gates = row @ (w[0] * rest[4]) + hidden @ (r[0] * rest[6]) + bias.reshape(2, 16).sum(0)
            new, shown, kept = np.split(1 / (1 + np.exp(-gates[:, :12])), 3, 1)
            cell = kept * cell + new * np.tanh(gates[:, 12:])
            hidden = shown * np.tanh(cell)
            every.append(hidden[None])
        return np.array(every), hidden[None], cell[None]

    # ONNX Runtime also rounds each step's operands to 8 bits.
    settings = {"peer_atol": 0.03, "programs": 3, "hidden_size": 4}
    check("DynamicQuantizeLSTM", inputs, formula, fixed=range(1, 12), **settings)


def packed(fields, bits):
    count = 8 // bits
    whole = np.pad(fields, [(0, 0)] * (fields.ndim - 1) + [(0, -fields.shape[-1] % count)])
    shifted = whole.reshape(*fields.shape[:-1], -1, count) << bits * np.arange(count)
    return shifted.sum(-1).astype(np.uint8)


@pytest.mark.parametrize(
    ("bits", "zeros", "depth", "level"),
    [
        (4, None, 96, 0),
        (4, "packed", 75, 0),
        (4, "float", 96, 1),
        (4, "packed", 75, 4),
        (8, "packed", 96, 4),
        (2, None, 96, 0),
    ],
)
def test_n_bit_product(bits, zeros, depth, level):
    fields, scales = RANDOM.integers(2**bits, size=(70, 3, 32)), normal(70, 3) / 2**bits
    zero = RANDOM.integers(2**bits, size=(70, 3)) if zeros else np.full((70, 3), 2 ** (bits - 1))
    zero = zero + 0.25 if zeros == "float" else zero
    stored = packed(zero, bits) if zeros == "packed" else f32(zero) if zeros else None
    matrix = real(fields, scales[..., None], zero[..., None]).reshape(70, -1)[:, :depth]

    def inputs(n):
        x = normal(2, n, depth)
        if level == 4:  # Rounding to int8 then changes nothing.
            x = f32(RANDOM.integers(-127, 128, x.shape)) / 64
            x[..., ::32] = 127 / 64
        return x, packed(fields, bits), scales, stored, None, normal(70)

    settings = {"K": depth, "N": 70, "bits": bits, "block_size": 32, "accuracy_level": level}
    check("MatMulNBits", inputs, lambda x, *w: x @ matrix.T + w[4], fixed=range(1, 6), **settings)


def test_n_bit_product_rounds_its_rows_only_at_level_4():
    x, identity = normal(3, 32), packed(8 + np.eye(32, dtype=int)[:, None], 4)

    def result(level):
        inputs = [x, identity, f32(np.ones(32))]
        shape = {"K": 32, "N": 32, "block_size": 32}
        return once("MatMulNBits", inputs, fixed=(1, 2), accuracy_level=level, **shape)[0]

    step = abs(x).max(1, keepdims=True) / 127
    np.testing.assert_allclose(result(3), x, atol=1e-6)
    np.testing.assert_allclose(result(4), np.rint(x / step) * step, atol=1e-6)


def test_n_bit_product_with_reordered_groups():
    fields, scales = RANDOM.integers(16, size=(5, 2, 16)), normal(5, 2)
    groups = i32(RANDOM.permutation(32) // 16)
    check(
        "MatMulNBits",
        lambda n: (normal(n, 32), packed(fields, 4), scales, None, groups),
        lambda x, *_: x @ real(fields.reshape(5, 32), scales[:, groups], 8).T,
        fixed=(1, 2, 4),
        **{"K": 32, "N": 5, "block_size": 16},
    )


def test_n_bit_product_refuses_what_does_not_fit():
    inputs = [normal(1, 32), codes(np.uint8, 4, 1, 16), normal(4)]
    for wrong, message in [
        ({"bits": 3}, "'bits' must be 2, 4 or 8"),
        ({"block_size": 24}, "power of two"),
        ({"N": 5}, r"input 1 has the shape \[4, 1, 16\], not \[5, 1, 16\]"),
        ({"K": 31}, "does not end in 31"),
        ({"weight_prepacked": 1}, "weight_prepacked"),
    ]:
        with pytest.raises(fusewright.InputError, match=message):
            once("MatMulNBits", inputs, **{"K": 32, "N": 4, "block_size": 32} | wrong)


@pytest.mark.parametrize("kind", [0, 1])
def test_code_book_product(kind):
    sizes = np.array([0, 0.0625, 8, 12, 4, 6, 2, 3]) / 12
    below = [-1, -0.6961928, -0.5250731, -0.3949175, -0.2844414, -0.1847734, -0.09105, 0]
    above = [0.0795803, 0.1609302, 0.2461123, 0.3379152, 0.4407098, 0.562617, 0.7229568, 1]
    book = np.concatenate([below, above] if kind else [sizes, -sizes])
    fields, scales = RANDOM.integers(16, size=120), abs(normal(8))
    matrix = (book[fields] * scales.repeat(16)[:120]).reshape(5, 24)
    check(
        "MatMulBnb4",
        lambda n: (normal(n, 24), packed(fields.reshape(-1, 2)[:, ::-1], 4).ravel(), scales),
        lambda x, *_: x @ matrix.T,
        fixed=(1, 2),
        **{"K": 24, "N": 5, "block_size": 16, "quant_type": kind},
    )


@pytest.mark.parametrize(
    ("dtype", "bits", "has_zeros", "axis", "block_axis", "width"),
    [
        (np.uint8, 4, False, 0, 1, 48),
        (np.uint8, 4, True, 0, 1, 64),
        (np.uint8, 8, True, 0, 1, 48),
        (ml_dtypes.int4, 4, True, 0, 1, 48),
        (ml_dtypes.int4, 4, False, 0, 0, 37),
        (ml_dtypes.uint4, 4, True, 1, 0, 48),
    ],
)
def test_gather_of_blocks(dtype, bits, has_zeros, axis, block_axis, width):
    least, shape = -8 if dtype == ml_dtypes.int4 else 0, [20, width]
    fields = RANDOM.integers(2**bits, size=shape) + least
    shape[block_axis] = -(-shape[block_axis] // 16)
    scales, zeros = normal(*shape) / 16, RANDOM.integers(2**bits, size=shape) + least
    if not has_zeros:
        zeros = np.full(shape, 8 if dtype == np.uint8 else 0)
    table = real(fields, *(x.repeat(16, block_axis)[:20, :width] for x in (scales, zeros)))

    def stored(x):
        return packed(x, bits) if dtype == np.uint8 else x.astype(dtype)

    def inputs(n):
        indices = RANDOM.integers(-20, 20, (2, n))
        return stored(fields), indices, scales, stored(zeros) if has_zeros else None

    settings = {"bits": bits, "block_size": 16, "gather_axis": axis, "quantize_axis": block_axis}
    check(
        "GatherBlockQuantized",
        inputs,
        lambda _, indices, *__: table.take(indices, axis),
        fixed=(0, 2, 3),
        **settings,
    )


def test_gather_of_blocks_gives_zeros_outside_the_table():
    inputs = [codes(np.uint8, 4, 8), np.array([4, -5]), normal(4, 1)]
    (rows,) = once("GatherBlockQuantized", inputs, fixed=(0, 2), block_size=16)
    assert rows.tolist() == [[0] * 16] * 2
