"""The ways in which batches reach a model. Each trains without end; the callback stops it."""

from __future__ import annotations

import abc
import itertools
from typing import Any, Callable, Iterator

import numpy as np

from experiments.frameworks.base import Batch, Framework, unpack

_ENDLESS = 10**9
_STEPS_BETWEEN_RESETS = 100_000  # Keras's running mean of the loss is a float32


class Feed(abc.ABC):
    name: str
    is_shortened = False  # its passes are shorter than an epoch, so the turn of a pass is not timed

    @abc.abstractmethod
    def run(self, model: Any, callback: Any) -> None: ...

    @abc.abstractmethod
    def batches(self) -> Iterator[Batch]:
        """Without end, and without a model."""

    def reports_mean_loss(self, framework: Framework) -> bool:
        return framework.reports_mean_loss


class Arrays(Feed):
    """NumPy arrays through `fit`, which shuffles and slices them."""

    name = "arrays"

    def __init__(
        self, framework: Framework, data: Batch, batch_size: int, is_shortened: bool = False
    ) -> None:
        # Whole batches only: a last, smaller one would be compiled anew inside the window.
        self._rows = count_rows(framework, data) // batch_size * batch_size
        self._data = take(framework, data, slice(self._rows))
        self._framework, self._batch_size, self.is_shortened = framework, batch_size, is_shortened

    def run(self, model: Any, callback: Any) -> None:
        x, y, weights = unpack(self._data)
        options = {"batch_size": self._batch_size, "epochs": _ENDLESS, "verbose": 0}
        model.fit(x, y, sample_weight=weights, callbacks=[callback], **options)

    def batches(self) -> Iterator[Batch]:
        order = np.random.RandomState(0).permutation(self._rows).reshape(-1, self._batch_size)
        return (take(self._framework, self._data, rows) for rows in itertools.cycle(order))


class HostBatches(Arrays):
    name = "host batches"

    def run(self, model: Any, callback: Any) -> None:
        callback.set_model(model)
        for step, batch in enumerate(self.batches()):
            callback.on_train_batch_begin(step)
            callback.on_train_batch_end(step, {"loss": train_on_batch(model, batch)})

    def reports_mean_loss(self, framework: Framework) -> bool:
        return False


class Evaluation(Arrays):
    name = "evaluation"

    def run(self, model: Any, callback: Any) -> None:
        while True:
            model.evaluate(*self._data, batch_size=self._batch_size, verbose=0, callbacks=[callback])


class Dataset(Feed):
    name = "tf.data"

    def __init__(self, framework: Framework, endless: Any) -> None:
        self._framework, self._dataset = framework, endless

    def run(self, model: Any, callback: Any) -> None:
        _fit_stream(model, self._dataset, callback)

    def batches(self) -> Iterator[Batch]:
        return map(as_batch, self._framework.iterate(self._dataset))


class Generator(Feed):
    def __init__(self, start: Callable[[], Iterator[Batch]], name: str = "generator") -> None:
        self._start, self.name = start, name

    def run(self, model: Any, callback: Any) -> None:
        _fit_stream(model, self.batches(), callback)

    def batches(self) -> Iterator[Batch]:
        while True:
            yield from self._start()


class Sequence(Feed):
    name = "sequence"

    def __init__(self, sequence: Any) -> None:
        self._sequence = sequence

    def run(self, model: Any, callback: Any) -> None:
        model.fit(self._sequence, epochs=_ENDLESS, verbose=0, callbacks=[callback])

    def batches(self) -> Iterator[Batch]:
        return (as_batch(self._sequence[index]) for index in itertools.cycle(range(len(self._sequence))))


def _fit_stream(model: Any, stream: Any, callback: Any) -> None:
    options = {"steps_per_epoch": _STEPS_BETWEEN_RESETS, "epochs": _ENDLESS, "verbose": 0}
    model.fit(stream, shuffle=False, callbacks=[callback], **options)


def train_on_batch(model: Any, batch: Batch) -> float:
    """Returns the loss of this step alone."""
    model.reset_metrics()  # Keras 3 would give a running mean
    return float(np.ravel(model.train_on_batch(*batch))[0])


def as_batch(element: Any) -> Batch:
    return tuple(element) if isinstance(element, (tuple, list)) else (element,)


def count_rows(framework: Framework, data: Batch) -> int:
    return len(framework.flatten(data)[0])


def take(framework: Framework, data: Batch, rows: Any) -> Batch:
    return framework.map(lambda array: array[rows], data)
