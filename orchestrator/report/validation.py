"""The verdict on a candidate, with its grounds and its limits."""

import math
from collections import Counter
from collections.abc import Iterator

import pandas as pd

from orchestrator.analysis.measurements import WITHIN_RUN
from orchestrator.analysis.validation.cells import INCONCLUSIVE, PASS, REGRESSION, Cell
from orchestrator.analysis.validation.differences import DRIVER, Difference
from orchestrator.analysis.validation.numerics import AGREE
from orchestrator.analysis.validation.speed import MOST_FURTHER_TRIALS
from orchestrator.analysis.validation.verdict import ITSELF, Validation
from orchestrator.report import outliers
from orchestrator.report.document import Block, Bullets, Document, Heading, Paragraph, Table
from orchestrator.report.text import case_name, counted

_MOST_LISTED = 30
_MATCHED = {
    "card": "Each card is compared with itself.",
    "model": "Cards are matched by model, since the sides are not known to share them.",
    "fleet": "Each card is compared with itself, and the ratios are pooled across nodes.",
}


def document(result: Validation) -> Document:
    names = _names(result)
    answer = " ".join(filter(None, [result.driver_note, _headline(result, names), *_riders(result)]))
    differences = pd.DataFrame(result.differences, columns=Difference._fields)
    blocks = [
        *_section("Why", _reasons(result, names)),
        *_next_step(result),
        *_tables(result),
        *outliers.blocks(result.outliers, "the change of"),
        *_section("Speed-ups", _speed_ups(result, names)),
        *_section("Start-up and memory", result.rises, otherwise=_overheads_compared(result)),
        *_section("What differs", list(map(_difference, result.differences)), otherwise="Nothing recorded."),
        *_section("Warnings", result.warnings),
        *_section("Not tested", result.not_tested),
    ]
    data = {
        "verdict": result.verdict, "summary": answer, "tolerance": result.tolerance,
        "basis": result.basis, "matching": result.matching, "further_trials": _further_trials(result),
        "cells": result.cells, "outliers": result.outliers, "differences": differences,
        "warnings": [*filter(None, [result.host_note]), *result.warnings, *result.rises],
        "not_tested": result.not_tested,
    }
    cells = result.cells.assign(label=names, tolerance=result.tolerance)
    frames = {"cells": cells, "ratios": cells[cells["role"] != "control"].dropna(subset="ratio")}
    return Document("Driver validation", answer, blocks, data, result.cells, frames)


def _names(result: Validation) -> list[str]:
    """A card is named only where its model does not tell it from another."""
    kinds = Counter(cell.kind for cell in result.compared)
    return [
        f"{cell.work} on {outliers.card_name(cell.host if result.fleet else '', cell.gpu, cell.device)}"
        if cell.device and (kinds[cell.kind] > 1 or result.fleet)
        else cell.label
        for cell in result.compared
    ]


def _headline(result: Validation, names: list[str]) -> str:
    tolerance = f"{100 * result.tolerance:g}%"
    if result.verdict == PASS:
        judged = sum(not cell.control for cell in result.compared)
        return f"PASS: no cell is more than {tolerance} slower ({judged:,} judged)."
    deciding = [
        (name, finding.reason)
        for name, cell in zip(names, result.compared, strict=True)
        for finding in cell.findings
        if finding.verdict == result.verdict
    ]
    if not deciding:
        return "INCONCLUSIVE: no cell has timings on both sides."
    name, reason = deciding[0]
    if reason == ITSELF:
        return f"INCONCLUSIVE: {ITSELF}. Compare the baseline with a new run."
    count = sum(cell.verdict == result.verdict for cell in result.compared)
    share = f"{count:,} of {counted(len(result.compared), 'cell')}"
    return f"{result.verdict.upper()} in {share}. {'The first is ' * (count > 1)}{name}: {reason}."


def _riders(result: Validation) -> Iterator[str]:
    if result.host_note:
        yield result.host_note
    if len(result.outliers):
        yield f"Look into {counted(len(result.outliers), 'outlying device')}, named below."
    if result.rises:
        yield "Start-up time or memory rose; see below."
    if result.verdict == REGRESSION and any(each.what != DRIVER for each in result.differences):
        yield "The driver is not all that changed."


def _section(title: str, lines: list[str], otherwise: str | None = None) -> list[Block]:
    if not lines:
        return [Heading(title), Paragraph(otherwise)] if otherwise else []
    more = [f"And {len(lines) - _MOST_LISTED:,} more; --format json has all."] * (len(lines) > _MOST_LISTED)
    return [Heading(title), Bullets(lines[:_MOST_LISTED] + more)]


