"""Two small LSTM layers: the GPU is no faster than a laptop."""

from __future__ import annotations

from typing import Any

import numpy as np

from experiments.frameworks.base import Framework
from experiments.protocol import Request, Result
from experiments.training import anatomy, evidence, feeds, harness, storage, synthetic
from experiments.training.job import Job
from experiments.training.parts import Parts

SHAPE = (50, 16)
CLASSES = 3


def run(request: Request) -> Result:
    return harness.run(request, prepare)


def prepare(framework: Framework, request: Request) -> Job:
    settings = request.settings
    batch_size, samples, source = settings["batch_size"], settings["samples"], settings.get("input")
    x, y = synthetic.repeat(synthetic.classes(request.seed, SHAPE, CLASSES), samples)
    data = (np.arange(samples, dtype=np.int32)[:, None], y) if source == "device" else (x, y)

    def build(dropout: bool) -> Any:
        parts = Parts(framework, request, dropout)
        layers = [*_MODELS[settings["model"]](parts), parts.dropout(0.1), *parts.softmax(CLASSES)]
        if source == "device":
            held = storage.held_rows(framework, x)
            model = parts.chain((1,), [held, *layers], dtype="int32")
            framework.assign([(held.table, x)])
        else:
            model = parts.chain(SHAPE, layers)
        return parts.finish(model, parts.rmsprop(), "categorical_crossentropy")

    def check(model: Any) -> None:
        if settings.get("recurrent") == "unrolled":
            loops = [layer for layer in anatomy.leaves(model) if hasattr(layer, "unroll")]
            evidence.require(all(layer.unroll for layer in loops), "A layer was not unrolled.")
        if source == "device" and framework.on_gpu:
            evidence.require(framework.is_on_gpu(model.layers[1].table), "The data stayed on the host.")

    if source in ("disk", "shared-memory"):
        feed = storage.from_file(data, batch_size, source)
    else:
        feed = feeds.Arrays(framework, data, batch_size)
    return Job(build, feed, batch_size, samples, synthetic.reference(data), check=check)


def _recurrent(parts: Parts) -> list[Any]:
    return [parts.lstm(64, sequences=True), parts.lstm(64, sequences=False)]


def _convolutional(parts: Parts) -> list[Any]:
    convolutions = [parts.layers.Conv1D(64, 6, activation="relu", padding="same") for _ in range(3)]
    return [*convolutions, parts.layers.GlobalAveragePooling1D()]


_MODELS = {"lstm": _recurrent, "convolutional": _convolutional}
