"""How near products of one row come to the memory's read bandwidth, for each width of weights.

    python bench/few_rows.py [--threads 2] [--rounds 10]

The weights are far larger than the caches. The bandwidth is that of NumPy's `max` over as many
bytes, on as many threads. The two take turns, and each figure is the best of the rounds.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

import fusewright

DEPTH, BLOCK, WEIGHT_BYTES = 4096, 32, 128 << 20
RANDOM = np.random.default_rng(0)
Product = tuple[list[NodeProto], dict[str, Any]]


def random_bytes(*shape: int) -> Any:
    return np.frombuffer(RANDOM.bytes(int(np.prod(shape))), np.uint8).reshape(shape)


def blocks(bits: int, accuracy_level: int) -> Product:
    columns = WEIGHT_BYTES * 8 // bits // DEPTH
    attributes: dict[str, Any] = {"K": DEPTH, "N": columns, "bits": bits, "block_size": BLOCK}
    attributes |= {"accuracy_level": accuracy_level, "domain": "com.microsoft"}
    return [helper.make_node("MatMulNBits", ["x", "codes", "scales"], ["y"], **attributes)], {
        "codes": random_bytes(columns, DEPTH // BLOCK, BLOCK * bits // 8),
        "scales": RANDOM.random((columns, DEPTH // BLOCK), np.float32),
    }


def halves() -> Product:
    widen = helper.make_node("Cast", ["halves"], ["w"], to=TensorProto.FLOAT)
    weights = random_bytes(DEPTH, WEIGHT_BYTES // DEPTH).view(np.uint16) & 0xBBFF
    return [widen, helper.make_node("MatMul", ["x", "w"], ["y"])], {
        "halves": weights.view(np.float16)
    }


PRODUCTS: dict[str, Callable[[], Product]] = {
    "int8 blocks x int4": partial(blocks, 4, 4),
    "float32 x int4": partial(blocks, 4, 0),
    "float32 x int8": partial(blocks, 8, 0),
    "float32 x float16": halves,
}


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def rates(product: Product, threads: int, rounds: int) -> tuple[float, float]:
    """Bytes a second: of the product's weights, and of a plain read."""
    nodes, weights = product
    graph = helper.make_graph(
        nodes,
        "product",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, DEPTH])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    session = fusewright.Session(model.SerializeToString(), options={"threads": threads})
    feeds = {"x": RANDOM.standard_normal((1, DEPTH), np.float32)}
    size = sum(array.nbytes for array in weights.values())
    shares = [np.ones(size // threads // 4, np.int32) for _ in range(threads)]
    ours, plain = [], []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(rounds + 1):
            ours.append(seconds(lambda: session.run(None, feeds)))
            time.sleep(0.01)  # The session's threads stop spinning.
            plain.append(seconds(lambda: list(pool.map(np.max, shares))))
    return size / min(ours), size / min(plain)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()
    for name, make in PRODUCTS.items():
        ours, plain = rates(make(), args.threads, args.rounds)
        print(f"{name:<20}{ours / 1e9:6.1f} of {plain / 1e9:.1f} GB/s {ours / plain:6.0%}")


if __name__ == "__main__":
    main()
