"""Prints the seconds of a step under a plain `fit`: `bare_keras.py MODEL_FILE SECONDS`.

It uses nothing of the product, and has no hook on steps. The first epoch is the warm-up.
"""

from __future__ import annotations

import runpy
import sys
import time
from typing import Any

from tensorflow import keras


def step_seconds(path: str, seconds: float) -> float:
    file = runpy.run_path(path)
    model, batch_size = file["build_model"](), file["BATCH_SIZE"]
    x, y = file["load_data"](batch_size)
    ends: list[float] = []

    class Epochs(keras.callbacks.Callback):
        def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
            ends.append(time.perf_counter())
            model.stop_training = ends[-1] - ends[0] >= seconds

    model.fit(x, y, batch_size=batch_size, epochs=10**6, verbose=0, callbacks=[Epochs()])
    return (ends[-1] - ends[0]) / (len(ends) - 1) / (len(x) / batch_size)


if __name__ == "__main__":
    print(step_seconds(sys.argv[1], float(sys.argv[2])))
