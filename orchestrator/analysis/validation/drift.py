"""Before and after cannot be interleaved, so a slowdown counts only where the host does not explain it."""

import math

import numpy as np

from orchestrator.analysis.validation.cells import Cell
from orchestrator.analysis.validation.groups import Integers
from orchestrator.analysis.validation.noise import quantile
from orchestrator.analysis.validation.speed import Shifts

# Doubt about the host only withholds a verdict, so it takes less proof than a regression does.
_HOST_LEVEL = 0.1
# Launch-bound GPU work can lose more to a slower host than a CPU control does.
_HOST_LEVERAGE = 2
_APART_LEVEL = 0.025


def explained(cells: list[Cell], shifts: Shifts) -> tuple[dict[int, str], str | None]:
    """By cell number, why drift could account for the slowdown; and a sentence on the drift, if any."""
    if all(cell.on_cpu for cell in cells):
        return _shared_by_all(shifts)
    return _shown_by_controls(np.array([cell.control for cell in cells]) & np.isfinite(shifts.value), shifts)


def _shown_by_controls(controls: np.ndarray, shifts: Shifts) -> tuple[dict[int, str], str | None]:
    if not controls.any():
        return {}, None
    shift, margin = shifts.value[controls].mean(), 0.0  # single figures are taken at their word
    if (repeated := controls & np.isfinite(shifts.error)).any():
        weight = shifts.error[repeated] ** -2
        shift = np.average(shifts.value[repeated], weights=weight)
        margin = quantile(_HOST_LEVEL, shifts.freedom[repeated].mean()) * weight.sum() ** -0.5
    if abs(shift) < max(margin, shifts.limit / 2):
        return {}, None
    if shift < 0:
        return {}, (
            f"The host changed: the CPU controls take {-math.expm1(shift):.0%} less time. "
            "That could hide a slowdown in work that waits on the host."
        )
    slowed = shifts.judged & (shifts.most >= shifts.limit) & (shifts.value > shifts.limit / 2)
    along = slowed & ~(shifts.regressed & (shifts.least > _HOST_LEVERAGE * shift))
    return (
        dict.fromkeys(np.flatnonzero(along).tolist(), "slowed along with the CPU controls"),
        f"The host changed: the controls, which no driver touches, are {math.expm1(shift):.0%} slower.",
    )


def _shared_by_all(shifts: Shifts) -> tuple[dict[int, str], str | None]:
    """With no controls, a cell must stand out: from the others together, or from any one of them."""
    known = np.flatnonzero(shifts.judged & np.isfinite(shifts.error))
    along = [number for number in np.flatnonzero(shifts.regressed) if not _stands_out(number, known, shifts)]
    if not along:
        return {}, None
    return (
        dict.fromkeys(map(int, along), "slower, but not clearly more so than the other cells"),
        "A shift shared by all CPU cells may be the host's drift.",
    )


def _stands_out(number: np.intp, known: Integers, shifts: Shifts) -> bool:
    others = known[known != number]
    if not len(others):
        return False
    weight = 1 / shifts.apart[others]
    reference = np.append(shifts.value[others], np.average(shifts.value[others], weights=weight))
    error = np.sqrt(shifts.apart[number] + np.append(1 / weight, 1 / weight.sum()))
    # Some cell is bound to look unchanged by luck, so a single one must prove more.
    level = np.append(np.full(len(others), _APART_LEVEL / len(known) ** 2), _APART_LEVEL)
    margin = np.maximum(quantile(level, shifts.freedom[number]) * error, shifts.limit)
    return bool((shifts.value[number] - reference > margin).any())
