"""How often `validate` gives each verdict, on simulated trials. Seeded: no clock is read.

python benchmarks/validation.py [bars] [curve] [stopping] [shared] [--comparisons N] [--seed N]
"""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from orchestrator.analysis.validation.precision import imprecise_cells
from orchestrator.analysis.validation.verdict import judge
from orchestrator.execute.rounds import MAX_TRIALS_FOR_PRECISION

CELLS, TRIALS, TOLERANCE = 20, 8, 0.05
NOISE, NOISE_OF_SLOWED_CELL = 0.015, 0.02
SCENARIOS = np.array([f"scenario-{number}" for number in range(CELLS)], dtype=object)


@dataclass(frozen=True)
class Setting:
    name: str
    slow_share: float = 0  # of trials that are 10-40% slow
    unlikeness: float = 0  # the deviation of the log of the cells' noise
    precision: float | None = None
    round_noise: float = 0
    run_noise: float = 0
    runs: int = 1


def four_settings(precision: float | None = None) -> list[Setting]:
    return [
        Setting(f"{cells} cells, {slow}", share, unlikeness, precision)
        for cells, unlikeness in (("like", 0), ("unlike", 0.5))
        for slow, share in (("no slow trials", 0), ("slow trials", 0.05))
    ]


SHARED = [
    Setting("1.5% shared by a round", round_noise=0.015),
    Setting("2% between runs, 1 run a side", run_noise=0.02),
    Setting("2% between runs, 3 runs a side", run_noise=0.02, runs=3),
    Setting("2% between runs, 6 runs a side", run_noise=0.02, runs=6),
]


def frame(seconds: np.ndarray, made: np.ndarray, run: str) -> pd.DataFrame:
    """The trials marked in `made`, a row for each cell and a column for each round, as `load` gives them."""
    cell, number = np.nonzero(made)
    labels = {
        "variant": "base",
        "environment": "stack",
        "gpu": "T4",
        "device": "T4",
        "status": "ok",
        "run": run,
    }
    text = {name: np.full(len(cell), label, object) for name, label in labels.items()}
    columns = {"scenario": SCENARIOS[cell], **text, "round": number + 1, "seconds": seconds[made]}
    return pd.DataFrame({name: pd.Series(values, dtype=values.dtype) for name, values in columns.items()})


def one_run(random: np.random.Generator, setting: Setting, noise: np.ndarray, name: str) -> pd.DataFrame:
    shape = (CELLS, MAX_TRIALS_FOR_PRECISION)
    shared = random.normal(0, setting.round_noise, shape[1]) + random.normal(0, setting.run_noise)
    slow = (random.random(shape) < setting.slow_share) * random.uniform(0.1, 0.4, shape)
    seconds = 10 * np.exp(random.normal(0, noise[:, None], shape) + shared) * (1 + slow)
    made = np.zeros(shape, bool)
    made[:, :TRIALS] = True
    for number in range(TRIALS, MAX_TRIALS_FOR_PRECISION):
        wanted = setting.precision and imprecise_cells(frame(seconds, made, name), setting.precision)
        if not wanted:
            break
        made[:, number] = np.isin(SCENARIOS, [key[0] for key in wanted])
    return frame(seconds, made, name)


def simulate(
    setting: Setting, slowdowns: Sequence[float], comparisons: int, seed: int
) -> tuple[dict[float, Counter[str]], float]:
    """The count of each verdict for each slowdown of the first cell, and the mean trials a cell."""
    random = np.random.default_rng(seed)
    verdicts: dict[float, Counter[str]] = {slowdown: Counter() for slowdown in slowdowns}
    trials = 0
    for _ in range(comparisons):
        noise = NOISE * np.exp(random.normal(0, setting.unlikeness, CELLS))
        noise[0] = NOISE_OF_SLOWED_CELL
        before, after = (
            pd.concat([one_run(random, setting, noise, f"{side}{run}") for run in range(setting.runs)])
            for side in ("before", "after")
        )
        trials += len(before)
        seconds, slowed = after["seconds"].to_numpy(), after["scenario"].to_numpy() == SCENARIOS[0]
        for slowdown in slowdowns:
            after["seconds"] = seconds * (1 + slowdown * slowed)
            verdicts[slowdown][judge(before, after, TOLERANCE).verdict] += 1
    return verdicts, trials / CELLS / comparisons


def print_bars(settings: Sequence[Setting], comparisons: int, seed: int) -> None:
    print(
        "| Setting | No change: regression | No change: pass | 7%: regression | 10%: regression | 10%: pass | Trials a cell |"
    )
    print("|---" * 7 + "|")
    wanted = [(0, "regression"), (0, "pass"), (0.07, "regression"), (0.1, "regression"), (0.1, "pass")]
    for number, setting in enumerate(settings):
        verdicts, trials = simulate(setting, (0, 0.07, 0.1), comparisons, seed + number)
        shares = " | ".join(
            f"{verdicts[slowdown][verdict] / comparisons:.1%}" for slowdown, verdict in wanted
        )
        print(f"| {setting.name} | {shares} | {trials:.1f} |", flush=True)


def print_curve(comparisons: int, seed: int) -> None:
    slowdowns = (0, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07, 0.08, 0.1)
    like, unlike = (simulate(setting, slowdowns, comparisons, seed)[0] for setting in four_settings()[::3])
    print("| True slowdown | Pass | Inconclusive | Regression |\n" + "|---" * 4 + "|")
    for slowdown in slowdowns:
        shares = [
            f"{like[slowdown][verdict] / comparisons:.1%} ({unlike[slowdown][verdict] / comparisons:.1%})"
            for verdict in ("pass", "inconclusive", "regression")
        ]
        print(f"| {slowdown:.0%} | {' | '.join(shares)} |")


PARTS: dict[str, tuple[Callable[[int, int], None], int]] = {
    "bars": (lambda count, seed: print_bars(four_settings(), count, seed), 2000),
    "curve": (print_curve, 1000),
    "stopping": (lambda count, seed: print_bars(four_settings(precision=0.02), count, seed), 500),
    "shared": (lambda count, seed: print_bars(SHARED, count, seed), 500),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--comparisons", type=int)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for name in arguments.parts:
        show, usual = PARTS[name]
        comparisons = arguments.comparisons or usual
        print(f"\n{name}: {comparisons:,} comparisons a setting\n")
        show(comparisons, arguments.seed)


if __name__ == "__main__":
    main()
