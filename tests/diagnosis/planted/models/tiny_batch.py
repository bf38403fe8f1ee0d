import numpy as np
from tensorflow import keras

BATCH_SIZE = 2


def build_model():
    model = keras.Sequential([keras.Input((256,)), keras.layers.Dense(256, "relu"), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(1e-4), "mse")
    return model


def load_data(batch_size):
    x = np.random.RandomState(0).normal(size=(8192, 256)).astype("float32")
    return x, x[:, :1]
