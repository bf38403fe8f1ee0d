"""Does a long timed window end slower than it began?

The first quarter is compared with the last, which catches a sudden drop as well as a steady slope.
Neighbouring steps are far from independent, so each quarter is reduced to block medians, and these
count for as many independent values as their autocorrelation leaves.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from orchestrator.analysis.diagnosis.findings import ALWAYS_NAMED, Symptom
from orchestrator.store.records import Details

NOTABLE = 1.03
_BLOCKS = 16  # in a quarter
_FEWEST_BLOCKS = 6
_MOST_CORRELATION = 0.8


@dataclass(frozen=True)
class Trend:
    """The end over the start, as a ratio of times: a falling clock is above 1 too."""

    ratio: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @property
    def verdict(self) -> str:
        if self.low > 1 and self.ratio >= NOTABLE:
            return "slowed"
        return "held" if self.high < NOTABLE else "cannot tell"


@dataclass(frozen=True)
class Soak:
    steps: Trend
    clock: Trend


def soak(details: Sequence[Details]) -> Soak:
    """From the trials of one cell."""
    steps = trend([_pairs(trial.series, "step_times", "step_seconds") for trial in details])
    clock = trend([_pairs(trial.telemetry, "time", "sm_clock_mhz") for trial in details])
    return Soak(steps, Trend(1 / clock.ratio, 1 / clock.high, 1 / clock.low))


def symptoms(found: Soak | None) -> list[Symptom]:
    """A clock that falls while the steps hold costs nothing."""
    if found is None or found.steps.verdict != "slowed":
        return []
    steps = found.steps
    evidence = f"By the soak's end a step took {steps.ratio:.2f}x ({steps.low:.2f}-{steps.high:.2f}) as long."
    stake = max(ALWAYS_NAMED, 1 - 1 / steps.ratio)
    if found.clock.verdict != "slowed":
        return [Symptom("slowdown", evidence, stake)]
    evidence += f" The GPU's clock fell by {1 - 1 / found.clock.ratio:.0%}."
    return [Symptom("throttling", evidence, stake)]


def trend(windows: Sequence[np.ndarray]) -> Trend:
    """Each window has a row for each sample: its time, and a positive value."""
    changes = [change for window in windows if (change := _change(window))]
    if not changes:
        return Trend()
    differences, variances, freedoms = np.array(changes).T
    centre = differences.mean()
    margin = stats.t.ppf(0.975, freedoms.sum()) * math.sqrt(variances.sum()) / len(changes)
    return Trend(*np.exp([centre, centre - margin, centre + margin]).tolist())


def _pairs(series: Mapping[str, Sequence[float | None]], time: str, name: str) -> np.ndarray:
    pairs = zip(series.get(time, ()), series.get(name, ()), strict=False)
    return np.array([(at, value) for at, value in pairs if at is not None and value and value > 0])


def _change(window: np.ndarray) -> tuple[float, float, float] | None:
    """The difference of the quarters on the log scale, its variance, and its degrees of freedom."""
    if len(window) < 4 * _FEWEST_BLOCKS:
        return None
    times, logs = window[:, 0], np.log(window[:, 1])
    quarter = (times.max() - times.min()) / 4
    first, last = _blocks(logs[times <= times.min() + quarter]), _blocks(logs[times >= times.max() - quarter])
    if min(len(first), len(last)) < _FEWEST_BLOCKS:
        return None
    residuals = [first - first.mean(), last - last.mean()]
    spread, count = sum(float(part @ part) for part in residuals), (len(first) + len(last)) / 2
    seen = sum(float(part[1:] @ part[:-1]) for part in residuals) / spread if spread else 0
    # A short series understates its own autocorrelation, by about this much.
    correlation = min(max(seen + (1 + 4 * seen) / count, 0), _MOST_CORRELATION)
    independent = max(2, count * (1 - correlation) / (1 + correlation))
    return last.mean() - first.mean(), spread / count / (independent - 1), 2 * (independent - 1)


def _blocks(values: np.ndarray) -> np.ndarray:
    return np.array([np.median(block) for block in np.array_split(values, min(_BLOCKS, len(values)))])
