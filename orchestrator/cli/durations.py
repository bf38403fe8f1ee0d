"""Lengths of time as people type them."""

import re

from orchestrator.errors import UserError
from orchestrator.plan.limits import MAX_SECONDS

_DURATION = re.compile(
    r"(\d+(?:\.\d+)?|\.\d+) *(?:(s)(?:ec(?:ond)?s?)?|(m)(?:in(?:ute)?s?)?|(h)(?:(?:ou)?rs?)?)"
)
_SECONDS = {"s": 1, "m": 60, "h": 3600}


def seconds(text: str | None, flag: str) -> float | None:
    if text is None:
        return None
    match = _DURATION.fullmatch(text.strip().lower())
    if not match:
        raise UserError(f"{flag} takes a time with its unit, such as 90s, 5m or 1.5h, not {text!r}.")
    value = float(match[1]) * _SECONDS[match[2] or match[3] or match[4]]
    if not 0 < value <= MAX_SECONDS:
        raise UserError(f"{flag} must be above zero and at most {MAX_SECONDS // 3600} hours, not {text!r}.")
    return value
