#!/usr/bin/env python3
"""The Fusewright benchmark suite, defined once as seeded PyTorch modules.

    workloads.py list
    workloads.py export OUTDIR [NAME...] [--missing] [--free]    NAME is a workload or a suite

Suite ``fusion`` holds memory-bound subgraphs at the sizes real models give them;
every tensor, parameters included, is a graph input. Suite ``models`` holds whole
networks with seeded random weights, so nothing is downloaded.

``export`` writes, under OUTDIR/<name>/:

    model.onnx              static shapes, float32, opset 18, standard domain only
    free.onnx               with --free, of a model: its batch, length and image sides are free
    inputs/<input>.npy      float32, or int64 for token ids, masks and labels
    expected/<output>.npy   PyTorch eager evaluated in float64, stored as float64
    workload.json           suite, input and output order, bytes moved, GEMM FLOPs

Needs torch, onnx and onnxscript; the models also need transformers and torchvision.
"""

from __future__ import annotations

import argparse
import inspect
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse as fold_batchnorm

if TYPE_CHECKING:
    import onnx

OPSET = 18
SEED = 0
SEQUENCE = 128

Tensors = tuple[Tensor, ...]
Instance = tuple[nn.Module, dict[str, Tensor]]
InputSpec = tuple[int, ...] | Callable[[], Tensor]
"""The shape of a standard normal tensor, or a function that draws the tensor."""


@dataclass(frozen=True)
class Workload:
    """A module that maps named tensors, passed in order, to a tuple of named tensors."""

    name: str
    suite: str
    summary: str
    outputs: tuple[str, ...]
    factory: Callable[[], Instance]

    def build(self) -> Instance:
        """Return the module and its inputs, with the same values on every call."""
        torch.manual_seed(SEED)
        module, inputs = self.factory()
        return module.eval().requires_grad_(False), inputs


WORKLOADS: dict[str, Workload] = {}


def _register(
    source: Callable[..., Any], suite: str, outputs: str, factory: Callable[[], Instance]
) -> None:
    summary = (inspect.getdoc(source) or "").partition("\n")[0]
    WORKLOADS[source.__name__] = Workload(
        source.__name__, suite, summary, tuple(outputs.split()), factory
    )


# Suite "fusion" ---------------------------------------------------------------------------------


class Subgraph(nn.Module):  # type: ignore[misc,unused-ignore]
    """A pure function of tensors, as a module."""

    def __init__(self, function: Callable[..., Tensors]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensors:
        return self.function(*inputs)


def fusion(
    outputs: str, **inputs: InputSpec
) -> Callable[[Callable[..., Tensors]], Callable[..., Tensors]]:
    """Register a function as a fusion workload; `outputs` names its results, space-separated."""

    def decorate(function: Callable[..., Tensors]) -> Callable[..., Tensors]:
        def factory() -> Instance:
            specs = {name: inputs[name] for name in inspect.signature(function).parameters}
            return Subgraph(function), {
                k: s() if callable(s) else torch.randn(s) for k, s in specs.items()
            }

        _register(function, "fusion", outputs, factory)
        return function

    return decorate


def uniform(low: float, high: float, *shape: int) -> InputSpec:
    """An input drawn uniformly from [low, high)."""
    return lambda: torch.empty(shape).uniform_(low, high)


def padding_mask() -> Tensor:
    """An additive attention mask for 8 sequences of 64 to 128 tokens."""
    return (torch.arange(128) >= torch.randint(64, 129, (8, 1, 1, 1))) * -10000.0


@fusion("y", x=(8, 128, 3072), bias=(3072,))
def bias_gelu(x: Tensor, bias: Tensor) -> Tensors:
    """Bias and exact (erf) GELU; BERT-base feed-forward, batch 8."""
    return (F.gelu(x + bias),)


@fusion("y", x=(8, 128, 768), bias=(768,), residual=(8, 128, 768), gamma=(768,), beta=(768,))
def bias_residual_layernorm(
    x: Tensor, bias: Tensor, residual: Tensor, gamma: Tensor, beta: Tensor
) -> Tensors:
    """Bias, residual and LayerNorm; BERT-base block output, batch 8."""
    return (F.layer_norm(x + bias + residual, gamma.shape, gamma, beta, eps=1e-12),)


@fusion("y", x=(1, 512, 4096), weight=(4096,))
def rmsnorm(x: Tensor, weight: Tensor) -> Tensors:
    """RMSNorm; Llama-7B prefill of 512 tokens."""
    return (weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)),)


