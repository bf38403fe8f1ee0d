"""Whether `validate` cries wolf on this machine's real noise, and catches a real 2x slowdown.

    python -m benchmarks.real_drift [--runs 11] [--trials 6] [--window 0.5] [--out DIR]

Identical three-cell runs follow each other on the CPU, and each is validated against the one before. In
one last run, the trials of one scenario are stopped for half of the time. Exits 1 if a bar is missed.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

import orchestrator
from benchmarks.interleaving import ORCHESTRATE, wall_seconds

MODEL = Path(__file__).parents[1] / "examples" / "my_model.py"
# The file, its work and its numbers are the same in every run, so only the clock can show the slowdown.
BRAKE = """
import os, subprocess
if os.environ.get("HALF_SPEED"):
    loop = "while kill -STOP $0; do sleep 0.02; kill -CONT $0; sleep 0.02; done"
    subprocess.Popen(["sh", "-c", "exec >/dev/null 2>&1; " + loop, str(os.getpid())])
"""


def write_matrix(folder: Path, arguments: argparse.Namespace) -> Path:
    (folder / MODEL.name).write_text(MODEL.read_text() + BRAKE)
    settings = {
        "scenarios": ["mlp-notmnist", "lstm-small", f"{MODEL.name}:base"],
        "environments": [arguments.env],
        "trials": arguments.trials,
        "window_seconds": arguments.window,
        "inspect": False,
    }
    file = folder / "drift.toml"
    file.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items()))
    return file


def measure(matrix: Path, name: str, **variables: str) -> Path:
    run = matrix.with_name(name)
    plan = ["--matrix", matrix, "--gpus", "none", "--runtime", "native"]
    wall_seconds([*ORCHESTRATE, "matrix", *plan, "--out", run], env=os.environ | variables)
    return run


def judged(before: Path, after: Path) -> str:
    result = orchestrator.validate(before, after)
    cells = result.cells.sort_values("scenario").itertuples()
    ratios = ", ".join(f"{cell.scenario} {cell.ratio:.2f} ({cell.low:.2f}-{cell.high:.2f})" for cell in cells)
    print(f"{before.name} -> {after.name}: {result.verdict}; {ratios}", flush=True)
    return result.verdict


def caught(before: Path, slowed: Path) -> bool:
    """For its speed, and with no other cell blamed."""
    blamed = orchestrator.validate(before, slowed).cells.query("verdict == 'regression'")
    return blamed["scenario"].tolist() == [MODEL.stem] and blamed["reason"].item().endswith("slower")


def meets_the_bars(folder: Path, arguments: argparse.Namespace) -> bool:
    matrix = write_matrix(folder, arguments)
    runs = [measure(matrix, f"run-{number}") for number in range(1, arguments.runs + 1)]
    slowed = measure(matrix, "slowed", HALF_SPEED="1")

    verdicts = Counter(judged(before, after) for before, after in pairwise(runs))
    judged(runs[-1], slowed)
    catches = [caught(run, slowed) for run in runs]
    seconds = orchestrator.load(runs).groupby("scenario")["seconds"]
    spread = seconds.std() / seconds.mean()
    print(f"\nIdentical trials varied by {spread.min():.0%} to {spread.max():.0%}, by scenario.")
    print(f"Neighbouring pairs (at most 1 regression): {dict(verdicts)}.")
    print(
        f"The slowdown was {'caught' if catches[-1] else 'MISSED'} against the run before it, "
        f"and caught against {sum(catches)} of all {len(runs)}."
    )
    return verdicts["regression"] <= 1 and catches[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=11)
    parser.add_argument("--trials", type=int, default=6)
    parser.add_argument("--window", type=float, default=0.5, help="seconds")
    parser.add_argument("--env", default="tf1.15-cuda10.0")
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.out:
            arguments.out.mkdir(parents=True)
        sys.exit(0 if meets_the_bars(arguments.out or Path(scratch), arguments) else 1)


if __name__ == "__main__":
    main()
