"""Reading the user's table: columns as numbers, choices or labels, and the rows that are complete.

`select` comes first, and the other functions take its result. All of them work by position, as an
index may hold duplicates; the index only names rows in messages.
"""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from prefbayes import messages
from prefbayes.inputs.expressions import Expression

_LARGEST_EXACT_INTEGER = 2**53
_YES_NO = {"1": 1.0, "0": 0.0, "yes": 1.0, "no": 0.0}
# A number with its usual decorations: a currency sign, separators, a per cent sign or a short unit.
# The bins of pd.cut, such as "(0, 5]", are labels.
_NUMBER_LIKE = re.compile(r"(?![(\[].*, )(?:\W*|[A-Z]{3} )\d[\d.,' ]*\D{0,3}|\d{4}-\d\d-\d\d.*")
_REMEDIES = {
    r"[-+]?\d{1,3}(,\d{3})+(\.\d*)?": 'if commas separate thousands, use pd.read_csv(..., thousands=",")',
    r"[-+]?[\d.]*,\d+": 'if the comma is a decimal mark, use pd.read_csv(..., decimal=",")',
    r".*\d\s*%": 'for percentages, use data[{column!r}].str.rstrip("%").astype(float) / 100',
    r".*[$€£¥].*": 'remove currency signs with data[{column!r}].str.replace("[$€£¥]", "", regex=True)',
}


def select(data: Any, columns: Iterable[str]) -> pd.DataFrame:
    """Copy the columns that a model uses, in canonical dtypes.

    Parameters
    ----------
    data : pandas.DataFrame or polars.DataFrame
    columns : iterable of str

    Returns
    -------
    pandas.DataFrame
        On the user's index. Each column is int64, float64, bool, str or categorical, and blank text
        has become a gap.
    """
    is_polars = type(data).__module__.startswith("polars") and hasattr(data, "get_column")
    if not is_polars and not isinstance(data, pd.DataFrame):
        raise ValueError(f"The data must be a pandas or polars DataFrame, not {type(data).__name__}.")
    if len(data) == 0:
        raise ValueError("The table is empty: it has no rows.")
    available = [str(name) for name in data.columns]
    selected = {}
    for name in dict.fromkeys(columns):
        if name not in available:
            raise messages.unknown("column", name, available)
        if available.count(name) > 1:
            raise ValueError(
                f"The table has {available.count(name)} columns named {name!r}. Rename or drop one."
            )
        column = _from_polars(data[name]) if is_polars else data.iloc[:, available.index(name)]
        selected[name] = _canonical(column.reset_index(drop=True)).array
    return pd.DataFrame(selected, index=pd.RangeIndex(len(data)) if is_polars else data.index, copy=True)


def complete_rows(
    frame: pd.DataFrame, required: Iterable[str], subject: str | None = None, also: np.ndarray | None = None
) -> np.ndarray:
    """Mark the rows that a model can use, and warn of the others.

    Parameters
    ----------
    frame : pandas.DataFrame
    required : iterable of str
        Columns that may have no gap.
    subject : str, optional
        The column of subject ids, which is required too.
    also : numpy.ndarray of bool, optional
        A further condition that a row must meet.
    """
    gaps = frame[list(dict.fromkeys([*required, *([subject] if subject else [])]))].isna()
    keep = ~gaps.to_numpy(dtype=bool).any(axis=1)
    if also is not None:
        keep &= also
    if keep.all():
        return keep
    counts = [f"{name!r} ({number:,})" for name, number in gaps.sum().items() if number]
    cause = f"gaps in {', '.join(counts)}" if counts else "gaps"
    if not keep.any():
        raise ValueError(f"No complete row is left, because of {cause}.")
    text = f"Dropped {messages.count(int((~keep).sum()), 'row')} of {len(frame):,} because of {cause}: "
    text += f"{messages.name_rows(frame.index[~keep])}."
    if subject:
        ids = _keys(frame[subject])
        lost = frame[subject].groupby(ids).first().drop(ids[keep].unique())
        if len(lost):
            text += (
                f" That drops {messages.count(len(lost), 'subject')}: {messages.listing(map(_plain, lost))}."
            )
    messages.warn(text)
    return keep


