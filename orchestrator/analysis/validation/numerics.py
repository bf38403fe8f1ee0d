"""Whether the candidate still computes the baseline's numbers, and the CPU's."""

from typing import NamedTuple

import numpy as np

from orchestrator.analysis.validation.cells import INCONCLUSIVE, REGRESSION, Cell, Finding
from orchestrator.analysis.validation.groups import Floats
from orchestrator.analysis.validation.trials import BASELINE, CANDIDATE, Trials

AGREE, WRONG, NOT_COMPARED = "agree", "wrong", "not compared"
_STEPS_BEFORE_ROUNDING_GROWS = 2


class Quantity(NamedTuple):
    column: str
    tolerances: dict[str, float]  # relative, by the arithmetic in use
    beyond_rounding: float  # a gap to the CPU that no rounding explains


FIRST_LOSS = Quantity("first_loss", {"float32": 2e-4, "tf32": 2e-3, "float16": 1e-2}, 0.02)
GRADIENT_NORM = Quantity("gradient_norm", {"float32": 5e-3, "tf32": 2e-2, "float16": 5e-2}, 0.25)
LOSS_CURVE = Quantity("loss_curve", {"float32": 2e-2, "tf32": 5e-2, "float16": 1e-1}, np.inf)
QUANTITIES = (FIRST_LOSS, GRADIENT_NORM, LOSS_CURVE)
# Some models amplify rounding, and GPUs sum in no fixed order. The baseline shows by how much.
_ROOM_FOR_ROUNDING = 10

Seen = tuple[Floats | None, Floats | None]  # for each side: a row for each trial, a column for each step


def check(cells: list[Cell], trials: Trials) -> None:
    if trials.all_have(FIRST_LOSS.column):
        for cell in cells:
            _check_that_the_loss_is_a_number(cell, trials)
    for quantity in QUANTITIES:
        if not trials.has(quantity.column):
            continue
        values = trials.values(quantity.column) if quantity is LOSS_CURVE else trials.numbers(quantity.column)
        seen = [_seen(cell, trials, values) for cell in cells]
        for cell, own, on_cpu in zip(cells, seen, _on_the_cpu(cells, seen), strict=True):
            if cell.comparable and cell.figures.get("numerics") in (None, AGREE):
                _check(cell, trials, quantity, own, on_cpu)


def _check_that_the_loss_is_a_number(cell: Cell, trials: Trials) -> None:
    """A table cannot tell a loss that was NaN from one that was left out."""
    losses = trials.numbers(FIRST_LOSS.column)
    before, now = (np.isnan(losses[rows][trials.ok[rows]]).any() for rows in cell.rows)
    if cell.comparable and now and not before:
        cell.figures["numerics"] = NOT_COMPARED
        cell.findings.append(Finding(INCONCLUSIVE, "the candidate's first loss is blank or not a number"))


def _seen(cell: Cell, trials: Trials, values: np.ndarray) -> Seen:
    def stacked(rows: list[int]) -> Floats | None:
        series = [np.atleast_1d(values[row]) for row in rows if trials.ok[row] and _is_recorded(values[row])]
        steps = min(map(len, series), default=0)
        return np.array([item[:steps] for item in series], float) if steps else None

    return stacked(cell.rows[BASELINE]), stacked(cell.rows[CANDIDATE])


def _is_recorded(value: object) -> bool:
    return isinstance(value, list | tuple | np.ndarray) or (isinstance(value, float) and value == value)


def _on_the_cpu(cells: list[Cell], seen: list[Seen]) -> list[Seen]:
    """For each GPU cell, the same work in the same environment on the CPU."""
    references = {cell.work: values for cell, values in zip(cells, seen, strict=True) if cell.on_cpu}
    return [(None, None) if cell.on_cpu else references.get(cell.work, (None, None)) for cell in cells]


def _gaps(values: Floats | None, reference: Floats | None, steps: int) -> Floats:
    """The worst trial's gap so far at each step, as a share of the reference's largest value."""
    if values is None or reference is None:
        return np.zeros(steps)
    expected = np.sort(reference[:, :steps], axis=0)[len(reference) // 2]
    gaps = np.abs(values[:, :steps] - expected).max(0) / max(np.abs(expected).max(), 1e-12)
    return np.maximum.accumulate(np.where(np.isnan(gaps), np.inf, gaps))


def _arithmetic(cell: Cell, trials: Trials) -> str:
    rows = cell.rows[BASELINE] + cell.rows[CANDIDATE]
    if any("float16" in name for name in (cell.variant, *trials.distinct("dtype", rows))):
        return "float16"
    return "float32" if cell.on_cpu or trials.distinct("tf32", rows) == ["False"] else "tf32"


def _check(cell: Cell, trials: Trials, quantity: Quantity, own: Seen, on_cpu: Seen) -> None:
    before, now = own
    if before is None or now is None:
        return
    steps = min(values.shape[1] for values in (*own, *on_cpu) if values is not None)
    arithmetic, name = _arithmetic(cell, trials), quantity.column.replace("_", " ")
    tolerance = quantity.tolerances[arithmetic]
    scatter, old_gap = _gaps(before, before, steps), _gaps(before, on_cpu[BASELINE], steps)
    if quantity is FIRST_LOSS and scatter[0] > tolerance:
        cell.figures["numerics"] = NOT_COMPARED  # the work is not seeded
        return
    was_wrong = np.isfinite(old_gap[-1]) and old_gap[-1] > quantity.beyond_rounding
    room = 0 if was_wrong else np.minimum(_ROOM_FOR_ROUNDING * old_gap, quantity.beyond_rounding)
    allowed = tolerance + np.maximum(_ROOM_FOR_ROUNDING * scatter, room)
    gaps = {"CPU": _gaps(now, on_cpu[CANDIDATE], steps), "baseline": _gaps(now, before, steps)}
    new_seed = len(trials.distinct("seed", cell.rows[BASELINE] + cell.rows[CANDIDATE])) > 1
    if (was_wrong or new_seed) and on_cpu[CANDIDATE] is not None:
        del gaps["baseline"]
    broken = next((reference for reference, gap in gaps.items() if (gap > allowed).any()), None)
    if broken is None or (new_seed and broken == "baseline"):
        cell.figures["numerics"] = NOT_COMPARED if broken else AGREE
        return
    reason = f"the {name} is {gaps[broken][-1]:.2%} off the {broken}'s, more than {arithmetic} explains"
    repeatable = quantity is not LOSS_CURVE or len(before) > 1 or on_cpu[BASELINE] is not None
    if was_wrong:
        finding = Finding(INCONCLUSIVE, f"{reason}, and was so in the baseline too")
    elif (
        repeatable
        or np.isinf(gaps[broken][-1])
        or (gaps[broken] > allowed)[:_STEPS_BEFORE_ROUNDING_GROWS].any()
    ):
        finding = Finding(REGRESSION, f"wrong numbers: {reason}")
    else:
        finding = Finding(INCONCLUSIVE, f"{reason}; one baseline curve cannot show whether it ever repeats")
    cell.figures["numerics"] = WRONG
    cell.findings.append(finding)
