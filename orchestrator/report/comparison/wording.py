"""Phrases that the parts of a comparison share."""

from collections.abc import Iterable

import pandas as pd

from orchestrator.report.text import case_name

_MOST_NAMED = 5


def pair_name(slow: str, fast: str) -> str:
    return f"{slow} against {fast}"


def listed(names: Iterable[object], last: str = "and") -> str:
    shown = [*dict.fromkeys(map(str, names))]
    if len(shown) > _MOST_NAMED + 1:
        shown[_MOST_NAMED:] = [f"{len(shown) - _MOST_NAMED} more"]
    return f"{', '.join(shown[:-1])} {last} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def cases_in(frame: pd.DataFrame) -> str:
    return listed(map(case_name, frame["scenario"], frame["variant"]))


def of_pair(frame: pd.DataFrame, slow: str, fast: str) -> pd.DataFrame:
    return frame[(frame["slow"] == slow) & (frame["fast"] == fast)]
