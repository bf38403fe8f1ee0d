"""The speed of one thread of Python, which is what launches the work of a small model."""

from __future__ import annotations

import platform

from experiments.probes import timing
from experiments.protocol import Request, Result

_LOOPS = 20_000


def run(request: Request) -> Result:
    result = timing.measure(_step, request, _LOOPS, "loops_per_second", "1/s")
    result.loaded = {"python": platform.python_version()}
    return result


def _step() -> None:
    """Calls, look-ups and small objects, like a framework's dispatch."""
    seen: dict[int, tuple[int, str]] = {}
    for number in range(_LOOPS):
        previous, _ = seen.get(number % 61, (0, ""))
        seen[number % 67] = (max(previous, number), str(number))
