"""The `torch.compile` backend: `torch.compile(model, backend="fusewright")`."""

import torch._dynamo

from ._backend import backend
from ._report import Fallback, GraphReport, Report, clear_report, report

__all__ = ["Fallback", "GraphReport", "Report", "backend", "clear_report", "report"]

# An installed package is known by its entry point, and PyTorch refuses a second registration.
if "fusewright" not in torch._dynamo.list_backends(exclude_tags=()):
    torch._dynamo.register_backend(backend, name="fusewright")
