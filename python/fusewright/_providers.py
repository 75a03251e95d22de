"""ONNX Runtime's `providers`: an order of preference among devices."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from ._native import Device, Error
from ._ort_options import CPU_PROVIDER, CUDA_PROVIDER, Providers
from ._pipeline import Options, Pipeline


def _by_name(providers: Providers | None, provider_options: object) -> dict[str, Mapping[str, Any]]:
    listed = [providers] if isinstance(providers, str) else providers or ()
    extra = provider_options if isinstance(provider_options, Sequence) else ()
    pairs = (
        (each, extra[i] if i < len(extra) else {}) if isinstance(each, str) else each
        for i, each in enumerate(listed)
    )
    return {name: options or {} for name, options in pairs}


class Preference:
    def __init__(self, providers: Providers | None, provider_options: object = None) -> None:
        self._listed = _by_name(providers, provider_options)
        known = [name for name in self._listed if name in (CPU_PROVIDER, CUDA_PROVIDER)]
        self._prefers_cuda = known[:1] == [CUDA_PROVIDER]
        self._why_not_cuda = "the session has another pipeline"

    def pipeline(self, options: Options) -> Pipeline:
        """For a session that was given none."""
        if self._prefers_cuda:
            index = self._listed[CUDA_PROVIDER].get("device_id", 0)
            try:
                pipeline = Pipeline("cuda", {"backend.device": f"gpu{index}", **options})
                Device(pipeline)
            except Error as error:
                self._why_not_cuda = str(error).partition("\n")[0]
            else:
                return pipeline
        return Pipeline("cpu", options)

    def served_by(self, pipeline: Pipeline) -> list[str]:
        """The providers that a session of this pipeline has. It warns of the others."""
        if others := [name for name in self._listed if name not in (CPU_PROVIDER, CUDA_PROVIDER)]:
            warnings.warn(f"ignoring {', '.join(others)}: there is no such provider", stacklevel=3)
        if not self._prefers_cuda:
            return [CPU_PROVIDER]
        try:
            Device(pipeline)
        except Error as error:
            is_cuda = "offers no device memory" not in str(error)
            why = str(error).partition("\n")[0] if is_cuda else self._why_not_cuda
            warnings.warn(f"ignoring {CUDA_PROVIDER}: {why}", stacklevel=3)
            return [CPU_PROVIDER]
        return [CUDA_PROVIDER, CPU_PROVIDER]
