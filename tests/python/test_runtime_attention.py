"""ONNX Runtime's attention operators."""

import itertools
import math

import numpy as np
import pytest
from onnx_nodes import run
from runtime_nodes import (
    IS_RECENT,
    RANDOM,
    check,
    codes,
    f32,
    i32,
    normal,
    once,
    runtime_session,
    softmax,
    vendor_model,
)

import fusewright

ANGLES = np.arange(40)[:, None] * 0.5 ** np.arange(8)
COS, SIN = f32(np.cos(ANGLES)), f32(np.sin(ANGLES))


def split(x, heads):
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def merged(x):
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


def scores_of(q, k, scale=None):
    return q @ k.swapaxes(-1, -2) * (scale or 1 / math.sqrt(q.shape[-1]))


def causal(queries, keys):
    return np.where(np.tri(queries, keys, keys - queries), 0, -math.inf)


def turned(x, angles, interleaved=False):
    pairs = angles.shape[-1]
    first = slice(0, 2 * pairs, 2) if interleaved else slice(pairs)
    second = slice(1, 2 * pairs, 2) if interleaved else slice(pairs, 2 * pairs)
    z = (x[..., first] + 1j * x[..., second]) * np.exp(1j * angles)
    y = x.copy()
    y[..., first], y[..., second] = z.real, z.imag
    return y


def mask_of(kind, queries, keys):
    """The operator's input, and what it adds to the scores."""
    key = np.arange(keys)
    if kind == "ends":
        given, allowed = [keys, 4], key < np.reshape([keys, 4], (2, 1, 1, 1))
    elif kind == "ends and starts":
        given = [keys, 7, 2, 0]
        allowed = np.stack([key >= 2, key < 7])[:, None, None]
    else:
        given = np.cos(np.arange(2 * queries * keys)).reshape(2, queries, keys) > -0.5
        given = given[:, 0] if kind == "keys" else given
        allowed = given.reshape(2, 1, -1, keys)
    return i32(given), np.where(allowed, 0, -10000)


@pytest.mark.parametrize("kind", ["ends", "ends and starts", "keys", "pairs"])
def test_attention_with_masks(kind):
    def inputs(n):
        mask, _ = mask_of(kind, n, n)
        return normal(2, n, 6), normal(6, 22), normal(22), mask, None, normal(1, 2, n, n)

    def formula(x, w, b, _mask, _past, added):
        q, k, v = (split(part, 2) for part in np.split(x @ w + b, [8, 16], 2))
        _, bias = mask_of(kind, x.shape[1], x.shape[1])
        return merged(softmax(scores_of(q, k, 0.25) + bias + added) @ v)

    sizes = [8, 8, 6]
    check(
        "Attention", inputs, formula, fixed=(1, 2), num_heads=2, qkv_hidden_sizes=sizes, scale=0.25
    )


def over_past(projected, past, rotates=False):
    q, k, v = (split(part, 2) for part in np.split(projected, 3, 2))
    if rotates:
        angles = (past.shape[3] + np.arange(q.shape[2]))[:, None] * 1e-4 ** (np.arange(2) / 2)
        q, k = turned(q, angles), turned(k, angles)
    k, v = np.concatenate([past[0], k], 2), np.concatenate([past[1], v], 2)
    return merged(softmax(scores_of(q, k) + causal(q.shape[2], k.shape[2])) @ v), np.stack([k, v])


@pytest.mark.parametrize("rotates", [0, 1])
def test_attention_with_a_past(rotates):
    check(
        "Attention",
        lambda n: (normal(2, 3, 6), normal(6, 24), normal(24), None, normal(2, 2, 2, n, 4)),
        lambda x, w, b, _, past: over_past(x @ w + b, past, rotates),
        fixed=(1, 2),
        peer=not rotates,
        num_heads=2,
        unidirectional=1,
        do_rotary=rotates,
    )


