"""The table of `report` and `matrix`."""

from collections.abc import Sequence

import pandas as pd

from orchestrator.analysis.ratios import typical
from orchestrator.report.document import Block, Document, Heading, Table
from orchestrator.report.text import case_name, counted, with_interval
from orchestrator.store.run_folder import StoredRun


def document(trials: pd.DataFrame, sources: Sequence[str], runs: Sequence[StoredRun]) -> Document:
    blocks: list[Block] = []
    for case, its in trials.groupby(["scenario", "variant"]):
        rows = [
            [*cell, with_interval(*typical(one), unit=" s"), ", ".join(one["status"].unique())]
            for cell, one in its.groupby(["environment", "gpu"])
        ]
        blocks += [Heading(case_name(*case)), Table(["environment", "device", "time", "status"], rows)]
    answer = f"{counted(int(trials['status'].eq('ok').sum()), 'trial')} succeeded."
    return Document("Environment by device", answer, blocks, {"sources": sources}, trials, {"trials": trials})
