"""What speed.py measures and report.py shows."""

from __future__ import annotations

import json
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

CALL_OVERHEAD_MS = 0.1
"""Peers are called from Python, so times under this are shown but left out of the means."""


class Peer(NamedTuple):
    title: str
    package: str


PEERS = {
    "eager": Peer("PyTorch", "torch"),
    "inductor": Peer("Inductor", "torch"),
    "xla": Peer("XLA", "jaxlib"),
    "ort": Peer("ONNX Runtime", "onnxruntime"),
    "openvino": Peer("OpenVINO", "openvino"),
}


@dataclass(frozen=True)
class Row:
    """One workload. Whatever names no peer is Fusewright's."""

    name: str
    suite: str
    ms: float
    kernels: int
    compile_ms: float
    peer_ms: dict[str, float]
    floor_ms: float | None
    warm_ms: float
    ort_load_ms: float | None

    @property
    def best_peer(self) -> str:
        return min(self.peer_ms, key=self.peer_ms.__getitem__)

    @property
    def gain(self) -> float:
        return self.peer_ms[self.best_peer] / self.ms

    @property
    def counts(self) -> bool:
        return self.peer_ms[self.best_peer] >= CALL_OVERHEAD_MS


@dataclass(frozen=True)
class Results:
    setup: str
    rows: list[Row]

    @classmethod
    def load(cls, file: Path) -> Results:
        document = json.loads(file.read_text())
        return cls(document["setup"], [Row(**row) for row in document["rows"]])

    def suites(self) -> dict[str, list[Row]]:
        suites: dict[str, list[Row]] = {}
        for row in sorted(self.rows, key=lambda row: (row.suite, row.name)):
            suites.setdefault(row.suite, []).append(row)
        return suites


def summary(rows: list[Row]) -> str:
    gains = [row.gain for row in rows if row.counts]
    if not gains:
        return "too short to compare"
    mean = statistics.geometric_mean(gains)
    return f"{mean:.2f}x the best peer (geometric mean of {len(gains)}), {min(gains):.2f}x at worst"
