"""The node or card that is out of line with its like, among any number of runs."""

import numpy as np
import pandas as pd

from orchestrator.analysis.validation import peers
from orchestrator.analysis.validation.cells import Cell
from orchestrator.analysis.validation.groups import codes
from orchestrator.analysis.validation.trials import Trials

_SAME_WORK = ("scenario_hash", "batch_size", "runtime", "parallel")


def outlying(trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each slow card, with peers.COLUMNS. CPUs are compared where their model is recorded."""
    identity = [name for name in ("host_id", "host", "device", "gpu") if name in trials]
    if len(trials[identity].drop_duplicates()) < peers.FEWEST_CARDS:
        return pd.DataFrame(columns=peers.COLUMNS)
    table = Trials(trials)
    model = np.where(table.on_cpu, table.text("cpu_model"), table.text("gpu"))
    unit = np.where(table.measures[0] > 0, "time", "rate")
    like = [*table.work, model, unit, *(table.text(name) for name in _SAME_WORK if table.has(name))]
    usable = table.ok & (model != "")
    members = list(table.grouped(*like, table.host, table.device, only=usable).values())
    first = np.array([rows[0] for rows in members], np.intp)
    described = (*table.work, table.text("gpu"), table.text("host"), table.device)
    cells = [Cell(*names) for names in zip(*(column[first] for column in described), strict=True)]
    estimates = table.estimates(members)
    return peers.out_of_line(
        cells,
        cards=codes(table.host[first], table.device[first]),
        models=codes(model[first]),
        like=codes(*(column[first] for column in like)),
        value=estimates.mean[:, 0],
        estimates=estimates,
    ).reset_index(drop=True)
