"""Timing tables and stored runs whose true ratios are known."""

import numpy as np
import pandas as pd
from scipy import special

from tests.support.runs import write_run

OLD, NEW = "550.54", "570.86"


def times(factor=1.0, noise=0.01, trials=8, seed=0):
    """Their geometric mean is exactly `factor`, and their log deviation about `noise`."""
    scores = special.ndtri((np.arange(trials) + 0.5) / trials)
    return (factor * np.exp(noise * np.random.default_rng(seed).permutation(scores))).tolist()


def table(cells, **columns):
    """`cells` maps a scenario on a T4, or (scenario, gpu), to its seconds or to a dict for each trial."""
    rows = [
        {"scenario": scenario, "environment": "stack", "gpu": gpu, "round": number}
        | (item if isinstance(item, dict) else {"seconds": item})
        for key, items in cells.items()
        for scenario, gpu in [(key, "T4") if isinstance(key, str) else key]
        for number, item in enumerate(items, 1)
    ]
    return pd.DataFrame(rows).assign(**columns)


def sides(factors, noise=0.01, trials=8):
    """A baseline, and a candidate whose cells take `factors` times as long."""
    before = {key: times(1, noise, trials, seed) for seed, key in enumerate(factors)}
    after = {key: times(factors[key], noise, trials, 100 + seed) for seed, key in enumerate(factors)}
    return table(before, driver=OLD), table(after, driver=NEW)


def stored(folder, cells, driver=OLD, **options):
    """As `table`, but a run, and a reason to skip may stand for a cell's trials."""
    places = {key: (key, "T4") if isinstance(key, str) else key for key in cells}
    planned = {(scenario, "stack", gpu): cells[key] for key, (scenario, gpu) in places.items()}
    return write_run(folder, planned, driver=driver, **options).path


def with_metrics(seconds, **metrics):
    return [{"metrics": {"seconds": value, **metrics}} for value in seconds]


def verdicts(result):
    return result.cells.query("role == 'judged'").set_index("scenario")["verdict"].to_dict()
