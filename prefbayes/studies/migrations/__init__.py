"""What a file of an earlier format meant, said in today's terms."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from prefbayes.studies.migrations.formulas import keep_groups
from prefbayes.studies.migrations.labels import keep_labels
from prefbayes.studies.migrations.subjects import keep_regression, warn_if_earlier
from prefbayes.studies.migrations.theories import keep_theory


def current_fit(spec: dict[str, Any], table: pd.DataFrame) -> tuple[dict[str, Any], pd.DataFrame]:
    """Bring a fit's spec and table up to the current format."""
    if spec["format"] > 1:
        return spec | {"model": warn_if_earlier(spec["model"])}, table
    return spec | {"model": keep_regression(_from_format_1(spec["model"], table))}, keep_labels(table)


def current_recovery(spec: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Bring the spec of a recovery study of some parameters up to the current format."""
    if spec["format"] > 1:
        return spec
    return spec | {"typical": {n.removesuffix("_typical"): n for n in names if n.endswith("_typical")}}


def _from_format_1(model: dict[str, Any], table: pd.DataFrame) -> dict[str, Any]:
    """Write the defaults of that time into a model's spec, and into that of the model under it."""
    model = model | {"on": model["on"] and _from_format_1(model["on"], table)}
    return keep_groups(keep_theory(model), table)
