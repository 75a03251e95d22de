#!/usr/bin/env python3
"""Export published models with PyTorch, and compare Fusewright's results with ONNX Runtime's.

    check_models.py FOLDER [NAME...] [--command build/bin/fusewright] [--pipeline cpu]

Weights are downloaded from huggingface.co, and each export is kept in FOLDER/NAME. Needs numpy and
onnxruntime; to export, also torch, transformers, timm, onnx and onnxscript.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
TOLERANCE = 1e-4
"""For the largest error of an output, relative to the output's largest value."""


@dataclass(frozen=True)
class Model:
    repository: str
    loader: str
    dynamo: bool
    inputs: dict[str, tuple[int | str, ...]]
    outputs: tuple[str, ...]
    sizes: list[dict[str, int]] = field(default_factory=lambda: [{}])
    """Values of the dynamic axes. The export traces the first, and all are checked."""


TOKENS = ("batch", "length")
MODELS = {
    "dinov2": Model(
        "facebook/dinov2-small",
        "AutoModel",
        dynamo=False,
        inputs={"pixel_values": ("batch", 3, "height", "width")},
        outputs=("last_hidden_state",),
        sizes=[{"batch": 1, "height": 224, "width": 224}, {"batch": 2, "height": 98, "width": 154}],
    ),
    "detr": Model(
        "facebook/detr-resnet-50",
        "AutoModelForObjectDetection",
        dynamo=True,
        inputs={"pixel_values": (1, 3, 256, 320)},
        outputs=("logits", "pred_boxes"),
    ),
    "t5": Model(
        "google-t5/t5-small",
        "AutoModelForSeq2SeqLM",
        dynamo=True,
        inputs={
            "input_ids": TOKENS,
            "attention_mask": TOKENS,
            "decoder_input_ids": ("batch", "target"),
        },
        outputs=("logits",),
        sizes=[{"batch": 2, "length": 24, "target": 9}, {"batch": 3, "length": 45, "target": 4}],
    ),
    "mpnet": Model(
        "sentence-transformers/all-mpnet-base-v2",
        "AutoModel",
        dynamo=False,
        inputs={"input_ids": TOKENS, "attention_mask": TOKENS},
        outputs=("last_hidden_state",),
        sizes=[{"batch": 2, "length": 24}, {"batch": 1, "length": 77}],
    ),
    "whisper": Model(
        "openai/whisper-tiny",
        "AutoModelForSpeechSeq2Seq",
        dynamo=True,
        inputs={"input_features": (1, 80, 3000), "decoder_input_ids": (1, 12)},
        outputs=("logits",),
    ),
    "wav2vec2": Model(
        "facebook/wav2vec2-base-960h",
        "AutoModelForCTC",
        dynamo=False,
        inputs={"input_values": ("batch", "samples")},
        outputs=("logits",),
        sizes=[{"batch": 1, "samples": 16000}, {"batch": 2, "samples": 9001}],
    ),
}


def make_inputs(model: Model, sizes: dict[str, int]) -> Arrays:
    rng = np.random.default_rng(0)
    arrays: Arrays = {}
    for name, axes in model.inputs.items():
        shape = [sizes[axis] if isinstance(axis, str) else axis for axis in axes]
        if name.endswith("_ids"):
            arrays[name] = rng.integers(5, 20000, shape)
        elif name.endswith("_mask"):
            arrays[name] = np.ones(shape, np.int64)
            arrays[name][-1, -5:] = 0
        else:
            arrays[name] = rng.standard_normal(shape, np.float32)
    return arrays


def export(model: Model, file: Path) -> None:
    import torch
    import transformers

    class Positional(torch.nn.Module):  # type: ignore[misc, unused-ignore]
        def __init__(self) -> None:
            super().__init__()
            self.network = getattr(transformers, model.loader).from_pretrained(model.repository)
            self.network.config.use_cache = False

        def forward(self, *tensors: Any) -> tuple[Any, ...]:
            results = self.network(**dict(zip(model.inputs, tensors, strict=True)))
            return tuple(results[name] for name in model.outputs)

    example = tuple(map(torch.from_numpy, make_inputs(model, model.sizes[0]).values()))
    dynamic = {
        name: {i: axis for i, axis in enumerate(axes) if isinstance(axis, str)}
        for name, axes in model.inputs.items()
    }
    options: dict[str, Any] = {}
    if not model.dynamo:
        options = {"dynamic_axes": dynamic, "opset_version": 17}
    elif any(dynamic.values()):
        options = {"dynamic_shapes": (tuple(dynamic.values()),)}
    file.parent.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        torch.onnx.export(
            Positional().eval(),
            example,
            file,
            dynamo=model.dynamo,
            input_names=list(model.inputs),
            output_names=list(model.outputs),
            **options,
        )


def largest_error(model: Model, file: Path, inputs: Arrays, command: list[str]) -> float:
    expected = onnxruntime.InferenceSession(file).run(list(model.outputs), inputs)
    errors = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, array in inputs.items():
            np.save(folder / f"{name}.npy", array)
        subprocess.run(
            [*command, file, "--inputs", folder, "--outputs", folder / "ours"],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        for name, theirs in zip(model.outputs, expected, strict=True):
            ours = np.load(folder / "ours" / f"{name}.npy")
            same_shape = ours.shape == theirs.shape
            errors.append(abs(ours - theirs).max() / abs(theirs).max() if same_shape else np.inf)
    return float(np.max(errors))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODELS))
    parser.add_argument("--command", default="build/bin/fusewright")
    parser.add_argument("--pipeline", default="cpu")
    args = parser.parse_args()
    if unknown := set(args.names) - set(MODELS):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")

    onnxruntime.set_default_logger_severity(3)
    command = [args.command, "run", "--pipeline", args.pipeline]
    passed = True
    for name in args.names or MODELS:
        model, file = MODELS[name], args.folder / name / "model.onnx"
        if not file.exists():
            export(model, file)
        for sizes in model.sizes:
            error = largest_error(model, file, make_inputs(model, sizes), command)
            good = error <= TOLERANCE
            passed = passed and good
            print(f"{'ok  ' if good else 'FAIL'} {name:<10}{error:9.1e}  {sizes or ''}", flush=True)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
