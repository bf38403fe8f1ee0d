"""Symptoms in the training step itself. Each stake is a share of the step's own time."""

import math

from orchestrator.analysis.diagnosis.efficiency import efficiency, matmul_rate
from orchestrator.analysis.diagnosis.findings import ALWAYS_NAMED, Symptom, known
from orchestrator.analysis.diagnosis.units import elapsed, prefixed
from orchestrator.analysis.diagnosis.workload import Workload

UNDERUSED = 0.6  # NVML's utilisation
INEFFICIENT = 0.05  # of the matmul rate
_TINY_BATCH = 8
# Work is counted where it can be, since a count does not depend on how noisy the machine is.
_TINY_STEP_FLOPS = 2e7  # a millisecond of one core, which is about a framework's cost per step
_SMALL_STEP_FLOPS = 1e9
HEAVY_STEP_FLOPS = 1e11
_TINY_STEP_SECONDS = 0.002
_SMALL_STEP_SECONDS = 0.1
# Guesses, which only order the hypotheses.
_LARGER_BATCH_SAVES = 0.75
_FULLER_KERNELS_SAVE = 0.25  # on a card that is busy already
_FUSED_KERNEL_SAVES = 0.8
_FLOAT32_SAVES = 0.5
_MEMORY_GROWTH_SAVES = 0.1


def symptoms(workload: Workload) -> list[Symptom]:
    checks = [_little_work, _float64]
    if workload.device.is_gpu:
        checks += [_generic_kernel, _starved_by_host, _whole_memory]
    return [symptom for check in checks if (symptom := check(workload))]


def _little_work(workload: Workload) -> Symptom | None:
    batch, flops, step = workload.value("batch_size"), workload.step_flops, workload.value("step_seconds")
    busy, share = workload.busy_share, efficiency(workload).share
    if workload.device.is_gpu:
        underused = busy < UNDERUSED and not flops > HEAVY_STEP_FLOPS
        small = flops < _SMALL_STEP_FLOPS and not share >= INEFFICIENT
        found = underused or small
    elif math.isnan(flops):
        found = step < (_SMALL_STEP_SECONDS if batch <= _TINY_BATCH else _TINY_STEP_SECONDS)
    else:
        suspect = batch <= _TINY_BATCH or share < INEFFICIENT
        found = flops < (_SMALL_STEP_FLOPS if suspect else _TINY_STEP_FLOPS)
    if not found:
        return None
    facts = [
        (batch, f"The batch size is {batch:.0f}."),
        (flops, f"A step holds {prefixed(flops, 'FLOP')} of arithmetic."),
        (step, f"A step takes {elapsed(step)}."),
        (share, f"It reaches {share:.1%} of the device's matmul rate."),
        (busy, f"The GPU is busy {busy:.0%} of the time."),
    ]
    evidence = " ".join(fact for value, fact in facts if not math.isnan(value))
    room = max(1 - busy, _FULLER_KERNELS_SAVE) if busy > 0 else 1 - known(share, 0)
    return Symptom("small-batch", evidence, min(_LARGER_BATCH_SAVES, room))


def _float64(workload: Workload) -> Symptom | None:
    if workload.loaded("dtype") != "float64":
        return None
    evidence = "The model computes in float64."
    slower = matmul_rate(workload, "float32") / matmul_rate(workload, "float64")
    if not slower > 1:
        return Symptom("float64", evidence, _FLOAT32_SAVES)
    evidence += f" This device multiplies matrices {slower:.1f}x faster in float32."
    return Symptom("float64", evidence, 1 - 1 / slower)


def _generic_kernel(workload: Workload) -> Symptom | None:
    if workload.loaded("recurrent_kernel") != "generic":
        return None
    evidence = "The recurrent layers ran as a loop of small operations, not as cuDNN's fused kernel."
    return Symptom("recurrent-kernel", evidence, _FUSED_KERNEL_SAVES)


def _starved_by_host(workload: Workload) -> Symptom | None:
    host = workload.run.host
    cores = min(host.usable_cores or math.inf, host.cpu_quota or math.inf)
    used, steal, others, held = map(
        workload.value, ("cpu_cores_used", "steal_share", "other_cpu_share", "quota_throttled_share")
    )
    flops = workload.step_flops
    signs = [
        (used >= 0.9 * cores, f"The job uses {used:.1f} of its {cores:g} CPU cores."),
        (steal >= 0.1, f"The hypervisor takes {steal:.0%} of the CPU time."),
        (others >= 0.5, f"Other processes take {others:.0%} of the CPU time."),
        (held >= 0.25, f"The CPU quota holds the job back in {held:.0%} of its periods."),
    ]
    seen = [sign for present, sign in signs if present]
    idle = 1 - workload.busy_share
    if not seen and flops > HEAVY_STEP_FLOPS:  # by elimination, so any cause that was seen goes first
        seen, idle = [f"A step's {prefixed(flops, 'FLOP')} would be enough to fill it."], ALWAYS_NAMED
    if not (seen and workload.busy_share < UNDERUSED):
        return None
    evidence = " ".join([f"The GPU is busy {workload.busy_share:.0%} of the time.", *seen])
    return Symptom("host", evidence, idle)


def _whole_memory(workload: Workload) -> Symptom | None:
    """Taking it all is TensorFlow's default, and harmless on a card that nothing else needs."""
    contended = workload.value("display_active") > 0 or workload.value("other_processes") > 0
    paged = contended or workload.run.host.wsl
    if not (workload.loaded("memory_policy") == "whole" and paged and workload.busy_share < UNDERUSED):
        return None
    evidence = "The job takes nearly all the memory of a card that others use too, and leaves it underused."
    return Symptom("memory", evidence, _MEMORY_GROWTH_SAVES)
