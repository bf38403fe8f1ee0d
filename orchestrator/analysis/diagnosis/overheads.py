"""Symptoms of time spent outside the step's arithmetic: on input, on start-up, on the wrong device."""

import math

from orchestrator.analysis.diagnosis.findings import Symptom, known
from orchestrator.analysis.diagnosis.units import elapsed
from orchestrator.analysis.diagnosis.workload import Workload

_NOTABLE_SHARE = 0.25
_SLOW_FETCH_SECONDS = 0.001  # below this a fetch is part of every step's fixed cost
_ASLEEP_CORES = 0.5
_IDLE_GPU = 0.5
_LONG_STARTUP_SECONDS = 60
_EPOCHS_OF_A_JOB = 10


def symptoms(workload: Workload) -> list[Symptom]:
    found = [
        _slow_fetch(workload) or _asleep(workload),
        _rebuilding(workload) or _retracing(workload) or _long_startup(workload),
        _on_the_cpu(workload),
    ]
    return [symptom for symptom in found if symptom]


def _slow_fetch(workload: Workload) -> Symptom | None:
    step, fetch, resident = map(workload.value, ("step_seconds", "input_seconds", "resident_step_seconds"))
    # Both must agree: a slow fetch costs nothing if it overlaps a step that is slower still.
    share = min(fetch / step, known(1 - resident / step, 1))
    if not (fetch >= _SLOW_FETCH_SECONDS and share >= _NOTABLE_SHARE):
        return None
    evidence = f"A step takes {elapsed(step)}, and fetching its batch alone takes {elapsed(fetch)}."
    if not math.isnan(resident):
        evidence += f" On a batch already in memory, a step takes {elapsed(resident)}."
    return Symptom("input", evidence, share)


def _asleep(workload: Workload) -> Symptom | None:
    """A script's input cannot be timed apart, but a process that neither runs nor queues is waiting."""
    cores = workload.value("runnable_cores")
    busy = workload.busy_share if workload.device.is_gpu else 0
    if not (cores < _ASLEEP_CORES and busy < _IDLE_GPU):
        return None
    rebuilding = _rebuilding(workload)
    return Symptom(
        "input",
        f"During its steps of {elapsed(workload.value('step_seconds'))} the script wanted only "
        f"{cores:.2f} of a CPU core, so it was mostly asleep, most likely on its input.",
        (1 - max(cores, busy)) * (1 - rebuilding.at_stake if rebuilding else 1),
    )


def _rebuilding(workload: Workload) -> Symptom | None:
    models, share = workload.value("models_built"), workload.value("setup_share")
    if not (models > 2 and share >= _NOTABLE_SHARE):  # two is ordinary fine-tuning
        return None
    evidence = f"It builds {models:.0f} models. Setting them up takes {share:.0%} of the training time."
    return Symptom("startup", evidence, share)


def _retracing(workload: Workload) -> Symptom | None:
    retraces = workload.value("retraces")
    if not retraces > 1:  # one may be an epoch's short last batch
        return None
    evidence = f"The step was traced again {retraces:.0f} times after warm-up, as when input shapes vary."
    return Symptom("startup", evidence, 0.5)


def _long_startup(workload: Workload) -> Symptom | None:
    seconds, first_step = workload.value("seconds"), workload.value("first_step_seconds")
    if workload.case.kind == "script":
        startup, whole, job = workload.value("before_fit_seconds") + first_step, seconds, "the whole process"
    else:
        epochs = known(workload.value("epochs"), _EPOCHS_OF_A_JOB)
        startup = known(workload.value("build_seconds"), 0) + first_step
        whole, job = startup + epochs * seconds, f"a job of {epochs:.0f} epochs"
    if not (startup >= _LONG_STARTUP_SECONDS and startup / whole >= _NOTABLE_SHARE):
        return None
    evidence = (
        f"It takes {elapsed(startup)} to get through the first step, {elapsed(first_step)} of it in that "
        f"step. That is {startup / whole:.0%} of {job}."
    )
    return Symptom("startup", evidence, startup / whole)


def _on_the_cpu(workload: Workload) -> Symptom | None:
    placement = workload.inspection.get("placement") or {}
    share = placement.get("cpu_time_share") or 0
    if not workload.device.is_gpu or share < _NOTABLE_SHARE:
        return None
    names = ", ".join(placement.get("cpu_ops", [])[:4])
    evidence = f"{share:.0%} of the operations' time is on the CPU{f' ({names})' if names else ''}."
    return Symptom("placement", evidence, share)