def numbers(frame: pd.DataFrame, column: str, allow_infinite: bool = False) -> np.ndarray:
    """Read a column as float64, with NaN for gaps. Text must hold clean numbers."""
    values = _as_numbers(frame[column])
    unreadable = np.isnan(values) & frame[column].notna().to_numpy()
    if unreadable.any():
        found = [str(value) for value in frame[column][unreadable].unique()]
        raise ValueError(
            f"Column {column!r} must hold numbers, but has {messages.listing(found)} in "
            f"{messages.name_rows(frame.index[unreadable])}. To mend it: {_remedy(column, found)}."
        )
    if not allow_infinite and np.isinf(values).any():
        raise ValueError(
            f"Column {column!r} is infinite in {messages.name_rows(frame.index[np.isinf(values)])}."
        )
    return values


def looks_numeric(frame: pd.DataFrame, column: str) -> bool:
    """Tell whether any value of a column is a number, even a badly written one."""
    if types.is_numeric_dtype(frame[column]):
        return True
    distinct = pd.Series(frame[column].dropna().unique()).astype(str).str.strip()
    return bool(np.isfinite(_as_numbers(distinct)).any()) or any(map(_NUMBER_LIKE.fullmatch, distinct))


def evaluate(expression: Expression, frame: pd.DataFrame, allow_infinite: bool = False) -> np.ndarray:
    """Compute an expression for each row, as float64, with NaN where one of its columns has a gap."""
    text_names = expression.text_names
    inputs = {
        name: _keys(frame[name]).to_numpy() if name in text_names else numbers(frame, name, allow_infinite)
        for name in expression.names
    }
    gaps = frame[list(expression.names)].isna().to_numpy(dtype=bool).any(axis=1)
    values = np.where(gaps, np.nan, expression.evaluate(inputs))
    undefined = ~gaps & (np.isnan(values) if allow_infinite else ~np.isfinite(values))
    if undefined.any():
        first = int(undefined.argmax())
        example = ", ".join(f"{name} = {_plain(column[first])}" for name, column in inputs.items())
        raise ValueError(
            f"{expression.text} is undefined or infinite in {messages.name_rows(frame.index[undefined])}"
            + (f", first where {example}." if example else ". A column named inf goes in backticks.")
        )
    return values


def binary(frame: pd.DataFrame, column: str, level: object = None) -> np.ndarray:
    """Read a column of choices as 0.0 and 1.0, with NaN for gaps.

    Parameters
    ----------
    frame : pandas.DataFrame
    column : str
    level : optional
        The value that means 1. Without it the column must hold 0/1, True/False or yes/no.
    """
    codes, distinct = pd.factorize(frame[column])
    answers = [_answer(value) for value in distinct]
    counts = np.bincount(codes[codes >= 0], minlength=len(distinct))
    found = messages.listing(map(_plain, distinct))
    meanings = _YES_NO if level is None else {answer: float(answer == _answer(level)) for answer in answers}
    if level is not None and _answer(level) not in answers:
        raise ValueError(f"The level {level!r} never occurs in column {column!r}, which holds {found}.")
    if len(set(answers)) > 2 and (level is not None or not set(answers) <= set(_YES_NO)):
        rarest = counts.argmin()
        raise ValueError(
            f"Column {column!r} must hold two kinds of answer, but holds {found}. The rarest, "
            f"{_plain(distinct[rarest])!r}, is in {messages.name_rows(frame.index[codes == rarest])}. "
            "Turn non-answers into gaps, for example with pd.read_csv(..., na_values=[...])."
        )
    if not set(answers) <= set(meanings):
        raise ValueError(
            f"Column {column!r} holds {found}, not 0/1, True/False or yes/no. Name the value that "
            f"counts as 1, as in {column}[{_plain(distinct[0])!r}]."
        )
    return np.array([*(meanings[answer] for answer in answers), np.nan])[codes]


def recode(column: pd.Series, read: np.ndarray, choices: np.ndarray, level: object = None) -> np.ndarray:
    """Write 0/1 choices in the coding of a column that `binary` gave as ``read``."""
    if level is not None:
        unseen = [{"1": 0, "0": 1}.get(_answer(level), "other"), level]
        spellings = [next(iter(column[read == choice]), word) for choice, word in enumerate(unseen)]
    elif _answer(next(iter(column.dropna()), 0)) in ("yes", "no"):
        spellings = ["no", "yes"]
    else:
        spellings = [False, True] if column.dtype == bool else [0, 1]
    return pd.Series(spellings).to_numpy()[choices.astype(int)]


