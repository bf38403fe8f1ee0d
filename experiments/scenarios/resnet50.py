"""The control: a large standard network, which keeps any sound GPU busy."""

from __future__ import annotations

from typing import Any

import numpy as np

from experiments.frameworks.base import Framework
from experiments.protocol import Request, Result
from experiments.training import anatomy, harness, synthetic
from experiments.training.job import Job
from experiments.training.parts import Parts

CLASSES = 1000


def run(request: Request) -> Result:
    return harness.run(request, prepare)


def prepare(framework: Framework, request: Request) -> Job:
    settings = request.settings
    batch_size, samples = settings["batch_size"], settings["samples"]
    image = (settings["image_size"], settings["image_size"], 3)
    data = synthetic.classes(request.seed, image, CLASSES)

    def build(dropout: bool) -> Any:
        keras, parts = framework.keras, Parts(framework, request, dropout)
        body = keras.applications.ResNet50(include_top=False, weights=None, input_shape=image, pooling="avg")
        outputs = body.output
        for layer in parts.softmax(CLASSES):
            outputs = layer(outputs)
        model = keras.Model(body.input, outputs)
        parts.finish(
            model, framework.optimizer("SGD", learning_rate=1e-4, momentum=0.9), "categorical_crossentropy"
        )
        # Each block starts close to the identity. Otherwise rounding errors grow from step to step,
        # and no two devices would give the same losses.
        closing = [layer for layer in anatomy.leaves(model) if layer.name.endswith("_3_bn")]
        framework.assign(
            [(layer.gamma, np.full(int(layer.gamma.shape[0]), 0.1, "float32")) for layer in closing]
        )
        return model

    feed = synthetic.as_arrays(framework, data, batch_size, samples)
    return Job(build, feed, batch_size, samples, synthetic.reference(data, rows=4))
