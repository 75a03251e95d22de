"""The path of CUDA tensors, as far as it can be taken without a GPU."""

import pytest
import torch
from beside_eager import randn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import fusewright
from fusewright.torch import _devices
from fusewright.torch._placement import Placement, Role
from fusewright.torch._settings import Settings


@pytest.mark.skipif(
    not (fusewright.get_prefix() / "lib/fusewright/libfusewright_cuda.so").exists(),
    reason="the CUDA backend is not built",
)
def test_forward_and_backward_use_pytorchs_memory_and_stream(monkeypatch):
    """The emulator's memory is the host's, so CPU tensors can stand in for those of a device."""
    asked = []
    monkeypatch.setattr(_devices, "runs_on_stream", lambda device: True)
    monkeypatch.setattr(_devices, "current_stream", lambda device: asked.append(device) or 64)
    pipeline = fusewright.Pipeline("cuda", {"backend.device": "emulate"})

    def loss(x, w, count):
        count.add_(1)
        return (torch.tanh(x @ w) * count).sum()

    ours = torch.compile(loss, backend="fusewright", dynamic=True, options={"pipeline": pipeline})
    for rows in 5, 9:
        x, w = randn(rows, 12), randn(12, 7).requires_grad_()
        counts = torch.ones(7), torch.ones(7)
        got, wanted = (f(x, w, count) for f, count in zip((ours, loss), counts, strict=True))
        torch.testing.assert_close((got, counts[0]), (wanted, counts[1]))
        torch.testing.assert_close(torch.autograd.grad(got, w), torch.autograd.grad(wanted, w))
    assert len(asked) == 4
    assert fusewright.Device(pipeline).copied_bytes == (0, 0)


def test_operators_off_the_graphs_gpu_stay_with_pytorch():
    with FakeTensorMode():
        tensors = torch.empty(4, device="cuda:0"), torch.empty(4)
        module = make_fx(lambda x, y: (x.exp(), y.sin()))(*tensors)
    placement = Placement(module, frozenset(), False, _devices.device_of(tensors))
    roles = {node.name: role for node, role in placement.roles.items()}
    assert placement.device == torch.device("cuda:0")
    assert (roles["exp"], roles["sin"]) == (Role.OURS, Role.PYTORCH)


def test_a_pipeline_with_no_device_leaves_gpu_tensors_to_pytorch():
    with pytest.warns(UserWarning, match="tensors on 'cuda:0' stay with PyTorch"):
        assert not Settings.parse({"pipeline": "cpu"}).serves(torch.device("cuda:0"))
