"""Sides whose true times are known exactly."""

from orchestrator.store.records import Case
from tests.support.runs import write_run

ENV = "tf2.22-cuda12.9"
OUT_OF_MEMORY = [{"status": "out of memory", "message": "OOM when allocating tensor"}] * 3


def around(seconds, spread=1.002, watts=None, **metrics):
    """Three trials whose geometric mean is `seconds`."""
    readings = {} if watts is None else {"power_watts": watts}
    return [
        {"metrics": {"seconds": seconds * factor, **metrics}, "readings": readings}
        for factor in (1 / spread, 1, spread)
    ]


def machine(folder, gpu, times, **fields):
    """One GPU in one environment. `times` maps each scenario to its seconds, or to its trials."""
    cells = {
        (name, ENV, gpu): around(time) if isinstance(time, int | float) else time
        for name, time in times.items()
    }
    probes = [Case(scenario=name, kind="probe") for name in times if name.startswith("probe-")]
    return write_run(folder, cells, **{"host": folder.name, "cases": probes, **fields}).path
