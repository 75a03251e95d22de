from typing import Any

import fusewright


@fusewright.register_rewrite(lambda op, x: 1 / (1 + op.Exp(-x)), inexact=True)
def sigmoid(op: Any, x: Any) -> Any:
    return op.Sigmoid(x)
