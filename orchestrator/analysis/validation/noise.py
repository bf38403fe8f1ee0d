"""How noisy each cell is, learnt from its own trials and from the cells measured beside it."""

from typing import NamedTuple

import numpy as np
from scipy import special

from orchestrator.analysis.validation.groups import (
    MAD_TO_DEVIATION,
    Flags,
    Floats,
    Integers,
    divided,
    means,
    medians,
)

LEAST_VARIANCE = 0.0005**2
_MOST_BORROWED_FREEDOM = 20
_FEWEST_CELLS_TO_POOL = 3
_UNLIKE_THE_REST = 0.01
_SUSPECT_DEVIATIONS = 2.5
_SLOW_TRIAL_LEVEL = 0.001
_MOST_PERSISTENCE = 0.8


class Noise(NamedTuple):
    variance: Floats
    freedom: Floats
    shared: float  # the correlation between two cells on one occasion


def quantile(level: float | Floats, freedom: float | Floats) -> Floats:
    """The value that Student's t exceeds with probability `level`."""
    return -special.stdtrit(freedom, level)


def summed(*parts: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """The sum of independent (variance, degrees of freedom) pairs, by Satterthwaite's rule."""
    total = np.sum([variance for variance, _ in parts], axis=0)
    doubt = np.sum(
        [divided(variance**2, np.where(variance > 0, freedom, 1)) for variance, freedom in parts], 0
    )
    return total, divided(total**2, doubt)


def moderated(variance: Floats, freedom: Floats) -> tuple[Floats, Floats]:
    """Draws each variance towards the common one, as far as the cells prove alike (empirical Bayes).

    Returns the variances and the degrees of freedom that each borrowed.
    """
    variance = np.maximum(variance, LEAST_VARIANCE)
    known = np.isfinite(variance) & (freedom > 0)
    if known.sum() < _FEWEST_CELLS_TO_POOL:
        return variance, np.zeros_like(variance)
    half = freedom[known] / 2
    logs = np.log(variance[known]) - special.digamma(half) + np.log(half)
    unlikeness = max(logs.var(ddof=1) - special.zeta(2, half).mean(), 1e-3)
    # 1/x + 1/2 is close to the inverse of the trigamma function.
    lent = min(2 / unlikeness + 1, _MOST_BORROWED_FREEDOM, half.sum())
    common = np.exp(logs.mean() + special.digamma(lent / 2) - np.log(lent / 2))
    # Quiet neighbours must not vouch for a cell that is plainly noisier than they are.
    noisier = special.fdtrc(freedom, lent, variance / common) < _UNLIKE_THE_REST
    borrowed = np.where(noisier, 0.0, lent)
    return divided(borrowed * common + freedom * variance, borrowed + freedom), borrowed


def pooled(variance: Floats, freedom: Floats, residual: Floats, cell: Integers, occasion: Integers) -> Noise:
    """Moderated variances. Noise that the cells share on an occasion lends them no freedom."""
    variance, borrowed = moderated(variance, freedom)
    scaled = np.nan_to_num(residual / np.sqrt(variance[cell]))
    sizes = np.bincount(occasion)
    squares = scaled @ scaled
    products = (np.bincount(occasion, scaled) ** 2).sum() - squares
    pairs = (sizes * (sizes - 1)).sum()
    shared = np.clip(products / pairs * len(scaled) / squares, 0, 1) if pairs and squares else 0.0
    return Noise(variance, divided(freedom * (freedom + borrowed), freedom + shared**2 * borrowed), shared)


def persistence(scaled: Floats, block: Integers, round: Integers) -> float:
    """How many times likeness between neighbouring rounds raises the variance of a mean.

    `scaled` holds standardised residuals, block by block and in order of time.
    """
    neighbours = (np.diff(block) == 0) & (np.diff(round) == 1)
    pairs, squares = neighbours.sum(), scaled @ scaled
    if not pairs or not squares:
        return 1.0
    sizes = np.bincount(block)
    by_centring = (1 / sizes[block[1:][neighbours]]).sum() / (sizes - 1).sum()
    correlation = (scaled[1:] * scaled[:-1])[neighbours].sum() / squares + by_centring
    beyond_chance = np.clip(correlation - pairs**-0.5, 0, _MOST_PERSISTENCE)
    return float((1 + beyond_chance) / (1 - beyond_chance))


def slow_trials(log_time: Floats, block: Integers, cell: Integers, cells: int) -> Flags:
    """The trials far slower than the rest of their block: always a minority of it."""
    residual = log_time - medians(log_time, block)[block]
    telling = residual != 0  # the median's own residual says nothing of the spread
    spread = np.nan_to_num(MAD_TO_DEVIATION * medians(np.abs(residual[telling]), cell[telling], cells))
    sizes = np.bincount(block)[block]
    suspect = (residual > _SUSPECT_DEVIATIONS * spread[cell]) & (sizes > 2)
    if not suspect.any():
        return suspect
    rest = ~suspect
    kept = np.bincount(block[rest])[block]
    residual = log_time - means(log_time[rest], block[rest])[block]
    freedom = np.bincount(cell[rest], 1 - 1 / kept[rest], cells).astype(float)
    variance, borrowed = moderated(
        divided(np.bincount(cell[rest], residual[rest] ** 2, cells), freedom), freedom
    )
    limit = quantile(_SLOW_TRIAL_LEVEL, freedom + borrowed) * np.sqrt(variance)
    return suspect & (residual > limit[cell] * np.sqrt(1 + 1 / kept)) & (2 * kept > sizes)
