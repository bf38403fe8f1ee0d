"""A fleet: each card is compared with itself, and the ratios are pooled by scenario, environment and model.

A node is the unit, since its cards share a host. Nodes that kept their driver are the controls.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from orchestrator.analysis.validation import noise, peers
from orchestrator.analysis.validation.cells import INCONCLUSIVE, Cell, Finding
from orchestrator.analysis.validation.estimates import Estimates, Sample, between_runs, totals
from orchestrator.analysis.validation.groups import Flags, Floats, Integers, codes, divided, means, numbered
from orchestrator.analysis.validation.numerics import AGREE
from orchestrator.analysis.validation.trials import BASELINE, CANDIDATE, Trials

# Past this, slow cards are no longer a few faulty ones, and the driver is a suspect.
_MOST_OUTLYING_SHARE = 0.1


@dataclass(frozen=True)
class Fleet:
    cells: list[Cell]  # one for each scenario, variant, environment and model
    estimates: Estimates  # the control nodes' log ratio as the baseline, the others' as the candidate
    outliers: pd.DataFrame
    judged_nodes: int
    control_nodes: int
    untested: list[str]


def pool(cards: list[Cell], estimates: Estimates, trials: Trials) -> Fleet:
    first = np.array([(cell.rows[BASELINE] + cell.rows[CANDIDATE])[0] for cell in cards], np.intp)
    node, card = codes(trials.host[first]), codes(trials.host[first], trials.device[first])
    judged = ~np.isin(trials.host[first], _control_nodes(trials))
    kind, heads = numbered(codes(*(column[first] for column in (*trials.work, trials.text("gpu")))))
    comparable = np.array([cell.comparable for cell in cards], bool)
    shift = np.where(comparable, estimates.mean[:, CANDIDATE] - estimates.mean[:, BASELINE], np.nan)

    models = codes(trials.text("gpu")[first], judged)
    outliers = peers.out_of_line(cards, card, models, codes(kind, judged), shift, estimates)
    outlying = np.isin(card, outliers.index)
    on_cpu = np.array([cell.control for cell in cards], bool)
    at_stake = judged & ~on_cpu
    too_many = len(set(card[outlying & at_stake])) > _MOST_OUTLYING_SHARE * len(set(card[at_stake]))
    used = np.isfinite(shift) & (too_many | ~outlying)
    # A GPU cell with no control node still holds the drift, so the CPU controls must keep showing it.
    if not np.isin(kind[used & at_stake], kind[used & ~judged]).all():
        used &= judged | ~on_cpu

    leading: list[Cell] = [cards[head] for head in heads]
    cells = [Cell(*leader.kind, control=leader.control, comparable=False) for leader in leading]
    for number in np.flatnonzero(used):
        _add(cells[kind[number]], cards[number], judged[number])
    for number in np.unique(kind[outlying & at_stake & too_many]):
        reason = f"more than {_MOST_OUTLYING_SHARE:.0%} of the cards slowed far more than their like"
        cells[number].findings.append(Finding(INCONCLUSIVE, reason))
    sample = Sample(kind, judged.astype(np.intp), node, card, np.zeros_like(node), shift)
    pooled = _across_nodes(sample, used, estimates, len(cells))
    upgraded, unchanged = (
        len(set(node[used & group])) for group in (judged, ~judged & np.isin(kind, kind[judged]))
    )
    models_left = sorted({cell.gpu for cell in cards} - set(trials.text("gpu")[first[judged]]))
    untested = [f"{model}: no node that has one changed its driver" for model in models_left]
    return Fleet(cells, pooled, outliers.reset_index(drop=True), upgraded, unchanged, untested)


def _control_nodes(trials: Trials) -> list[str]:
    """Those whose driver stayed, provided that some other node's changed."""
    drivers: dict[str, tuple[set[str], set[str]]] = {}
    for host, side, driver in set(zip(trials.host, trials.side.tolist(), trials.text("driver"), strict=True)):
        if driver:
            drivers.setdefault(host, (set(), set()))[side].add(driver)
    kept = {host: before == now for host, (before, now) in drivers.items() if before and now}
    return [] if all(kept.values()) else [host for host, same in kept.items() if same]


def _add(cell: Cell, card: Cell, judged: bool) -> None:
    if not judged:
        return
    cell.comparable = True
    for rows, more in zip(cell.rows, card.rows, strict=True):
        rows += more
    if card.figures.get("numerics") == AGREE:
        cell.figures["numerics"] = AGREE


def _across_nodes(sample: Sample, used: Flags, of_cards: Estimates, count: int) -> Estimates:
    shape = (count, 2)
    cards = sample[used]
    block, heads = numbered(cards.cell, cards.run)
    nodes, node_shift = cards[heads], means(cards.log_time, block)
    # With one trial a card there is no noise to start from, and the nodes' spread gives it all.
    expected = means(np.nan_to_num(of_cards.variance[used].sum(1)), block) / np.bincount(block)
    counts = totals(nodes, 1.0, shape)
    mean = divided(totals(nodes, node_shift, shape), counts)
    of_node, node_freedom, shared = between_runs(nodes, node_shift, mean, expected)
    within = np.nan_to_num(divided(totals(nodes, expected, shape), counts**2))
    between = np.nan_to_num(divided(of_node[:, None], counts))
    trial_freedom = np.bincount(cards.cell, (of_cards.trials - of_cards.blocks)[used].sum(1), count).astype(
        float
    )
    variance, freedom = noise.summed((within.sum(1), trial_freedom), (between.sum(1), node_freedom))
    plain = of_cards.plain_mean[used, CANDIDATE] - of_cards.plain_mean[used, BASELINE]

    def of_judged(values: Integers) -> Integers:
        columns = [np.bincount(cards.cell, cards.side * column, count) for column in values[used].T]
        return np.stack(columns, axis=1).astype(np.intp)

    return Estimates(
        mean=np.nan_to_num(mean),
        variance=np.where(variance[:, None] > 0, within + between, np.nan),
        freedom=freedom,
        shared=np.full(count, shared),
        apart=variance,
        plain_mean=_mean_by_side(cards, plain, shape),
        trials=of_judged(of_cards.trials),
        slow_trials=of_judged(of_cards.slow_trials),
        blocks=counts.astype(np.intp),
    )


def _mean_by_side(cards: Sample, values: Floats, shape: tuple[int, int]) -> Floats:
    return np.nan_to_num(divided(totals(cards, values, shape), totals(cards, 1.0, shape)))
