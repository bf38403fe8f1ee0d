"""The best choice by time and by cost, what an epoch costs, and when buying beats renting."""

import math

import pandas as pd

from orchestrator.analysis.comparison.choices import CASE
from orchestrator.analysis.comparison.result import Comparison
from orchestrator.report.comparison.assumptions import assumptions
from orchestrator.report.comparison.wording import cases_in, listed
from orchestrator.report.document import Block, Bullets, Heading, Paragraph, Table
from orchestrator.report.text import case_name, figure, with_interval


def findings(result: Comparison) -> list[str]:
    if result.totals.empty:
        return []
    by_cost = _contested(result, "cost")
    found = []
    for winner, cases in by_cost.dropna(subset="best").groupby("best", sort=False):
        paid_for = result.cost.loc[result.cost["choice"] == winner, "paid_for"]
        basis = ", counting its electricity and not its purchase" if paid_for.eq("electricity").any() else ""
        where = "every scenario" if len(cases) == len(by_cost) > 1 else cases_in(cases)
        found.append(f"An epoch costs least on {winner} for {where}{basis}.")
    leads = result.lineup.leads
    for (bought, rented), cases in _main(result.break_even).groupby(["bought", "rented"], sort=False):
        if bought in leads and rented in leads:
            found.append(f"Against renting {rented}, buying {bought} {_payback(cases)}.")
    return found


def blocks(result: Comparison, currency: str) -> list[Block]:
    if result.totals.empty:
        return []
    costs = _main(result.cost)
    priced = costs["per_hour"].notna().any()
    found: list[Block] = [Heading("Best choice"), _best_table(result, priced)]
    if priced or costs["watts"].notna().any():
        found += [Heading("Cost and energy of an epoch"), _cost_table(costs, currency)]
    if not result.break_even.empty:
        found.append(Heading("Buy or rent"))
        for (bought, rented), cases in _main(result.break_even).groupby(["bought", "rented"], sort=False):
            rows = [
                [
                    case_name(row.scenario, row.variant),
                    f"{figure(row.ratio)}x",
                    _span(row.hours, row.low, row.high),
                ]
                for row in cases.itertuples()
            ]
            found.append(Paragraph(f"Buying {bought} instead of renting {rented}:"))
            found.append(Table(["scenario", "takes", "pays off after hours of training on it"], rows))
    assumed = assumptions(result, currency)
    return found + ([Heading("What the costs assume"), Bullets(assumed)] if assumed else [])


def _main(frame: pd.DataFrame) -> pd.DataFrame:
    """Base scenarios, if there are any. The JSON form has the variants too."""
    is_base = frame["variant"] == "base"
    return frame[is_base] if is_base.any() else frame


def _contested(result: Comparison, by: str) -> pd.DataFrame:
    """A case that one side never ran crowns no winner."""
    sides = result.cost.groupby(CASE)["side"].nunique()
    return _main(result.best[result.best["by"] == by].merge(sides[sides > 1].reset_index()))


def _best_table(result: Comparison, priced: bool) -> Table:
    criteria = ["time", "cost"] if priced else ["time"]
    verdicts = [_contested(result, by) for by in criteria]
    names = map(case_name, verdicts[0]["scenario"], verdicts[0]["variant"])
    columns = [[_verdict(row) for _, row in frame.iterrows()] for frame in verdicts]
    return Table(["scenario", *(f"by {by}" for by in criteria)], list(zip(names, *columns, strict=True)))


def _verdict(row: pd.Series) -> str:
    if row["unpriced"]:
        return f"cannot tell: no cost for {listed(row['unpriced'])}"
    return (
        row["candidates"][0]
        if len(row["candidates"]) == 1
        else f"cannot tell: {listed(row['candidates'], 'or')}"
    )


def _cost_table(costs: pd.DataFrame, currency: str) -> Table:
    is_first = ~costs.duplicated(CASE)
    columns = {
        "scenario": [
            case_name(*case) if first else ""
            for *case, first in zip(*costs[CASE].T.values, is_first, strict=True)
        ],
        "choice": list(costs["choice"]),
        "seconds": list(map(figure, costs["seconds"])),
    }
    if costs["per_hour"].notna().any():
        columns[f"cost, {currency}".removesuffix(", ")] = [
            with_interval(row.cost, row.cost_low, row.cost_high, "") for row in costs.itertuples()
        ]
    if costs["watts"].notna().any():
        columns["Wh"] = list(map(figure, costs["watt_hours"]))
    return Table(list(columns), list(zip(*columns.values(), strict=True)))


def _hours(hours: float) -> str:
    return "never" if math.isinf(hours) else f"{float(f'{hours:.3g}'):,.0f}"


def _span(hours: float, low: float, high: float) -> str:
    if math.isnan(low) or _hours(low) == _hours(high):
        return _hours(hours)
    return f"{_hours(hours)} ({_hours(low)} to {_hours(high)})"


def _payback(cases: pd.DataFrame) -> str:
    least = cases["low"].fillna(cases["hours"]).min()
    most = cases["high"].fillna(cases["hours"]).max()
    if math.isinf(least):
        return "never pays off: its electricity costs more than the rent it saves"
    if math.isinf(most):
        return f"pays off after {_hours(least)} hours of training at best, and may never"
    span = " to ".join(dict.fromkeys([_hours(least), _hours(most)]))
    aside = "" if cases["electricity_included"].all() else ", and later with its electricity"
    return f"pays off after {span} hours of training{aside}"
