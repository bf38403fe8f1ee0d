"""Puts the checks together: two frames of trials in, one verdict out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from orchestrator.analysis.measurements import BETWEEN_RUN, WITHIN_RUN
from orchestrator.analysis.validation import (
    caveats,
    differences,
    drift,
    faults,
    fleet,
    numerics,
    overheads,
    peers,
    speed,
)
from orchestrator.analysis.validation.cells import (
    INCONCLUSIVE,
    PASS,
    Cell,
    Finding,
    Matching,
    how_to_match,
    match,
    worst,
)
from orchestrator.analysis.validation.trials import BASELINE, CANDIDATE, Trials
from orchestrator.store.records import Run

CELL_COLUMNS = [
    *("scenario", "variant", "environment", "gpu", "host", "device", "role", "verdict", "reason"),
    *("ratio", "low", "high", "upper_bound", "basis", "baseline_trials", "candidate_trials", "slow_trials"),
    *("further_trials", "further_candidate_trials", "numerics"),
    *(overhead.column for overhead in overheads.OVERHEADS),
]
ITSELF = "the same trials are on both sides"


@dataclass(frozen=True)
class Validation:
    verdict: str  # "pass", "regression" or "inconclusive"
    tolerance: float
    compared: list[Cell]
    matching: Matching
    basis: str
    driver_note: str | None  # set when no new driver was tested
    host_note: str | None  # set when the host seems to have drifted
    differences: list[differences.Difference]
    warnings: list[str]
    rises: list[str]  # in start-up time and memory
    not_tested: list[str]
    fleet: fleet.Fleet | None

    @cached_property
    def cells(self) -> pd.DataFrame:
        """A row for each cell. A control's verdict covers its failures and numerics, but not its speed."""
        return pd.DataFrame(list(map(_row, self.compared)), columns=CELL_COLUMNS)

    @property
    def outliers(self) -> pd.DataFrame:
        return self.fleet.outliers if self.fleet else pd.DataFrame(columns=peers.COLUMNS)


def judge(
    baseline: pd.DataFrame,
    candidate: pd.DataFrame,
    tolerance: float,
    runs: tuple[Sequence[Run], Sequence[Run]] = ((), ()),
) -> Validation:
    """Takes frames as `load` gives them, and the records of those that are stored runs."""
    trials = Trials(baseline, candidate)
    matching = how_to_match(trials)
    cells, skipped = match(trials, matching)
    has_gpu = not all(cell.on_cpu for cell in cells)
    for cell in cells:
        cell.control = has_gpu and cell.on_cpu
        faults.check(cell, trials)
    numerics.check(cells, trials)
    estimates = trials.estimates([cell.rows[BASELINE] + cell.rows[CANDIDATE] for cell in cells])

    pooled = fleet.pool(cells, estimates, trials) if matching == "fleet" and cells else None
    timed = pooled.cells if pooled else cells
    estimates = pooled.estimates if pooled else estimates
    shifts = speed.Shifts.of(timed, estimates, tolerance)
    excuses, host_note = drift.explained(timed, shifts)
    speed.judge(timed, estimates, shifts, excuses)
    rises = overheads.compare(timed, trials)
    basis = _set_basis(timed, trials)

    # In a fleet, a card keeps a row of its own only for a fault of its own.
    compared = (
        [cell for cell in timed if cell.comparable] + [cell for cell in cells if cell.findings]
        if pooled
        else cells
    )
    if caveats.compared_with_itself(trials):
        for cell in compared:
            cell.findings.insert(0, Finding(INCONCLUSIVE, ITSELF))
    differing = differences.between(trials, runs)
    return Validation(
        verdict=worst([PASS if shifts.judged.any() else INCONCLUSIVE, *(cell.verdict for cell in compared)]),
        tolerance=tolerance,
        compared=compared,
        matching=matching,
        basis=basis,
        driver_note=caveats.about_the_driver(trials, differing),
        host_note=host_note,
        differences=differing,
        warnings=list(caveats.warnings(trials, differing)),
        rises=rises,
        not_tested=[*skipped, *(pooled.untested if pooled else []), *caveats.not_tested(cells, timed, basis)],
        fleet=pooled,
    )


def _set_basis(cells: list[Cell], trials: Trials) -> str:
    """Marks the cells whose interval includes noise between runs, and returns what holds for all."""
    run = trials.text("run") + "\0" + trials.host
    for cell in cells:
        if np.isfinite(cell.figures["low"]):
            # A side with a run for each trial is taken as one run, so its drift stays on that side.
            runs = [(len(set(run[rows])), len(rows)) for rows in cell.rows]
            repeated = any(1 < count < size for count, size in runs) or all(count > 1 for count, _ in runs)
            cell.figures["basis"] = BETWEEN_RUN if repeated else WITHIN_RUN
    found = {cell.figures.get("basis") for cell in cells if not cell.control} - {None}
    return BETWEEN_RUN if found == {BETWEEN_RUN} else WITHIN_RUN


def _row(cell: Cell) -> dict[str, object]:
    return {
        **{name: getattr(cell, name) for name in CELL_COLUMNS[:6]},
        "role": "control" if cell.control else "judged",
        "verdict": cell.verdict,
        "reason": "; ".join(finding.reason for finding in cell.findings),
        "numerics": numerics.NOT_COMPARED,
        **cell.figures,
    }