def test_attention_with_a_buffer():
    def inputs(n):
        return normal(2, 3, 6), normal(6, 24), None, None, normal(2, 2, 2, 20, 4), None, i32(n)

    def formula(x, w, _bias, _mask, buffer, _added, filled):
        y, present = over_past(x @ w, buffer[:, :, :, :filled])
        return y, np.concatenate([present, buffer[:, :, :, filled + 3 :]], 3)

    settings = {"num_heads": 2, "unidirectional": 1, "past_present_share_buffer": 1}
    check("Attention", inputs, formula, peer=False, **settings)


def test_quantised_attention():
    def inputs(n):
        factors = codes(np.uint8, 2, 3, 6), codes(np.int8, 6, 24, shrink=2)
        scales = f32(0.01), f32(RANDOM.uniform(0.005, 0.01, 24))
        zeros = np.array(120, np.uint8), codes(np.int8, 24, shrink=32)
        return *factors, normal(24), *scales, None, *zeros, normal(2, 2, 2, n, 4)

    def formula(x, w, b, x_scale, w_scale, _, x_zero, w_zero, past):
        real = (x - float(x_zero)) * x_scale @ ((w - w_zero.astype(float)) * w_scale)
        return over_past(real + b, past)

    check("QAttention", inputs, formula, fixed=(1, 2, 4, 7), num_heads=2, unidirectional=1)


def test_multi_head_attention_with_a_past():
    def inputs(n):
        fresh = normal(2, 3, 8), normal(2, 3, 8), normal(2, 3, 8), normal(24)
        mask, _ = mask_of("keys", 3, n + 3)
        return *fresh, mask, normal(2, 1, 3, n + 3), normal(2, 2, n, 4), normal(2, 2, n, 4)

    def formula(q, k, v, bias, _, added, past_k, past_v):
        q, k, v = (split(x + b, 2) for x, b in zip((q, k, v), np.split(bias, 3), strict=True))
        k, v = np.concatenate([past_k, k], 2), np.concatenate([past_v, v], 2)
        masks = mask_of("keys", 3, k.shape[2])[1] + causal(3, k.shape[2])
        return merged(softmax(scores_of(q, k) + masks + added) @ v), k, v

    check("MultiHeadAttention", inputs, formula, num_heads=2, unidirectional=1)


def test_multi_head_attention_in_each_layout():
    def attended(q, k, v):
        return merged(softmax(scores_of(q, k)) @ v)

    check(
        "MultiHeadAttention",
        lambda n: (normal(2, 3, 8), normal(2, 2, n, 4), normal(2, 2, n, 4), normal(24)),
        lambda q, k, v, bias: attended(split(q + bias[:8], 2), k, v),
        num_heads=2,
    )
    check(
        "MultiHeadAttention",
        lambda n: [normal(1, n, 2, 3, 4)],
        lambda x: attended(*x.transpose(3, 0, 2, 1, 4)),
        peer=False,
        num_heads=2,
    )
    check(
        "MultiHeadAttention",
        lambda n: (normal(1, 3, 8), normal(1, n, 2, 2, 4)),
        lambda q, x: attended(split(q, 2), *x.transpose(3, 0, 2, 1, 4)),
        peer=False,
        num_heads=2,
    )


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    check(
        "RotaryEmbedding",
        lambda n: (normal(2, n, 32), np.array([5]), COS, SIN),
        lambda x, *_: merged(turned(split(x, 2), ANGLES[5 : 5 + x.shape[1]], interleaved)),
        fixed=(2, 3),
        interleaved=interleaved,
    )
    check(
        "RotaryEmbedding",
        lambda n: (normal(2, 3, n, 20), RANDOM.integers(40, size=(2, n)), COS, SIN),
        lambda x, positions, *_: turned(x, ANGLES[positions][:, None], interleaved),
        fixed=(2, 3),
        interleaved=interleaved,
        rotary_embedding_dim=16,
        num_heads=3,
    )


