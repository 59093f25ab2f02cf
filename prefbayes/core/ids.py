"""Spotting a column of subjects' ids that the model wasn't told about."""

import re
from collections.abc import Iterator

import pandas as pd

from prefbayes.core.definition import Definition
from prefbayes.inputs import table
from prefbayes.messages import quiet

# Counts alone can't tell ids from regions or items, so the name or the labels must say that they are people.
_PERSON = "subject|subj|sub|sbj|participant|respondent|person|individual|patient|worker|user|player|ppt|pp"
_NAME = re.compile(rf"[psu]?id|idcode|nr|prolificp?id|(id)?({_PERSON})(id|no|nr|num|number|code)?|respid")
_LABEL = re.compile(rf"({_PERSON})[-_ ]?\d+", re.IGNORECASE)
_FEWEST, _SAMPLED = 5, 20


def unnamed(model: Definition) -> str | None:
    """Name a column of the user's table that plainly holds repeated ids, if the model has no subjects."""
    return None if model.subject else next(_candidates(model), None)


def _candidates(model: Definition) -> Iterator[str]:
    source = model.recipe.source
    names = list(getattr(source, "columns", ()))
    for name in (each for each in names if isinstance(each, str) and names.count(each) == 1):
        if _NAME.fullmatch(re.sub(r"[\W_]", "", name.casefold())) or _has_labels_of_people(source[name]):
            try:
                with quiet():
                    codes, ids = table.labels(table.select(source, [name])[model.used], name)
            except (ValueError, TypeError):  # The model doesn't use the column, so it may hold anything.
                continue
            if _FEWEST <= len(ids) <= (codes >= 0).sum() / 1.5:
                yield name


def _has_labels_of_people(column: object) -> bool:
    if not isinstance(column, pd.Series):
        return False
    some = column.iloc[:: max(1, len(column) // _SAMPLED)].dropna()
    return len(some) > 0 and all(isinstance(label, str) and _LABEL.fullmatch(label) for label in some)
