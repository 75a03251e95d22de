#!/usr/bin/env python3
"""Gives the expander a recipe for acme.SoftCap(x) = cap * tanh(x / cap).

The operator comes as JSON on standard input, and its subgraph goes to standard output.
"""

import json
import sys
from typing import Any

Json = dict[str, Any]


def soft_cap(request: Json) -> Json:
    """Build the subgraph, in which tensor names are the edges."""
    [[x]] = request["input_desc"]
    attributes = {entry["name"]: entry["value"] for entry in request["attr"]}
    cap = {**x, "tensor_name": "cap", "shape": [1], "value": attributes["cap"]}
    ops: list[Json] = []

    def emit(name: str, *operands: Json) -> Json:
        result = {"tensor_name": f"t{len(ops)}", "shape": x["shape"], "data_type": x["data_type"]}
        groups = [[operand] for operand in operands]
        ops.append({"name": name, "attr": None, "input_desc": groups, "output_desc": [result]})
        return result

    y = emit("Mul", emit("Tanh", emit("RealDiv", x, cap)), cap)
    return {"op": request["name"], "input_desc": [[x]], "op_desc": ops, "output_desc": [y]}


def main() -> None:
    """Answer one request. Printing nothing declines it."""
    request = json.load(sys.stdin)
    if request["name"] == "acme.SoftCap":
        json.dump(soft_cap(request), sys.stdout)


if __name__ == "__main__":
    main()
