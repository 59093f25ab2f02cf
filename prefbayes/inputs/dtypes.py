"""Bringing a column of any library and dtype to one of a few dtypes, with its meaning unchanged."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from prefbayes.inputs.spelling import plain, trimmed

_LARGEST_EXACT_INTEGER = 2**53


def from_polars(column: Any) -> pd.Series:
    """Convert a polars column, keeping an enum's order and long integers beside gaps."""
    if type(column.dtype).__name__ == "Enum":
        return pd.Series(pd.Categorical(column.to_list(), categories=column.dtype.categories.to_list()))
    if column.dtype.is_float() or type(column.dtype).__name__ == "Duration":
        return pd.Series(column.to_numpy())
    return pd.Series(column.to_list(), dtype=object)


def canonical(column: pd.Series) -> pd.Series:
    """Give a column with a unique index one of the dtypes that `table.select` lists."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        names = column.cat.categories
        if types.is_float_dtype(names):
            return column.cat.rename_categories(_decimals(names))
        return column.cat.remove_categories([name for name in names if not trimmed(name)])
    if isinstance(column.dtype, pd.ArrowDtype) and hasattr(column.dtype.pyarrow_dtype, "index_type"):
        column = column.astype(pd.ArrowDtype(column.dtype.pyarrow_dtype.value_type))  # a dictionary
    if types.is_float_dtype(column):
        return pd.Series(_decimals(column), column.index)
    if is_time(column) and not isinstance(column.dtype, pd.ArrowDtype):
        return column
    if isinstance(column.dtype, pd.StringDtype) and (written := column.str.strip().fillna("") != "").any():
        return column.astype("str").where(written)
    if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "iub"):
        column = pd.Series([*map(_cell, column)], column.index, dtype=object)
    return _by_content(column)


def is_time(column: pd.Series | pd.Index) -> bool:
    """Tell whether a column's dtype is one of dates, periods or durations."""
    return column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype)


def as_numbers(column: pd.Series) -> np.ndarray:
    """Convert to float64, with NaN for whatever isn't a clean number."""
    if types.is_numeric_dtype(column):
        return column.to_numpy(dtype=float, copy=True)
    codes, distinct = pd.factorize(column)
    return np.array([*map(as_number, distinct), np.nan])[codes]


def as_number(value: Any) -> float:
    """Convert one value as `as_numbers` does."""
    # Python reads "1_2" as 12, and such a value is an id.
    try:
        return np.nan if "_" in str(value) else float(value)
    except (TypeError, ValueError):
        return np.nan


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return value if value.strip() else None
    return plain(value) if isinstance(value, np.float32 | np.float16) else value


def _by_content(column: pd.Series) -> pd.Series:
    present = column.dropna()
    kind, complete = types.infer_dtype(present), len(present) == len(column)
    if kind == "boolean" and complete:
        return column.astype(bool)
    if kind == "integer":
        largest = max(int(present.max()), -int(present.min()))
        if complete and largest <= np.iinfo(np.int64).max:
            return column.astype(np.int64)
        if largest > _LARGEST_EXACT_INTEGER:
            kind = "string"  # As floats, long ids would merge.
    if present.empty or kind in ("boolean", "integer", "floating", "mixed-integer-float", "decimal"):
        return present.astype(float).reindex(column.index)
    if is_time(times := present.infer_objects()):
        return times.reindex(column.index)
    # Days of the calendar and times of day have no dtype, and are still known for what they are as text.
    return present.map(lambda value: str(plain(value))).astype("str").reindex(column.index)


def _decimals(column: pd.Series | pd.Index) -> np.ndarray:
    """Widen floats to float64, each to the shortest decimal that its own precision rounds to it.

    A plain cast makes 0.9 in single precision 0.899999976, which fails ``p >= 0.9``.
    """
    own = getattr(column.dtype, "numpy_dtype", getattr(column.dtype, "subtype", column.dtype))
    values = column.to_numpy(dtype=own, na_value=np.nan)
    if values.dtype == np.float16:
        # Arrow prints these as if they were wider, and there are few of them.
        distinct, codes = np.unique(values, return_inverse=True)
        return distinct.astype(str).astype(float)[codes]
    if values.dtype == np.float32:
        import pyarrow

        return pyarrow.array(values).cast("string").cast("float64").to_numpy()
    return values.astype(float)
