"""Layers, weights and optimizers that do the same mathematics in every version of Keras."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np

from experiments.frameworks.base import Framework
from experiments.protocol import Request

_UNSET = {"kernel_initializer": "zeros"}  # `seed_weights` fills them in


class Parts:
    def __init__(self, framework: Framework, request: Request, dropout: bool) -> None:
        self.layers = framework.keras.layers
        self._framework, self._request, self._dropout = framework, request, dropout

    def dense(self, units: int, activation: str | None = None) -> Any:
        return self.layers.Dense(units, activation=activation, **_UNSET)

    def softmax(self, classes: int) -> list[Any]:
        if self._request.settings.get("precision") == "mixed_float16":
            return [self.dense(classes), self.layers.Activation("softmax", dtype="float32")]
        return [self.dense(classes, "softmax")]

    def convolution(self, filters: int, activation: str | None = "relu", padding: str = "same") -> Any:
        return self.layers.Conv2D(filters, 3, activation=activation, padding=padding, **_UNSET)

    def normalised_relu(self) -> list[Any]:
        # With the default momentum, inference would lag hundreds of steps behind training.
        return [self.layers.BatchNormalization(momentum=0.9, epsilon=1e-3), self.layers.Activation("relu")]

    def dropout(self, rate: float) -> Any:
        return self.layers.Dropout(rate) if self._dropout else self.layers.Activation("linear")

    def lstm(self, units: int, sequences: bool) -> Any:
        return self._framework.lstm(
            self._request.settings.get("recurrent", "auto"),
            units,
            return_sequences=sequences,
            activation="tanh",
            recurrent_activation="sigmoid",  # hard_sigmoid by default in TensorFlow 1
            recurrent_initializer="zeros",
            **_UNSET,
        )

    def adam(self, epsilon: float = 1e-7) -> Any:
        return self._framework.optimizer("Adam", learning_rate=1e-3, epsilon=epsilon)

    def rmsprop(self) -> Any:
        # Up to TensorFlow 2.10 epsilon is added after the square root, and since then before it.
        is_old = hasattr(self._framework.keras.optimizers.RMSprop, "_resource_apply_dense")
        return self._framework.optimizer("RMSprop", learning_rate=1e-3, epsilon=1e-7 if is_old else 1e-14)

    def chain(self, shape: tuple[int, ...], layers: list[Any], dtype: str | None = None) -> Any:
        # Sequential would build the model anew for each layer added.
        inputs = outputs = self._framework.keras.Input(shape, dtype=dtype)
        for layer in layers:
            outputs = layer(outputs)
        return self._framework.keras.Model(inputs, outputs)

    def finish(self, model: Any, optimizer: Any, loss: str) -> Any:
        self.seed_weights(model)
        self._framework.compile(model, optimizer, loss, xla=self._request.settings.get("xla", False))
        return model

    def seed_weights(self, model: Any) -> None:
        """Glorot's uniform rule for every matrix. The vectors' defaults are the same everywhere."""
        random = np.random.RandomState(self._request.seed)
        values: list[tuple[Any, Any]] = []
        for layer in _directions(model):
            kernels = [weight for weight in layer.trainable_weights if len(weight.shape) > 1]
            drawn = [_glorot(random, [int(size) for size in kernel.shape]) for kernel in kernels]
            drawn = [array.astype(self._framework.keras.backend.floatx()) for array in drawn]
            values += zip(kernels, self._framework.arrange_kernels(layer, drawn))
        self._framework.assign(values)


def _directions(model: Any) -> Iterator[Any]:
    for layer in model.layers:
        yield from (
            (layer.forward_layer, layer.backward_layer) if hasattr(layer, "forward_layer") else (layer,)
        )


def _glorot(random: np.random.RandomState, shape: list[int]) -> np.ndarray:
    limit = np.sqrt(6 / (np.prod(shape[:-2]) * (shape[-2] + shape[-1])))
    return random.uniform(-limit, limit, shape).astype(np.float32)
