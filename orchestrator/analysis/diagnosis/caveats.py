"""What the reader should know beside the causes: what disturbed the trials, and what was not seen."""

import math
from collections import Counter

from orchestrator.analysis.diagnosis.workload import Workload


def is_observed(workload: Workload) -> bool:
    """Of a script that never calls Keras's `fit`, only the whole time is known."""
    return workload.case.kind != "script" or workload.value("fit_calls") > 0


def caveats(workload: Workload) -> list[str]:
    count = len(workload.trials)
    marks = Counter(mark for marks in workload.trials["marks"] for mark in marks.split("; ") if mark)
    found = [f"{times} of {count} trials are marked: {mark}." for mark, times in marks.items()]
    if count == 1:
        found.append("One trial gives no interval, so no fix can be confirmed.")
    if workload.device.is_gpu:
        found += _of_card(workload)
    if workload.case.kind == "script" and is_observed(workload):
        found.append(
            "A script's operations and recurrent kernels are not seen, nor input that keeps the CPU busy. "
            "A model file shows them, and lets the fixes be measured."
        )
    return found


def _of_card(workload: Workload) -> list[str]:
    readings = {
        "the GPU's load": workload.busy_share,
        "throttling": workload.value("throttle_thermal_share"),
        "the PCIe link": workload.value("pcie_width") * workload.busy_share,
        "other processes": workload.value("other_processes"),
    }
    missing = [name for name, value in readings.items() if math.isnan(value)]
    placement = workload.inspection.get("placement") or {}
    if workload.case.kind != "script" and placement.get("cpu_time_share") is None:
        missing.append("the time of operations on the CPU")
    found = [f"Not checked, for want of a reading: {', '.join(missing)}."] if missing else []
    if workload.mean("ecc_errors") > 0:
        found.append("The card counted ECC errors during the trials. Have its memory checked.")
    if workload.value("display_active") > 0:
        found.append("The card drives a display.")
    return found
