"""ONNX Runtime's fused float operators."""

import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from runtime_nodes import (
    IS_RECENT,
    RANDOM,
    check,
    codes,
    f32,
    i32,
    normal,
    once,
    softmax,
    vendor_model,
)

import fusewright


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def tanh_gelu(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def standardised(x, epsilon, axes=-1):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def inverse_rms(x, epsilon, axes=-1):
    return 1 / np.sqrt((x * x).mean(axes, keepdims=True) + epsilon)


def convolve(x, w):
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, w)


def test_activations():
    def with_bias(n):
        return normal(2, n, 8), normal(8)

    check("Gelu", lambda n: [normal(n, 8)], gelu)
    check("BiasGelu", with_bias, lambda x, b: gelu(x + b))
    check("FastGelu", with_bias, lambda x, b: tanh_gelu(x + b))
    check("QuickGelu", lambda n: [normal(n, 8)], lambda x: x / (1 + np.exp(-1.702 * x)))
    check(
        "BiasSplitGelu", with_bias, lambda x, b: (x + b)[..., :4] * gelu(x + b)[..., 4:], peer=False
    )
    check("BiasAdd", lambda n: [*with_bias(n), normal(2, n, 8)], lambda *x: sum(x), peer=False)


def test_simplified_norm():
    def formula(x, scale):
        return x * inverse_rms(x, 0.1, (1, 2)) * scale

    def inputs(n):
        return normal(n, 3, 8), normal(3, 8)

    check("SimplifiedLayerNormalization", inputs, formula, axis=1, epsilon=0.1)
    x = normal(3, 8)
    _, inverse = once("SimplifiedLayerNormalization", [x, normal(8)], outputs=2)
    np.testing.assert_allclose(inverse, inverse_rms(x, 1e-5), rtol=1e-5)


@pytest.mark.parametrize("skipped", [(2,), ()])
def test_skip_norms(skipped):
    def inputs(n):
        return normal(2, n, 8), normal(*skipped, n, 8), normal(8), normal(8), normal(8)

    def norm(x, skip, gamma, beta, bias):
        return standardised(x + skip + bias, 1e-12) * gamma + beta, None, None, x + skip + bias

    def simplified(x, skip, gamma, bias):
        total = x + skip + bias
        return total * inverse_rms(total, 0.1) * gamma, None, None, total

    check("SkipLayerNormalization", inputs, norm)
    check("SkipSimplifiedLayerNormalization", lambda n: inputs(n)[:4], simplified, epsilon=0.1)


def test_skip_norm_gives_its_statistics():
    x, skip = normal(1, 3, 8), normal(1, 3, 8)
    _, mean, inverse = once("SkipLayerNormalization", [x, skip, normal(8)], outputs=3)
    np.testing.assert_allclose(mean, (x + skip).mean(2, keepdims=True), atol=1e-6)
    np.testing.assert_allclose(inverse, 1 / (x + skip).std(2, keepdims=True), rtol=1e-5)


def tokens(n):
    words, segments = i32(RANDOM.integers(20, size=(2, n))), i32(RANDOM.integers(2, size=(2, n)))
    return words, segments, i32(np.arange(n) < [[n], [5]])


@pytest.mark.parametrize("has_positions", [False, True])
def test_embeddings(has_positions):
    def inputs(n):
        words, segments, mask = tokens(n)
        positions = i32(RANDOM.integers(30, size=(2, n))) if has_positions else None
        tables = normal(20, 8), normal(30, 8), normal(2, 8)
        return words, segments, *tables, normal(8), normal(8), mask, positions

    def formula(words, segments, by_word, by_place, by_segment, gamma, beta, mask, positions):
        places = positions if has_positions else np.arange(words.shape[1])
        total = by_word[words] + by_place[places] + by_segment[segments]
        return standardised(total, 1e-12) * gamma + beta, mask.sum(1), total

    check("EmbedLayerNormalization", inputs, formula, fixed=range(2, 7), epsilon=1e-12)