def grouped(q, k, v, past_k, past_v, last, total, cos=None, *more, **settings):
    """Four heads of 16 share two, one sequence at a time."""
    _, positions, added, sinks, _, _, q_norm, k_norm = (*more, *[None] * 8)[:8]
    q, k, v = np.split(split(q, 8), [4, 6], 1) if k is None else map(split, (q, k, v), (4, 2, 2))
    if q_norm is not None:
        q, k = (
            x * w / np.sqrt((x * x).mean(3, keepdims=True) + 1e-6)
            for x, w in [(q, q_norm), (k, k_norm)]
        )
    count, is_buffer = q.shape[2], past_k.shape[2] >= total
    keys, values = (
        past.copy() if is_buffer else np.zeros((len(q), 2, total, 16)) for past in (past_k, past_v)
    )
    y = np.zeros_like(q)
    for i, end in enumerate(last + 1):
        start = end - count
        if cos is not None:
            angles = ANGLES[start:end] if positions is None else ANGLES[positions[i]]
            q[i], k[i] = (turned(x[i], angles, settings.get("rotary_interleaved")) for x in (q, k))
        keys[i, :, :start], values[i, :, :start] = past_k[i, :, :start], past_v[i, :, :start]
        keys[i, :, start:end], values[i, :, start:end] = k[i], v[i]
        scores = scores_of(q[i], keys[i, :, :end].repeat(2, 0), settings.get("scale"))
        if cap := settings.get("softcap"):
            scores = cap * np.tanh(scores / cap)
        if added is not None:
            scores = scores + added[i, :, :, :end]
        age = np.arange(start, end)[:, None] - np.arange(end)
        seen = (age >= 0) & (age < settings.get("local_window_size", end))
        weights = np.exp(scores) * seen
        sink = settings.get("smooth_softmax", 0) if sinks is None else np.exp(sinks)[:, None, None]
        y[i] = weights / (weights.sum(2, keepdims=True) + sink) @ values[i, :, :end].repeat(2, 0)
    return merged(y), keys, values


def step(count, past, ends):
    fresh = (normal(len(ends), count, width) for width in (64, 32, 32))
    return [*fresh, *normal(2, len(ends), 2, past, 16), i32(ends) - 1, i32(max(ends))]


def check_grouped(inputs_of, peer=True, **settings):
    def formula(*inputs):
        return grouped(*inputs, **settings)

    heads = {"num_heads": 4, "kv_num_heads": 2}
    check("GroupQueryAttention", inputs_of, formula, fixed=(7, 8), peer=peer, **heads, **settings)


def test_grouped_attention_over_a_prompt():
    def packed(n):
        return [normal(2, n, 128), None, None, *step(n, 0, [n, n])[3:], COS, SIN]

    check_grouped(packed, do_rotary=1, rotary_interleaved=1, softcap=2.0, scale=0.5)


def test_grouped_attention_over_sequences_of_different_lengths():
    check_grouped(lambda n: [*step(1, n, [n + 1, 6]), COS, SIN], do_rotary=1, local_window_size=5)


def test_grouped_attention_continues_a_prompt():
    check_grouped(lambda n: step(3, n, [n + 3]), smooth_softmax=1)


def test_grouped_attention_with_positions_a_bias_and_sinks():
    def inputs(n):
        positions, added = RANDOM.integers(40, size=(2, 1)), normal(2, 4, 1, n + 1)
        return [*step(1, n, [n + 1, n + 1]), COS, SIN, positions, added, normal(4)]

    check_grouped(inputs, do_rotary=1)


def test_grouped_attention_writes_into_a_buffer():
    # Unless the two are bound to one buffer, ONNX Runtime gives zeros for the unused rows.
    def inputs(n):
        given = step(1, 30, [n, 4])
        for past in given[3:5]:
            past[0, :, n:] = past[1, :, 4:] = 0
        return [*given, COS, SIN]

    check_grouped(inputs, do_rotary=1)


