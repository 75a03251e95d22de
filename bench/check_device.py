#!/usr/bin/env python3
"""Check the CUDA backend on a GPU, and time the fusion suite and the models beside its peers.

It runs from the folder that `make bundle` makes. First, a kernel of every schedule is compared with
the interpreter, plainly and under compute-sanitizer; of one that is wrong, it says which option
puts that right. check_streams.py checks tensors on the device. Then each subgraph runs in float32
and float16, at its own size and scaled well past the L2 cache, and each model in float16. All times
are of replayed graphs, with operands on the device. Results are printed and saved as they come. The
exit status is 0 only if every part ran and every result was right.

With --compile it needs no GPU, and only compiles every model in float16. No kernel may spill, and
no product may fall back to a slow schedule.

Needs torch for CUDA, and times jax too if it is installed. Writing the workloads needs onnx and
onnxscript: where those are missing, run with --export on any machine before copying the bundle. The
models need transformers and torchvision.
"""

from __future__ import annotations

import argparse
import copy
import fcntl
import importlib.util
import json
import math
import multiprocessing
import os
import re
import shutil
import site
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import workloads
from torch.utils.dlpack import from_dlpack

HERE = Path(__file__).resolve().parent
COMMAND = os.environ.get("FUSEWRIGHT", str(HERE.parent / "bin/fusewright"))
SECONDS, CHECK_SECONDS = 300, 80
SCALED_BYTES = 256 << 20
"""The least that the inputs of a scaled workload take: five times an H100's L2 cache."""
REPLAYS, ROUNDS = 20, 5
TOLERANCES = {"float32": 1e-4, "float16": 1e-2}
SANITIZERS = ("memcheck", "racecheck", "synccheck", "initcheck")
PEERS = ("eager", "compile", "jax")
COLUMNS = ("ours", *PEERS, "copy")
SWITCHES = (
    "ragged_rows",
    "split_k",
    "attention",
    "few_rows",
    "channels_last",
    "tensor_cores",
    "cublas_bias",
    "cublas",
    "graphs",
)
"""The backend's options that each turn a schedule off, the narrowest first."""
MODELS = {
    "minilm_l6": (1, 64),
    "bert_base": (1, 32),
    "gpt2": (8,),
    "resnet50": (32,),
    "mobilenet_v2": (32,),
}
"""With their batches."""
BERT_LAUNCHES = 1 + 12 * 7
"""At most, at batch 1: the embeddings, and seven for each layer."""


@dataclass
class Variant:
    """A workload in one type and size, and what was found of it. Times are in microseconds."""

    workload: str
    dtype: str
    scaled: bool
    batch: int = 0
    """Only a model has one."""
    moved_bytes: int = 0
    times: dict[str, float] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        size = f"-batch{self.batch}" if self.batch else "-scaled" if self.scaled else ""
        return f"{self.workload}-{self.dtype}{size}"

    def build(self, device: str) -> tuple[Any, dict[str, Any]]:
        """Scaling repeats the largest input along its first axis, and those that go with it."""
        module, inputs = workloads.WORKLOADS[self.workload].build()
        dtype = getattr(torch, self.dtype)
        inputs = {
            name: x.to(device, dtype if x.is_floating_point() else x.dtype)
            for name, x in inputs.items()
        }
        if self.batch:
            module = module.to(device, dtype)
            inputs = {n: x.repeat(self.batch, *[1] * (x.dim() - 1)) for n, x in inputs.items()}
        if self.scaled:
            lead = max(inputs.values(), key=lambda x: x.numel())
            grown = [n for n, x in inputs.items() if (x.dim(), len(x)) == (lead.dim(), len(lead))]
            factor = math.ceil(SCALED_BYTES / sum(inputs[name].nbytes for name in grown))
            inputs |= {n: inputs[n].repeat(factor, *[1] * (lead.dim() - 1)) for n in grown}
        return module, inputs

    def model(self) -> Path:
        path = HERE / "models" / f"{self.name}.onnx"
        if not path.exists():
            module, inputs = self.build("cpu")
            path.parent.mkdir(exist_ok=True)
            exported = torch.onnx.export(
                module, tuple(inputs.values()), opset_version=workloads.OPSET,
                dynamo=True, verbose=False,
            )  # fmt: skip
            assert exported is not None
            path.write_bytes(exported.model_proto.SerializeToString())
        return path


def use_the_bundle() -> None:
    """For the processes that this one starts. Python packages bring their own NVRTC and cuBLAS."""
    libraries = [f for root in site.getsitepackages() for f in Path(root).glob("nvidia/*/lib")]
    for name, folders in (
        ("LD_LIBRARY_PATH", [HERE.parent / "lib", os.environ.get("LD_LIBRARY_PATH"), *libraries]),
        ("PYTHONPATH", [HERE.parent / "python", os.environ.get("PYTHONPATH")]),
    ):
        os.environ[name] = ":".join(str(folder) for folder in folders if folder)
    sys.path.insert(0, str(HERE.parent / "python"))


