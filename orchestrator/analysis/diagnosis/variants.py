"""Every variant of a scenario against its reference, whether it is a fix or only a guess put to the test."""

from typing import NamedTuple

from orchestrator.analysis.diagnosis.diagnosis import Diagnosis
from orchestrator.analysis.diagnosis.findings import Status
from orchestrator.analysis.ratios import Ratio, ratio
from orchestrator.store.records import Case


class Comparison(NamedTuple):
    case: Case
    time: Ratio  # the variant's over its reference's
    result: str


def compared(diagnosis: Diagnosis) -> list[Comparison]:
    """In the diagnosed environment, on the diagnosed device."""
    workload = diagnosis.workload
    statuses = {remedy.variant: remedy.status for remedy in diagnosis.remedies}
    found = []
    for case in workload.run.cases:
        if case.scenario != workload.case.scenario or case.variant == case.against:
            continue
        if "target_accuracy" in case.settings:  # told as time to accuracy, not by the epoch
            continue
        trials, reference = workload.sibling(case.variant), workload.sibling(case.against)
        if trials is not None and reference is not None:
            time = ratio(trials, reference)
            found.append(Comparison(case, time, _result(time, statuses.get(case.variant))))
    return found


def _result(time: Ratio, status: Status | None) -> str:
    if status:
        return "helps" if status is Status.CONFIRMED else status.value
    if time.low > 1:
        return "slower"
    return "faster" if time.high < 1 else Status.UNDECIDED.value
