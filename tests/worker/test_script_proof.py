"""TensorFlow 1 holds a context on the card even when it trains on the CPU, so the driver cannot tell."""

import pytest

from experiments import protocol
from tests.worker.workers import OLDEST

pytestmark = pytest.mark.tensorflow

KERAS = """\
import numpy as np
from tensorflow import keras

model = keras.Sequential([keras.layers.Dense(1, input_shape=(2,))])
model.compile(optimizer="sgd", loss="mse")
model.fit(np.ones((8, 2)), np.ones((8, 1)), verbose=0)
"""
SESSION = """\
import tensorflow as tf

tf.Session().run(tf.constant(1.0) + 1)
"""


@pytest.mark.parametrize(
    ("source", "cause"), [(KERAS, "weights on the CPU"), (SESSION, "lists no GPU")], ids=["keras", "session"]
)
def test_a_script_that_fell_back_fails_before_the_driver_is_asked(workers, tmp_path, source, cause):
    (tmp_path / "train.py").write_text(source)

    outcome = workers.of(OLDEST).train(tmp_path / "train.py", device="GPU-c0ffee")

    assert outcome.status == protocol.NOT_ON_GPU
    assert cause in outcome.message
