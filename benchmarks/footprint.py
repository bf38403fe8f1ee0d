"""What the orchestrator itself costs: `--help`, an unchanged `build`, and memory and CPU during trials.

python -m benchmarks.footprint [RUNTIME]
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil

from benchmarks.interleaving import ORCHESTRATE, ratio, take_turns, wall_seconds
from orchestrator.store.run_folder import RUN_FILE, TRIALS_FILE

ENVIRONMENT = "tf2.22-cuda12.9"
TRIALS = 8


def help_against_typer() -> str:
    commands = {"help": [*ORCHESTRATE, "--help"], "typer": [sys.executable, "-c", "import typer"]}
    times = take_turns({name: partial(wall_seconds, command) for name, command in commands.items()}, 30)
    return ratio(times["help"], times["typer"])


def unchanged_build(runtime: str) -> float:
    command = [*ORCHESTRATE, "build", ENVIRONMENT, "--runtime", runtime, "--no-cuda"]
    wall_seconds(command)
    return max(wall_seconds(command) for _ in range(5))


def during_trials(runtime: str, out: Path) -> tuple[float, float]:
    """Peak megabytes, and the share of one core, from the start of the first trial to that of the last."""
    plan = ["--env", ENVIRONMENT, "--scenario", "mlp-notmnist", "--trials", str(TRIALS), "--runtime", runtime]
    quiet = subprocess.DEVNULL
    with psutil.Popen([*ORCHESTRATE, "matrix", *plan, "--out", out], stdout=quiet, stderr=quiet) as process:
        samples = []
        while process.poll() is None and _finished(out) < TRIALS - 1:
            if (out / RUN_FILE).exists():
                samples.append((time.monotonic(), sum(process.cpu_times()[:2]), process.memory_info().rss))
            time.sleep(0.1)
    (start, used_before, _), (end, used_after, _) = samples[0], samples[-1]
    return max(memory for _, _, memory in samples) / 1e6, (used_after - used_before) / (end - start)


def _finished(out: Path) -> int:
    file = out / TRIALS_FILE
    return file.read_bytes().count(b"\n") if file.exists() else 0


def main(runtime: str) -> None:
    print(f"--help against `import typer`: {help_against_typer()}")
    print(f"unchanged build ({runtime}), slowest of 5: {unchanged_build(runtime):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        megabytes, share = during_trials(runtime, Path(folder))
    print(f"during trials ({runtime}): {megabytes:.0f} MB, {share:.2%} of a core")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "native")
