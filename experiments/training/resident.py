"""Takes the input pipeline out of a job, by fetching batches beforehand."""

from __future__ import annotations

import itertools
import time

import numpy as np

from experiments.frameworks.base import Batch, Framework
from experiments.training import feeds

_MOST_BYTES = 96 * 2**20
_LONGEST_FETCH_SECONDS = 1.0
_STEPS_IN_A_PASS = 256


def hold(framework: Framework, feed: feeds.Feed, batches: int) -> feeds.Feed:
    """At most so many batches, repeated."""
    held, size = _fetch(framework, feed, batches)
    batch_size = feeds.count_rows(framework, held[0])
    whole = [batch for batch in held if feeds.count_rows(framework, batch) == batch_size]
    if len({tuple(array.shape for array in framework.flatten(batch)) for batch in whole}) > 1:
        return feeds.Generator(lambda: iter(whole), "batches in memory")  # of unlike lengths, so no one array
    steps = max(len(whole), min(_STEPS_IN_A_PASS, _MOST_BYTES * len(held) // size), 2)
    repeated = itertools.islice(itertools.cycle(whole), steps)
    joined = framework.map(lambda *arrays: np.concatenate(arrays), *repeated)
    return feeds.Arrays(framework, joined, batch_size, is_shortened=True)


def _fetch(framework: Framework, feed: feeds.Feed, most: int) -> tuple[list[Batch], int]:
    held, size, deadline = [], 0, time.perf_counter() + _LONGEST_FETCH_SECONDS
    for batch in itertools.islice(feed.batches(), most):
        held.append(framework.map(np.array, batch))  # a copy, as a generator may fill one buffer again
        size += sum(array.nbytes for array in framework.flatten(held[-1]))
        if size > _MOST_BYTES or time.perf_counter() > deadline:
            break
    return held, size