def test_quantised_embeddings():
    def inputs(n):
        words, segments, mask = tokens(n)
        tables = [codes(np.uint8, *shape) for shape in [(20, 8), (30, 8), (2, 8), (8,), (8,)]]
        scales = [f32(scale) for scale in (0.01, 0.02, 0.03, 0.004, 0.005)]
        return words, segments, *tables, mask, *scales, *(codes(np.uint8, 1)[0] for _ in tables)

    def formula(words, segments, *rest):
        by_word, by_place, by_segment, gamma, beta = (
            (rest[i] - float(rest[i + 11])) * rest[i + 6] for i in range(5)
        )
        total = by_word[words] + by_place[: words.shape[1]] + by_segment[segments]
        return standardised(total, 1e-12) * gamma + beta, rest[5].sum(1)

    fixed = [*range(2, 7), *range(8, 18)]
    check("QEmbedLayerNormalization", inputs, formula, fixed=fixed, epsilon=1e-12)


def test_group_norms():
    def norm(x, gamma, beta):
        y = standardised(x.reshape(2, -1, 2, 3), 1e-5, (1, 3)).reshape(x.shape) * gamma + beta
        return y / (1 + np.exp(-y))

    def with_skip(x, gamma, beta, skip, bias):
        total = x + skip[:, None, None] + bias
        return norm(total, gamma, beta), total

    def inputs(n):
        return normal(2, n, 4, 6), normal(6), normal(6), normal(2, 6), normal(6)

    check("GroupNorm", lambda n: inputs(n)[:3], norm, peer=False, groups=2, activation=1)
    check("SkipGroupNorm", inputs, with_skip, peer=False, groups=2, activation=1)


def test_fused_products():
    def pair(n):
        return normal(2, 5, n), normal(2, 4, 5)

    def turned(a, b):
        return a.swapaxes(1, 2) @ b.swapaxes(1, 2) / 2

    check("FusedMatMul", pair, turned, transA=1, transB=1, alpha=0.5)
    check("TransposeMatMul", pair, turned, transA=1, transB=1, alpha=0.5)
    check(
        "FusedMatMul",
        lambda n: (normal(n, 2, 3, 5), normal(4, 2, 3, 5)),
        lambda a, b: a.transpose(1, 2, 0, 3) @ b.transpose(1, 2, 3, 0),
        transBatchA=1,
        transBatchB=1,
        transB=1,
    )

    def linear(n):
        return normal(n, 5), normal(5, 4), normal(4)

    check(
        "FusedMatMulActivation",
        lambda n: linear(n)[:2],
        lambda a, b: softmax(a @ b),
        peer=False,
        activation="Softmax",
    )
    check("GemmFastGelu", linear, lambda a, b, c: tanh_gelu(a @ b + c), peer=False)
    check(
        "FusedGemm",
        linear,
        lambda a, b, c: np.clip((a @ b + 2 * c) / 4 + 0.125, 0, 1),
        beta=2.0,
        activation="HardSigmoid",
        activation_alpha=0.25,
        activation_beta=0.125,
    )


@pytest.mark.parametrize(
    ("activation", "settings", "formula"),
    [
        ("Clip", [-1.0, 2.0], lambda y: np.clip(y, -1, 2)),
        ("LeakyRelu", [0.25], lambda y: np.maximum(y, y / 4)),
    ],
)
def test_fused_convolution(activation, settings, formula):
    check(
        "FusedConv",
        lambda n: (normal(1, 2, n, 5), normal(4, 2, 3, 3), normal(4), normal(1, 4, n - 2, 3)),
        lambda x, w, b, z: formula(convolve(x, w) + b[:, None, None] + z),
        fixed=(1, 2),
        activation=activation,
        activation_params=settings,
    )


def test_convolution_with_channels_last():
    def formula(x, w):
        return np.moveaxis(convolve(np.moveaxis(x, 3, 1), np.moveaxis(w, 3, 1)), 1, 3)

    check("NhwcConv", lambda n: (normal(1, n, 5, 2), normal(4, 3, 3, 2)), formula, peer=False)


def test_operators_that_left_the_standard():
    def image(n):
        return [normal(1, 2, n, 3)]

    pair = {"alpha": 1.5, "beta": 0.5}
    check("Affine", image, lambda x: 1.5 * x + 0.5, **pair)
    check("ScaledTanh", image, lambda x: 1.5 * np.tanh(x / 2), **pair)
    check("ParametricSoftplus", image, lambda x: 1.5 * np.logaddexp(0, x / 2), **pair)
    check("ImageScaler", image, lambda x: x / 2 + [[[1]], [[2]]], scale=0.5, bias=[1.0, 2.0])


