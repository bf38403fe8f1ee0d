"""A training script with the fault that its argument names."""

import sys
import time

import numpy as np
from tensorflow import keras

fault = sys.argv[1]
dtype = "float64" if fault == "float64" else "float32"
keras.backend.set_floatx(dtype)
x = np.random.RandomState(0).normal(size=(1024, 256)).astype(dtype)
y = x[:, :1]


def new_model():
    layers = [keras.layers.Dense(256, "relu", dtype=dtype), keras.layers.Dense(1, dtype=dtype)]
    model = keras.Sequential([keras.Input((256,)), *layers])
    model.compile(keras.optimizers.SGD(1e-4), "mse")
    return model


def slow_batches():
    while True:
        time.sleep(0.2)
        yield x[:64], y[:64]


if fault == "rebuilding":
    for _ in range(6):
        new_model().fit(x, y, batch_size=256, verbose=0)
elif fault == "sleeping":
    model = new_model()
    getattr(model, "fit_generator", model.fit)(slow_batches(), steps_per_epoch=12, verbose=0)
elif fault == "sleeping-loop":
    model, batches = new_model(), slow_batches()
    for _ in range(12):
        model.train_on_batch(*next(batches))
else:
    new_model().fit(x, y, batch_size=2 if fault == "tiny-batch" else 256, verbose=0)
