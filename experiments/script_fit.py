"""What is seen of one call of `fit` in a user's script."""

from __future__ import annotations

import glob
import time
from contextlib import suppress
from typing import Any, Mapping

_KERAS_DEFAULT_BATCH = 32


class Fit:
    def __init__(self, new_model: bool) -> None:
        self.new_model = new_model
        self.start = self.warm = self.end = time.time()  # `warm` is the end of the first step
        self.steps = 0
        self.steady_seconds = 0.0  # in the steps after the first
        self.last_loss = 0.0
        self.on_cpu = False
        self.loaded: dict[str, Any] = {}
        self.metrics: dict[str, float] = {}
        self._step_began: float | None = None
        self._demand_when_warm: dict[str, float] = {}

    def callback(self, base: type) -> Any:
        """Hooks no step's end: Keras would then wait for the device at every step."""
        members = {
            "on_train_batch_begin": lambda *_, **__: self._begin_step(),
            "on_test_begin": lambda *_, **__: self._end_step(),
            "on_epoch_end": lambda *_, **__: self._end_step(),
        }
        watcher = type("StepClock", (base,), members)()
        watcher._supports_tf_logs = True  # or Keras 2 copies the logs to the host for it
        return watcher

    def _begin_step(self) -> None:
        self._end_step()
        self._step_began = time.perf_counter()

    def _end_step(self) -> None:
        if self._step_began is None:
            return
        self.steps += 1
        if self.steps == 1:
            self.warm, self._demand_when_warm = time.time(), _cpu_demand()
        else:
            self.steady_seconds += time.perf_counter() - self._step_began
        self._step_began = None

    def finish(self, model: Any, arguments: Mapping[str, Any], history: Any) -> None:
        self.end = time.time()
        if self.steps > 1:
            before = self._demand_when_warm
            demand = sum(max(0, now - before.get(name, 0)) for name, now in _cpu_demand().items())
            self.metrics["runnable_cores"] = demand / (self.end - self.warm)
            self.metrics["step_seconds"] = self.steady_seconds / (self.steps - 1)
        batch_size = _batch_size(arguments)
        if batch_size:
            self.metrics["batch_size"] = batch_size
        self.last_loss = float((getattr(history, "history", {}).get("loss") or [0])[-1])
        self.on_cpu = bool(model.weights) and all("cpu" in _device(weight) for weight in model.weights)
        self.loaded = {"dtype": _precision(model), "xla": bool(getattr(model, "jit_compile", False))}


def _cpu_demand() -> dict[str, float]:
    """Seconds run, and seconds each thread queued for a core: a busy host must not look like sleep."""
    demand = {"run": time.process_time()}
    for path in glob.glob("/proc/self/task/*/schedstat"):
        with suppress(OSError), open(path) as file:
            demand[path] = int(file.read().split()[1]) / 1e9
    return demand


def _batch_size(arguments: Mapping[str, Any]) -> int | None:
    data = arguments.get("x")
    if arguments.get("batch_size"):
        return int(arguments["batch_size"])
    if hasattr(data, "shape") or isinstance(data, (list, tuple, dict)):
        return None if arguments.get("steps_per_epoch") else _KERAS_DEFAULT_BATCH
    while data is not None:  # a Sequence, or down a tf.data chain
        with suppress(AttributeError, TypeError):
            return int(data.batch_size if hasattr(data, "batch_size") else data._batch_size)
        data = getattr(data, "_input_dataset", None)
    return None


def _device(weight: Any) -> str:
    tensor = weight if hasattr(weight, "device") else weight.value
    return str(getattr(tensor, "device", "")).lower()


def _precision(model: Any) -> str:
    layers = [layer for layer in model.layers if layer.trainable_weights] or [model]
    largest = max(layers, key=lambda layer: layer.count_params() if layer.built else 0)
    name = str(getattr(largest, "compute_dtype", None) or largest.dtype)
    return f"mixed_{name}" if name.endswith("16") else name