def test_grouped_attention_normalises_its_heads():
    def inputs(n):
        return [*step(1, n, [n + 1]), COS, SIN, *[None] * 5, normal(16), normal(16)]

    check_grouped(inputs, peer=False, do_rotary=1)


def test_grouped_attention_takes_a_padded_chunk():
    given = step(4, 30, [9])
    given[6] = i32(30)
    heads = {"outputs": 3, "num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
    y, keys, _ = once("GroupQueryAttention", [*given, COS, SIN, *[None] * 7, i32([3])], **heads)
    wanted = grouped(*(x[:, :3].copy() for x in given[:3]), *given[3:], COS)
    np.testing.assert_allclose(y[:, :3], wanted[0], atol=1e-4)
    np.testing.assert_allclose(keys[:, :, :9], wanted[1][:, :, :9], atol=1e-4)


@pytest.mark.parametrize("stage", [1, 2])
def test_grouped_attention_gives_its_scores(stage):
    given = step(1, 5, [6])
    heads = {"outputs": 4, "num_heads": 4, "kv_num_heads": 2}
    _, keys, _, got = once("GroupQueryAttention", given, qk_output=stage, **heads)
    scores = scores_of(split(given[0], 4), keys.repeat(2, 1))
    np.testing.assert_allclose(got, scores if stage == 1 else softmax(scores), atol=1e-5)


def test_grouped_attention_refuses_lengths_that_do_not_fit():
    heads = {"num_heads": 4, "kv_num_heads": 2}
    for last in 6, -1:
        with pytest.raises(fusewright.InputError, match="out of range"):
            once("GroupQueryAttention", [*step(1, 5, [6])[:5], i32([last]), i32(6)], **heads)
    with pytest.raises(fusewright.InputError, match="fall short of the total length 9"):
        once("GroupQueryAttention", step(1, 5, [9]), **heads)


@pytest.mark.parametrize(("bits", "kind"), [(8, "PER_TENSOR"), (4, "PER_CHANNEL")])
def test_grouped_attention_with_a_quantised_cache(bits, kind):
    shape = (1,) if kind == "PER_TENSOR" else (1, 2, 1, 16)
    scales = [f32(RANDOM.uniform(3, 5, shape) / 2**bits) for _ in "kv"]

    def rounded(x, scale):
        return np.clip(np.rint(x / scale), -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)

    def stored(steps):
        if bits == 8:
            return steps.astype(np.int8)
        return (steps[..., ::2] + 8 + 16 * (steps[..., 1::2] + 8)).astype(np.uint8)

    def real(cache, scale):
        if bits == 4:
            cache = np.stack([cache & 15, cache >> 4], 4).reshape(1, 2, -1, 16) - 8.0
        return cache * scale

    def inputs(n):
        given = step(1, n, [n + 1])
        given[3:5] = [stored(rounded(x, s)) for x, s in zip(given[3:5], scales, strict=True)]
        return [*given, *[None] * 5, *scales]

    def formula(q, k, v, past_k, past_v, last, total, *_):
        k, v = (merged(rounded(split(x, 2), s) * s) for x, s in zip((k, v), scales, strict=True))
        y, *caches = grouped(q, k, v, *map(real, (past_k, past_v), scales), last, total)
        return y, *(stored(rounded(x, s)) for x, s in zip(caches, scales, strict=True))

    settings = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    heads = {"num_heads": 4, "kv_num_heads": 2}
    check("GroupQueryAttention", inputs, formula, peer=IS_RECENT, **heads, **settings)


def test_grouped_attention_with_a_sliding_cache():
    window, capacity, counts = 4, 6, [3, 1, 1, 1, 1, 8, 1, 2]
    whole = [*step(sum(counts), 0, [sum(counts)]), COS, SIN, None, normal(1, 4, 18, 18)]
    wanted, keys, _ = grouped(*(x if x is None else x.copy() for x in whole), local_window_size=4)
    settings = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "local_window_size": window}
    settings["sliding_window_cache"] = 1

    def inputs(start, end, caches):
        fresh = (x[:, start:end].copy() for x in whole[:3])
        added = whole[-1][:, :, start:end, :end].copy()
        return [*fresh, *caches, i32([end - 1]), i32(end), COS, SIN, None, added]

    unused = [np.full((1, 2, capacity, 16), np.nan, np.float32)] * 2
    model = vendor_model(
        "GroupQueryAttention", inputs(0, 7, unused), (), [True] * 3, settings, free=(7,)
    )
    for session in [fusewright.Session(model)] + ([runtime_session(model)] if IS_RECENT else []):
        caches = unused
        for start, end in itertools.pairwise([0, *np.cumsum(counts)]):
            y, *caches = run(session, inputs(start, end, caches))
            np.testing.assert_allclose(y, wanted[:, start:end], atol=1e-4)
            oldest = 3 * math.ceil(max(end - capacity, 0) / 3)
            kept = caches[0][:, :, : end - oldest]
            np.testing.assert_allclose(kept, keys[:, :, oldest:end], atol=1e-4)


