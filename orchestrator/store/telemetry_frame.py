"""Readings over time from a few trials, for the charts of the HTML report.

Columns: case, label (the device and environment), reading, time (from the window's start), value.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from orchestrator.store.records import CPU, Trial
from orchestrator.store.run_folder import StoredRun

_MOST_RUNS = 4
_MOST_CASES = 3
_MOST_LINES = 6  # in one chart
_MOST_POINTS = 120  # in one line


def frame(runs: Sequence[StoredRun]) -> pd.DataFrame:
    """The last good trial of some cells, GPUs and base scenarios first. It opens at most 18 files."""
    by_case: dict[tuple[str, str], list[tuple[StoredRun, Trial]]] = {}
    for stored in runs[:_MOST_RUNS]:
        for trial in _last_good_trials(stored):
            by_case.setdefault((trial.scenario, trial.variant), []).append((stored, trial))
    rows = []
    for scenario, variant in sorted(by_case, key=lambda case: case[1] != "base")[:_MOST_CASES]:
        case = scenario if variant == "base" else f"{scenario}:{variant}"
        for stored, trial in islice(_devices_in_turn(by_case[scenario, variant]), _MOST_LINES):
            label = _label(stored, trial, among_several=len(runs) > 1)
            rows += [(case, label, *point) for point in _points(stored, trial)]
    return pd.DataFrame(rows, columns=["case", "label", "reading", "time", "value"])


def _last_good_trials(stored: StoredRun) -> list[Trial]:
    """In the order of the plan."""
    probes = {case.scenario for case in stored.run.cases if case.kind == "probe"}
    last = {trial.key: trial for trial in stored.stream() if trial.status == "ok"}
    return [last[cell.key] for cell in stored.run.cells if cell.key in last and cell.scenario not in probes]


def _devices_in_turn(trials: list[tuple[StoredRun, Trial]]) -> Iterator[tuple[StoredRun, Trial]]:
    """So that every GPU is drawn once, in its newest environment, before any is drawn twice."""
    by_device: dict[tuple[bool, str, str], list[tuple[StoredRun, Trial]]] = {}
    for stored, trial in trials:
        by_device.setdefault((trial.device == CPU, trial.run, trial.device), []).append((stored, trial))
    queues = [by_device[key] for key in sorted(by_device, key=lambda key: key[0])]
    while queues := [queue for queue in queues if queue]:
        yield from (queue.pop() for queue in queues)


def _label(stored: StoredRun, trial: Trial, among_several: bool) -> str:
    devices = stored.run.devices
    device = next(device for device in devices if device.id == trial.device)
    twins = [other.id for other in devices if other.name == device.name]
    name = f"{device.name} #{twins.index(device.id)}" if len(twins) > 1 else device.name
    where = f"{stored.run.label or stored.path.resolve().name}: " if among_several else ""
    return f"{where}{name}, {trial.environment}"


def _points(stored: StoredRun, trial: Trial) -> Iterator[tuple[str, float, float]]:
    details = stored.details(trial)
    lines = {name: (details.telemetry.get("time", []), values) for name, values in details.telemetry.items()}
    lines.pop("time", None)
    lines["step_seconds"] = details.series.get("step_times", []), details.series.get("step_seconds", [])
    for reading, (times, values) in lines.items():
        known = np.array([pair for pair in zip(times, values, strict=False) if None not in pair], dtype=float)
        # Means of neighbours, not every n-th point, so that a short stall still shows.
        for piece in np.array_split(known, min(len(known), _MOST_POINTS)) if len(known) else []:
            yield reading, *piece.mean(axis=0)