@fusion("y", gate=(1, 512, 11008), up=(1, 512, 11008))
def swiglu(gate: Tensor, up: Tensor) -> Tensors:
    """SwiGLU gate; Llama-7B prefill of 512 tokens."""
    return (F.silu(gate) * up,)


@fusion("probs", scores=(8, 12, 128, 128), mask=padding_mask)
def scale_mask_softmax(scores: Tensor, mask: Tensor) -> Tensors:
    """Scale, padding mask and softmax; BERT-base attention, batch 8."""
    return (torch.softmax(scores * 0.125 + mask, -1),)


@fusion(
    "q_out k_out",
    q=(1, 32, 512, 128),
    k=(1, 8, 512, 128),
    cos=uniform(-1, 1, 512, 128),
    sin=uniform(-1, 1, 512, 128),
)
def rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Tensors:
    """Rotary embedding (slice, negate, concatenate); Llama-3-8B prefill of 512 tokens."""
    return tuple(x * cos + torch.cat((-x[..., 64:], x[..., :64]), -1) * sin for x in (q, k))


@fusion("token_loss loss", logits=(128, 50257), labels=lambda: torch.randint(50257, (128, 1)))
def cross_entropy(logits: Tensor, labels: Tensor) -> Tensors:
    """Log-softmax, gather and mean; GPT-2 vocabulary, 128 tokens."""
    token_loss = -torch.log_softmax(logits, -1).gather(-1, labels)
    return token_loss, token_loss.mean()


@fusion(
    "dx dgamma dbeta",
    dy=(4096, 768),
    x=(4096, 768),
    mu=uniform(-0.1, 0.1, 4096, 1),
    rstd=uniform(0.9, 1.1, 4096, 1),
    gamma=(768,),
)
def layernorm_grad(dy: Tensor, x: Tensor, mu: Tensor, rstd: Tensor, gamma: Tensor) -> Tensors:
    """LayerNorm backward: row and column reductions of the same data; BERT-base, batch 32."""
    normed = (x - mu) * rstd
    scaled = dy * gamma
    dx = rstd * (
        scaled - scaled.mean(-1, keepdim=True) - normed * (scaled * normed).mean(-1, keepdim=True)
    )
    return dx, (dy * normed).sum(0), dy.sum(0)


@fusion("dx dbias", dy=(1024, 3072), x=(1024, 3072), bias=(3072,))
def gelu_bias_grad(dy: Tensor, x: Tensor, bias: Tensor) -> Tensors:
    """Backward of bias_gelu: a result that is also column-reduced; BERT-base, batch 8."""
    z = x + bias
    cdf = 0.5 * (1.0 + torch.erf(z * math.sqrt(0.5)))
    pdf = torch.exp(-0.5 * z * z) * (1.0 / math.sqrt(2.0 * math.pi))
    dx = dy * (cdf + z * pdf)
    return dx, dx.sum(0)


OPTIMIZER_INPUTS: dict[str, InputSpec] = {
    "param": (3072, 768),
    "grad": (3072, 768),
    "m": (3072, 768),
    "v": uniform(0.1, 1.0, 3072, 768),
    "lr": lambda: torch.tensor([0.1]),  # Large, so that a wrong update fails verification.
}


def _adam_update(param: Tensor, grad: Tensor, m: Tensor, v: Tensor) -> Tensors:
    """Return the decayed Adam direction and the new moments; bias correction is left to `lr`."""
    m = 0.9 * m + 0.1 * grad
    v = 0.999 * v + 0.001 * grad * grad
    return m / (v.sqrt() + 1e-6) + 0.01 * param, m, v


@fusion("param_out m_out v_out", **OPTIMIZER_INPUTS)
def adamw(param: Tensor, grad: Tensor, m: Tensor, v: Tensor, lr: Tensor) -> Tensors:
    """AdamW step: elementwise with three outputs; one BERT-base feed-forward weight."""
    update, m, v = _adam_update(param, grad, m, v)
    return param - lr * update, m, v


