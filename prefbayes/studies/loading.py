"""Open a saved fit or study. Classes and forms are looked up by name, so a file can run no code."""

import math
import os
from collections.abc import Mapping
from typing import Any

import pandas as pd
import xarray as xr

from prefbayes.messages import choose, quiet
from prefbayes.models.base import Model, remake
from prefbayes.models.priors import Distribution, checked
from prefbayes.results import storage
from prefbayes.results.fit import Fit
from prefbayes.studies.recovery import Recovery
from prefbayes.studies.sweeps import Sweep


def load(path: str | os.PathLike[str]) -> Any:
    """Read what ``.save`` wrote.

    A fit that uses a form of your own needs that form first, through `register`.

    Returns
    -------
    Fit, Sweep or Recovery
    """
    saved = storage.read(path)
    readers = {"fit": _fit, "sweep": _sweep, "recovery": _recovery}
    try:
        return choose("kind of saved file", storage.spec_of(saved)["kind"], readers)(saved)
    except (KeyError, TypeError, AttributeError, IndexError, OSError) as error:
        raise storage.UnreadableError(
            f"{path} is damaged: part of it is missing or has been altered."
        ) from error


def _fit(saved: xr.DataTree) -> Fit:
    spec = storage.spec_of(saved)
    fit = storage.fit_from_tree(saved, _model(spec["model"], storage.table_of(saved.children["table"])))
    if not math.isclose(storage.checksum(fit), spec["checksum"], rel_tol=1e-7, abs_tol=1e-7):
        raise ValueError(
            "The model no longer gives the values that it gave when it was saved. "
            "If it uses a form of your own, register that form as it was then."
        )
    return fit


def _sweep(saved: xr.DataTree) -> Sweep:
    spec = storage.spec_of(saved)
    fits = {
        name: _fit(saved.children[f"fit_{i}"])
        for i, name in enumerate(spec["scenarios"])
        if name not in spec["errors"]
    }
    return Sweep(tuple(spec["scenarios"]), fits, spec["errors"])


def _recovery(saved: xr.DataTree) -> Recovery:
    estimates, replications, draws = (
        storage.table_of(saved.children[name]) for name in ("estimates", "replications", "draws")
    )
    return Recovery(estimates, replications, draws, storage.spec_of(saved)["from_prior"])


def _model(recipe: Mapping[str, Any], table: pd.DataFrame) -> Model:
    data = _model(recipe["on"], table) if recipe["on"] else table
    given = {key: _prior(key, saved) for key, saved in recipe["options"]["priors"].items()}
    kind = choose("model class", recipe["class"], _classes(Model))
    model = remake(kind, recipe["formula"], data, recipe["options"] | {"priors": given})
    # The saved priors rule, should a default have changed since.
    changed = {
        key: _prior(key, saved)
        for key, saved in recipe["priors"].items()
        if key not in model.priors or model.priors[key].prior != _unchecked(saved)
    }
    with quiet():
        return model.replace(priors=changed) if changed else model


def _prior(key: str, saved: Any) -> Any:
    return checked(key, saved["name"], saved["args"]) if isinstance(saved, dict) else _unchecked(saved)


def _unchecked(saved: Any) -> Any:
    if isinstance(saved, dict):
        return Distribution(saved["name"], {key: _unchecked(arg) for key, arg in saved["args"].items()})
    return tuple(saved) if isinstance(saved, list) else saved


def _classes(base: type) -> dict[str, type]:
    found = {base.__name__: base}
    for classes in map(_classes, base.__subclasses__()):
        found |= classes
    return found
