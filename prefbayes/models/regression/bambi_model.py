"""A regression as a ``bambi.Model``, made through Bambi's extension points: families and priors' ``dist``.

Bambi is handed our design's columns as plain numbers, so its formula parser has nothing to misread.
It compiles those numbers into its graph, which is why our own sampler works from `Regression.pymc`.
"""

import keyword
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm

from prefbayes.answers.families import Logit, Tobit
from prefbayes.graphs import Tensor
from prefbayes.models.regression.definition import RegressionDefinition
from prefbayes.parameters.linear import LinearPredictor
from prefbayes.parameters.pooling import StandIn
from prefbayes.parameters.priors import Distribution, is_fixed
from prefbayes.parameters.quantities import Quantity
from prefbayes.parameters.variables import declare

_BAMBIS_OWN = ("Intercept", "mu", "p", "eta", "chain", "draw", "common", "group_specific")


def to_bambi(model: RegressionDefinition) -> Any:
    """Build the Bambi model with a regression's rows, likelihood and priors."""
    predictor, frame, left, traits = model.predictor, model.data, model.law.left, model.parameters.traits
    if not model.has_answers:
        raise ValueError(f"Bambi needs answers, and {left.label!r} has none.")
    if model.parameters.correlated:
        raise ValueError("Bambi has no correlated group effects. Write (x || g) for independent ones.")
    design, name_for = predictor.design, _namer([*_BAMBIS_OWN, *traits, "sigma2"])
    response = name_for(left.label)
    columns: dict[str, Any] = {response: model.outcome.answers}
    # Bambi centres the predictors itself, but only beside an intercept.
    terms, matrix = (["1"], design.matrix(frame)) if design.has_intercept else (["0"], predictor.x)
    priors = {name: _prior(model.priors[each.stem], each.stand_in) for name, each in traits.items()}
    for column, quantity in sorted(_by_column(predictor, model).items()):
        name = "Intercept"
        if column or not design.has_intercept:
            terms.append(name := name_for(design.names[column]))
            columns[name] = matrix[:, column]
        priors[name] = _prior(quantity)
    factors = {factor: name_for(factor) for factor, _ in design.formula.groups}
    for effect in predictor.effects:
        group, factor, slope = effect.term, factors[effect.term.factor], "1"
        columns[factor] = pd.Categorical.from_codes(group.codes(frame), group.levels.astype(str), True)
        if group.effect != "Intercept":
            columns[slope := name_for(f"{group.effect}_by_{group.factor}")] = group.values(frame)
        terms.append(f"({'1' if slope == '1' else f'0 + {slope}'} | {factor})")
        priors[f"{slope}|{factor}"] = bmb.Prior("Normal", mu=0, sigma=_prior(model.priors[effect.sd]))
    if left.trials:
        columns[trials := name_for("trials")] = left.count_trials(frame)["trials"].astype(int)
        response = f"prop({response}, {trials})"
    link = None if isinstance(model.law, Logit) else model.recipe.options["link"]
    options = {"auto_scale": False, "center_predictors": predictor.is_centred and design.has_intercept}
    formula = f"{response} ~ {' + '.join(terms)}"
    built = bmb.Model(formula, pd.DataFrame(columns), _family(model), priors, link, **options)
    built.build()
    return built


def _namer(taken: Iterable[str]) -> Callable[[str], str]:
    """Hand out distinct names that Bambi's parser reads as plain columns."""
    used = set(taken)

    def name_for(wanted: str) -> str:
        name = re.sub(r"[^A-Za-z0-9_]+", "_", wanted).strip("_")
        name = name if name[:1].isalpha() else f"x{name}"
        while name in used or keyword.iskeyword(name):
            name += "_"
        used.add(name)
        return name

    return name_for


def _by_column(predictor: LinearPredictor, model: RegressionDefinition) -> dict[int, Quantity]:
    found = {}
    for batch in predictor.batches(model.priors):
        prior: Any = batch.quantity.prior
        args = () if is_fixed(prior) else prior.args.items()
        for i, column in enumerate(batch.columns):
            own = prior[i] if is_fixed(prior) else replace(prior, args={k: v[i] for k, v in args})
            found[column] = replace(batch.quantity, prior=own)
    return found


def _prior(quantity: Quantity, stand_in: StandIn | None = None) -> Any:
    """Have Bambi declare a prior as we do: cut to its support, and perhaps on a stand-in."""
    if isinstance(prior := quantity.prior, Distribution) and not stand_in:
        return bmb.Prior(prior.name, dist=lambda name, **_: declare(quantity, name), **prior.args)
    derive = stand_in.restore if stand_in else lambda value: value
    label, own = f"{quantity.name} is {quantity.describe()}", quantity.name
    return bmb.Prior(label, dist=lambda name, **_: pm.Deterministic(name, derive(declare(quantity, own))))


class _Likelihood:
    """What Bambi expects of a PyMC distribution, for a function that makes one."""

    def __init__(self, dist: Callable[..., Tensor]) -> None:
        self.dist = dist

    def __call__(self, name: str, observed: np.ndarray, dims: Any, **parameters: Tensor) -> Tensor:
        return pm.modelcontext(None).register_rv(self.dist(**parameters), name, observed=observed, dims=dims)


def _family(model: RegressionDefinition) -> Any:
    """Replace the families in which Bambi clips probabilities or forgets the censoring."""
    match family := model.law:
        case Tobit(lower=lower, upper=upper):
            dist = _Likelihood(lambda eta, sigma: pm.Censored.dist(pm.Normal.dist(eta, sigma), lower, upper))
        case Logit(log_cdf=log_cdf):
            dist = _Likelihood(lambda eta: pm.Bernoulli.dist(logit_p=log_cdf(eta) - log_cdf(-eta)))
        case _:
            return family.name
    links = {"eta": "identity"} | dict.fromkeys(model.parameters.traits, "log")
    return bmb.Family(family.name, bmb.Likelihood(family.name, list(links), "eta", dist), links)
