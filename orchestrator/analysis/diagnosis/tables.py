"""Diagnoses as frames, for programs."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from orchestrator.analysis.diagnosis import commands
from orchestrator.analysis.diagnosis.causes import CAUSES
from orchestrator.analysis.diagnosis.diagnosis import Diagnosis
from orchestrator.analysis.diagnosis.findings import Finding
from orchestrator.analysis.diagnosis.trend import Soak, Trend
from orchestrator.analysis.diagnosis.variants import compared
from orchestrator.analysis.ratios import Ratio

PLACE = ["scenario", "variant", "environment", "gpu", "device"]
_CAUSE_COLUMNS = [
    *(*PLACE, "rank", "cause", "title", "is_fault", "status", "at_stake", "evidence", "fix"),
    *("tested_by", *Ratio._fields, "changes_math", "to_target", "command"),
]
_CELL_COLUMNS = [
    *(*PLACE, "verdict", "first_cause", "faster_gpu", "faster_gpu_reason", "ruled_out"),
    *("flops_per_sample", "flops_per_second", "matmul_share", "precision"),
    *("placement", "costliest", "step_trend", "clock_trend", "caveats", "command"),
]


def causes(diagnoses: Sequence[Diagnosis]) -> pd.DataFrame:
    rows = [
        {**_place(diagnosis), "rank": rank, **_finding(finding)}
        for diagnosis in diagnoses
        for rank, finding in enumerate(diagnosis.causes, 1)
    ]
    return pd.DataFrame(rows, columns=_CAUSE_COLUMNS)


def cells(diagnoses: Sequence[Diagnosis]) -> pd.DataFrame:
    return pd.DataFrame(map(_cell, diagnoses), columns=_CELL_COLUMNS)


def variants(diagnoses: Sequence[Diagnosis]) -> pd.DataFrame:
    rows = [
        {**_place(diagnosis), "result": result, **time._asdict()}
        | case.model_dump(include={"variant", "against", "changes_math"})
        for diagnosis in principal(diagnoses)
        for case, time, result in compared(diagnosis)
    ]
    frame = pd.DataFrame(rows, columns=[*PLACE, "against", *Ratio._fields, "result", "changes_math"])
    return frame.drop_duplicates(PLACE, ignore_index=True)


def principal(diagnoses: Sequence[Diagnosis]) -> list[Diagnosis]:
    """Leaves out the variants whose base is diagnosed too."""
    keys = {diagnosis.workload.key for diagnosis in diagnoses}
    return [
        diagnosis
        for diagnosis in diagnoses
        if (key := diagnosis.workload.key)[1] == "base" or (key[0], "base", *key[2:]) not in keys
    ]


def _place(diagnosis: Diagnosis) -> dict[str, Any]:
    scenario, variant, environment, device = diagnosis.workload.key
    return dict(
        zip(PLACE, (scenario, variant, environment, diagnosis.workload.device.name, device), strict=True)
    )


def _finding(finding: Finding) -> dict[str, Any]:
    row = {
        **CAUSES[finding.cause]._asdict(),
        "cause": finding.cause,
        "status": finding.status.value,
        "at_stake": finding.at_stake,
        "evidence": finding.evidence,
        "command": finding.command,
        "ratio": math.nan,
    }
    if remedy := finding.remedy:
        row |= {"tested_by": remedy.name, "changes_math": remedy.changes_math, "to_target": remedy.to_target}
        row |= remedy.gain._asdict()
    return row


def _cell(diagnosis: Diagnosis) -> dict[str, Any]:
    workload, efficiency = diagnosis.workload, diagnosis.efficiency
    soak = diagnosis.soak or Soak(Trend(), Trend())
    return {
        **_place(diagnosis),
        "verdict": diagnosis.verdict,
        "first_cause": diagnosis.faults[0].cause if diagnosis.faults else None,
        "faster_gpu": diagnosis.upgrade.verdict,
        "faster_gpu_reason": diagnosis.upgrade.reason,
        "ruled_out": [finding.cause for finding in diagnosis.ruled_out],
        "flops_per_sample": efficiency.flops_per_sample,
        "flops_per_second": efficiency.achieved,
        "matmul_share": efficiency.share,
        "precision": efficiency.precision,
        "placement": workload.inspection.get("placement"),
        "costliest": workload.inspection.get("costliest"),
        "step_trend": _trend(soak.steps),
        "clock_trend": _trend(soak.clock),
        "caveats": [*filter(None, [diagnosis.unseen]), *diagnosis.caveats],
        "command": commands.matrix_line(workload),
    }


def _trend(trend: Trend) -> dict[str, Any] | None:
    if math.isnan(trend.ratio):
        return None
    return {"ratio": trend.ratio, "low": trend.low, "high": trend.high, "verdict": trend.verdict}
