"""Keeping the labels of a table saved in format 1, where only spaces around a label were ignored."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from prefbayes.inputs import dtypes, remedies, spelling


def keep_labels(table: pd.DataFrame, columns: Iterable[str] | None = None) -> pd.DataFrame:
    """Make a table from format 1 give the labels that it gave when it was saved, in the same order.

    A column that would now be read otherwise becomes an ordered categorical, whose spellings stay apart,
    with a warning wherever they are read. No label is renamed, so the saved draws, priors and formulas
    still name theirs.

    Parameters
    ----------
    table : pandas.DataFrame
    columns : iterable of str, optional
        By default all, which is safe: a column of numbers or choices is read as before.

    Returns
    -------
    pandas.DataFrame
        A new table.
    """
    # Labels were ordered on the rows used. A wholly empty column is a design's answers, and no gap.
    used = table.dropna(axis=1, how="all").notna().all(axis=1).to_numpy()
    result = table.copy(deep=False)
    for name in table.columns if columns is None else columns:
        column = table[name]
        if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind == "f":
            # Only categories were saved in single precision, and they were read by a plain cast.
            result[name] = column.cat.rename_categories(column.cat.categories.astype(float)).array
        elif _is_read_otherwise(column):
            result[name] = _declared(column, used)
    return result


def _is_read_otherwise(column: pd.Series) -> bool:
    """Tell whether some labels would now merge, or be refused as times where they made a factor."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    return bool(spelling.variants(column.dropna().unique()) or remedies.kind_of_time(column))


def _declared(column: pd.Series, used: np.ndarray) -> pd.Categorical:
    if isinstance(column.dtype, pd.CategoricalDtype):
        as_text = remedies.kind_of_time(column) == "durations"
        return (column.cat.rename_categories(str) if as_text else column).array.as_ordered()
    order = sorted(column.dropna().unique())
    if not np.isnan(dtypes.as_numbers(column[used] if used.any() else column.dropna())).any():
        order = [order[place] for place in np.argsort([*map(dtypes.as_number, order)], kind="stable")]
    return pd.Categorical(column, categories=order, ordered=True)
