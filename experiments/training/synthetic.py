"""Seeded data that a model can learn. RandomState gives the same numbers in every NumPy."""

from __future__ import annotations

from typing import Callable

import numpy as np

from experiments.frameworks.base import Batch, Framework
from experiments.training import feeds
from experiments.training.job import REFERENCE_ROWS

# The time of a step does not depend on the values, so a few distinct rows are repeated.
_DISTINCT_VALUES = 2_000_000
_HELD_BYTES = 96 * 2**20


def distinct_rows(shape: tuple[int, ...]) -> int:
    return int(np.clip(_DISTINCT_VALUES // np.prod(shape), REFERENCE_ROWS, 4096))


def noise(random: np.random.RandomState, shape: tuple[int, ...]) -> np.ndarray:
    """Uniform between -1 and 1. Drawing bytes is several times quicker than drawing floats."""
    values = np.frombuffer(random.bytes(int(np.prod(shape))), np.int8)
    return np.multiply(values, 1 / 128, dtype=np.float32).reshape(shape)


def classes(seed: int, shape: tuple[int, ...], count: int, rows: int = 0, signal: float = 0.3) -> Batch:
    """Noise with a faint pattern for each class, and one-hot labels."""
    random, rows = np.random.RandomState(seed), rows or distinct_rows(shape)
    labels = random.randint(count, size=rows)
    present, pattern_of_row = np.unique(labels, return_inverse=True)
    x = noise(random, (rows, *shape))
    x += (np.float32(signal) * noise(random, (len(present), *shape)))[pattern_of_row]
    return x, np.eye(count, dtype=np.float32)[labels]


def repeat(data: Batch, rows: int) -> Batch:
    return tuple(array.take(np.arange(rows), axis=0, mode="wrap") for array in data)


def as_arrays(
    framework: Framework, data: Batch, batch_size: int, samples: int, kind: type[feeds.Arrays] = feeds.Arrays
) -> feeds.Arrays:
    """An epoch of rows, or as many as are quick to make."""
    affordable = _HELD_BYTES // sum(array[0].nbytes for array in data)
    rows = min(samples, max(affordable, 4 * batch_size))
    return kind(framework, repeat(data, rows), batch_size, is_shortened=rows < samples)


def reference(data: Batch, rows: int = REFERENCE_ROWS) -> Callable[[int], list[Batch]]:
    def first(count: int) -> list[Batch]:
        held = repeat(data, count * rows)
        return [tuple(array[i * rows : (i + 1) * rows] for array in held) for i in range(count)]

    return first
