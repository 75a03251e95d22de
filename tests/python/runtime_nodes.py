"""Checks one of ONNX Runtime's own operators against a float64 formula and against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnx_nodes import run

import fusewright

RANDOM = np.random.default_rng(0)
FIRST, LATER = 13, 11
# Older releases lack some operators and attributes, which only the formulas then judge.
IS_RECENT = [int(part) for part in onnxruntime.__version__.split(".")[:2]] >= [1, 32]
IN_STANDARD_DOMAIN = "SimplifiedLayerNormalization Affine ImageScaler ParametricSoftplus ScaledTanh"


def normal(*shape, scale=1):
    return (RANDOM.normal(size=shape) * scale).astype(np.float32)


def codes(dtype, *shape, shrink=1):
    limits = np.iinfo(dtype)
    return (RANDOM.integers(limits.min, limits.max + 1, shape) // shrink).astype(dtype)


def f32(numbers):
    return np.asarray(numbers, np.float32)


def i32(numbers):
    return np.asarray(numbers, np.int32)


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def vendor_model(op, inputs, fixed, outputs, attributes, free=()):
    """`outputs` says for each position whether it is asked for."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    ports, constants = [], []
    for i, x in enumerate(inputs):
        if x is not None and i in fixed:
            constants.append(onnx.numpy_helper.from_array(np.asarray(x), names[i]))
        elif x is not None:
            shape = [None if extent in free else extent for extent in x.shape]
            kind = helper.np_dtype_to_tensor_dtype(x.dtype)
            ports.append(helper.make_tensor_value_info(names[i], kind, shape))
    results = [f"y{i}" if wanted else "" for i, wanted in enumerate(outputs)]
    domain = "" if op in IN_STANDARD_DOMAIN.split() else "com.microsoft"
    node = helper.make_node(op, names, results, domain=domain, **attributes)
    declared = [helper.make_empty_tensor_value_info(y) for y in results if y]
    graph = helper.make_graph([node], op, ports, declared, constants)
    imports = [
        helper.make_opsetid("", 21 if domain else 9),
        helper.make_opsetid("com.microsoft", 1),
    ]
    return helper.make_model(graph, opset_imports=imports, ir_version=10).SerializeToString()


def runtime_session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options)


def check(
    op,
    inputs_of,
    formula,
    *,
    fixed=(),
    peer=True,
    atol=1e-4,
    peer_atol=None,
    programs=1,
    **attributes,
):
    """`inputs_of(n)` has free extents from n to 2 n, and one program must serve two sizes.

    `formula` gets floats as float64, and gives None for an output that is left out. `peer` is
    false where ONNX Runtime has no kernel for a CPU."""
    first = inputs_of(FIRST)
    session = None
    for given in first, inputs_of(LATER):
        inputs = [first[i] if i in fixed else x for i, x in enumerate(given)]
        wide = [x.astype(float) if x is not None and x.dtype.kind == "f" else x for x in inputs]
        expected = formula(*wide)
        expected = expected if isinstance(expected, tuple) else (expected,)
        if session is None:
            free = {
                a
                for x, y in zip(first, inputs_of(LATER), strict=True)
                if x is not None
                for a, b in zip(x.shape, y.shape, strict=True)
                if a != b
            }
            asked = [y is not None for y in expected]
            model = vendor_model(op, inputs, fixed, asked, attributes, free)
            session = fusewright.Session(model)
        results = run(session, inputs)
        for got, wanted in zip(results, (y for y in expected if y is not None), strict=True):
            assert got.shape == wanted.shape
            np.testing.assert_allclose(got.astype(float), wanted, rtol=1e-4, atol=atol)
        if peer:
            for got, theirs in zip(results, run(runtime_session(model), inputs), strict=True):
                assert (got.dtype, got.shape) == (theirs.dtype, theirs.shape)
                np.testing.assert_allclose(
                    got.astype(float), theirs, rtol=1e-4, atol=peer_atol or atol
                )
    assert session.compilations <= programs


def once(op, inputs, *, fixed=(), outputs=1, **attributes):
    model = vendor_model(op, inputs, fixed, [True] * outputs, attributes)
    return run(fusewright.Session(model), inputs)
