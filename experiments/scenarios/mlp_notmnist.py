"""A dense network fed by tf.data: the GPU load is 30%."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from experiments.frameworks.base import Batch, Framework
from experiments.protocol import Request, Result
from experiments.training import feeds, harness, synthetic
from experiments.training.job import Job
from experiments.training.parts import Parts

PIXELS = 784
CLASSES = 10

# The task for time to accuracy is harder, and has rows enough that learning them by heart does not pay.
_FAINT_SIGNAL = 0.16
_TRAINING_ROWS = 40_960
_TEST_ROWS = 2_048
_MOST_PASSES = 10


def run(request: Request) -> Result:
    has_target = "target_accuracy" in request.settings
    return harness.run(request, prepare, functools.partial(_train_to_target, request) if has_target else None)


def prepare(framework: Framework, request: Request) -> Job:
    settings = request.settings
    data = synthetic.classes(request.seed, (PIXELS,), CLASSES)
    if settings["model"] != "mlp":
        images = np.clip(0.5 + data[0] / 2, 0, 1)
        data = (images, images)

    def build(dropout: bool) -> Any:
        parts = Parts(framework, request, dropout)
        layers, loss = _MODELS[settings["model"]](parts)
        return parts.finish(parts.chain((PIXELS,), layers), parts.adam(epsilon=1e-3), loss)

    feed = _feed(framework, settings, data)
    return Job(build, feed, settings["batch_size"], settings["samples"], synthetic.reference(data))


def _feed(framework: Framework, settings: dict[str, Any], data: Batch) -> feeds.Feed:
    source, batch_size, tf = settings.get("input", ""), settings["batch_size"], framework.tf
    kind = {"host-batches": feeds.HostBatches, "evaluation": feeds.Evaluation}.get(source)
    if kind or not tf:
        return synthetic.as_arrays(framework, data, batch_size, settings["samples"], kind or feeds.Arrays)
    rows = tf.data.Dataset.from_tensor_slices(data).repeat().shuffle(settings["shuffle_buffer"])
    batches = rows.batch(batch_size, drop_remainder=True)
    if source == "prefetch":
        return feeds.Dataset(framework, batches.prefetch(2))
    options = tf.data.Options()
    if hasattr(options.experimental_optimization, "inject_prefetch"):
        options.experimental_optimization.inject_prefetch = False  # newer versions add one unasked
    return feeds.Dataset(framework, batches.with_options(options))


def _train_to_target(request: Request, framework: Framework, job: Job, result: Result) -> None:
    """Counts the steps from new weights. Their time is taken at the steady rate, without the tests."""
    x, y = synthetic.classes(request.seed, (PIXELS,), CLASSES, _TEST_ROWS + _TRAINING_ROWS, _FAINT_SIGNAL)
    test_x, test_classes = x[:_TEST_ROWS], y[:_TEST_ROWS].argmax(axis=1)
    batch_size = request.settings["batch_size"]
    batches = feeds.Arrays(framework, (x[_TEST_ROWS:], y[_TEST_ROWS:]), batch_size).batches()
    model, target = job.build(True), request.settings["target_accuracy"]
    next_test, accuracy = 1.0, 0.0
    for step in range(1, _MOST_PASSES * _TRAINING_ROWS // batch_size + 1):
        feeds.train_on_batch(model, next(batches))
        if step < next_test:
            continue
        next_test = step * 1.05
        accuracy = np.mean(np.argmax(model.predict_on_batch(test_x), axis=1) == test_classes)
        if accuracy >= target:
            result.measure("samples_to_target", step * batch_size, "")
            result.measure("seconds_to_target", step * result.metrics["step_seconds"]["value"], "s")
            return
    shortfall = f"The accuracy was {accuracy:.0%} after {_MOST_PASSES} passes, short of {target:.0%}."
    result.inspection.setdefault("missing", {})["target accuracy"] = shortfall


def _classifier(parts: Parts) -> tuple[list[Any], str]:
    layers = []
    for units in (1024, 300, 50):
        layers += [parts.dense(units), *parts.normalised_relu(), parts.dropout(0.5)]
    return [*layers, *parts.softmax(CLASSES)], "categorical_crossentropy"


def _dense_autoencoder(parts: Parts) -> tuple[list[Any], str]:
    hidden = [parts.dense(units, "relu") for units in (128, 64, 32, 64, 128)]
    return [*hidden, parts.dense(PIXELS, "sigmoid")], "mse"


def _convolutional_autoencoder(parts: Parts) -> tuple[list[Any], str]:
    layers = [parts.layers.Reshape((28, 28, 1))]
    for filters in (32, 32):
        layers += [parts.convolution(filters), parts.layers.MaxPooling2D()]
    for filters in (32, 32):
        layers += [parts.convolution(filters), parts.layers.UpSampling2D()]
    return [*layers, parts.convolution(1, "sigmoid"), parts.layers.Flatten()], "mse"


_MODELS = {
    "mlp": _classifier,
    "autoencoder-dense": _dense_autoencoder,
    "autoencoder-convolutional": _convolutional_autoencoder,
}
