"""What the reader should know beside the causes: what disturbed the trials, and what was not seen."""

import math
from collections import Counter

from orchestrator.analysis.diagnosis.units import elapsed
from orchestrator.analysis.diagnosis.workload import Workload, median

_LONG_COMPILATION_SECONDS = 30


def is_observed(workload: Workload) -> bool:
    """Of a script that trains without Keras's own methods, only the whole time is known."""
    return workload.case.kind != "script" or workload.value("steps") > 0


def unseen(workload: Workload) -> str:
    if not is_observed(workload):
        return ""
    sentences = []
    if (outside := workload.share_outside_training) > 0.5:
        sentences.append(f"{outside:.0%} of its time passes outside training, and was not looked into.")
    if missing := [name for name, value in _readings(workload).items() if math.isnan(value)]:
        sentences.append(f"Not checked, for want of a reading: {', '.join(missing)}.")
    return " ".join(sentences)


def caveats(workload: Workload) -> list[str]:
    count, failed = len(workload.trials), len(workload.failures)
    marks = Counter(mark for marks in workload.trials["marks"] for mark in marks.split("; ") if mark)
    found = [f"Marked in {times} of {count} trials: {mark}." for mark, times in marks.items()]
    if failed:
        statuses = ", ".join(dict.fromkeys(workload.failures))
        found.append(f"Left out, as they failed: {failed} of {count + failed} trials ({statuses}).")
    if count == 1:
        found.append("One trial gives no interval, so no fix can be confirmed.")
    found += _cold_start(workload)
    if workload.mean("ecc_errors") > 0:
        found.append("The card counted ECC errors during the trials. Have its memory checked.")
    if workload.value("display_active") > 0:
        found.append("The card drives a display.")
    if workload.case.kind == "script" and is_observed(workload):
        found.append(
            "A script's operations and recurrent kernels are not seen, nor input that keeps the CPU busy. "
            "A model file shows them, and lets the fixes be measured."
        )
    return found


def _readings(workload: Workload) -> dict[str, float]:
    """What each check rests on."""
    readings = {}
    if workload.device.is_gpu:
        readings = {
            "the GPU's load": workload.busy_share,
            "throttling": workload.value("throttle_thermal_share"),
            "the PCIe link": workload.value("pcie_width") * workload.busy_share,
            "other processes": workload.value("other_processes"),
        }
    if workload.case.kind == "script":
        return readings | {"input": workload.value("runnable_cores")}
    readings["input"] = workload.value("input_seconds")
    if workload.device.is_gpu:
        share = (workload.inspection.get("placement") or {}).get("cpu_time_share")
        readings["operations on the CPU"] = math.nan if share is None else share
    return readings


def _cold_start(workload: Workload) -> list[str]:
    """Only a scenario's first trial finds the compilation cache empty, so the median hides it."""
    cold = workload.trials["cold"].astype(bool)
    first, later = (median(workload.trials[rows], "first_step_seconds") for rows in (cold, ~cold))
    if not first - later >= _LONG_COMPILATION_SECONDS:
        return []
    return [
        f"With an empty compilation cache the first step took {elapsed(first)}, and {elapsed(later)} after "
        "that. Keep the cache (CUDA_CACHE_PATH) between jobs, above all in containers."
    ]
