"""Timing tables with planted effects."""

import numpy as np
import pandas as pd

COLUMNS = ("environment", "gpu", "host", "driver")


def timings(cells, trials=5, noise=0.01, seed=0, scenario="job", **columns):
    """`cells` maps (environment, gpu[, host[, driver]]) to its true time in seconds."""
    random = np.random.default_rng(seed)
    rows = [
        dict(zip(COLUMNS, cell, strict=False), round=number, seconds=time * np.exp(random.normal(0, noise)))
        for cell, time in cells.items()
        for number in range(1, trials + 1)
    ]
    return pd.DataFrame(rows).assign(scenario=scenario, **columns)


def exact(cells, **columns):
    return timings(cells, trials=1, noise=0, **columns)
