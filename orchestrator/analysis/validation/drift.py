"""Before and after cannot be interleaved, so a slowdown counts only where the host does not explain it."""

import math

import numpy as np

from orchestrator.analysis.validation.cells import Cell
from orchestrator.analysis.validation.noise import quantile
from orchestrator.analysis.validation.speed import PASS_LEVEL, Shifts

# Doubt about the host only withholds a verdict, so it takes less proof than a regression does.
_HOST_LEVEL = 0.1
# Launch-bound GPU work can lose more to a slower host than a CPU control does.
_HOST_LEVERAGE = 2


def explained(cells: list[Cell], shifts: Shifts) -> tuple[dict[int, str], str | None]:
    """By cell number, why drift could account for the slowdown; and a sentence on the drift, if any."""
    if all(cell.on_cpu for cell in cells):
        return _shared_by_all(shifts)
    return _shown_by_controls(np.array([cell.control for cell in cells]) & np.isfinite(shifts.error), shifts)


def _shown_by_controls(controls: np.ndarray, shifts: Shifts) -> tuple[dict[int, str], str | None]:
    if not controls.any():
        return {}, None
    weight = shifts.error[controls] ** -2
    shift = np.average(shifts.value[controls], weights=weight)
    margin = quantile(_HOST_LEVEL, shifts.freedom[controls].mean()) * weight.sum() ** -0.5
    if abs(shift) < max(margin, shifts.limit / 2):
        return {}, None
    if shift < 0:
        return {}, (
            f"The CPU controls take {-math.expm1(shift):.0%} less time, so the host changed. "
            "That could hide a slowdown in work that waits on the host."
        )
    slowed = shifts.judged & (shifts.most >= shifts.limit) & (shifts.value > shifts.limit / 2)
    along = slowed & ~(shifts.regressed & (shifts.least > _HOST_LEVERAGE * shift))
    return (
        dict.fromkeys(np.flatnonzero(along).tolist(), "slowed along with the CPU controls: the host changed"),
        f"The CPU controls slowed by {math.expm1(shift):.0%}, and no driver touches them: the host changed.",
    )


def _shared_by_all(shifts: Shifts) -> tuple[dict[int, str], str | None]:
    """With no controls, the cell that most surely kept its speed stands in for them."""
    regressed, most = shifts.regressed, np.nan_to_num(shifts.most, nan=np.inf)
    if not regressed.any():
        return {}, None
    witness = int(most.argmin())
    unmoved = shifts.value[witness] < shifts.margin(PASS_LEVEL)[witness]
    if unmoved and most[witness] < shifts.limit:
        return {}, None
    count = int(shifts.judged.sum())
    excess = shifts.value - shifts.value[witness]
    margin = shifts.joint_quantile(count * (count - 1)) * np.hypot(shifts.error, shifts.error[witness])
    along = regressed & (excess <= np.maximum(margin, shifts.limit))
    if not along.any():
        return {}, None
    return (
        dict.fromkeys(np.flatnonzero(along).tolist(), "slower, but the shift may be shared by all cells"),
        "No cell is shown to have kept its speed, and a shift shared by all of them may be the host's drift.",
    )
