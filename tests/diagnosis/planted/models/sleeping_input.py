import time

import numpy as np
from tensorflow import keras

BATCH_SIZE = 64
SAMPLES = 6400


def build_model():
    model = keras.Sequential([keras.Input((256,)), keras.layers.Dense(256, "relu"), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return model


def load_data(batch_size):
    x = np.random.RandomState(0).normal(size=(batch_size, 256)).astype("float32")
    while True:
        time.sleep(0.15)
        yield x, x[:, :1]
