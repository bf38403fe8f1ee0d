"""Each cell's mean log time on each side, and how well the trials fix it.

A block is the trials of one cell in one run on one device. Blocks of a side weigh the same.
"""

from dataclasses import dataclass, fields

import numpy as np

from orchestrator.analysis.validation import noise
from orchestrator.analysis.validation.groups import Flags, Floats, Integers, divided, means, numbered

# On a shared host, blocks of identical trials drifted by half the deviation of one trial.
_DRIFT_VARIANCE = 0.5**2
_MOST_TRUSTED_SHARING = 0.5


@dataclass(frozen=True)
class Sample:
    """An item for each successful trial."""

    cell: Integers
    side: Integers
    run: Integers  # no number serves both sides
    device: Integers
    round: Integers
    log_time: Floats

    def __getitem__(self, rows: Flags | Integers) -> "Sample":
        return Sample(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class Estimates:
    """A row for each cell and, but for `freedom`, `shared` and `apart`, a column for each side."""

    mean: Floats
    variance: Floats  # of that mean; NaN without two trials on each side
    freedom: Floats  # of the sum of the sides' variances
    shared: Floats  # the correlation with other cells that noise between runs brings
    apart: Floats  # the variance of the change that other cells do not share, with room for drift
    plain_mean: Floats  # the log of the mean time, with the slow trials
    trials: Integers
    slow_trials: Integers
    blocks: Integers

    @property
    def often_slow(self) -> Flags:
        """So many trials were set aside that the rest may not be typical."""
        return 3 * self.slow_trials > self.trials


def estimate(sample: Sample, on_cpu: Flags, sides: int) -> Estimates:
    """CPU and GPU cells have noise of different kinds, so neither borrows from the other."""
    shape = (len(on_cpu), sides)
    whole = Estimates(
        *(np.full(size, np.nan) for size in (shape, shape, shape[0], shape[0], shape[0], shape)),
        *(np.zeros(shape, np.intp) for _ in range(3)),
    )
    for family in (on_cpu, ~on_cpu):
        if (rows := family[sample.cell]).any():
            part = _estimate(sample[rows], shape)
            for field in fields(whole):
                getattr(whole, field.name)[family] = getattr(part, field.name)[family]
    return whole


def _estimate(sample: Sample, shape: tuple[int, int]) -> Estimates:
    block, first = numbered(sample.cell, sample.run, sample.device)
    slow = noise.slow_trials(sample.log_time, block, sample.cell, shape[0])
    # Repeats within a round share its noise, so together they count once.
    unit, heads = numbered(block[~slow], sample.round[~slow])
    rounds, block_of_round = sample[~slow][heads], block[~slow][heads]
    log_time = means(sample.log_time[~slow], unit)
    block_mean = means(log_time, block_of_round)
    blocks, sizes = sample[first], np.bincount(block_of_round)

    counts = totals(blocks, 1.0, shape)
    mean = divided(totals(blocks, block_mean, shape), counts)
    weight = divided(totals(blocks, 1 / sizes, shape), counts**2)
    residual = log_time - block_mean[block_of_round]
    of_round, freedom, in_round = _within_runs(rounds, residual, block_of_round, weight)
    scaled = np.nan_to_num(residual / np.sqrt(of_round[rounds.cell]))
    of_trial = of_round * noise.persistence(scaled, block_of_round, rounds.round)
    unshared = of_round * (1 - min(in_round, _MOST_TRUSTED_SHARING))
    of_run, run_freedom, shared = between_runs(blocks, block_mean, mean, of_trial[blocks.cell] / sizes)
    within, between = of_trial[:, None] * weight, divided(of_run[:, None], counts)
    trials = totals(sample, 1.0, shape)
    return Estimates(
        mean=mean,
        variance=within + between,
        freedom=noise.summed((within.sum(1), freedom), (between.sum(1), run_freedom))[1],
        shared=np.full(shape[0], shared),
        apart=unshared * (weight + divided(_DRIFT_VARIANCE, counts)).sum(1),
        plain_mean=np.log(divided(totals(sample, np.exp(sample.log_time), shape), trials)),
        trials=trials.astype(np.intp),
        slow_trials=totals(sample, slow.astype(float), shape).astype(np.intp),
        blocks=counts.astype(np.intp),
    )


def totals(sample: Sample, values: Floats | float, shape: tuple[int, int]) -> Floats:
    place = sample.cell * shape[1] + sample.side
    return np.bincount(place, values * np.ones(len(place)), shape[0] * shape[1]).astype(float).reshape(shape)


def _within_runs(rounds: Sample, residual: Floats, block: Integers, weight: Floats) -> noise.Noise:
    """The variance of one trial. Each side counts as Welch has it, since a driver can add noise."""
    shape = (weight.shape[0], weight.shape[1])
    freedoms = totals(rounds, 1 - 1 / np.bincount(block)[block], shape)
    variances = np.maximum(divided(totals(rounds, residual**2, shape), freedoms), noise.LEAST_VARIANCE)
    total, freedom = noise.summed(*zip((variances * weight).T, freedoms.T, strict=True))
    occasion, _ = numbered(rounds.run, rounds.round)
    return noise.pooled(total / weight.sum(1), freedom, residual, rounds.cell, occasion)


def between_runs(blocks: Sample, block_mean: Floats, mean: Floats, expected: Floats) -> noise.Noise:
    """The variance of a block's mean beyond what its trials explain; 0 where no side has two blocks."""
    cells = len(mean)
    counts = totals(blocks, 1.0, (cells, mean.shape[1]))
    freedom = np.maximum(counts - 1, 0).sum(1)
    if not freedom.any():
        return noise.Noise(np.zeros(cells), freedom, 0.0)
    repeated = counts[blocks.cell, blocks.side] > 1
    cell = blocks.cell[repeated]
    residual = (block_mean - mean[blocks.cell, blocks.side])[repeated]
    seen = divided(np.bincount(cell, residual**2, cells), freedom)
    found = noise.pooled(seen, freedom, residual, cell, blocks.run[repeated])
    return found._replace(variance=np.fmax(found.variance - means(expected[repeated], cell, cells), 0))
