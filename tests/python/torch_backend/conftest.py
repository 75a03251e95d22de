import pytest


@pytest.fixture(autouse=True)
def fresh_compiler(torch):
    import fusewright.torch

    torch.manual_seed(0)
    torch.compiler.reset()
    fusewright.torch.clear_report()
