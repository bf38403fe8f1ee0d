"""Ties a stopwatch to Keras's own loop, and keeps the losses on the way."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any, Callable

from experiments.frameworks.base import Framework, Step
from experiments.training.stopwatch import Finished

if TYPE_CHECKING:
    from experiments.training.feeds import Feed

Hook = Callable[[Step], None]  # is given the function that waits for the device


def run(
    framework: Framework, model: Any, feed: Feed, before_step: Hook, pause: Hook | None = None
) -> list[float]:
    """Trains until `before_step` raises Finished. Returns the losses, thinned."""
    kept: list[tuple[int, int, Any]] = []

    class Timing(framework.keras.callbacks.Callback):  # type: ignore[name-defined]
        # Without these two, Keras would wait for the device after each step to hand over the loss.
        async_safe = True

        def __init__(self) -> None:
            super().__init__()
            self._supports_tf_logs = True
            self.epoch = 0

        def synchronise(self) -> None:
            framework.synchronise(self.model)  # on JAX, reading `model` fetches the newest state

        def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
            before_step(self.synchronise)

        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            # Every one of the first steps, then eight for each doubling.
            if (batch < 16 or not (batch + 1) % (1 << batch.bit_length() - 4)) and "loss" in logs:
                kept.append((self.epoch, batch + 1, logs["loss"]))

        def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
            self.epoch += 1
            if pause and feed.is_shortened:
                pause(self.synchronise)

        on_test_batch_begin = on_train_batch_begin
        on_test_batch_end = on_train_batch_end

        def on_test_end(self, logs: Any = None) -> None:
            self.on_epoch_end(self.epoch)

    with contextlib.suppress(Finished):
        feed.run(model, Timing())
    marks = sorted((epoch, steps, float(loss)) for epoch, steps, loss in kept)
    return losses_between(marks) if feed.reports_mean_loss(framework) else [loss for _, _, loss in marks]


def losses_between(marks: list[tuple[int, int, float]]) -> list[float]:
    """From (epoch, steps, mean loss of those steps) to the mean loss since the mark before."""
    losses = []
    for (epoch, steps, mean), (last_epoch, last_steps, last_mean) in zip(marks, [(-1, 0, 0.0), *marks]):
        if epoch != last_epoch or steps <= last_steps:
            losses.append(mean)
        else:
            losses.append((mean * steps - last_mean * last_steps) / (steps - last_steps))
    return losses
