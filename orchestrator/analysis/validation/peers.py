"""Finds the cards that are slower than their like by more than such cards differ."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from orchestrator.analysis.validation.cells import Cell
from orchestrator.analysis.validation.estimates import Estimates
from orchestrator.analysis.validation.groups import (
    MAD_TO_DEVIATION,
    Flags,
    Floats,
    Integers,
    divided,
    means,
    medians,
    numbered,
)
from orchestrator.analysis.validation.noise import quantile

COLUMNS = ["host", "gpu", "device", "where", "ratio", "low", "high", "peers", "whole_node"]
EVERYWHERE = "across its cells"
FEWEST_CARDS = 3

_LEVEL = 0.005  # for each of the two tests, across all cards
_FEWEST_CELLS_FOR_A_SCORE = 3
_LEAST_GAP = math.log(1.03)
_GAP_BEYOND_ACCIDENT = math.log(1.5)
# A few cards say little of how cards differ, so they start from 1%, with the weight of four cards.
_USUAL_SPREAD, _USUAL_WEIGHT = 0.01, 4
_SUSPECT_DEVIATIONS = 3.5


def out_of_line(
    cells: Sequence[Cell],
    cards: Integers,
    models: Integers,
    like: Integers,
    value: Floats,
    estimates: Estimates,
) -> pd.DataFrame:
    """A row for each such card, indexed by its number.

    Each cell is one card's. Its `value`, a log time or log ratio, is compared within its `like`.
    """
    rows = np.flatnonzero(np.isfinite(value))
    rows = rows[np.bincount(like[rows])[like[rows]] >= FEWEST_CARDS]
    if not len(rows):
        return pd.DataFrame(columns=COLUMNS)
    card, heads = numbered(cards[rows])
    gap = value[rows] - medians(value[rows], like[rows])[like[rows]]
    variance = np.nan_to_num(estimates.variance[rows].sum(1))
    counts = np.bincount(card)
    # The median over its cells: a card is not named for one bad cell here, but by the second test.
    overall = _test(medians(gap, card), means(variance, card) / counts, models[rows][heads])
    overall = overall[counts[overall.index] >= _FEWEST_CELLS_FOR_A_SCORE]
    single = _test(gap, variance, like[rows])
    single = single[_beyond_accident(gap, variance, estimates, rows)[single.index]]
    found = pd.concat(
        [
            overall.assign(where=EVERYWHERE).set_axis(rows[heads[overall.index]]),
            single.assign(where=[f"for {cells[row].work}" for row in rows[single.index]])
            .set_axis(rows[single.index])
            .sort_values("ratio", ascending=False),
        ]
    )
    found = found[~pd.Index(cards[found.index]).duplicated()]
    places = {name: [getattr(cells[row], name) for row in found.index] for name in ("host", "gpu", "device")}
    found = found.assign(**places).set_axis(cards[found.index])
    return _with_whole_nodes(found, [cells[row] for row in rows[heads]]).sort_values("ratio", ascending=False)


def _test(value: Floats, variance: Floats, like: Integers) -> pd.DataFrame:
    """The items above what the unsuspected others of their like predict."""
    gap = value - medians(value, like)[like]
    usual = _USUAL_SPREAD**2 + medians(variance, like)
    rough = np.sqrt(np.maximum((MAD_TO_DEVIATION * medians(np.abs(gap), like)) ** 2, usual))
    rest = np.abs(gap) <= _SUSPECT_DEVIATIONS * rough[like]
    peers = np.bincount(like, rest).astype(float)
    gap = gap - means(gap[rest], like[rest], len(peers))[like]
    freedom = _USUAL_WEIGHT + peers - 1
    spread = (_USUAL_WEIGHT * usual + np.bincount(like, rest * gap**2)) / freedom
    error = np.sqrt(np.maximum(spread[like], variance) * (1 + divided(np.ones_like(peers), peers))[like])
    far = (gap > quantile(_LEVEL / len(value), freedom)[like] * error) & (gap > _LEAST_GAP)
    margin = quantile(0.025, freedom)[like] * error
    bounds = {"ratio": np.exp(gap), "low": np.exp(gap - margin), "high": np.exp(gap + margin)}
    return pd.DataFrame({**bounds, "peers": peers[like].astype(int)})[far]


def _beyond_accident(gap: Floats, variance: Floats, estimates: Estimates, rows: Integers) -> Flags:
    """Among thousands of cells, a few have most of their trials slowed by chance."""
    slow_share = estimates.slow_trials.sum() / estimates.trials.sum()
    expected_by_chance = len(rows) * slow_share ** estimates.trials[rows, -1]
    precise = gap > quantile(_LEVEL, estimates.freedom[rows]) * np.sqrt(variance)
    return precise & ((expected_by_chance < 0.05) | (gap > _GAP_BEYOND_ACCIDENT))


def _with_whole_nodes(found: pd.DataFrame, cards: list[Cell]) -> pd.DataFrame:
    """Where most of a node's cards are slow, the node is the likelier cause."""
    fitted = pd.Series([card.host for card in cards if not card.on_cpu], dtype=object).value_counts()
    slow = found["host"].map(found.loc[found["gpu"] != "cpu", "host"].value_counts())
    return found.assign(whole_node=(slow >= 2) & (2 * slow > found["host"].map(fitted)))[COLUMNS]
