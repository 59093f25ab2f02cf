"""Opening a ParameterRegression saved in format 1, whose model was at fault and is never fitted again.

Its regression was normal or Student-t whatever the support, and acted on top of each subject's own prior.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from prefbayes.core.definition import Definition, definition_of
from prefbayes.core.recipes import Recipe
from prefbayes.inputs import table
from prefbayes.messages import warn
from prefbayes.models.base import Model, recipe_of
from prefbayes.models.subjects.definition import mixed_in
from prefbayes.models.subjects.estimates import measured
from prefbayes.models.subjects.laws import Scale
from prefbayes.models.subjects.model import ParameterRegression, regress, sort_names
from prefbayes.parameters.priors import Distribution, Priors, checked, read_priors
from prefbayes.results.fit import Fit

_FAULT = (
    "This ParameterRegression was saved by an earlier version, whose estimates are biased by the subjects' "
    "own prior and by skew. It shows the numbers that it was saved with, and should be refitted: "
)
_FROM_FIRST_STAGE = (
    "the file lacks the first stage's draws and prior, so give that fit again, as in "
    "fit.model.replace(data=first_fit).fit()."
)


def keep_regression(model: dict[str, Any]) -> dict[str, Any]:
    """Turn a ParameterRegression's spec into that of the earlier model, and warn of it."""
    if model["class"] == ParameterRegression.__name__:
        # Its defaults go in an argument of their own, so that a refit doesn't take them for the user's.
        options = model["options"] | {"saved": model["priors"]}
        model = model | {"class": EarlierParameterRegression.__name__, "options": options, "priors": {}}
    return warn_if_earlier(model)


def warn_if_earlier(model: dict[str, Any]) -> dict[str, Any]:
    """Pass a spec on, with a warning if it is the earlier model's, which may have been saved again."""
    if model["class"] == EarlierParameterRegression.__name__:
        warn(_advice(model["on"]["class"]))
    return model


class SubjectEstimates(Model):
    """Each subject's posterior mean, taken as normal around their true value with their posterior sd."""

    def __init__(self, formula: str, data: Any, *, subject: str, priors: Priors | None = None) -> None:
        recipe, scales = recipe_of(self, formula, data, subject=subject, priors=read_priors(priors)), {}
        for name in formula.split(" + "):
            means, sds = (table.numbers(data, f"{name}_{part}") for part in ("mean", "sd"))
            scales[name] = Scale(means.mean(), np.hypot(means.std(), sds.mean()))
        super().__init__(measured(recipe, scales, ("mean", "sd", "sd")))


class EarlierParameterRegression(ParameterRegression):
    """The model behind a saved fit. Fitting, simulating or changing it gives a `ParameterRegression`."""

    def __init__(
        self, formula: str | Sequence[str], model: Model, *, saved: Mapping[str, Any], **options: Any
    ) -> None:
        inner = definition_of(model)
        scales = {name: Scale(*inner.parameters.traits[name].size) for name in sort_names(formula, inner)[0]}
        options |= {"priors": read_priors(options["priors"]), "saved": saved}
        then = read_priors({k: checked(k, **p) if isinstance(p, dict) else p for k, p in saved.items()})
        now = regress(self, formula, inner, scales, options, {}).priors
        moved = {key: prior for key, prior in then.items() if key not in now or now[key].prior != prior}
        definition = regress(self, formula, inner, scales, options, moved)
        notes = (_advice(type(model).__name__), *definition.notes)
        Model.__init__(self, mixed_in(_Earlier, replace(definition, notes=notes)))

    def replace(self, **changes: Any) -> Any:
        """Make the model that a refit has, with some arguments changed."""
        if not isinstance(changes.get("data"), Model | Fit):
            _require_answers(self._definition)
        return super().replace(**changes)

    def prior_predictive(self, draws: int = 500, *, seed: int | None = None) -> xr.DataTree:
        """Draw from the prior of the model that a refit has."""
        return self.replace().prior_predictive(draws, seed=seed)


class _Earlier(Definition):
    def changed(self, changes: Mapping[str, Any]) -> Recipe:
        recipe, explained = super().changed(changes), {law.explains for law in self.across_subjects}
        own = explained - changes.get("priors", {}).keys()
        priors = {
            k: p
            for k, p in recipe.options["priors"].items()
            if not (k in own and isinstance(p, Distribution))
        }
        options = {key: value for key, value in recipe.options.items() if key != "saved"}
        return replace(recipe, kind=ParameterRegression, options=options | {"priors": priors})

    def replace(self, **changes: Any) -> Definition:
        _require_answers(self)
        return super().replace(**changes)

    def for_method(self, method: str) -> Definition:
        return self.replace().without_rows(self.held_out).for_method(method)

    def fixed_at(self, values: Any) -> Definition:
        return self.replace().fixed_at(values)


def _require_answers(model: Definition) -> None:
    if model.recipe.data.kind is SubjectEstimates:
        raise ValueError(_FAULT + _FROM_FIRST_STAGE)


def _advice(first_stage: str) -> str:
    is_second = first_stage == SubjectEstimates.__name__
    return _FAULT + (_FROM_FIRST_STAGE if is_second else "fit.model.fit() fits the corrected model.")
