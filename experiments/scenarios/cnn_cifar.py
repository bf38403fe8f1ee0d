"""Four convolutions and three dense layers: the data-centre card is four times slower."""

from __future__ import annotations

from typing import Any

from experiments.frameworks.base import Framework
from experiments.protocol import Request, Result
from experiments.training import harness, synthetic
from experiments.training.job import Job
from experiments.training.parts import Parts

IMAGE = (32, 32, 3)
CLASSES = 10


def run(request: Request) -> Result:
    return harness.run(request, prepare)


def prepare(framework: Framework, request: Request) -> Job:
    settings = request.settings
    batch_size, samples, width = settings["batch_size"], settings["samples"], settings["width"]
    floatx = framework.keras.backend.floatx()
    data = tuple(
        array.astype(floatx, copy=False) for array in synthetic.classes(request.seed, IMAGE, CLASSES)
    )

    def build(dropout: bool) -> Any:
        parts, layers = Parts(framework, request, dropout), []
        for filters in (32 * width, 64 * width):
            layers += [parts.convolution(filters), parts.convolution(filters, padding="valid")]
            layers += [parts.layers.MaxPooling2D(), parts.dropout(0.25)]
        layers += [parts.layers.Flatten(), parts.dense(448 * width, "relu"), parts.dropout(0.5)]
        layers += [parts.dense(256 * width, "relu"), *parts.softmax(CLASSES)]
        return parts.finish(parts.chain(IMAGE, layers), parts.adam(), "categorical_crossentropy")

    feed = synthetic.as_arrays(framework, data, batch_size, samples)
    return Job(build, feed, batch_size, samples, synthetic.reference(data))
