"""The clock of one stretch of training in a script: a call of `fit`, or a loop of `train_on_batch`."""

from __future__ import annotations

import glob
import time
from contextlib import suppress
from typing import Any

_STOCK_SECONDS = 0.5


class Fit:
    def __init__(self, new_model: bool) -> None:
        self.new_model = new_model
        self.start = self.warm = self.end = time.time()  # `warm` is the end of the first step
        self.steps = 0
        self.steady_seconds = 0.0  # in the steps after the first
        self.last_loss = 0.0
        self.model: dict[str, Any] = {}  # see script_model
        self.metrics: dict[str, float] = {}
        self._step_began: float | None = None
        self._stock_taken = self.start
        self._demand_when_warm: dict[str, float] = {}

    def callback(self, base: type) -> Any:
        """Hooks no step's end: Keras would then wait for the device at every step."""
        members = {
            "on_train_batch_begin": lambda *_, **__: self._next_step(),
            "on_test_begin": lambda *_, **__: self._end_step(),
            "on_epoch_end": lambda *_, **__: self._end_step(),
        }
        watcher = type("StepClock", (base,), members)()
        watcher._supports_tf_logs = True  # or Keras 2 copies the logs to the host for it
        return watcher

    def before_call(self) -> None:
        """Of `train_on_batch`. Its steps run from one return to the next, so they include the input."""
        if not self.steps:
            self._next_step()

    def after_call(self) -> None:
        self._next_step()
        # Nothing tells which call is the last, and reading /proc at each would slow them.
        if self.steps == 2 or self.end - self._stock_taken > _STOCK_SECONDS:
            self.take_stock()

    def take_stock(self) -> None:
        self._stock_taken = self.end = time.time()
        if self.steps > 1:
            before = self._demand_when_warm
            demand = sum(max(0, now - before.get(name, 0)) for name, now in _cpu_demand().items())
            self.metrics["runnable_cores"] = demand / (self.end - self.warm)
            self.metrics["step_seconds"] = self.steady_seconds / (self.steps - 1)

    def _next_step(self) -> None:
        self._end_step()
        self._step_began = time.perf_counter()

    def _end_step(self) -> None:
        if self._step_began is None:
            return
        self.steps += 1
        self.end = time.time()
        if self.steps == 1:
            self.warm, self._demand_when_warm = self.end, _cpu_demand()
        else:
            self.steady_seconds += time.perf_counter() - self._step_began
        self._step_began = None


def _cpu_demand() -> dict[str, float]:
    """Seconds run, and seconds each thread queued for a core: a busy host must not look like sleep."""
    demand = {"run": time.process_time()}
    for path in glob.glob("/proc/self/task/*/schedstat"):
        with suppress(OSError), open(path) as file:
            demand[path] = int(file.read().split()[1]) / 1e9
    return demand
