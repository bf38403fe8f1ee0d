"""Time and peak memory of `orchestrate report` over 10,000 and 100,000 made-up trials, in three shapes.

python benchmarks/report_scale.py [--format F]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

SIZES = (10_000, 100_000)
MOST_SECONDS, MOST_BYTES, MOST_GROWTH = 10, 1e9, 12


def crossed(scenarios: int, hosts: int, cards: int, rounds: int) -> pd.DataFrame:
    """Five environments. Each host has one of four GPU models, and one cell in fifty is missing."""
    random = np.random.default_rng(0)
    shape = (scenarios, 5, hosts, cards, rounds)
    scenario, environment, host, card, number = np.indices(shape).reshape(len(shape), -1)
    table = pd.DataFrame(
        {
            "scenario": np.char.add("scenario", scenario.astype(str)),
            "environment": np.char.add("environment", environment.astype(str)),
            "gpu": np.char.add("model", (host % 4).astype(str)),
            "device": np.char.add("GPU-", (host * cards + card).astype(str)),
            "host": np.char.add("node", host.astype(str)),
            "driver": "550.54",
            "run": host,
            "round": number + 1,
            "seconds": np.exp(0.1 * environment + 0.3 * (host % 4) + random.normal(0, 0.015, len(host))),
        }
    )
    return table[random.random(shape[:3])[scenario, environment, host] > 0.02]


SHAPES: dict[str, Callable[[int], pd.DataFrame]] = {
    "many rounds": lambda trials: crossed(5, 4, 1, trials // 98),
    "many scenarios": lambda trials: crossed(trials // 490, 4, 1, 25),
    "a fleet": lambda trials: crossed(5, trials // 196, 2, 4),
}


def cost(table: pd.DataFrame, format: str) -> tuple[float, float, int]:
    """Seconds, CPU seconds and peak bytes of the whole command."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trials.csv")
        table.to_csv(path, index=False)
        start = time.perf_counter()
        command = [sys.executable, "-m", "orchestrator", "report", str(path), "--format", format]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"report ended with {process.returncode}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", default="table")
    format = parser.parse_args().format
    missed = False
    print("| Shape | Trials | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|---|")
    for name, make in SHAPES.items():
        times = []
        for table in map(make, SIZES):
            seconds, busy, peak = cost(table, format)
            print(f"| {name} | {len(table):,} | {seconds:.1f} | {busy:.1f} | {peak / 1e6:.0f} |", flush=True)
            times.append(seconds)
            missed |= seconds > MOST_SECONDS or peak > MOST_BYTES
        missed |= times[1] > MOST_GROWTH * times[0]
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