def fusewright(*words: object, before: Sequence[str] = (), seconds: float = SECONDS) -> str:
    done = subprocess.run(
        [*before, COMMAND, *map(str, words), "--pipeline", "cuda"],
        timeout=seconds, capture_output=True, text=True, check=False,
    )  # fmt: skip
    if done.returncode:
        raise RuntimeError((done.stderr + done.stdout).strip()[:600])
    return done.stdout


def check_schedules(flags: list[str], sanitize: bool) -> list[str]:
    tool = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    ways: dict[str, tuple[list[str], list[str]]] = {
        "plain": ([], []),
        "deterministic": ([], ["--set", "deterministic=true"]),
    }
    if sanitize and tool:
        ways |= {name: ([tool, "--tool", name, "--error-exitcode=1"], []) for name in SANITIZERS}
    deadline = time.monotonic() + CHECK_SECONDS

    def failure(job: tuple[str, Path], *more: str) -> str:
        before, after = ways[job[0]]
        try:
            words = ["run", job[1], "--check", "--repeat", 2, *flags, *after, *more]
            fusewright(*words, before=before, seconds=deadline - time.monotonic())
        except (RuntimeError, subprocess.TimeoutExpired) as error:
            return str(error)
        return ""

    def check(job: tuple[str, Path]) -> str:
        if not (error := failure(job)):
            return ""
        schedule = re.findall(r"# Schedule: (.*)", job[1].read_text())[0]
        cures = (off for off in SWITCHES if not failure(job, "--set", f"backend.{off}=false"))
        cure = next((f", but not with backend.{off}=false" for off in cures), "")
        fault = f"the schedule `{schedule}` fails in {job[1].stem} ({job[0]}){cure}: {error}"
        print("FAIL", fault, flush=True)
        return fault

    jobs = [(way, case) for way in ways for case in sorted(HERE.glob("cases/*.fwir"))]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        faults = [fault for fault in pool.map(check, jobs) if fault]
    print(f"schedules: {len(jobs) - len(faults)} of {len(jobs)} runs passed ({', '.join(ways)})")
    if not jobs:
        faults.append(f"{HERE}/cases has no cases")
    return [*faults, "compute-sanitizer was not found"] if sanitize and not tool else faults


def check_compiled(variant: Variant, architecture: str) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = fusewright(
            "explain", variant.model(), "--stats", folder / "stats.json",
            "--set", f"backend.device={architecture}", "--set", f"backend.dump={folder}",
        )  # fmt: skip
        launches = json.loads((folder / "stats.json").read_text())["kernels"]
        logs = {path.stem: path.read_text() for path in folder.glob("*.txt")}
    faults = [f"{name} spills" for name, log in logs.items() if " 0 bytes spill stores" not in log]
    products = re.findall(r"(?m)^ *\d+ .*B  +(.*?)  .*\b(MatMul|Conv)\b", table)
    for schedule, operator in products:
        is_depthwise = (variant.workload, schedule, operator) == (
            "mobilenet_v2",
            "pointwise",
            "Conv",
        )
        is_quick = re.search("tensor cores|cuBLAS|few rows|attention", schedule)
        if "tiled matmul" in schedule or not (is_quick or is_depthwise):
            faults.append(f"a {operator} has the schedule `{schedule}`")
    if not logs or not products:
        faults.append("no kernel or no product was found")
    if (variant.workload, variant.batch) == ("bert_base", 1) and launches > BERT_LAUNCHES:
        faults.append(f"{launches} launches are more than {BERT_LAUNCHES}")
    print(f"{variant.name:<32}{architecture}{launches:5} launches{len(logs):4} kernels", flush=True)
    return [f"{variant.name} for {architecture}: {fault}" for fault in faults]


def check_streams(emulate: bool) -> list[str]:
    command = [sys.executable, str(HERE / "check_streams.py"), *["--emulate"] * emulate]
    try:
        subprocess.run(command, timeout=CHECK_SECONDS, check=True)
    except subprocess.SubprocessError as error:
        return [f"tensors on the device: {error}"]
    return []