def labels(frame: pd.DataFrame, column: str) -> tuple[np.ndarray, pd.Index]:
    """Read a column of ids or groups.

    Returns
    -------
    codes : numpy.ndarray of int
        Each row's position in `levels`, and -1 for a gap.
    levels : pandas.Index
        The values that occur, sorted, or in a categorical's own order.
    """
    distinct = frame[column].dropna().drop_duplicates().sort_values()
    if not isinstance(distinct.dtype, pd.CategoricalDtype) and not np.isnan(_as_numbers(distinct)).any():
        distinct = distinct.iloc[np.argsort(_as_numbers(distinct), kind="stable")]
    spellings: dict[str, list[Any]] = {}
    for value in distinct:
        spellings.setdefault(_key(value), []).append(_plain(value))
    if padded := [value for group in spellings.values() if len(group) > 1 for value in group]:
        messages.warn(
            f"Values of {column!r} that differ only by spaces count as one: {messages.listing(padded)}."
        )
    chosen = [min(group, key=lambda value: len(str(value))) for group in spellings.values()]
    mixed = len({type(value) for value in chosen}) > 1
    levels = pd.Index(chosen, name=column, dtype=object if mixed else None)
    return positions(frame, column, levels), levels


def positions(frame: pd.DataFrame, column: str, levels: pd.Index) -> np.ndarray:
    """Find each row's position in `levels`, with -1 for a gap or a value that isn't there."""
    codes, distinct = pd.factorize(frame[column])
    known = {_key(level): position for position, level in enumerate(levels)}
    return np.array([*(known.get(_key(value), -1) for value in distinct), -1])[codes]


def _from_polars(column: Any) -> pd.Series:
    """Convert without pyarrow, which polars' own `to_pandas` needs."""
    if type(column.dtype).__name__ == "Enum":
        return pd.Series(pd.Categorical(column.to_list(), categories=column.dtype.categories.to_list()))
    return pd.Series(column.to_list(), dtype=object)


def _canonical(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_categories([name for name in column.cat.categories if not _key(name)])
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "f":
        return column.astype(float)
    if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "iub"):
        column = column.astype(object)
        column = column.mask(np.array([isinstance(value, str) and not value.strip() for value in column]))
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
    return present.map(lambda value: str(_plain(value))).astype("str").reindex(column.index)


def _as_numbers(column: pd.Series) -> np.ndarray:
    """Convert to float64, with NaN for whatever isn't a clean number."""
    if types.is_numeric_dtype(column):
        return column.to_numpy(dtype=float, copy=True)
    codes, distinct = pd.factorize(column)
    return np.array([*map(_as_number, distinct), np.nan])[codes]


def _as_number(value: Any) -> float:
    # Python reads "1_2" as 12, and such a value is an id.
    try:
        return np.nan if "_" in str(value) else float(value)
    except (TypeError, ValueError):
        return np.nan


def _remedy(column: str, found: list[str]) -> str:
    if column in map(str.strip, found):
        return "drop the repeated header with pd.read_csv(..., skiprows=[...])"
    remedies = [
        remedy.format(column=column)
        for pattern, remedy in _REMEDIES.items()
        if any(re.fullmatch(pattern, value.strip()) for value in found)
    ]
    return "; ".join(remedies) or f"if these are gaps, use pd.read_csv(..., na_values={found[:3]})"


def _plain(value: Any) -> Any:
    """Give a Python scalar, undoing the float that a gap makes of a whole number."""
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _key(value: Any) -> str:
    """Spell a label so that 7, 7.0 and " 7" agree, and so do True and 1."""
    value = _plain(value)
    return str(int(value) if isinstance(value, bool) else value).strip()


def _keys(column: pd.Series) -> pd.Series:
    return column.astype(object).map(_key, na_action="ignore")


def _answer(value: Any) -> str:
    """Spell a choice regardless of case, padding and type."""
    number = _as_number(value)
    word = _key(value if np.isnan(number) else number).casefold()
    return {"true": "1", "false": "0"}.get(word, word)
