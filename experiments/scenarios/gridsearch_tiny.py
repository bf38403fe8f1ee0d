"""scikit-learn's search over a tiny classifier: the GPU is nine times slower than the CPU."""

from __future__ import annotations

import importlib.util
from typing import Any

import numpy as np

from experiments.frameworks.base import Framework
from experiments.protocol import SKIPPED, Request, Result, TrialFailure
from experiments.training import evidence, feeds, synthetic
from experiments.training.job import Job
from experiments.training.parts import Parts

FEATURES = 11
_TINY_ROUNDS = 40  # of three operations each


def run(request: Request) -> Result:
    if not importlib.util.find_spec("sklearn"):
        raise TrialFailure(SKIPPED, "This environment has no scikit-learn.")
    from experiments.training import search

    return search.run(request)


def prepare(framework: Framework, request: Request) -> Job:
    """The job of one fit, at the first of the batch sizes."""
    settings = request.settings
    batch_size, samples, placed = (
        settings["batch_sizes"][0],
        settings["samples"],
        settings.get("tiny_operations"),
    )
    data = rows(request)

    def build(dropout: bool) -> Any:
        parts = Parts(framework, request, dropout)
        layers = [_tiny_operations(framework, placed)] if placed else []
        layers += [parts.dense(6, "relu"), parts.dense(6, "relu"), parts.dense(1, "sigmoid")]
        return parts.finish(parts.chain((FEATURES,), layers), parts.adam(), "binary_crossentropy")

    def check(model: Any) -> None:
        if placed:
            devices = [operation.device for operation in framework.operations if operation.kind == "Sin"]
            is_placed = len(devices) >= _TINY_ROUNDS and set(devices) == {placed}
            evidence.require(is_placed, f"The tiny operations did not all run on the {placed.upper()}.")

    feed = feeds.Arrays(framework, data, batch_size)
    return Job(build, feed, batch_size, samples, synthetic.reference(data), check=check)


def rows(request: Request) -> tuple[np.ndarray, np.ndarray]:
    x, y = synthetic.classes(request.seed, (FEATURES,), 2, request.settings["samples"], signal=1.0)
    return x, y[:, 1:].copy()


def _tiny_operations(framework: Framework, device: str) -> Any:
    tf = framework.tf

    class TinyOperations(framework.keras.layers.Layer):  # type: ignore[name-defined]
        def call(self, x: Any) -> Any:
            with tf.device(f"/{device}:0"):
                for _ in range(_TINY_ROUNDS):
                    x = x + 0.01 * tf.sin(x)
            return x

    return TinyOperations()
