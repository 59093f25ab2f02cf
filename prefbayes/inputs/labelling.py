"""Reading a column as labels: subject ids, groups, factor levels and text to compare.

Spellings that share a `spelling.key` are one label, unless an ordered categorical lists them as two.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from prefbayes import messages
from prefbayes.inputs import dtypes, spelling
from prefbayes.inputs.spelling import identity, plain, trimmed


def labels(frame: pd.DataFrame, column: str, known: Collection[Any] = ()) -> tuple[np.ndarray, pd.Index]:
    """Read a column of ids or groups.

    Parameters
    ----------
    frame : pandas.DataFrame
    column : str
    known : collection, optional
        A model's levels. Spellings that are apart there stay apart.

    Returns
    -------
    codes : numpy.ndarray of int
        Each row's position in `levels`, and -1 for a gap.
    levels : pandas.Index
        The labels that occur, sorted or in a categorical's own order, each in its commonest spelling.
    """
    codes, distinct = _distinct(frame[column])
    counts = np.bincount(codes[codes >= 0], minlength=len(distinct))
    apart = kept_apart(frame, column) | spelling.variants(known)
    same = spelling.grouped(range(len(distinct)), lambda place: identity(distinct[place], apart)).values()
    # A slip of the keyboard must neither name a level nor move it, as the first level is the reference.
    groups = sorted((_commonest(places, distinct, counts), places) for places in same)
    chosen = [min((distinct[place] for place in usual), key=lambda v: len(str(v))) for usual, _ in groups]
    renumbered = np.full(len(distinct) + 1, -1)
    for level, (_, places) in enumerate(groups):
        renumbered[places] = level
    _warn_merged(column, [[distinct[place] for place in places] for _, places in groups])
    _warn_alike(column, spelling.clashes(chosen, spelling.number_or_key), apart)
    mixed = len({type(value) for value in chosen}) > 1
    return renumbered[codes], pd.Index(chosen, name=column, dtype=object if mixed else None)


def positions(
    frame: pd.DataFrame, column: str, levels: Collection[Any], apart: Collection[str] = ()
) -> np.ndarray:
    """Find each row's position in `levels`, with -1 for a gap or a value that isn't there.

    Parameters
    ----------
    frame : pandas.DataFrame
    column : str
    levels : collection
    apart : collection of str, optional
        Spellings that match only themselves, besides those that the column or the levels keep apart.
    """
    codes, distinct = pd.factorize(frame[column])
    exact = {trimmed(level): place for place, level in enumerate(levels)}
    places = np.array([*(exact.get(trimmed(value), -1) for value in distinct), -1])
    if len(strange := np.flatnonzero(places[:-1] < 0)):
        apart = {*apart, *kept_apart(frame, column), *spelling.variants(levels)}
        places[strange] = _respelled(column, [*map(plain, distinct[strange])], [*map(plain, levels)], apart)
    return places[codes]


def kept_apart(frame: pd.DataFrame, column: str) -> set[str]:
    """Give the spellings that would be one label, did an ordered categorical not list each of them."""
    dtype = frame[column].dtype
    is_declared = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
    return spelling.variants(dtype.categories) if is_declared else set()


def _distinct(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Give each row's position among the column's values, and those in order."""
    codes, found = pd.factorize(column, sort=True)
    distinct = [*map(str if dtypes.is_time(column) else plain, found)]
    numbers = np.array([*map(dtypes.as_number, distinct)])
    if isinstance(column.dtype, pd.CategoricalDtype) or np.isnan(numbers).any():
        return codes, distinct
    order = np.argsort(numbers, kind="stable")
    return np.append(np.argsort(order), -1)[codes], [distinct[place] for place in order]


def _commonest(places: list[int], distinct: Sequence[Any], counts: np.ndarray) -> list[int]:
    """Keep those of a label's values that have its commonest spelling, spaces around it aside."""
    if len(places) == 1:
        return places
    spellings = spelling.grouped(places, lambda place: trimmed(distinct[place]))
    return max(spellings.items(), key=lambda item: (counts[item[1]].sum(), -len(str(item[0]))))[1]


def _respelled(column: str, values: list[Any], levels: list[Any], apart: Collection[str]) -> list[int]:
    """Find the levels of values that no level is spelled as."""
    alike = spelling.grouped(range(len(levels)), lambda place: spelling.number_or_key(levels[place]))
    places, missed = [], []
    for value in values:
        near = alike.get(spelling.number_or_key(value), [])
        same = [place for place in near if identity(levels[place], apart) == identity(value, apart)]
        # A true number has no spelling: 7 is what reading "007" from a file leaves.
        if len(near) == 1 and isinstance(value, str) != isinstance(levels[near[0]], str) and not apart:
            same = near
        places.append(same[0] if same else -1)
        if near and not same and not (trimmed(value) in apart and trimmed(levels[near[0]]) in apart):
            missed.append([value, *(levels[place] for place in near)])
    matched = spelling.grouped(range(len(values)), places.__getitem__)
    _warn_merged(
        column,
        [
            [level, *(values[i] for i in matched[place])]
            for place, level in enumerate(levels)
            if place in matched
        ],
    )
    _warn_alike(column, missed, apart)
    return places


def _warn_merged(column: str, groups: list[list[Any]]) -> None:
    if groups := [group for group in groups if len(group) > 1 and spelling.difference([group])]:
        messages.warn(
            f"Values of {column!r} that differ only by {spelling.difference(groups)} count as one: "
            f"{spelling.listing(groups)}. If they are different, rename them."
        )


def _warn_alike(column: str, groups: list[list[Any]], apart: Collection[str]) -> None:
    if groups:
        declared = any(trimmed(value) in apart for group in groups for value in group)
        reason = "an ordered categorical lists each" if declared else "such zeros can tell ids apart"
        messages.warn(
            f"Values of {column!r} that differ only by {spelling.difference(groups)} are kept apart, because "
            f"{reason}: {spelling.listing(groups)}. If they are the same, spell them alike."
        )
