"""Turns whatever `load_data` returns into a feed whose batches have a known size."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any, Iterator

import numpy as np

from experiments.frameworks.base import Batch, Framework
from experiments.protocol import SKIPPED, TrialFailure
from experiments.training import feeds
from experiments.training.model_file.source import ModelFile

_KINDS = "(x, y) as arrays, a batched tf.data.Dataset, a Keras Sequence or a generator of batches"
# A queue of batches fills during the slow first step, and hides a slow input until it has drained.
_STEPS_TO_DRAIN = 50


@dataclass
class Data:
    feed: feeds.Feed
    batch_size: float
    samples: int
    warm_through: int = 0


def load(framework: Framework, file: ModelFile, factor: int) -> Data:
    asked = file.batch_size * factor
    given = file.load_data(asked)
    if isinstance(given, tuple) or (isinstance(given, list) and given and hasattr(given[0], "shape")):
        return _from_arrays(framework, file, tuple(given), asked)
    if isinstance(given, framework.keras.utils.Sequence):
        return _from_sequence(framework, file, given, asked)
    if framework.tf and isinstance(given, framework.tf.compat.v2.data.Dataset):
        rows = _batch_rows(framework, file, next(framework.iterate(given), None), asked)
        feed: feeds.Feed = feeds.Dataset(framework, _whole_batches(framework, given, rows).repeat())
    elif hasattr(given, "__iter__") and not isinstance(given, (str, dict)) and not hasattr(given, "shape"):
        rows = _batch_rows(framework, file, next(iter(given), None), asked)
        feed = feeds.Generator(lambda: _one_pass(framework, file, given, asked, rows))
    else:
        raise file.fault("load_data", f"must return {_KINDS}, not {type(given).__name__}.")
    if not file.samples:
        raise file.fault("load_data", "gives a stream, so the file must set SAMPLES to the size of an epoch.")
    return Data(feed, rows, file.samples, _STEPS_TO_DRAIN)


def first_batches(framework: Framework, feed: feeds.Feed, count: int) -> list[Batch]:
    # Copies, as a generator may fill one buffer again.
    return [framework.map(np.array, batch) for batch in itertools.islice(feed.batches(), count)]


def _from_arrays(framework: Framework, file: ModelFile, given: Batch, asked: int) -> Data:
    arrays = tuple(_as_arrays(part) for part in given)
    lengths = sorted({len(array) if array.ndim else 0 for array in framework.flatten(arrays)})
    if not 1 <= len(arrays) <= 3 or len(lengths) != 1 or not lengths[0]:
        found = f"{len(arrays)} parts with {' and '.join(map(str, lengths)) or 'no'} rows"
        raise file.fault("load_data", f"must return (x, y) or (x, y, weights) of one length, not {found}.")
    rows = lengths[0]
    if rows < asked and asked > file.batch_size:
        raise TrialFailure(SKIPPED, f"The data has {rows} rows, too few for a batch of {asked}.")
    samples = file.samples or rows
    feed = feeds.Arrays(framework, arrays, min(asked, rows), is_shortened=rows < samples)
    return Data(feed, min(asked, rows), samples)


def _as_arrays(part: Any) -> Any:
    """A list of arrays is a model's several inputs, and any other list is rows."""
    if isinstance(part, dict):
        return {name: _as_arrays(inner) for name, inner in part.items()}
    if isinstance(part, (list, tuple)) and part and all(getattr(inner, "shape", ()) for inner in part):
        return [np.asarray(inner) for inner in part]
    return np.asarray(part)


def _from_sequence(framework: Framework, file: ModelFile, sequence: Any, asked: int) -> Data:
    steps = len(sequence)
    rows = _batch_rows(framework, file, sequence[0] if steps else None, asked)
    held = rows * (steps - 1) + feeds.count_rows(framework, feeds.as_batch(sequence[steps - 1]))
    if asked > file.batch_size and not file.samples:  # larger batches may leave out more rows
        samples = _from_sequence(framework, file, file.load_data(file.batch_size), file.batch_size).samples
    else:
        samples = file.samples or held
    # A short last batch is compiled apart, which belongs in the warm-up.
    return Data(
        feeds.Sequence(sequence), held / steps, samples, max(_STEPS_TO_DRAIN, steps if held % rows else 0)
    )


def _batch_rows(framework: Framework, file: ModelFile, first: Any, asked: int) -> int:
    if first is None:
        raise file.fault("load_data", "gives no batch.")
    shapes = [np.shape(array) for array in framework.flatten(feeds.as_batch(first))]
    if not all(shapes) or len({shape[0] for shape in shapes}) > 1:
        raise file.fault("load_data", f"must give batches, but its first element has the shapes {shapes}.")
    rows = shapes[0][0]
    if asked > file.batch_size and rows != asked:
        raise TrialFailure(
            SKIPPED, f"load_data({asked}) gives a batch of {rows}, so the size cannot be varied."
        )
    return rows


def _whole_batches(framework: Framework, dataset: Any, rows: int) -> Any:
    """A short last batch would be counted as a whole one."""
    tf = framework.tf
    if framework.flatten(dataset.element_spec)[0].shape[:1].is_fully_defined():
        return dataset

    @tf.autograph.experimental.do_not_convert()
    def is_whole(*batch: Any) -> Any:
        return tf.equal(tf.shape(framework.flatten(batch)[0])[0], rows)

    return dataset.filter(is_whole)


def _one_pass(framework: Framework, file: ModelFile, given: Any, asked: int, rows: int) -> Iterator[Batch]:
    is_spent = isinstance(given, Iterator)
    is_empty = True
    for batch in map(feeds.as_batch, file.load_data(asked) if is_spent else given):
        if feeds.count_rows(framework, batch) == rows:
            is_empty = False
            yield batch
    if is_empty:
        raise file.fault("load_data", "must give a new generator each time that it is called.")
