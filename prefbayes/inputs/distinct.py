"""Finding the distinct rows of some columns, on which every saving of work rests."""

from typing import Any

import numpy as np
import pandas as pd

type Codes = np.ndarray
"""Whole numbers that say which of several things each row has or is."""


def distinct(size: int, *columns: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return a position of each distinct row, in sorted order, and for every row which of those it equals."""
    codes = np.zeros(size, np.int64)
    for column in columns:
        ranks, values = pd.factorize(column, sort=True, use_na_sentinel=False)
        codes = pd.factorize(codes * len(values) + ranks, sort=True)[0]
    first = np.empty(codes.max(initial=-1) + 1, np.int64)
    first[codes[::-1]] = np.arange(size)[::-1]
    return first, codes


def distinct_rows(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Apply `distinct` to a table."""
    return distinct(len(frame), *(frame.iloc[:, i] for i in range(frame.shape[1])))
