"""Percentages as people type them."""

import re

from orchestrator.errors import UserError

_NUMBER = re.compile(r"(\d+(?:[.,]\d{1,2}|\.\d+)?|\.\d+)\s*(%?)")
_LARGEST_PLAIN_FRACTION = 0.25  # `0.5` could be half a percent, and `5` five times


def fraction(text: str, flag: str) -> float:
    """`5%` and `0.05` are both 0.05."""
    match = _NUMBER.fullmatch(text.strip())
    if not match:
        raise UserError(f"{flag} takes a percentage such as 5%, not {text!r}.")
    number = float(match[1].replace(",", "."))
    if not match[2] and number > _LARGEST_PLAIN_FRACTION:
        raise UserError(f"{flag} {text} is ambiguous. Write it with a percent sign, such as {match[1]}%.")
    value = number / 100 if match[2] else number
    if not 0 < value <= 1:
        raise UserError(f"{flag} must be above 0% and at most 100%, not {text!r}.")
    return value
