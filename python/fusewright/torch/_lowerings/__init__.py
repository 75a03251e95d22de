"""How ATen's operators are written in primitives. Importing a family adds it to the table."""

from . import (
    activations,
    attention,
    convolution,
    factories,
    foreach,
    indexing,
    losses,
    movement,
    norms,
    pointwise,
    pooling,
    products,
    reductions,
    strided,
)
from .table import Call, find_lowering

__all__ = [
    "Call",
    "activations",
    "attention",
    "convolution",
    "factories",
    "find_lowering",
    "foreach",
    "indexing",
    "losses",
    "movement",
    "norms",
    "pointwise",
    "pooling",
    "products",
    "reductions",
    "strided",
]
