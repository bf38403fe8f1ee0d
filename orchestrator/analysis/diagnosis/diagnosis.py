"""The whole diagnosis of one workload."""

from dataclasses import dataclass

from orchestrator.analysis.diagnosis import caveats, ranking, remedies
from orchestrator.analysis.diagnosis.causes import CAUSES
from orchestrator.analysis.diagnosis.efficiency import Efficiency, efficiency
from orchestrator.analysis.diagnosis.findings import Finding, Remedy, Status
from orchestrator.analysis.diagnosis.steps import UNDERUSED
from orchestrator.analysis.diagnosis.trend import Soak
from orchestrator.analysis.diagnosis.upgrade import Upgrade, upgrade
from orchestrator.analysis.diagnosis.workload import Workload

NOTHING_WRONG, CAUSE_FOUND, CANNOT_TELL = "nothing wrong", "cause found", "cannot tell"


@dataclass(frozen=True)
class Diagnosis:
    workload: Workload
    causes: list[Finding]  # the costliest first, and faults before mere tuning
    ruled_out: list[Finding]
    remedies: list[Remedy]  # all that were measured, whatever came of them
    upgrade: Upgrade
    efficiency: Efficiency
    soak: Soak | None
    caveats: list[str]
    unseen: str  # what a verdict of "nothing wrong" does not cover

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.causes if CAUSES[finding.cause].is_fault]

    @property
    def verdict(self) -> str:
        if self.faults:
            return CAUSE_FOUND
        unexplained = self.workload.busy_share < UNDERUSED or not caveats.is_observed(self.workload)
        return CANNOT_TELL if unexplained else NOTHING_WRONG


def diagnose(workload: Workload, soak: Soak | None = None) -> Diagnosis:
    measured = remedies.measured(workload)
    found = ranking.findings(workload, measured, soak)
    causes = [finding for finding in found if finding.status is not Status.RULED_OUT]
    return Diagnosis(
        workload=workload,
        causes=causes,
        ruled_out=[finding for finding in found if finding.status is Status.RULED_OUT],
        remedies=measured,
        upgrade=upgrade(workload, causes),
        efficiency=efficiency(workload),
        soak=soak,
        caveats=caveats.caveats(workload),
        unseen=caveats.unseen(workload),
    )