@fusion("param_out m_out v_out", **OPTIMIZER_INPUTS)
def lamb(param: Tensor, grad: Tensor, m: Tensor, v: Tensor, lr: Tensor) -> Tensors:
    """LAMB step: two full reductions feed the update; one BERT-base feed-forward weight."""
    update, m, v = _adam_update(param, grad, m, v)
    trust = (param * param).sum().sqrt() / (update * update).sum().sqrt()
    return param - lr * trust * update, m, v


@fusion("qkv_out proj_out bias_out", qkv=(2304, 768), proj=(768, 768), bias=(2304,))
def clip_by_global_norm(qkv: Tensor, proj: Tensor, bias: Tensor) -> Tensors:
    """One norm over gradients of three shapes rescales them all; a GPT-2 attention block."""
    norm = ((qkv * qkv).sum() + (proj * proj).sum() + (bias * bias).sum()).sqrt()
    scale = 1.0 / norm.clamp(min=1.0)
    return qkv * scale, proj * scale, bias * scale


@fusion(
    "y batch_mean batch_var", x=uniform(-1, 3, 32, 64, 56, 56), gamma=(64, 1, 1), beta=(64, 1, 1)
)
def batchnorm_relu(x: Tensor, gamma: Tensor, beta: Tensor) -> Tensors:
    """Training-mode BatchNorm and ReLU in NCHW; ResNet-50 stage 1, batch 32."""
    mean = x.mean((0, 2, 3), keepdim=True)
    centred = x - mean
    var = (centred * centred).mean((0, 2, 3), keepdim=True)
    return F.relu(centred * (torch.rsqrt(var + 1e-5) * gamma) + beta), mean.flatten(), var.flatten()


@fusion("y", x=(2, 320, 64, 64), gamma=(320,), beta=(320,))
def groupnorm_silu(x: Tensor, gamma: Tensor, beta: Tensor) -> Tensors:
    """GroupNorm with 32 groups and SiLU; Stable Diffusion U-Net, batch 2."""
    return (F.silu(F.group_norm(x, 32, gamma, beta)),)


@fusion("y", residual=(8, 96, 56, 56), x=(8, 56, 56, 96))
def transpose_add(residual: Tensor, x: Tensor) -> Tensors:
    """NHWC to NCHW transpose and residual; ConvNeXt-T stage 1, batch 8."""
    return ((residual + x.permute(0, 3, 1, 2)).contiguous(),)


