import numpy as np
from tensorflow import keras

BATCH_SIZE = 512
keras.backend.set_floatx("float64")


def build_model():
    hidden = [keras.layers.Dense(512, "relu", dtype="float64") for _ in range(3)]
    model = keras.Sequential([keras.Input((512,)), *hidden, keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return model


def load_data(batch_size):
    x = np.random.RandomState(0).normal(size=(8192, 512))
    return x, x[:, :1]
