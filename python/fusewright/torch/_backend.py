"""From Dynamo's graph, through AOTAutograd, to forward, backward and inference graphs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from ._assemble import assemble
from ._decompositions import decompositions
from ._devices import CPU, device_of
from ._placement import Placement
from ._report import record
from ._settings import Settings
from ._strides import needs_eager_strides
from ._traced import results_of


def _compile(
    kind: str,
    settings: Settings,
    doubts_strides: bool,
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
) -> Callable[[list[Any]], Any]:
    device = device_of(value for node in module.graph.nodes for value in results_of(node))
    device = device if settings.serves(device) else CPU
    placement = Placement(module, settings.leave, doubts_strides, device)
    return assemble(module, placement, settings, record(kind, placement))


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile` calls for each graph that it captures."""
    if mode is not None:
        raise ValueError(f"fusewright has no mode '{mode}': choose its settings with options=")
    settings = Settings.parse(options or {}, device_of(example_inputs))
    doubts_strides = needs_eager_strides(module)
    compiler = aot_autograd(
        fw_compiler=partial(_compile, "forward", settings, doubts_strides),
        bw_compiler=partial(_compile, "backward", settings, False),
        inference_compiler=partial(_compile, "inference", settings, doubts_strides),
        # A decomposition need not give its operator's strides.
        decompositions={} if doubts_strides else decompositions(settings.leave),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )
    return compiler(module, example_inputs)
