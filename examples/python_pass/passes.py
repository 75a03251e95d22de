"""An operator and a pass in Python, for run_model.py or the command's `--plugin-path`."""

import math
from typing import Annotated

import fusewright
from fusewright import Graph, PassContext, Value


@fusewright.register_recipe("example.Snake")
def snake(graph: Graph, x: Value, *, alpha: float = 1.0) -> Value:
    """x + sin(alpha x)^2 / alpha."""
    if alpha == 0:
        raise fusewright.InputError("alpha must not be 0")
    wave = graph.add("Sin", x * alpha)
    return x + wave * wave / alpha


@fusewright.register_pass(
    "hoist_scale", after=["expander"], order_reason="recipes may hide products"
)
def hoist_scale(
    graph: Graph,
    context: PassContext,
    *,
    least_gain: Annotated[float, "How many times fewer elements must be scaled"] = 2,
) -> None:
    """Scale a product's operand, not its result."""
    for scaling in graph.nodes("Mul"):  # A snapshot, so editing is safe.
        result, scale = scaling.inputs
        product = result.producer
        if product is None or product.op != "MatMul" or scale.shape != ():
            continue
        left, right = product.inputs
        if len(result.uses) > 1:
            context.remark(scaling, False, "the unscaled product has another reader")
        elif math.prod(left.shape) * least_gain > math.prod(result.shape):
            context.remark(scaling, False, "the left operand is not small enough")
        else:
            context.remark(scaling, True, f"scales {left.shape} in place of {result.shape}")
            graph.replace_uses(scaling.output, graph.add("MatMul", left * scale, right))
