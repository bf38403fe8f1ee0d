"""One cell under diagnosis, with the rest of its run to compare it with."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from orchestrator.store.records import Case, Device, Environment, Run

CellKey = tuple[str, str, str, str]  # scenario, variant, environment, device


@dataclass(frozen=True)
class Workload:
    run: Run
    cells: Mapping[CellKey, pd.DataFrame]  # the successful trials of the whole run
    case: Case
    environment: Environment
    device: Device
    untried: Sequence[Case] = ()  # the scenario's variants that could run here, and did not
    inspection: Mapping[str, Any] = field(default_factory=dict)
    failures: Sequence[str] = ()  # the status of each of the cell's trials that failed

    @property
    def key(self) -> CellKey:
        return self.case.scenario, self.case.variant, self.environment.name, self.device.id

    @property
    def trials(self) -> pd.DataFrame:
        return self.cells[self.key]

    def value(self, name: str) -> float:
        """The median of a metric or a reading. A missing one is NaN, which passes no threshold."""
        return median(self.trials, name)

    def mean(self, name: str) -> float:
        """For what may strike only some trials, as heat does."""
        return float(self.trials[name].astype(float).mean()) if name in self.trials else math.nan

    def loaded(self, name: str) -> Any:
        known = self.trials[name].dropna()
        return known.iloc[0] if len(known) else None

    @property
    def step_flops(self) -> float:
        return self.value("flops_per_sample") * self.value("batch_size")

    @property
    def share_outside_training(self) -> float:
        """Of a script's whole time. NaN for any other job."""
        return 1 - self.value("fit_seconds") / self.value("seconds")

    def sibling(self, variant: str, scenario: str | None = None) -> pd.DataFrame | None:
        """Other trials in the same environment, on the same device."""
        return self.cells.get((scenario or self.case.scenario, variant, *self.key[2:]))

    def on_other_devices(self) -> list[Workload]:
        others = [replace(self, device=device, inspection={}) for device in self.run.devices]
        return [other for other in others if other.device != self.device and other.key in self.cells]

    @cached_property
    def busy_share(self) -> float:
        """NVML's utilisation as a share. A card that read as idle during training tells nothing."""
        utilisation = self.value("utilisation")
        return utilisation / 100 if utilisation >= 1 else math.nan


def median(trials: pd.DataFrame | None, name: str) -> float:
    if trials is None or name not in trials:
        return math.nan
    known = trials[name].dropna()
    return float(known.astype(float).median()) if len(known) else math.nan