def test_multi_head_attention_follows_beams():
    def inputs(n):
        origins = i32(RANDOM.integers(3, size=(2, 3, 20)))
        return *normal(3, 6, 1, 8), None, None, None, *normal(2, 6, 2, 20, 4), i32([n]), origins

    def formula(q, k, v, *rest):
        *caches, (past,), origins = rest[3:]
        rows = origins.reshape(6, 20)[:, :past] + np.repeat([0, 3], 3)[:, None]
        for cache, x in zip(caches, (k, v), strict=True):
            cache[:, :, past] = split(x, 2)[:, :, 0]
        k, v = (
            np.concatenate([cache[rows, :, np.arange(past)].swapaxes(1, 2), split(x, 2)], 2)
            for cache, x in zip(caches, (k, v), strict=True)
        )
        return merged(softmax(scores_of(split(q, 2), k)) @ v), *caches

    check("MultiHeadAttention", inputs, formula, peer=IS_RECENT, num_heads=2)


@pytest.mark.parametrize(
    ("layout", "streams"), [(0, [0, 0, 0, 0, 1, 1, 2, 2]), (1, [0, 1, 2, 0, 1, 2, 0, 0])]
)
def test_rotary_embedding_in_sections(layout, streams):
    def formula(x, positions, *_):
        angles = ANGLES[np.moveaxis(positions[streams], 0, 2), np.arange(8)]
        return turned(x, angles[:, None])

    check(
        "MRotaryEmbedding",
        lambda n: (normal(2, 3, n, 16), RANDOM.integers(40, size=(3, 2, n)), COS, SIN),
        formula,
        fixed=(2, 3),
        peer=IS_RECENT,
        mrope_section=[4, 2, 2],
        mrope_layout=layout,
    )


@pytest.mark.parametrize("room", [0, 12])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_grouped_attention_over_a_padded_prompt(room, dtype):
    given = [
        x.astype(dtype) if x.dtype.kind == "f" else x for x in [*step(7, room, [7, 4]), COS, SIN]
    ]
    settings = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
    model = vendor_model("GroupQueryAttention", given, (7, 8), [True] * 3, settings)
    ours, theirs = (run(each(model), given) for each in (fusewright.Session, runtime_session))
    assert [(x.dtype, x.shape) for x in ours] == [(x.dtype, x.shape) for x in theirs]
    for i, length in enumerate([7, 4]):
        for got, wanted in zip(ours, theirs, strict=True):
            atol = 1e-5 if dtype == np.float32 else 1e-2
            np.testing.assert_allclose(
                got[i, ..., :length, :], wanted[i, ..., :length, :], atol=atol
            )
