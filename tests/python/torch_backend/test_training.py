"""Short training runs beside eager, with the optimiser compiled too."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from beside_eager import check, compiled, randn
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import fusewright.torch


def train(model, make_optimiser, batches, decay, wrap):
    optimiser = make_optimiser(model.parameters())
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, decay)
    forward, update, losses = wrap(model), wrap(optimiser.step), []
    for inputs, targets in batches:
        optimiser.zero_grad()
        losses.append(functional.cross_entropy(forward(inputs), targets))
        losses[-1].backward()
        update()
        schedule.step()
    return losses, model.state_dict(), optimiser.state_dict()["state"]


def check_training(model, make_optimiser, batches, decay=1.0):
    eager = train(copy.deepcopy(model), make_optimiser, batches, decay, lambda function: function)
    ours = train(
        model, make_optimiser, batches, decay, lambda f: torch.compile(f, backend="fusewright")
    )
    torch.testing.assert_close(ours, eager, rtol=1e-4, atol=1e-4)
    report = fusewright.torch.report()
    assert report.share == 1, str(report)
    return [graph.kind for graph in report.graphs]


OPTIMISERS = {
    "adamw": lambda p: torch.optim.AdamW(p, 0.01),
    "foreach adam": lambda p: torch.optim.Adam(p, 0.01, amsgrad=True, foreach=True),
    "foreach sgd": lambda p: torch.optim.SGD(p, 0.1, 0.9, nesterov=True, foreach=True),
    "foreach rmsprop": lambda p: torch.optim.RMSprop(p, centered=True, foreach=True),
}


@pytest.mark.parametrize("name", OPTIMISERS)
def test_optimisers(name):
    batches = [(torch.randn(8, 6), torch.randint(3, (8,))) for _ in range(5)]
    kinds = check_training(nn.Sequential(nn.Linear(6, 3), nn.Tanh()), OPTIMISERS[name], batches)
    assert kinds[:3] == ["forward", "backward", "inference"]
    assert len(kinds) <= 4, "only the first step, which makes the state, may have its own graph"


@pytest.mark.parametrize("make_rate", [float, torch.tensor])
def test_a_changing_learning_rate_does_not_compile_on_each_step(make_rate):
    batches = [(torch.randn(8, 6), torch.randint(3, (8,))) for _ in range(6)]
    check_training(nn.Linear(6, 3), lambda p: torch.optim.AdamW(p, make_rate(0.1)), batches, 0.5)
    assert sum(graph.programs for graph in fusewright.torch.report().graphs) <= 4


def test_a_convolutional_network_with_batch_norm():
    layers = nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3))
    batches = [(torch.randn(4, 3, 8, 8), torch.randint(3, (4,))) for _ in range(6)]
    check_training(model.to(memory_format=torch.channels_last), OPTIMISERS["adamw"], batches)


def test_a_transformer_on_changing_lengths():
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, batch_first=True)
    model = nn.Sequential(nn.Embedding(20, 16), layer, nn.Flatten(0, 1), nn.Linear(16, 20))
    batches = [(torch.randint(20, (3, n)), torch.randint(20, (3 * n,))) for n in (5, 7, 4, 9, 7)]
    check_training(model, lambda p: torch.optim.SGD(p, 0.1), batches)
    assert all(graph.programs <= 2 for graph in fusewright.torch.report().graphs)


def test_gradient_clipping():
    def function(x, y):
        total = torch.stack(torch._foreach_norm([x, y])).norm()
        torch._foreach_mul_([x, y], (1 / total).clamp(max=1))
        return total

    check(function, torch.randn(3, 4), torch.randn(5))


def test_checkpointing():
    def function(x, weight):
        return checkpoint(lambda x: (x @ weight).tanh() @ weight, x, use_reentrant=False)

    check(function, randn(3, 4), randn(4, 4), tolerance=1e-5)


def test_checkpointed_dropout_repeats_its_mask():
    def function(x):
        return checkpoint(lambda x: functional.dropout(x) * x, x, use_reentrant=False)

    x = torch.ones(1000, requires_grad=True)
    y = compiled(function)(x)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], 2 * y)


def test_autocast():
    def function(x, weight):
        with torch.autocast("cpu", torch.bfloat16):
            return functional.linear(x, weight).relu()

    check(function, randn(3, 8), randn(4, 8), tolerance=2e-2)


DISTRIBUTED = """
import copy, sys, torch
from torch import distributed, nn
import fusewright.torch

rank = int(sys.argv[1])
torch.set_num_threads(1)
distributed.init_process_group("gloo", f"file://{sys.argv[2]}", rank=rank, world_size=2)
torch.manual_seed(0)
class Network(nn.Sequential):
    def forward(self, x):
        return self[1](self[0](x).tanh())
alone = Network(nn.Linear(6, 64), nn.Linear(64, 3))
shared = copy.deepcopy(alone)
ours = torch.compile(nn.parallel.DistributedDataParallel(shared), backend="fusewright")
for x in torch.randn(3, 8, 6):
    ours(x.chunk(2)[rank]).square().mean().backward()
    alone(x).square().mean().backward()
    for model in alone, shared:
        torch.optim.SGD(model.parameters(), 0.5).step()
        model.zero_grad()
torch.testing.assert_close(shared.state_dict(), alone.state_dict())
report = fusewright.torch.report()
assert report.share == 1 and report.graphs[-1].kind == "backward", report
distributed.destroy_process_group()
"""


def test_two_processes_train_as_one_does_on_both_their_batches(python, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda rank: python("-c", DISTRIBUTED, rank, tmp_path / "meeting"), "01"))