@fusion("h_out c_out", x_gates=(64, 4096), h_gates=(64, 4096), bias=(4096,), c=(64, 1024))
def lstm_cell(x_gates: Tensor, h_gates: Tensor, bias: Tensor, c: Tensor) -> Tensors:
    """The pointwise part of an LSTM cell (split into four gates); GNMT, batch 64."""
    i, f, g, o = (x_gates + h_gates + bias).chunk(4, -1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


@fusion("y hidden", x=(1, 1, 4096), residual=(1, 1, 4096), weight=(4096,))
def small_add_rmsnorm(x: Tensor, residual: Tensor, weight: Tensor) -> Tensors:
    """Residual and RMSNorm of 4096 elements, bound by call overhead; Llama-7B, one token."""
    hidden = x + residual
    return *rmsnorm(hidden, weight), hidden


# Suite "models" ---------------------------------------------------------------------------------


class Network(nn.Module):  # type: ignore[misc,unused-ignore]
    """A library model that takes its inputs by position and returns only its first output."""

    def __init__(self, net: nn.Module, names: Sequence[str]) -> None:
        super().__init__()
        self.net = net
        self.names = tuple(names)

    def forward(self, *inputs: Tensor) -> Tensors:
        result = self.net(**dict(zip(self.names, inputs, strict=True)))
        return (result if isinstance(result, Tensor) else result[0],)


def model(output: str) -> Callable[[Callable[[], Instance]], Callable[[], Instance]]:
    """Register a function that returns a network and its keyword inputs as a model workload."""

    def decorate(function: Callable[[], Instance]) -> Callable[[], Instance]:
        def factory() -> Instance:
            net, inputs = function()
            with torch.no_grad():
                return Network(_as_deployed(net, inputs), list(inputs)), inputs

        _register(function, "models", output, factory)
        return function

    return decorate


def _as_deployed(net: nn.Module, inputs: dict[str, Tensor]) -> nn.Module:
    """Give a fresh network the kind of parameters a trained one has, and fold its BatchNorms.

    Exporters merge or drop all-zero biases and all-one scales, which would shrink
    the graph, and default BatchNorm statistics let activations explode or vanish.
    Folding is not left to the exporter: onnxscript 0.5.6 gives two convolutions
    that read the same tensor a single shared bias, which silently breaks ResNet.
    """
    for parameter in net.parameters():
        if parameter.ndim == 1:
            parameter.add_(0.05 * torch.randn_like(parameter))
    norms = [m for m in net.modules() if isinstance(m, nn.BatchNorm2d)]
    if not norms:
        return net
    for norm in norms:
        norm.momentum = 1.0
    net.train()(**{name: torch.randn(4, *x.shape[1:]) for name, x in inputs.items()})
    return fold_batchnorm(net.eval())


def _tokens(vocabulary: int) -> dict[str, Tensor]:
    return {"input_ids": torch.randint(vocabulary, (1, SEQUENCE))}


def _minilm(batch: int, length: int) -> Instance:
    net, _ = minilm_l6()
    ids = torch.randint(net.config.vocab_size, (batch, length))  # type: ignore[arg-type, union-attr]
    return net, {
        "input_ids": ids,
        "attention_mask": (torch.arange(length) < length - 2).long().repeat(batch, 1),
    }


def _bert(**sizes: int) -> Instance:
    from transformers import BertConfig, BertModel

    config = BertConfig(**sizes)
    mask = (torch.arange(SEQUENCE) < SEQUENCE - 8).long()[None]
    return BertModel(config, add_pooling_layer=False), _tokens(config.vocab_size) | {
        "attention_mask": mask
    }


@model("hidden_states")
def minilm_l6() -> Instance:
    """MiniLM-L6-H384 encoder, 128 tokens of which 8 are padding."""
    return _bert(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)


@model("hidden_states")
def minilm_short() -> Instance:
    """MiniLM on one query of 17 tokens."""
    return _minilm(1, 17)


@model("hidden_states")
def minilm_long() -> Instance:
    """MiniLM on one passage of 384 tokens."""
    return _minilm(1, 384)


@model("hidden_states")
def minilm_batch() -> Instance:
    """MiniLM on 8 passages of 128 tokens."""
    return _minilm(8, 128)


@model("hidden_states")
def bert_base() -> Instance:
    """BERT-base encoder, 128 tokens of which 8 are padding."""
    return _bert()


@model("logits")
def gpt2() -> Instance:
    """GPT-2 small with its language-model head, 128 tokens, no cache."""
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(use_cache=False)
    return GPT2LMHeadModel(config), _tokens(config.vocab_size)


@model("logits")
def smollm2_l8() -> Instance:
    """SmolLM2-135M (Llama architecture) cut from 30 layers to 8, 128 tokens, no cache."""
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=8,
        num_attention_heads=9,
        num_key_value_heads=3,
        rms_norm_eps=1e-5,
        tie_word_embeddings=True,
        use_cache=False,
    )
    return LlamaForCausalLM(config), _tokens(config.vocab_size)


@model("logits")
def deit_small() -> Instance:
    """DeiT-small (ViT-S/16) classifier, one 224x224 image."""
    from transformers import ViTConfig, ViTForImageClassification

    config = ViTConfig(
        hidden_size=384, num_attention_heads=6, intermediate_size=1536, num_labels=1000
    )
    return ViTForImageClassification(config), {"pixel_values": torch.randn(1, 3, 224, 224)}


@model("logits")
def resnet50() -> Instance:
    """ResNet-50 classifier, one 224x224 image."""
    from torchvision import models

    return models.resnet50(), {"x": torch.randn(1, 3, 224, 224)}


@model("logits")
def mobilenet_v2() -> Instance:
    """MobileNetV2 classifier, one 224x224 image."""
    from torchvision import models

    return models.mobilenet_v2(), {"x": torch.randn(1, 3, 224, 224)}


# Export -----------------------------------------------------------------------------------------


