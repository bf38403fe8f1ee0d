"""The parts of a diagnosis."""

import math
from dataclasses import dataclass
from enum import StrEnum

from orchestrator.analysis.ratios import Ratio

WORTHWHILE = 1.1  # a smaller gain is not worth a change
ALWAYS_NAMED = 0.1  # the least stake of a fault of the machine, whatever it is thought to cost


class Status(StrEnum):
    CONFIRMED = "confirmed"  # a fix was measured, and helps
    UNDECIDED = "undecided"  # a fix was measured, too noisily to tell
    HYPOTHESIS = "hypothesis"  # there is a symptom, and no fix was measured
    RULED_OUT = "ruled out"  # a fix was measured, and gains less than is worthwhile


@dataclass(frozen=True)
class Symptom:
    cause: str
    evidence: str
    at_stake: float  # the share of the time that a fix might save


@dataclass(frozen=True)
class Remedy:
    """A measured fix: a variant, or the same job on another device."""

    cause: str
    name: str
    gain: Ratio  # the time without the fix over the time with it
    variant: str | None = None
    summary: str = ""
    changes_math: bool = False
    to_target: str = ""  # how time to accuracy entered the gain, if it did

    @property
    def status(self) -> Status:
        if self.gain.low > 1 and self.gain.ratio >= WORTHWHILE:
            return Status.CONFIRMED
        return Status.RULED_OUT if self.gain.high < WORTHWHILE else Status.UNDECIDED


@dataclass(frozen=True)
class Finding:
    cause: str
    status: Status
    at_stake: float
    evidence: str  # empty where only the remedy speaks for it
    remedy: Remedy | None = None  # the best of those measured
    command: str = ""  # what would settle it
    by_variant: bool = False  # the command applies the fix itself


def scaled(gain: Ratio, factor: float) -> Ratio:
    return Ratio(gain.ratio * factor, gain.low * factor, gain.high * factor, gain.basis)


def known(value: float, otherwise: float) -> float:
    return otherwise if math.isnan(value) else value
