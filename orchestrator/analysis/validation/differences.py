"""Everything recorded that differs between the two sides."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orchestrator.analysis.validation.trials import BASELINE, CANDIDATE, Trials
from orchestrator.store.records import Run

DRIVER = "driver"
_LISTED_VALUES = 4
_NOTABLE_CLOCK_CHANGE = 0.03
# Column: what it is called, and the columns within which it is compared.
_SETTINGS = {
    "driver": (DRIVER, ()),
    "host": ("host", ()),
    "kernel": ("kernel", ()),
    "cpu_model": ("CPU", ()),
    "virtualisation": ("virtualisation", ()),
    "instance_type": ("instance type", ()),
    "runtime": ("runtime", ()),
    "parallel": ("--parallel", ()),
    "launch": ("launch mode", ("gpu",)),
    "lock_hash": ("lock", ("environment",)),
    "loaded_cuda": ("loaded CUDA", ("environment",)),
    "loaded_cudnn": ("loaded cuDNN", ("environment",)),
    "power_limit_watts": ("power limit (W)", ("gpu",)),
    "max_sm_clock_mhz": ("max SM clock (MHz)", ("gpu",)),
    "pcie_width": ("PCIe width", ("gpu",)),
    "display_active": ("display active", ("gpu",)),
    "scenario_hash": ("scenario hash", ("scenario", "variant")),
    "batch_size": ("batch size", ("scenario", "variant")),
    **{
        column: (column.replace("_", " "), ("scenario", "variant", "environment", "gpu"))
        for column in ("dtype", "xla", "tf32", "recurrent_kernel", "memory_policy", "threads")
    },
}
_NAMES = {
    **{column: what for column, (what, _) in _SETTINGS.items()},
    "default_power_limit_watts": "default power limit (W)",
    "max_memory_clock_mhz": "max memory clock (MHz)",
    "application_clock_mhz": "application clock (MHz)",
    "pcie_max_generation": "max PCIe generation",
    "pcie_max_width": "max PCIe width",
    "ecc": "ECC",
}

Facts = dict[tuple[str, str], set[str]]  # the values seen, by what they are and what they belong to


class Difference(NamedTuple):
    what: str
    of: str
    baseline: str
    candidate: str


def between(trials: Trials, runs: tuple[Sequence[Run], Sequence[Run]]) -> list[Difference]:
    before, now = (_from_trials(trials, side) | _from_records(runs[side]) for side in (BASELINE, CANDIDATE))
    return [
        Difference(*key, _listed(before[key], now[key]), _listed(now[key], before[key]))
        for key in before
        if key in now and before[key] != now[key]
    ] + _clocks_under_load(trials)


def _listed(values: set[str], others: set[str]) -> str:
    """Of many values, only those that the other side lacks."""
    shown = sorted(values if len(values) <= _LISTED_VALUES else values - others)[:_LISTED_VALUES]
    if len(shown) == len(values):
        return ", ".join(shown)
    return f"{len(values):,} in all" + (f", such as {', '.join(shown)}" if shown else "")


def _from_trials(trials: Trials, side: int) -> Facts:
    facts: Facts = defaultdict(set)
    rows = trials.side == side
    for column, (what, within) in _SETTINGS.items():
        if trials.has(column):
            for value, *owner in dict.fromkeys(
                zip(*(trials.text(name)[rows] for name in (column, *within)), strict=True)
            ):
                if value:
                    facts[what, " ".join(part for part in owner if part != "base")].add(value)
    gpus = rows & ~trials.on_cpu
    for model, device in set(zip(trials.text("gpu")[gpus], trials.device[gpus], strict=True)):
        facts["GPU", ""].add(model)
        if device != model:
            facts["card", model].add(device)
    return facts


def _from_records(runs: Sequence[Run]) -> Facts:
    facts: Facts = defaultdict(set)
    for run in runs:
        found = {
            "": {
                **run.host.model_dump(include={"system", "wsl", "usable_cores", "cpu_quota", "gpu_count"}),
                **run.method.model_dump(include={"window_seconds", "telemetry", "soak_seconds"}),
                "host_id": run.host.id,
                "host_memory_GB": run.host.memory_bytes and round(run.host.memory_bytes / 1e9),
                "orchestrate_version": run.version,
            }
        }
        for owner, settings in [*found.items(), *((device.name, device.settings) for device in run.devices)]:
            for name, value in settings.items():
                spelled = (
                    f"{value:g}" if isinstance(value, float) else "none" if value is None else str(value)
                )
                facts[_NAMES.get(name, name.replace("_", " ")), owner].add(spelled)
    return facts


def _clocks_under_load(trials: Trials) -> list[Difference]:
    found = []
    for column, what in (
        ("sm_clock_mhz", "SM clock under load"),
        ("memory_clock_mhz", "memory clock under load"),
    ):
        clock = trials.numbers(column)
        for model in trials.distinct("gpu", clock > 0):
            rows = (clock > 0) & (trials.text("gpu") == model)
            sides = [clock[rows & (trials.side == side)] for side in (BASELINE, CANDIDATE)]
            if all(map(len, sides)):
                old, new = map(np.median, sides)
                if abs(new / old - 1) > _NOTABLE_CLOCK_CHANGE:
                    found.append(Difference(what, model, f"{old:.0f} MHz", f"{new:.0f} MHz"))
    return found
