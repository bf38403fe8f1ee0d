"""What a scenario hands to the harness."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable

from experiments.frameworks.base import Batch
from experiments.training.feeds import Feed

REFERENCE_ROWS = 32


@dataclass
class Job:
    build: Callable[[bool], Any]  # a new compiled model; its argument says whether dropout is on
    feed: Feed
    batch_size: float  # the mean, if an epoch ends with a short batch
    samples: int  # in an epoch
    # So many small batches, the same in every trial, for the first loss and the untimed pass.
    reference: Callable[[int], list[Batch]]
    warm_through: int = 0  # steps that the warm-up should cover, if it has the time
    is_builtin: bool = True
    epochs: int | None = None  # of the user's real job
    check: Callable[[Any], None] = lambda model: None  # proves what only this scenario's variants change