def _reasons(result: Validation, names: list[str]) -> list[str]:
    return [
        f"{name}: {finding.reason}."
        for verdict in (REGRESSION, INCONCLUSIVE)
        for name, cell in zip(names, result.compared, strict=True)
        for finding in cell.findings
        if finding.verdict == verdict and finding.reason != ITSELF
    ]


def _further_trials(result: Validation) -> int | None:
    wanted = result.cells["further_trials"].dropna()
    return int(wanted.max()) if result.verdict == INCONCLUSIVE and len(wanted) else None


def _next_step(result: Validation) -> list[Block]:
    further = _further_trials(result)
    if further is None:
        return []
    wanting = result.cells.dropna(subset="further_trials")
    alone = (wanting["candidate_trials"] + wanting["further_candidate_trials"]).max(skipna=False)
    if further >= MOST_FURTHER_TRIALS:
        advice = (
            "No practical number of further trials would decide. Use a quieter host or a wider --tolerance."
        )
    elif result.basis != WITHIN_RUN:
        advice = f"To decide, add about {counted(further, 'further trial')} a cell on each side, in new runs."
    elif math.isnan(alone):
        advice = (
            f"To decide takes about {counted(further, 'further trial')} a cell on each side. More trials of the "
            "candidate alone will not do: the baseline must be measured again, on the old driver."
        )
    else:
        advice = (
            f"To decide, add about {counted(further, 'further trial')} a cell on each side, or top up the "
            f"candidate alone: matrix --resume --trials {alone:.0f}, with its folder as --out."
        )
    return [Paragraph(advice)]


def _tables(result: Validation) -> Iterator[Block]:
    places: dict[str, list[Cell]] = {}
    several = len({(cell.gpu, cell.device) for cell in result.compared}) > len(
        {c.gpu for c in result.compared}
    )
    for cell in sorted(result.compared, key=lambda cell: (cell.control, cell.gpu, cell.device, cell.kind)):
        if not (result.fleet and cell.device):
            card = outliers.card_name("", cell.gpu, cell.device if several else "")
            places.setdefault(card + " (controls)" * cell.control, []).append(cell)
    for place, cells in places.items():
        yield Heading(place)
        yield Table(["scenario", "environment", "ratio (95%)", "trials", "verdict"], list(map(_row, cells)))
    if places:
        yield Paragraph(" ".join(_legend(result)))


def _row(cell: Cell) -> list[str]:
    ratio, low, high = (float(cell.figures[name]) for name in ("ratio", "low", "high"))
    shown = (
        "-" if math.isnan(ratio) else f"{ratio:.3f}" + ("" if math.isnan(low) else f" ({low:.2f}-{high:.2f})")
    )
    trials = f"{cell.figures['baseline_trials']}+{cell.figures['candidate_trials']}"
    verdict = "-" if cell.control and cell.verdict == PASS else cell.verdict
    return [case_name(cell.scenario, cell.variant), cell.environment, shown, trials, verdict]


def _legend(result: Validation) -> Iterator[str]:
    yield "A ratio is the candidate's time over the baseline's; above 1 is slower."
    yield _MATCHED[result.matching]
    if result.fleet and result.fleet.control_nodes:
        yield (
            f"The change of {counted(result.fleet.judged_nodes, 'upgraded node')} is taken relative to that of "
            f"{counted(result.fleet.control_nodes, 'node')} whose driver stayed."
        )
    if slow := int(result.cells["slow_trials"].sum()):
        yield f"Set aside as far slower than the rest of their cell: {counted(slow, 'trial')}."
    if agreeing := int((result.cells["numerics"] == AGREE).sum()):
        yield f"Losses and gradients agree in {counted(agreeing, 'cell')}."


def _speed_ups(result: Validation, names: list[str]) -> list[str]:
    cells = result.cells.assign(name=names)
    faster = cells[
        (cells["role"] != "control") & (cells["high"] < 1) & (cells["ratio"] < 1 / (1 + result.tolerance))
    ]
    return [f"{cell.name}: faster, taking {1 - cell.ratio:.1%} less time." for cell in faster.itertuples()]


def _overheads_compared(result: Validation) -> str:
    recorded = result.cells.filter(like="_ratio").notna().any(axis=None)
    return "No clear rise." if recorded else "Not recorded on both sides."


def _difference(difference: Difference) -> str:
    what, of, before, now = difference
    return f"{what}{f' of {of}' if of else ''}: {before} -> {now}"
