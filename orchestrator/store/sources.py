"""Gathers trials from runs, folders of runs, timing tables and frames."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from orchestrator.errors import UserError
from orchestrator.store import run_folder, run_frame
from orchestrator.store.run_folder import RUN_FILE, TRIALS_FILE, StoredRun

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | StoredRun
Sources: TypeAlias = Source | Sequence[Source]

_DEEPEST_RUN = 3  # fleet/rack/node is found; a whole home folder is not searched


def load(*sources: Sources) -> pd.DataFrame:
    """A row for each trial of the given runs, folders of runs, timing tables and frames."""
    given = list(_flattened(sources))
    if not given:
        raise UserError("No source given: name a run, a folder of runs or a timing table.")
    runs = read_runs(*given)
    frames = [run_frame.frame(runs)] if runs else []
    frames += _tables(given)
    return _with_distinct_host_names(pd.concat(frames, ignore_index=True))


def read_runs(*sources: Sources) -> list[StoredRun]:
    """The runs among the sources. Copies of one run count once, by the one that got furthest."""
    by_id: dict[str, StoredRun] = {}
    for source in _flattened(sources):
        for stored in _runs_of(source):
            copy = by_id.setdefault(stored.run.id, stored)
            if copy is not stored and _recorded_bytes(stored) > _recorded_bytes(copy):
                by_id[stored.run.id] = stored
    return list(by_id.values())


def find_runs(path: Path, depth: int = _DEEPEST_RUN) -> list[Path]:
    if run_folder.is_run(path):
        return [path]
    if depth == 0 or not path.is_dir():
        return []
    inside = sorted(child for child in path.iterdir() if not child.name.startswith("."))
    return [found for child in inside for found in find_runs(child, depth - 1)]


def _flattened(sources: Sequence[Sources]) -> Iterator[Path | pd.DataFrame | StoredRun]:
    for source in sources:
        if isinstance(source, pd.DataFrame | StoredRun):
            yield source
        elif isinstance(source, str | os.PathLike):
            path = Path(source).expanduser()
            yield path.parent if path.name in (RUN_FILE, TRIALS_FILE) and path.exists() else path
        elif isinstance(source, list | tuple):
            yield from _flattened(source)
        else:
            raise UserError(f"A source is a path or a DataFrame, not {type(source).__name__}.")


def _runs_of(source: Path | pd.DataFrame | StoredRun) -> list[StoredRun]:
    if isinstance(source, StoredRun):
        return [source]
    if isinstance(source, pd.DataFrame):
        return []
    if not source.exists():
        raise UserError(f"{source} does not exist. A source is a run, a folder of runs or a timing table.")
    if not source.is_dir():
        return []
    found = find_runs(source)
    if not found:
        raise UserError(f"{source} holds no run: there is no {RUN_FILE} in it or in the folders below.")
    return [run_folder.read(path) for path in found]


def _recorded_bytes(stored: StoredRun) -> int:
    file = stored.path / TRIALS_FILE
    return file.stat().st_size if file.exists() else 0


def _tables(sources: Sequence[Path | pd.DataFrame | StoredRun]) -> list[pd.DataFrame]:
    files = {
        source.resolve(): source for source in sources if isinstance(source, Path) and not source.is_dir()
    }
    frames = [source for source in sources if isinstance(source, pd.DataFrame)]
    if not files and not frames:
        return []
    from orchestrator.store import tables

    return [*map(tables.read_table, files.values()), *map(tables.from_frame, frames)]


def _with_distinct_host_names(trials: pd.DataFrame) -> pd.DataFrame:
    """One name for each host: two that share a name are told apart by their ids."""
    if "host_id" not in trials:
        return trials
    names = trials.dropna(subset=["host_id", "host"]).drop_duplicates("host_id").set_index("host_id")["host"]
    shared = names.duplicated(keep=False)
    distinct = {
        host_id: f"{name}#{host_id[:6]}" if shared[host_id] and host_id != name else name
        for host_id, name in names.items()
    }
    return trials.assign(host=trials["host_id"].map(distinct)) if distinct else trials
