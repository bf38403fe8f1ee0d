"""The few operations that probes are made of, as each framework must offer them."""

from __future__ import annotations

import importlib
import platform
from abc import ABC, abstractmethod
from typing import Any, Callable

import numpy as np

from experiments import device_proof, frameworks
from experiments.frameworks import cuda
from experiments.protocol import Request
from experiments.training import evidence

HEAD = 256  # how many values of a result are fetched to check it
LONGEST_CHAIN = 64
# Does that many operations, each on the result of the last, and returns once the device has finished.
Chain = Callable[[int], Any]


class Backend(ABC):
    def __init__(self, request: Request) -> None:
        self._framework = frameworks.load(request.backend, request.device)
        self.on_gpu = self._framework.on_gpu
        evidence.require_gpu(self._framework)

    @abstractmethod
    def multiply(self, start: np.ndarray, factor: np.ndarray, tf32: bool) -> Chain:
        """Multiplies `start` by `factor` again and again, from `start` anew at each call."""

    @abstractmethod
    def add(self, total: np.ndarray, term: np.ndarray) -> Chain:
        """Adds `term` to `total` in place, so that the sum grows from call to call."""

    @abstractmethod
    def upload(self, array: np.ndarray) -> Callable[[], Any]:
        """Copies the array to the device at each call."""

    @abstractmethod
    def download(self, array: np.ndarray) -> Callable[[], np.ndarray]:
        """Puts the array on the device, and copies it back at each call."""

    @abstractmethod
    def head(self, result: Any) -> np.ndarray:
        """The first values of what a chain or an upload returned."""

    def loaded(self) -> dict[str, Any]:
        """Call it after the work, when the card in use can be proved."""
        framework = self._framework
        loaded = {
            "backend": framework.backend,
            "framework": framework.version,
            "threads": framework.threads(),
        }
        if framework.tf:
            loaded["tensorflow"] = framework.version
        if self.on_gpu:
            loaded.update(cuda.loaded_versions(), device_uuid=device_proof.prove(framework.device))
        return {**loaded, "python": platform.python_version()}


def start(request: Request) -> Backend:
    return importlib.import_module(f"experiments.probes.on_{request.backend}").Operations(request)
