"""The one error that users see, and the exit codes."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    REGRESSION = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    CELLS_FAILED = 4
    BUG = 70
    INTERRUPTED = 130


class UserError(ValueError):
    """Bad input, or a set-up that cannot run. The message names the cause and the fix."""


def unknown_name(what: str, name: str, choices: Iterable[str]) -> UserError:
    known = list(choices)
    if not known:
        return UserError(f"Unknown {what} {name!r}: there are none to choose from.")
    by_lower_case = {choice.lower(): choice for choice in known}
    nearest = by_lower_case[get_close_matches(name.lower()[:200], by_lower_case, n=1, cutoff=0)[0]]
    listed = ", ".join(known[:20]) + (", ..." if len(known) > 20 else "")
    return UserError(f"Unknown {what} {name!r}. Did you mean {nearest!r}? The choices are: {listed}.")
