#!/usr/bin/env python3
"""Times a token of a model with GroupQueryAttention, whose cache is bound in place.

    bound_cache.py MODEL.onnx

The time should follow the length that attention reads, and not the room in the cache.
"""

from __future__ import annotations

import argparse
import statistics
import time

import numpy as np

import fusewright

TOKENS = 20


def token_seconds(session: fusewright.Session, head_size: int, room: int, length: int) -> float:
    past = {
        port.name: np.full((1, int(port.shape[1] or 0), room, head_size), 0.01, np.float32)
        for port in session.get_inputs()
        if port.name.startswith("past")
    }
    present = {name.replace("past_key_values", "present"): past[name] for name in past}
    times = []
    for total in range(length - TOKENS, length):
        feeds = {"input_ids": np.array([[total]]), "attention_mask": np.ones((1, total), np.int64)}
        start = time.perf_counter()
        session.run(None, feeds | past, outputs=present)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("model")
    command.add_argument("--head-size", type=int, default=64)
    arguments = command.parse_args()
    session = fusewright.Session(arguments.model)
    for room, length in (128, 100), (4096, 100), (4096, 1000), (4096, 4000):
        seconds = token_seconds(session, arguments.head_size, room, length)
        print(f"room for {room:4}, {length:4} tokens so far: {1e3 * seconds:.2f} ms a token")


if __name__ == "__main__":
    main()