@contextmanager
def device_lock(folder: Path, *, alone: bool) -> Iterator[None]:
    """Workers compile and check side by side, but each has the GPU to itself while it times."""
    with (folder / "lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield
        if torch.cuda.is_available():
            torch.cuda.synchronize()


def captured(function: Callable[[], object]) -> Callable[[], float]:
    """Give a timer of `function`, which replays it in a CUDA graph."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            function()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        for _ in range(REPLAYS):
            function()

    def timer() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1000 / REPLAYS

    return timer


def jax_timer(variant: Variant, inputs: list[Any]) -> Callable[[], float]:
    """XLA replays one program of many calls as a graph; a queue of those hides the host's part."""
    import jax
    import jax_twins

    calls, queued = (4, 3) if variant.scaled else (REPLAYS, 10)

    def repeated(*arrays: Any) -> list[Any]:
        results = []
        for _ in range(calls):
            result = getattr(jax_twins, variant.workload)(*arrays)
            arrays, result = jax.lax.optimization_barrier((arrays, result))
            results.append(result)
        return results

    arrays = [jax.device_put(x.cpu().numpy(), jax.devices("gpu")[0]) for x in inputs]
    program = jax.jit(repeated)
    jax.block_until_ready(program(*arrays))

    def timer() -> float:
        start = time.perf_counter()
        for _ in range(queued):
            last = program(*arrays)
        jax.block_until_ready(last)
        return (time.perf_counter() - start) * 1e6 / (calls * queued)

    return timer


def compare(variant: Variant, module: Any, inputs: list[Any], folder: Path) -> None:
    """The measure is float64. Rounding to a narrow type may cost as much as it costs PyTorch."""
    wide = copy.deepcopy(module).double()
    exact = wide(*(x.double() if x.is_floating_point() else x for x in inputs))
    eager = module(*inputs)
    variant.moved_bytes = sum(x.nbytes for x in (*inputs, *eager))
    for position, (wanted, theirs) in enumerate(zip(exact, eager, strict=True)):
        ours = torch.from_numpy(np.load(folder / f"{position}.npy")).to(wanted.device)
        our_error, their_error = (
            float((x - wanted).abs().max() / wanted.abs().max()) for x in (ours, theirs)
        )
        if not their_error < 0.1:
            variant.notes.append(f"output {position} overflows {variant.dtype}: not compared")
        elif ours.shape != wanted.shape or not our_error <= max(
            TOLERANCES[variant.dtype], 4 * their_error
        ):
            variant.faults.append(f"output {position} is off by {our_error:.2g} of its largest")


def whole_runs(model: Path, inputs: list[Any]) -> Callable[[], float]:
    """Give a timer of our session, captured into PyTorch's graph as its own models are."""
    from fusewright import Session

    session = Session(model, "cuda")
    device = session.device
    ports = session.get_inputs()
    feeds = {port.name: device.from_dlpack(x) for port, x in zip(ports, inputs, strict=True)}
    names = [port.name for port in session.get_outputs()]
    outputs = dict(zip(names, session.run_on_device(None, feeds), strict=True))
    device.synchronize()
    shared = [{name: from_dlpack(x) for name, x in side.items()} for side in (feeds, outputs)]

    def run() -> None:
        stream = torch.cuda.current_stream().cuda_stream
        session.run_on_device(None, shared[0], outputs=shared[1], stream=stream)

    timer = captured(run)
    return lambda: (run, timer())[1]  # The graph needs the session and the tensors alive.


def prepare_peers(variant: Variant, module: Any, inputs: list[Any]) -> dict[str, Any]:
    torch.compiler.reset()
    if variant.batch:
        module = module.to(memory_format=torch.channels_last)
    compiled = torch.compile(module, dynamic=False)
    source = torch.empty(variant.moved_bytes // 2, dtype=torch.uint8, device="cuda")
    target = torch.empty_like(source)
    makers: dict[str, Callable[[], Callable[[], float]]] = {
        "eager": lambda: captured(lambda: module(*inputs)),
        "compile": lambda: captured(lambda: compiled(*inputs)),
        "jax": lambda: jax_timer(variant, inputs),
        "copy": lambda: captured(lambda: target.copy_(source)),
    }
    if variant.batch:
        makers["ours"] = lambda: whole_runs(variant.model(), inputs)
    if variant.batch or importlib.util.find_spec("jax") is None:
        del makers["jax"]
    # A graph does not keep its operands alive.
    timers: dict[str, Any] = {"operands": (source, target, compiled)}
    for peer, make in makers.items():
        try:
            timers[peer] = make()
        except Exception as error:
            variant.faults.append(f"{peer} did not run: {error!r:.300}")
    return timers


def measure(variant: Variant, shared: Path, flags: list[str]) -> None:
    """With `flags` it is emulated, and so only checked."""
    model = variant.model()
    with tempfile.TemporaryDirectory(dir=shared) as name:
        folder = Path(name)
        words = [model, "--positional", "--inputs", folder, *flags]
        with device_lock(shared, alone=False):
            module, named = variant.build("cpu" if flags else "cuda")
            inputs = list(named.values())
            for position, x in enumerate(inputs):
                np.save(folder / f"{position}.npy", x.cpu().numpy())
            fusewright("run", *words, "--repeat", 2, "--outputs", folder / "ours")
            compare(variant, module, inputs, folder / "ours")
            if flags:
                return
            torch.cuda.empty_cache()
            timers = prepare_peers(variant, module, inputs)
        with device_lock(shared, alone=True):
            for peer in timers.keys() - {"operands"}:
                variant.times[peer] = statistics.median(timers[peer]() for _ in range(ROUNDS))
            if variant.batch:
                return
            profile = fusewright("bench", *words, "--profile", "--repeat", 3)
            variant.times["ours"] = float(re.findall(r"(?m)^\s*all\s+([\d.]+)", profile)[0])


def work(variant: Variant, shared: Path, flags: list[str]) -> Variant:
    try:
        with torch.no_grad():
            measure(variant, shared, flags)
    except Exception as error:
        variant.faults.append(f"{error!r:.600}")
    return variant


def gain_of(variant: Variant) -> float | None:
    times = variant.times
    if not times.keys() >= {"ours", "compile", "copy"}:
        return None
    return min(times[peer] for peer in PEERS if peer in times) / times["ours"]


def print_row(variant: Variant) -> None:
    times = variant.times
    row = "".join(f"{times[c]:10.1f}" if c in times else f"{'-':>10}" for c in COLUMNS)
    if gain := gain_of(variant):
        row += f"{gain:9.2f}x{times['copy'] / times['ours']:9.0%}"
    print(f"{variant.name:<42}{row}  {'; '.join(variant.notes)}".rstrip(), flush=True)


def print_means(variants: list[Variant]) -> None:
    gains: dict[str, list[float]] = {}
    for variant in variants:
        groups = ["models"] if variant.batch else ["subgraphs", variant.name.partition("-")[2]]
        if gain := gain_of(variant):
            for group in groups:
                gains.setdefault(group, []).append(gain)
    for group, each in gains.items():
        mean = statistics.geometric_mean(each)
        print(f"{group}: {mean:.2f}x the best peer (geometric mean of {len(each)})")


def conclude(faults: list[str]) -> int:
    print(*(f"FAIL {fault}" for fault in faults), f"{len(faults)} failed", sep="\n")
    return int(bool(faults))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", default="", metavar="REGEX", help="the variants that match")
    parser.add_argument("--export", action="store_true", help="write the models, and stop")
    parser.add_argument("--emulate", action="store_true", help="check with no GPU; time nothing")
    parser.add_argument("--compile", nargs="+", metavar="sm_NN", help="only compile the models")
    parser.add_argument("--json", type=Path, default="results.json", help="where the results go")
    args = parser.parse_args()
    deadline = time.monotonic() + SECONDS
    suite = [w.name for w in workloads.WORKLOADS.values() if w.suite == "fusion"]
    every = [Variant(w, t, scaled) for scaled in (False, True) for t in TOLERANCES for w in suite]
    # The models start first, since they take longest to compile.
    every[:0] = [Variant(m, "float16", False, batch) for m in MODELS for batch in MODELS[m]]
    if args.compile:
        models = [w.name for w in workloads.WORKLOADS.values() if w.suite == "models"]
        every = [
            Variant(m, "float16", False, b) for m in models for b in sorted({1, *MODELS.get(m, ())})
        ]
    variants = [variant for variant in every if re.search(args.only, variant.name)]
    if not variants:
        parser.error(f"no variant matches '{args.only}'")
    if args.export:
        print(*(variant.model() for variant in variants), sep="\n")
        return 0
    use_the_bundle()
    if args.compile:
        return conclude([f for v in variants for sm in args.compile for f in check_compiled(v, sm)])
    if not args.emulate and not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU; --emulate checks the results without one")
    print("emulated" if args.emulate else torch.cuda.get_device_name())
    flags = ["--set", "backend.device=emulate"] if args.emulate else []
    faults = check_schedules(flags, sanitize=not args.emulate) + check_streams(args.emulate)

    os.environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    memory = 0 if args.emulate else torch.cuda.get_device_properties(0).total_memory
    workers = max(1, min(os.cpu_count() or 1, memory // (12 << 30)))
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as shared, context.Pool(workers) as pool:
        jobs = [pool.apply_async(work, (variant, Path(shared), flags)) for variant in variants]
        print(f"{'microseconds':<42}{''.join(f'{c:>10}' for c in COLUMNS)}  speed-up  of copy")
        for position, job in enumerate(jobs):
            try:
                variants[position] = job.get(max(deadline - time.monotonic(), 0))
            except multiprocessing.TimeoutError:
                variants[position].faults.append("the time ran out; --only picks what is left")
            print_row(variants[position])
            args.json.write_text(
                json.dumps([asdict(v) for v in variants[: position + 1]], indent=1)
            )
    print_means(variants)
    faults += [f"{variant.name}: {fault}" for variant in variants for fault in variant.faults]
    return conclude(faults)


if __name__ == "__main__":
    sys.exit(main())
