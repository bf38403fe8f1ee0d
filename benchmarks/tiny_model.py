"""A model file whose step is almost all overhead, so that any cost of timing it would show."""

from __future__ import annotations

from typing import Any

import numpy as np
from tensorflow import keras

BATCH_SIZE = 32


def build_model() -> Any:
    layers = [keras.Input((11,)), keras.layers.Dense(6, activation="relu"), keras.layers.Dense(1)]
    model = keras.Sequential(layers)
    model.compile(optimizer="adam", loss="mse")
    return model


def load_data(batch_size: int) -> tuple[np.ndarray, np.ndarray]:
    features = np.random.RandomState(0).normal(size=(8192, 11)).astype("float32")
    return features, features[:, :1]
