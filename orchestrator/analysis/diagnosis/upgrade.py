"""Could a faster GPU help at all?"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.analysis.diagnosis.causes import CAUSES
from orchestrator.analysis.diagnosis.efficiency import efficiency
from orchestrator.analysis.diagnosis.findings import WORTHWHILE, Finding
from orchestrator.analysis.diagnosis.steps import INEFFICIENT
from orchestrator.analysis.diagnosis.workload import Workload
from orchestrator.analysis.ratios import ratio

COULD, COULD_NOT, CANNOT_TELL = "could help", "could not help much", "cannot tell"
_BUSY = 0.8
_IDLE = 0.35
_MOST_OF_THE_TIME = 0.65
_OUTSIDE_THE_DEVICE = ("input", "startup", "placement")
_OF_THE_CARD = ("throttling", "slowdown", "narrow-link", "shared-gpu")
_SMALL_KERNELS = ("small-batch", "recurrent-kernel", "cpu-faster")


class Upgrade(NamedTuple):
    verdict: str
    reason: str


def upgrade(workload: Workload, causes: Sequence[Finding]) -> Upgrade:
    if measured := _faster_card(workload):
        return measured
    for finding in causes:
        title = CAUSES[finding.cause].title
        if finding.cause in _OUTSIDE_THE_DEVICE and finding.at_stake >= _MOST_OF_THE_TIME:
            return Upgrade(
                COULD_NOT, f"most of the time is lost to one cause that it leaves as it is: {title}"
            )
    if not workload.device.is_gpu:
        tried = any(other.device.is_gpu for other in workload.on_other_devices())
        return Upgrade(CANNOT_TELL, "no GPU here proved faster" if tried else "this job ran on no GPU")
    if any(finding.cause in _OF_THE_CARD for finding in causes):
        return Upgrade(CANNOT_TELL, "this card was held back, so mend that and measure again")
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
        return Upgrade(COULD_NOT, f"{load}, so even an infinitely fast one would save at most that share")
    if busy < _BUSY:
        return Upgrade(CANNOT_TELL, f"{load}, which is the most that a faster one could save")
    # NVML calls a card busy while any kernel runs, however little of the card it fills.
    if small_kernels or share < INEFFICIENT:
        return Upgrade(CANNOT_TELL, f"{load}, but does little arithmetic in it")
    return Upgrade(COULD, load if math.isnan(share) else f"{load}, at {share:.0%} of its matmul rate")
