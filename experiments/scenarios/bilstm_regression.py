"""Three bidirectional LSTM layers: the better GPU is slower."""

from __future__ import annotations

from typing import Any

import numpy as np

from experiments.frameworks.base import Batch, Framework
from experiments.protocol import Request, Result
from experiments.training import evidence, harness, synthetic
from experiments.training.job import Job
from experiments.training.parts import Parts

SHORTEST, LONGEST, FEATURES = 14, 39, 4
IMAGE = (28, 28, 1)


def run(request: Request) -> Result:
    return harness.run(request, prepare)


def prepare(framework: Framework, request: Request) -> Job:
    settings = request.settings
    batch_size, samples, masked = settings["batch_size"], settings["samples"], settings.get("masked", False)
    is_cnn = settings["model"] == "mnist-cnn"
    data = synthetic.classes(request.seed, IMAGE, 10) if is_cnn else _padded_sequences(request.seed)

    def build(dropout: bool) -> Any:
        parts = Parts(framework, request, dropout)
        return _cnn(parts) if is_cnn else _bilstm(parts, masked)

    def check(model: Any) -> None:
        if masked:
            mask = getattr(model.layers[-3].input, "_keras_mask", None)
            evidence.require(mask is not None, "The mask did not reach the last recurrent layer.")

    feed = synthetic.as_arrays(framework, data, batch_size, samples)
    return Job(build, feed, batch_size, samples, synthetic.reference(data, rows=8), check=check)


def _padded_sequences(seed: int) -> Batch:
    """Zeros on the right, the only padding that cuDNN can mask. The target follows the features' mean."""
    random, rows = np.random.RandomState(seed), synthetic.distinct_rows((LONGEST, FEATURES))
    level = random.uniform(-1, 1, (rows, 1, FEATURES))
    x = (level + 0.5 * synthetic.noise(random, (rows, LONGEST, FEATURES))).astype(np.float32)
    lengths = random.randint(SHORTEST, LONGEST + 1, size=(rows, 1))
    x[np.arange(LONGEST) >= lengths] = 0
    return x, level.sum(axis=2).astype(np.float32)


def _bilstm(parts: Parts, masked: bool) -> Any:
    layers = [parts.layers.Masking()] if masked else []
    layers += [parts.layers.Bidirectional(parts.lstm(200, sequences)) for sequences in (True, True, False)]
    if masked:  # in Keras 3.16 a recurrent layer would drop the mask, with only a warning
        for layer in layers[1:]:
            for part in (layer, layer.forward_layer, layer.backward_layer):
                part.supports_masking = True
    layers += [parts.dense(100, "relu"), parts.dense(1)]
    return parts.finish(parts.chain((LONGEST, FEATURES), layers), parts.adam(), "mse")


def _cnn(parts: Parts) -> Any:
    layers = []
    for filters in (32, 64):
        layers += [parts.convolution(filters, None), *parts.normalised_relu(), parts.layers.MaxPooling2D()]
    layers += [parts.layers.Flatten(), parts.dense(512), *parts.normalised_relu(), *parts.softmax(10)]
    return parts.finish(parts.chain(IMAGE, layers), parts.adam(), "categorical_crossentropy")
