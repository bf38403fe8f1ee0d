"""Statistics by group on plain arrays. Groups are numbered from 0, and an empty one gives NaN."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Flags = NDArray[np.bool_]

MAD_TO_DEVIATION = 1.4826


def numbered(*columns: Integers) -> tuple[Integers, Integers]:
    """A group for each distinct row, in sorted order: each row's group, and each group's first row."""
    group = first = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        joined = group * (column.max(initial=0) + 1) + column
        _, first, group = np.unique(joined, return_index=True, return_inverse=True)
    return group, first


def codes(*columns: NDArray) -> Integers:
    """As `numbered`, for columns of any type, in order of first appearance."""
    return numbered(*(pd.factorize(column)[0] for column in columns))[0]


def divided(top: NDArray | float, bottom: NDArray) -> Floats:
    return top / np.where(bottom > 0, bottom, np.nan)


def means(values: Floats, group: Integers, count: int = 0) -> Floats:
    return divided(np.bincount(group, values, count), np.bincount(group, minlength=count))


def medians(values: Floats, group: Integers, count: int = 0) -> Floats:
    sizes = np.bincount(group, minlength=count)
    ordered = np.append(values[np.lexsort((values, group))], np.nan)
    starts = np.cumsum(sizes) - sizes
    return np.where(
        sizes > 0, (ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]) / 2, np.nan
    )