def gemm_flops(graph: onnx.GraphProto) -> int:
    """Count the MatMul, Gemm and direct Conv FLOPs of a static graph, two per multiply-add."""
    values = (*graph.input, *graph.value_info, *graph.output)
    shapes = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in values}
    shapes |= {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    total = 0
    for node in graph.node:
        match node.op_type:
            case "MatMul":
                depth = shapes[node.input[0]][-1]
            case "Gemm":
                depth = math.prod(shapes[node.input[0]]) // shapes[node.output[0]][0]
            case "Conv":
                depth = math.prod(shapes[node.input[1]][1:])
            case _:
                continue
        total += 2 * depth * math.prod(shapes[node.output[0]])
    return total


def save_onnx(
    workload: Workload, instance: Instance, path: Path, dynamic_shapes: Any = None
) -> onnx.ModelProto:
    import onnx

    module, inputs = instance
    proto: onnx.ModelProto = torch.onnx.export(  # type: ignore[union-attr]
        module,
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=list(workload.outputs),
        dynamic_shapes=dynamic_shapes,
        opset_version=OPSET,
        dynamo=True,
        verbose=False,
    ).model_proto
    if foreign := {f"{node.domain}.{node.op_type}" for node in proto.graph.node if node.domain}:
        raise RuntimeError(
            f"{workload.name}: operators outside the standard domain: {sorted(foreign)}"
        )
    for node in proto.graph.node:
        node.ClearField("metadata_props")  # Stack traces, which hold local file paths.
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(proto, path)
    onnx.checker.check_model(path)
    return proto


def export_free(workload: Workload, directory: Path) -> None:
    """Write a model with every axis free that it lets be, but for an image's channels."""
    module, inputs = workload.build()
    doubled = {name: torch.cat((x, x)) for name, x in inputs.items()}  # A size of 1 would be fixed.
    free_axes = tuple(
        dict.fromkeys((0, 2, 3) if x.is_floating_point() else (0, 1), torch.export.Dim.AUTO)
        for x in doubled.values()
    )
    save_onnx(workload, (module, doubled), directory / "free.onnx", (free_axes,))


def export(workload: Workload, directory: Path) -> None:
    """Write the workload's model, inputs, expected outputs and manifest into `directory`."""
    instance = workload.build()
    proto = save_onnx(workload, instance, directory / "model.onnx")
    save_data(workload, instance, directory, gemm_flops(proto.graph))


def save_data(workload: Workload, instance: Instance, directory: Path, flops: int) -> None:
    """Write all that goes with the model; the manifest last, since it marks a whole export."""
    module, inputs = instance
    arguments = tuple(inputs.values())
    results = module.double()(*(x.double() if x.is_floating_point() else x for x in arguments))
    expected = dict(zip(workload.outputs, results, strict=True))
    for folder, tensors in (("inputs", inputs), ("expected", expected)):
        (directory / folder).mkdir(exist_ok=True)
        for name, tensor in tensors.items():
            np.save(directory / folder / f"{name}.npy", tensor.contiguous().numpy())

    manifest = {
        "suite": workload.suite,
        "summary": workload.summary,
        "inputs": list(inputs),
        "outputs": list(expected),
        "bytes": sum(x.nbytes for x in arguments) + sum(4 * y.numel() for y in results),
        "flops": flops,
    }
    (directory / "workload.json").write_text(json.dumps(manifest, indent=2) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list", help="list the workloads")
    exporter = commands.add_parser("export", help="write models, inputs and expected outputs")
    exporter.add_argument("outdir", type=Path, metavar="OUTDIR")
    exporter.add_argument(
        "names", nargs="*", metavar="NAME", help="workloads or suites (default: all)"
    )
    exporter.add_argument("--missing", action="store_true", help="skip what OUTDIR already has")
    exporter.add_argument("--free", action="store_true", help="also write the models' free.onnx")
    args = parser.parse_args()

    if args.command == "list":
        for workload in WORKLOADS.values():
            print(f"{workload.suite:<8}{workload.name:<25}{workload.summary}")
        return
    names = set(args.names)
    if unknown := names - set(WORKLOADS) - {w.suite for w in WORKLOADS.values()}:
        parser.error(f"unknown workload or suite: {', '.join(sorted(unknown))}")
    for workload in WORKLOADS.values():
        if names and not names & {workload.name, workload.suite}:
            continue
        directory = args.outdir / workload.name
        writers = {"workload.json": export}
        if args.free and workload.suite == "models":
            writers["free.onnx"] = export_free
        for last_file, write in writers.items():
            if not (args.missing and (directory / last_file).exists()):
                with torch.no_grad():
                    write(workload, directory)
                print(directory / last_file, flush=True)


if __name__ == "__main__":
    main()
