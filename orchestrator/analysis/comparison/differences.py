"""What else differed between two choices, apart from the machine, in the cells that were matched."""

import pandas as pd

from orchestrator.analysis.comparison.choices import CELL, good
from orchestrator.analysis.comparison.gaps import PAIR

CHECKED = ("batch_size", "samples", "scenario_hash", "lock_hash", "runtime", "parallel")
_COLUMNS = [*PAIR, "column", "slow_values", "fast_values", "cases"]


def differences(trials: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """A row for each pair and column; the values are those of the first case that differs."""
    timed = good(trials)
    rows = []
    for column in CHECKED:
        distinct = timed[["choice", *CELL, column]].dropna().drop_duplicates()
        values: dict[tuple[str, ...], set[object]] = {}
        for *place, value in distinct.itertuples(index=False):
            values.setdefault(tuple(place), set()).add(value)
        for pair, matched in cells.groupby(PAIR, sort=False):
            unlike = {}
            for cell in matched[CELL].itertuples(index=False):
                ours, theirs = (values.get((choice, *cell), set()) for choice in pair)
                if len(ours | theirs) > 1:
                    unlike[cell[:2]] = sorted(ours, key=str), sorted(theirs, key=str)
            if unlike:
                rows.append((*pair, column, *next(iter(unlike.values())), list(unlike)))
    return pd.DataFrame(rows, columns=_COLUMNS)
