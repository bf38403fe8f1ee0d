"""Numbers as people write them: with a decimal point or comma, and with or without grouped thousands."""

import math
import re
from collections.abc import Iterable

_GAPS = " \u00a0\u202f\u2009'\u2019"
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}(?:[{other}{_GAPS}]\d{{3}})+|\d+|(?=[{mark}]\d))(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in ((".", ","), (",", "."))
}
_PLAIN = re.compile(r"\d+\.(\d\d?|\d{4,})", re.ASCII)  # nearly every time; three decimals may be thousands
_TO_PYTHON = {
    ".": str.maketrans("", "", "," + _GAPS),
    ",": str.maketrans(",", ".", "." + _GAPS),
}

Readings = dict[str, float]  # by the decimal mark that gives each


def readings(text: str) -> Readings:
    """What the text means with a decimal point, and with a decimal comma. Empty if it is no number."""
    if _PLAIN.fullmatch(text):
        return {".": float(text)}
    text = text.replace("\u2212", "-")
    return {
        mark: float(text.translate(_TO_PYTHON[mark])) for mark, form in _FORMS.items() if form.fullmatch(text)
    }


def is_ambiguous(found: Readings) -> bool:
    return len(set(found.values())) > 1


def decimal_mark(numbers: dict[str, Readings], separator: str) -> str | None:
    """The mark that settles numbers such as 1,234 in this file, or None if the file does not say."""
    proven = {mark for found in numbers.values() if len(found) == 1 for mark in found}
    if proven:
        return proven.pop() if len(proven) == 1 else None
    doubtful = [text for text, found in numbers.items() if is_ambiguous(found)]
    used = {mark for mark in ".," for text in doubtful if mark in text}
    # Beside a plain 987, 1.234 may well be a thousand; where all have three decimals, they are decimals.
    alone = len(doubtful) == len(numbers)
    if used == {"."} and (alone or separator == ","):
        return "."
    return "," if used == {","} and alone and separator == ";" else None


def whole_number(found: Iterable[float]) -> float:
    """The largest whole reading, since a count of 1,000 is never one. NaN if there is none."""
    return max((value for value in found if value.is_integer()), default=math.nan)