def test_look_ups_and_distances():
    check(
        "GatherND",
        lambda n: (normal(4, 5), RANDOM.integers(4, size=(n, 2))),
        lambda x, at: x[at[:, 0], at[:, 1]],
    )
    check(
        "GridSample",
        lambda n: (normal(1, 1, 1, 3), f32(RANDOM.uniform(-1, 1, (1, n, 4, 2)))),
        lambda x, grid: np.interp(grid[None, ..., 0], [-1, 0, 1], x.ravel()),
        align_corners=1,
    )
    check(
        "CDist",
        lambda n: (normal(n, 4), normal(5, 4)),
        lambda a, b: np.linalg.norm(a[:, None] - b, axis=2),
        metric="euclidean",
    )


def test_layers_of_hybrid_models():
    def gated_norm(x, scale, gate):
        heads = x.reshape(-1, 2, 4)
        y = (heads * inverse_rms(heads, 1e-5) * scale).reshape(x.shape)
        return y * gate / (1 + np.exp(-gate))

    def convolution(x, w, bias, past):
        history = np.concatenate([past, x], 1)
        windows = np.lib.stride_tricks.sliding_window_view(history, 3, 1)
        return (windows * w[:, 0]).sum(3) + bias, history[:, -2:]

    def attention(q, k, v, state):
        states = state[:, 0, None] + np.cumsum(k[..., None] * v[:, :, None], 1)
        return np.einsum("btk,btkv->btv", q, states) / 2, states[:, -1:]

    check(
        "GatedRMSNorm",
        lambda n: (normal(n, 8), normal(4), normal(n, 8)),
        gated_norm,
        peer=IS_RECENT,
    )
    check(
        "LinearAttentionGate",
        lambda n: (normal(1, n, 4), normal(4), normal(4), normal(1, n, 4)),
        lambda a, bias, scale, b: (scale * np.logaddexp(0, a + bias), 1 / (1 + np.exp(-b))),
        peer=IS_RECENT,
    )
    check(
        "CausalConvWithState",
        lambda n: (normal(1, n, 4), normal(4, 1, 3), normal(4), normal(1, 2, 4)),
        convolution,
        peer=IS_RECENT,
        channels_last=1,
    )
    check(
        "LinearAttention",
        lambda n: (*normal(3, 1, n, 4), normal(1, 1, 4, 4)),
        attention,
        peer=IS_RECENT,
        q_num_heads=1,
        kv_num_heads=1,
        update_rule="linear",
    )


def test_what_is_left_out_is_refused_by_name():
    with pytest.raises(
        fusewright.InputError, match=r"unsupported operators: com\.microsoft\.BeamS"
    ):
        once("BeamSearch", [normal(2)])
    with pytest.raises(fusewright.InputError, match="activation 'Cosine'"):
        once("FusedGemm", [normal(2, 2), normal(2, 2)], activation="Cosine")
    with pytest.raises(fusewright.InputError, match="no attribute 'beta'"):
        once("QuickGelu", [normal(2)], beta=1.0)
    with pytest.raises(fusewright.InputError, match=r"input 1 has the shape \[3\], not \[2\]"):
        once("BiasGelu", [normal(2), normal(3)])


def test_a_plugin_may_still_define_an_operator_of_the_table(tmp_path):
    (tmp_path / "mine.rules").write_text("recipe com.microsoft.Gelu(x: float) -> -x")
    (tmp_path / "mine.yaml").write_text("extends: cpu\nplugins: [./mine.rules]")
    (tmp_path / "model.onnx").write_bytes(vendor_model("Gelu", [f32([3])], (), [True], {}))
    # An operator stays with its host, so this needs a process of its own.
    script = """import fusewright
session = fusewright.Session("model.onnx", "./mine.yaml")
assert session.run(None, {"x0": [3]})[0] == -3"""
    paths = os.pathsep.join(str(Path(path).resolve()) for path in sys.path)
    environment = os.environ | {"PYTHONPATH": paths}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
