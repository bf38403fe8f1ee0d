"""Could a faster GPU help at all?"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.analysis.diagnosis.caveats import is_observed
from orchestrator.analysis.diagnosis.efficiency import efficiency
from orchestrator.analysis.diagnosis.findings import WORTHWHILE, Finding
from orchestrator.analysis.diagnosis.steps import HEAVY_STEP_FLOPS, INEFFICIENT
from orchestrator.analysis.diagnosis.workload import Workload
from orchestrator.analysis.ratios import ratio

COULD, COULD_NOT, CANNOT_TELL = "could help", "could not help much", "cannot tell"
_BUSY = 0.8
_IDLE = 0.35
_MOST_OF_THE_TIME = 0.65
_OUTSIDE_THE_DEVICE = {"input": "input", "startup": "start-up", "placement": "operations on the CPU"}
_OF_THE_CARD = ("throttling", "slowdown", "narrow-link", "shared-gpu")
_SMALL_KERNELS = ("small-batch", "recurrent-kernel", "cpu-faster")


class Upgrade(NamedTuple):
    verdict: str
    reason: str


def upgrade(workload: Workload, causes: Sequence[Finding]) -> Upgrade:
    if any(finding.cause in _OF_THE_CARD for finding in causes) and workload.device.is_gpu:
        return Upgrade(CANNOT_TELL, "this card may be held back, so mend that and measure again")
    if measured := _faster_card(workload):
        return measured
    for finding in causes:
        if finding.cause in _OUTSIDE_THE_DEVICE and finding.at_stake >= _MOST_OF_THE_TIME:
            return Upgrade(COULD_NOT, f"most of the time goes on {_OUTSIDE_THE_DEVICE[finding.cause]}")
    if not workload.device.is_gpu:
        tried = any(other.device.is_gpu for other in workload.on_other_devices())
        return Upgrade(CANNOT_TELL, "no GPU here proved faster" if tried else "this job was timed on no GPU")
    if not is_observed(workload) or workload.share_outside_training > _MOST_OF_THE_TIME:
        return Upgrade(CANNOT_TELL, "most of the script's time passes outside the training that was seen")
    return _by_utilisation(workload, any(finding.cause in _SMALL_KERNELS for finding in causes))


def _faster_card(workload: Workload) -> Upgrade | None:
    others = [
        o for o in workload.on_other_devices() if o.device.is_gpu and o.device.name != workload.device.name
    ]
    gains = [(ratio(workload.trials, other.trials), other.device.name) for other in others]
    proven = [(gain, name) for gain, name in gains if gain.low > 1 and gain.ratio >= WORTHWHILE]
    if not proven:
        return None
    gain, name = max(proven)
    return Upgrade(COULD, f"the {name} ran it {gain.ratio:.2f}x ({gain.low:.2f}-{gain.high:.2f}) as fast")


def _by_utilisation(workload: Workload, small_kernels: bool) -> Upgrade:
    busy, share = workload.busy_share, efficiency(workload).share
    if math.isnan(busy):
        return Upgrade(CANNOT_TELL, "there is no reading of this card's load")
    load = f"this card is busy {busy:.0%} of the time"
    if busy <= _IDLE:
        return Upgrade(COULD_NOT, f"{load}, and no card can save more than that")
    if busy < _BUSY:
        return Upgrade(CANNOT_TELL, f"{load}, which is the most that a faster one could save")
    # NVML calls a card busy while any kernel runs, however little of the card it fills.
    if small_kernels or share < INEFFICIENT:
        return Upgrade(CANNOT_TELL, f"{load}, but does little arithmetic in it")
    if not math.isnan(share):
        return Upgrade(COULD, f"{load}, at {share:.0%} of its matmul rate")
    if workload.step_flops > HEAVY_STEP_FLOPS:
        return Upgrade(COULD, f"{load}, on large steps")
    return Upgrade(CANNOT_TELL, f"{load}, but how well that fills it was not measured")
