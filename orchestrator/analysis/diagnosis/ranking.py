"""Joins symptoms with the fixes that were measured, and ranks the causes by the time at stake."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.analysis.diagnosis import cards, commands, overheads, steps, trend
from orchestrator.analysis.diagnosis.causes import CAUSES
from orchestrator.analysis.diagnosis.findings import WORTHWHILE, Finding, Remedy, Status, Symptom
from orchestrator.analysis.diagnosis.workload import Workload

_LEAST_STAKE = 1 - 1 / WORTHWHILE
_IN_THE_STEP = {
    "small-batch",
    "float64",
    "precision",
    "recurrent-kernel",
    "host",
    "xla",
    "autotune",
    "sharing",
}
_STRENGTH = {Status.CONFIRMED: 2, Status.UNDECIDED: 1, Status.RULED_OUT: 0}


def findings(workload: Workload, remedies: Sequence[Remedy], soak: trend.Soak | None) -> list[Finding]:
    """Faults first, each kind by the time at stake. Symptoms that a measured fix ruled out are kept."""
    symptoms = {symptom.cause: symptom for symptom in _symptoms(workload, soak)}
    causes = dict.fromkeys([*symptoms, *(remedy.cause for remedy in remedies)])
    judged = (_judged(workload, cause, symptoms.get(cause), _best(remedies, cause)) for cause in causes)
    found = _within_room([finding for finding in judged if finding])
    kept = [
        finding for finding in found if finding.at_stake >= _LEAST_STAKE or finding.status is Status.RULED_OUT
    ]
    return sorted(kept, key=lambda finding: (not CAUSES[finding.cause].is_fault, -finding.at_stake))


def _symptoms(workload: Workload, soak: trend.Soak | None) -> list[Symptom]:
    found = [*cards.symptoms(workload), *trend.symptoms(soak), *overheads.symptoms(workload)]
    merged: dict[str, Symptom] = {}
    for symptom in [*found, *steps.symptoms(workload)]:
        if same := merged.get(symptom.cause):
            evidence = f"{same.evidence} {symptom.evidence}"
            symptom = Symptom(symptom.cause, evidence, max(same.at_stake, symptom.at_stake))
        merged[symptom.cause] = symptom
    return list(merged.values())


def _best(remedies: Sequence[Remedy], cause: str) -> Remedy | None:
    tried = [remedy for remedy in remedies if remedy.cause == cause]
    return max(tried, key=lambda remedy: (_STRENGTH[remedy.status], remedy.gain.ratio), default=None)


def _judged(workload: Workload, cause: str, symptom: Symptom | None, best: Remedy | None) -> Finding | None:
    # Of dozens of variants, some pass a 95% test by luck. So without a symptom, the whole
    # interval must be worthwhile.
    if best and best.status is Status.CONFIRMED and (symptom or best.gain.low >= WORTHWHILE):
        command = commands.to_weigh_batch(workload, best) if cause == "small-batch" else ""
        return Finding(
            cause, best.status, 1 - 1 / best.gain.ratio, symptom.evidence if symptom else "", best, command
        )
    if symptom is None:
        return None
    by_variant = bool(commands.untried_fixes(workload, cause))
    if best and best.status is Status.RULED_OUT and not by_variant:
        return Finding(cause, Status.RULED_OUT, 0, symptom.evidence, best)
    command = commands.to_test(workload, cause, best)
    if best and best.status is Status.UNDECIDED:
        most = 1 - 1 / best.gain.high if best.gain.high > 1 else 1
        return Finding(cause, best.status, min(symptom.at_stake, most), symptom.evidence, best, command)
    return Finding(cause, Status.HYPOTHESIS, symptom.at_stake, symptom.evidence, best, command, by_variant)


def _within_room(found: list[Finding]) -> list[Finding]:
    """A cause within the step cannot claim the time that goes on input or start-up.

    A larger batch does hide a slow fetch or a slow trace, by having fewer of them, but is not their cause.
    """
    outside = [f.at_stake for f in found if f.cause in ("input", "startup", "placement") and f.evidence]
    room = max(0.0, 1 - sum(outside))
    return [
        replace(f, at_stake=min(f.at_stake, room) if f.status is Status.CONFIRMED else f.at_stake * room)
        if f.cause in _IN_THE_STEP
        else f
        for f in found
    ]
