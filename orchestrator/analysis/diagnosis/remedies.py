"""The fixes that the run measured for a workload: its variants, the CPU, and an unaffected card."""

import math

from orchestrator.analysis.diagnosis import cards
from orchestrator.analysis.diagnosis.causes import CAUSES
from orchestrator.analysis.diagnosis.findings import Remedy, scaled
from orchestrator.analysis.diagnosis.workload import Workload, median
from orchestrator.analysis.ratios import ratio
from orchestrator.store.records import Case

# A variant that makes things worse on purpose is mended by undoing its one setting.
_CAUSE_OF_SETTING = {"precision": "precision", "recurrent": "recurrent-kernel", "input": "input"}


def measured(workload: Workload) -> list[Remedy]:
    return [*_by_variants(workload), *_by_other_devices(workload)]


def cause_tested(workload: Workload, other: Case) -> str | None:
    """Which cause of the workload's slowness `other` is a fix for, if any."""
    own = workload.case
    if other.scenario != own.scenario or other.variant == own.variant:
        return None
    cause = other.cause if other.against == own.variant else None
    if other.variant == own.against and own.cause is None:
        changed = [name for name, value in own.settings.items() if other.settings.get(name) != value]
        cause = _CAUSE_OF_SETTING.get(changed[0]) if len(changed) == 1 else None
    if cause == "precision" and workload.loaded("dtype") == "float64":
        # What float16 gains on top of float32 is not the cost of float64.
        return None if other.settings.get("precision") == "mixed_float16" else "float64"
    return cause if cause in CAUSES else None


def _by_variants(workload: Workload) -> list[Remedy]:
    remedies = []
    for case in workload.run.cases:
        cause, trials = cause_tested(workload, case), workload.sibling(case.variant)
        if cause is None or trials is None:
            continue
        gain, to_target = ratio(workload.trials, trials), ""
        if cause == "small-batch":
            factor, to_target = _price_of_batch(workload, median(trials, "batch_size"), gain.ratio)
            gain = scaled(gain, factor)
        undoes = case.variant == workload.case.against
        changes_math = workload.case.changes_math if undoes else case.changes_math
        summary = "" if undoes else case.summary
        remedies.append(Remedy(cause, case.variant, gain, case.variant, summary, changes_math, to_target))
    return remedies


def _price_of_batch(workload: Workload, batch: float, gain: float) -> tuple[float, str]:
    """A larger batch does more samples a second, but may need more of them to learn as much."""
    before, after = (_samples_to_target(workload, size) for size in (workload.value("batch_size"), batch))
    if not math.isfinite(before) or math.isnan(after):
        return 1, ""
    if math.isinf(after):
        return 0, f"An epoch is {gain:.2f}x as fast, but it did not reach the target accuracy."
    return before / after, (
        f"The gain is in time to accuracy: an epoch is {gain:.2f}x as fast, and it needs "
        f"{after / before:.2f}x the samples. The interval covers timing, not other seeds."
    )


def _samples_to_target(workload: Workload, batch: float) -> float:
    """NaN if it was not measured, and infinite if the target was never reached."""
    for case in workload.run.cases:
        trials = workload.sibling(case.variant) if case.scenario == workload.case.scenario else None
        if "target_accuracy" in case.settings and median(trials, "batch_size") == batch:
            samples = median(trials, "samples_to_target")
            return math.inf if math.isnan(samples) else samples
    return math.nan


def _by_other_devices(workload: Workload) -> list[Remedy]:
    if not workload.device.is_gpu:
        return []
    others = workload.on_other_devices()
    remedies = [
        Remedy("cpu-faster", "the CPU", ratio(workload.trials, other.trials))
        for other in others
        if not other.device.is_gpu
    ]
    faults = cards.symptoms(workload)
    twins = (other for other in others if other.device.name == workload.device.name)
    healthy = next((twin for twin in twins if not cards.symptoms(twin)), None)
    if healthy and len(faults) == 1:  # the gap cannot be divided among several
        name = "an unaffected card of the same model"
        remedies.append(Remedy(faults[0].cause, name, ratio(workload.trials, healthy.trials)))
    return remedies
