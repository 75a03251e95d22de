"""What an ONNX file says of itself, read without the `onnx` package and without its weights."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

# Protobuf's wire types, and the numbers of fields in onnx.proto.
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_VERSION, _GRAPH, _METADATA_PROPS = 5, 7, 14
_MODEL_TEXTS = {2: "producer_name", 4: "domain", 6: "description"}
_GRAPH_TEXTS = {2: "graph_name", 10: "graph_description"}


@dataclass
class ModelMetadata:
    """As ONNX Runtime's. All is empty for a model of another format."""

    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 2**63 - 1
    """The largest int64 if the model has none."""
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


def _varint(data: mmap.mmap, at: int) -> tuple[int, int]:
    """The number, and the position after it."""
    number = shift = 0
    while True:
        byte = data[at]
        number, shift, at = number | (byte & 0x7F) << shift, shift + 7, at + 1
        if byte < 0x80:
            return number, at


def _fields(data: mmap.mmap, message: slice) -> Iterator[tuple[int, int | slice]]:
    """Each field's number, with its integer or with where its bytes lie."""
    at = message.start
    while at < message.stop:
        tag, at = _varint(data, at)
        number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            value, at = _varint(data, at)
            yield number, value
        elif wire_type == _DELIMITED:
            length, start = _varint(data, at)
            at = start + length
            yield number, slice(start, at)
        else:
            at += _FIXED_BYTES.get(wire_type, 0)


def _texts(data: mmap.mmap, message: slice, names: dict[int, str]) -> dict[str, str]:
    return {
        names[number]: data[value].decode(errors="replace")
        for number, value in _fields(data, message)
        if number in names and isinstance(value, slice)
    }


def read_metadata(path: Path) -> ModelMetadata:
    """The file has already been opened as an ONNX model, so it is well formed."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        model = slice(0, len(data))
        metadata = ModelMetadata()
        vars(metadata).update(_texts(data, model, _MODEL_TEXTS))
        for number, value in _fields(data, model):
            if isinstance(value, int):
                if number == _VERSION:
                    metadata.version = value - 2**64 if value >= 2**63 else value
            elif number == _GRAPH:
                vars(metadata).update(_texts(data, value, _GRAPH_TEXTS))
            elif number == _METADATA_PROPS:
                entry = _texts(data, value, {1: "key", 2: "value"})
                metadata.custom_metadata_map[entry.get("key", "")] = entry.get("value", "")
        return metadata
