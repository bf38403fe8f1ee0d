"""Symptoms of the card itself, from NVML's readings during the timed window."""

import math

from orchestrator.analysis.diagnosis.findings import ALWAYS_NAMED, Symptom, known
from orchestrator.analysis.diagnosis.units import prefixed
from orchestrator.analysis.diagnosis.workload import Workload, median

_SUSTAINED = 0.2  # the hardware slowdown bit blips at every change of clock
_LOADED = 0.5  # below this a healthy card lowers its clock and its link's generation by itself
_FULL = 0.9
_CRAWLING_CLOCK = 0.35  # a healthy T4 at its power cap stays above its base clock, 37% of its highest
_NARROW = 0.25  # of the link's best rate; a healthy T4 runs at half its width
_LANE_BYTES_AT_GENERATION_3 = 0.985e9


def symptoms(workload: Workload) -> list[Symptom]:
    if not workload.device.is_gpu:
        return []
    return [
        symptom for check in (_throttled, _narrow_link, _shared, _display) if (symptom := check(workload))
    ]


def _throttled(workload: Workload) -> Symptom | None:
    clock, highest = workload.mean("sm_clock_mhz"), workload.value("max_sm_clock_mhz")
    reason = _throttle_reason(workload, clock / highest)
    if not reason:
        return None
    temperature = workload.value("temperature_c")
    if not math.isnan(clock / highest):
        reason += f" Its clock averaged {clock:.0f} of {highest:.0f} MHz."
    if not math.isnan(temperature):
        reason += f" It reached {temperature:.0f} C."
    lost = known(1 - clock / highest, 0) * known(workload.busy_share, 1)
    return Symptom("throttling", reason, max(ALWAYS_NAMED, lost))


def _throttle_reason(workload: Workload, clock_share: float) -> str:
    heat, brake, cap = (
        workload.mean(f"throttle_{why}_share") for why in ("thermal", "hardware", "power_cap")
    )
    limit, default = (
        workload.value("power_limit_watts"),
        workload.device.settings.get("default_power_limit_watts"),
    )
    if heat >= _SUSTAINED:
        return f"The card slowed itself for heat {heat:.0%} of the time."
    if brake >= _SUSTAINED:
        return f"The card's hardware slowdown or power brake was on {brake:.0%} of the time."
    # Running into the default power limit is what a busy, healthy card does.
    if cap >= _SUSTAINED and isinstance(default, float) and limit < 0.95 * default:
        return f"A power limit of {limit:.0f} W (the default is {default:.0f}) held it {cap:.0%} of the time."
    if clock_share < _CRAWLING_CLOCK and workload.busy_share >= _FULL:
        return "The card was busy, yet its clock stayed low."
    return ""


def _narrow_link(workload: Workload) -> Symptom | None:
    busy = workload.busy_share
    width, widest = workload.value("pcie_width"), workload.value("pcie_max_width")
    generation, newest = workload.value("pcie_generation"), workload.value("pcie_max_generation")
    behind = known(newest - generation, 0) if busy >= _LOADED else 0
    if not (busy > 0 and width > 0 and (width / widest / 2**behind <= _NARROW or width <= 2)):
        return None
    evidence = f"Under load the link ran at x{width:.0f}" + (f" of x{widest:.0f}" if widest > width else "")
    evidence += f", in generation {generation:.0f} of {newest:.0f}." if behind else "."
    rate = median(workload.sibling("base", "probe-transfer"), "bytes_per_second")
    if not math.isnan(rate):
        evidence += f" It carried {prefixed(rate, 'B/s')} to the card."
    rate = known(rate, width * _LANE_BYTES_AT_GENERATION_3 * 2 ** (generation - 3))
    copying = workload.value("batch_bytes") / rate / workload.value("step_seconds")
    if not math.isnan(copying):
        evidence += f" At that rate, copying a batch takes about {min(copying, 1):.0%} of a step."
    return Symptom("narrow-link", evidence, max(ALWAYS_NAMED, min(1 - busy, known(copying, 1))))


def _shared(workload: Workload) -> Symptom | None:
    others = workload.value("other_processes")
    if not others >= 1:
        return None
    evidence = f"NVML listed {others:.0f} other compute process{'es' if others > 1 else ''} on the card."
    return Symptom("shared-gpu", evidence + " They may only be holding memory.", 0.5)


def _display(workload: Workload) -> Symptom | None:
    """Most desktop cards drive one. It is a suspect only where the job does not fill the card."""
    if not (workload.value("display_active") > 0 and workload.busy_share < _FULL):
        return None
    evidence = f"A display is active on the card, which is busy {workload.busy_share:.0%} of the time."
    return Symptom("display", evidence, ALWAYS_NAMED)
