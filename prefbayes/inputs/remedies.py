"""What a column holds in place of numbers or choices, and the line of pandas that mends it.

Only what plainly stands for no answer is ever advised to become a gap. Anything else may be an answer,
and to drop it would bias the estimates.
"""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd
from pandas.api import types

_DECORATIONS = {
    r"[-+]?\d{1,3}(,\d{3})+(\.\d*)?": 'if commas separate thousands, use pd.read_csv(..., thousands=",")',
    r"[-+]?[\d.]*,\d+": 'if the comma is a decimal mark, use pd.read_csv(..., decimal=",")',
    r".*\d\s*%": 'for percentages, use data[{column!r}].str.rstrip("%").astype(float) / 100',
    r".*[$€£¥].*": 'remove currency signs with data[{column!r}].str.replace("[$€£¥]", "", regex=True)',
    "\u2212.*": 'for the typographic minus, use data[{column!r}].str.replace("\u2212", "-")',
}
# The usual words, a spreadsheet's errors, Stata's codes, negative nines, and what is neither word nor number.
_NO_ANSWER = re.compile(
    r"n[./]?a\.?|nan|nat|<na>|null|missing|unknown|refused|skipped|timeout|dk|don.?t know"
    r"|no.?(resp|response|answer|data)|#.+|\.[a-z]?|-9{2,}|\?+|-|\d+(_\d+)+",
    re.IGNORECASE,
)
_CLOCK = r"\d+:\d\d:\d\d(\.\d+)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAYS = (
    r"\d{4}[-/]\d\d?[-/]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"\d\d?/\d\d?/\d\d",
    rf"\d\d?[- ]?{_MONTH}[- ]?(\d\d){{1,2}}",
    rf"{_MONTH} \d\d?,? \d{{4}}",
)
# How pandas, Python, Stata and spreadsheets write them.
_TIMES_AS_TEXT = {
    "durations": re.compile(rf"-?\d+ days?(,? \+?{_CLOCK})?|-?{_CLOCK}"),
    "dates": re.compile(rf"({'|'.join(_DAYS)})([ T]\d\d?:.*)?", re.IGNORECASE),
}


def kind_of_time(column: pd.Series) -> str | None:
    """Say whether a column holds ``"durations"``, ``"dates"`` or ``"periods"``, by its dtype or most text.

    A categorical of text holds labels, whatever they look like.
    """
    if types.is_numeric_dtype(column) or column.isna().all():
        return None
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    dtype = column.cat.categories.dtype if is_categorical else column.dtype
    if isinstance(dtype, pd.PeriodDtype):
        return "periods"
    if dtype.kind in "mM":
        return "durations" if dtype.kind == "m" else "dates"
    distinct = [
        str(value).strip()
        for value in column.dropna().unique()
        if not (is_categorical and isinstance(value, str))
    ]
    texts = [text for text in distinct if not _NO_ANSWER.fullmatch(text)]
    for kind, pattern in _TIMES_AS_TEXT.items():
        if 2 * sum(bool(pattern.fullmatch(text)) for text in texts) > len(texts):
            return kind
    return None


def for_times(column: pd.Series, kind: str) -> str:
    """Say how to turn a column of that kind of time into numbers."""
    given, is_text = f"data[{column.name!r}]", column.dtype == "str"
    if isinstance(column.dtype, pd.CategoricalDtype):
        given += f".astype({str(column.cat.categories.dtype)!r})"
    if kind == "durations":
        times = f"pd.to_timedelta({given}{'.astype(str)' if is_text else ''})"
        return f"with t = {times}, use t.dt.total_seconds() for seconds or t / pd.Timedelta(days=1) for days"
    if is_text and column.dropna().str.match(r"\s*\d\d?[-/.]\d").any():
        given += ", dayfirst=..."
    times = f"{given}.dt.start_time" if kind == "periods" else f"pd.to_datetime({given})"
    return f"with t = {times}, use (t - t.min()) / pd.Timedelta(days=1) for days since the first"


def for_numbers(column: str, found: Sequence[str]) -> str:
    """Say how to mend the values that keep a column from being numbers."""
    if column in map(str.strip, found):
        return "drop the repeated header with pd.read_csv(..., skiprows=[...])"
    remedies, rest = [], [value for value in found if not _is_no_answer(value)]
    for pattern, remedy in _DECORATIONS.items():
        if any(re.fullmatch(pattern, value.strip()) for value in found):
            remedies.append(remedy.format(column=column))
            rest = [value for value in rest if not re.fullmatch(pattern, value.strip())]
    if rest:
        remedies.append(
            f"give each the number that it stands for, with data[{column!r}].replace({_blanks(rest)})"
        )
    if gaps := [value for value in found if _is_no_answer(value)]:
        remedies.append(f"if {gaps[0]!r} means no answer, use pd.read_csv(..., na_values={gaps[:3]})")
    return "; ".join(remedies)


def for_choices(column: str, found: Sequence[Any]) -> str:
    """Say what to do with a column of choices that has more than two kinds of answer."""
    answers = [value for value in found if not _is_no_answer(value)]
    advice = []
    if gaps := [value for value in found if _is_no_answer(value)]:
        advice.append(f"If {gaps[0]!r} means no answer, use pd.read_csv(..., na_values={gaps[:3]}).")
    if len(answers) > 2:
        advice.append(
            f"Say which answers count as 1 and which as 0, with data[{column!r}].map({_blanks(answers)}), "
            "or give a scale's steps numbers and fit a Gaussian regression. There is no ordinal family."
        )
    return " ".join(advice)


def _is_no_answer(value: Any) -> bool:
    return bool(_NO_ANSWER.fullmatch(str(value).strip()))


def _blanks(values: Sequence[Any]) -> str:
    """Write a dict for the user to fill in."""
    entries = [f"{value!r}: ..." for value in values[:3]]
    return "{" + ", ".join([*entries, "..."] if len(values) > 3 else entries) + "}"
