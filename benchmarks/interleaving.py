"""Ratios that hold up on a noisy machine: the contenders take turns, and neighbours are compared."""

import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from scipy.stats import t

ORCHESTRATE = [sys.executable, "-m", "orchestrator"]


def take_turns(contenders: dict[str, Callable[[], float]], repeats: int) -> dict[str, list[float]]:
    """Each repeat starts with the next contender, so that drift favours none."""
    names = list(contenders)
    results: dict[str, list[float]] = {name: [] for name in names}
    for repeat in range(repeats):
        first = repeat % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(contenders[name]())
    return results


def ratio(times: Sequence[float], references: Sequence[float]) -> str:
    """The geometric mean of the paired ratios, with its 95% interval."""
    logs = [math.log(ours / theirs) for ours, theirs in zip(times, references, strict=True)]
    mean = statistics.fmean(logs)
    half = t.ppf(0.975, len(logs) - 1) * statistics.stdev(logs) / math.sqrt(len(logs))
    return f"{math.exp(mean):.3f} ({math.exp(mean - half):.3f}-{math.exp(mean + half):.3f})"


def wall_seconds(command: Sequence[Any], **options: Any) -> float:
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-3000:]}")
    return time.perf_counter() - start
