#!/usr/bin/env python3
"""Exports the suite ``networks``: more architectures, with seeded random weights.

    architectures.py OUTDIR [NAME...]

Writes what workloads.py does for a workload, unless OUTDIR has it. Add to the list, and drop
nothing from it. Needs torch, torchvision, timm, transformers and onnx.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import workloads
from torch import Tensor, nn

Instance = tuple[nn.Module, tuple[int, ...]]
"""A network with one float input, and the shape of that."""


def classifier(name: str, side: int = 224, **options: Any) -> Instance:
    from torchvision import models

    return models.get_model(name, **options), (1, 3, side, side)


def from_timm(name: str) -> Instance:
    import timm

    return timm.create_model(name), (1, 3, 224, 224)


def segmenter(name: str) -> Instance:
    return classifier(name, 320, weights_backbone=None)


def video(name: str) -> Instance:
    return classifier(name)[0], (1, 3, 8, 112, 112)


def transformer(family: str, head: str, shape: tuple[int, ...], **sizes: Any) -> Instance:
    import transformers

    config = getattr(transformers, f"{family}Config")(**sizes)
    return getattr(transformers, family + head)(config), shape


def latent_decoder() -> Instance:
    """The shape of a diffusion model's decoder: group norms, SiLU and nearest upsampling."""
    layers: list[nn.Module] = [nn.Conv2d(4, 256, 3, padding=1)]
    for wide, narrow in (256, 128), (128, 64), (64, 32):
        layers += [nn.GroupNorm(32, wide), nn.SiLU(), nn.Conv2d(wide, narrow, 3, padding=1)]
        layers.append(nn.Upsample(scale_factor=2))
    layers += [nn.GroupNorm(32, 32), nn.SiLU(), nn.Conv2d(32, 3, 3, padding=1)]
    return nn.Sequential(*layers), (1, 4, 32, 32)


def style_transfer() -> Instance:
    """Reflecting pads, instance norms, wide kernels and transposed convolutions."""

    def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
        return nn.Conv2d(inputs, outputs, size, stride, size // 2, padding_mode="reflect")

    layers: list[nn.Module] = []
    for layer, channels in (
        (convolution(3, 32, 9), 32),
        (convolution(32, 64, 3, 2), 64),
        (convolution(64, 128, 3, 2), 128),
        (convolution(128, 128, 3), 128),
        (nn.ConvTranspose2d(128, 64, 3, 2, 1, 1), 64),
        (nn.ConvTranspose2d(64, 32, 3, 2, 1, 1), 32),
    ):
        layers += [layer, nn.InstanceNorm2d(channels, affine=True), nn.ReLU()]
    return nn.Sequential(*layers, convolution(32, 3, 9)), (1, 3, 224, 224)


IMAGE = 1, 3, 256, 256
SECOND = 1, 16000
ARCHITECTURES: dict[str, Callable[[], Instance]] = {
    **{
        name: partial(classifier, name)
        for name in [
            "efficientnet_b0",
            "efficientnet_v2_s",
            "mobilenet_v3_large",
            "mnasnet1_0",
            "shufflenet_v2_x1_0",
            "regnet_y_800mf",
            "resnext50_32x4d",
            "densenet121",
            "squeezenet1_1",
            "convnext_tiny",
            "swin_t",
        ]
    },
    **{
        name: partial(from_timm, name)
        for name in [
            "edgenext_xx_small",
            "efficientvit_b0",
            "fastvit_t8",
            "ghostnet_100",
            "hrnet_w18_small",
            "levit_128s",
            "poolformer_s12",
            "pvt_v2_b0",
        ]
    },
    "googlenet": partial(classifier, "googlenet", aux_logits=False, init_weights=False),
    "inception_v3": partial(classifier, "inception_v3", 299, aux_logits=False, init_weights=False),
    "lraspp": partial(segmenter, "lraspp_mobilenet_v3_large"),
    "deeplabv3": partial(segmenter, "deeplabv3_mobilenet_v3_large"),
    "r2plus1d_18": partial(video, "r2plus1d_18"),
    "segformer": partial(transformer, "Segformer", "ForSemanticSegmentation", IMAGE),
    "mobilevit": partial(transformer, "MobileViT", "ForImageClassification", IMAGE),
    "yolos": partial(
        transformer,
        "Yolos",
        "ForObjectDetection",
        IMAGE,
        hidden_size=192,
        num_attention_heads=3,
        intermediate_size=768,
    ),
    "wav2vec2": partial(transformer, "Wav2Vec2", "ForCTC", SECOND, num_hidden_layers=2),
    "conformer": partial(transformer, "Wav2Vec2Conformer", "Model", SECOND, num_hidden_layers=2),
    "hifigan": partial(transformer, "SpeechT5HifiGan", "", (1, 32, 80)),
    "latent_decoder": latent_decoder,
    "style_transfer": style_transfer,
}


class FirstOutput(nn.Module):  # type: ignore[misc,unused-ignore]
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Tensor) -> tuple[Tensor]:
        result = self.net(x)
        return (result if isinstance(result, Tensor) else next(iter(result.values())),)


def as_if_trained(name: str) -> workloads.Instance:
    net, shape = ARCHITECTURES[name]()
    # Exporters merge equal parameters, and untrained statistics let activations vanish.
    for parameter in net.parameters():
        if parameter.ndim == 1:
            parameter.add_(0.05 * torch.randn_like(parameter))
    net.eval()
    norms = [m for m in net.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        net(torch.randn(2, *shape[1:]))
    return FirstOutput(net), {"x": torch.randn(shape)}


def export(name: str, folder: Path) -> None:
    workload = workloads.Workload(name, "networks", name, ("y",), partial(as_if_trained, name))
    module, inputs = workload.build()
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "model.onnx"
    torch.onnx.export(
        module,
        (inputs["x"],),
        path,
        input_names=["x"],
        output_names=["y"],
        opset_version=workloads.OPSET,
        dynamo=False,
    )
    workloads.save_data(workload, (module, inputs), folder, flops=0)  # They have no floor.


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("outdir", type=Path, metavar="OUTDIR")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(ARCHITECTURES))
    args = parser.parse_args()
    if unknown := set(args.names) - set(ARCHITECTURES):
        parser.error(f"no such architecture: {', '.join(sorted(unknown))}")
    for name in args.names or ARCHITECTURES:
        if not (args.outdir / name / "workload.json").exists():
            with torch.no_grad():
                export(name, args.outdir / name)
            print(name, flush=True)


if __name__ == "__main__":
    main()
