"""What all Python tests share. Run as a script, it says which tests are skipped here, and why."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

PEERS = {"torch": "PyTorch", "jax": "JAX"}
"""What `scripts/setup --all` adds. With FUSEWRIGHT_REQUIRE_TORCH=1, their absence is a failure."""


def absence(module):
    if importlib.util.find_spec(module) is None:
        return f"{PEERS.get(module, module)} is not installed; `scripts/setup --all` installs it"
    return None


def need(module):
    if reason := absence(module):
        if os.environ.get("FUSEWRIGHT_REQUIRE_TORCH"):
            pytest.fail(f"FUSEWRIGHT_REQUIRE_TORCH is set, but {module} is missing", pytrace=False)
        pytest.skip(reason)


class NeedsTorch(pytest.Item):
    def runtest(self):
        need("torch")


class UnimportedFile(pytest.File):
    def collect(self):
        yield NeedsTorch.from_parent(self, name="all")


def pytest_pycollect_makemodule(module_path, parent):
    if "torch_backend" in module_path.parts and absence("torch"):
        return UnimportedFile.from_parent(parent, path=module_path)
    return None


def pytest_configure(config):
    cache = tempfile.TemporaryDirectory(prefix="fusewright-kernels-")
    config.add_cleanup(cache.cleanup)
    os.environ["FUSEWRIGHT_CACHE_DIR"] = cache.name
    # Kernels are shared, but no test is to get the programs of another.
    os.environ["FUSEWRIGHT_CACHE_MIB"] = "0"


@pytest.fixture(name="need")
def need_fixture():
    return need


@pytest.fixture
def torch():
    need("torch")
    return importlib.import_module("torch")


@pytest.fixture
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture
def python():
    """Run a script, or other arguments, in an interpreter of its own."""

    def run(*words, script=None, status=0):
        command = [sys.executable, *words, *(["-c", textwrap.dedent(script)] if script else [])]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


if __name__ == "__main__":
    for peer in PEERS:
        if why := absence(peer):
            print(f"The tests that need {peer} were skipped: {why}.")
