"""A regression as a ``bambi.Model``, made through Bambi's extension points: families and priors' ``dist``.

Bambi is handed our design's columns as plain numbers, so its formula parser has nothing to misread.
It compiles those numbers into its graph, which is why our own sampler works from `Regression.pymc`.
"""

import keyword
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm

from prefbayes.graphs import Tensor
from prefbayes.models import families
from prefbayes.models.linear import Coefficient
from prefbayes.models.linear_model import declare_sigma
from prefbayes.models.priors import Distribution, Slot, declare

if TYPE_CHECKING:
    from prefbayes.models.regression import Regression

_BAMBIS_OWN = ("Intercept", "mu", "p", "eta", "chain", "draw", "common", "group_specific")


def to_bambi(model: "Regression") -> Any:
    """Build the Bambi model with a regression's rows, likelihood and priors."""
    if not model.has_answers:
        raise ValueError(f"Bambi needs answers, and {model.left.label!r} has none.")
    (equation,), frame = model.linear, model.data
    design, name_for = equation.design, _namer([*_BAMBIS_OWN, *model.further, "sigma2"])
    response = name_for(model.left.label)
    columns: dict[str, Any] = {response: model.outcome.answers}
    terms, matrix = ["1" if design.has_intercept else "0"], design.matrix(frame)
    priors = {name: _further_prior(model, name) for name in model.further}
    for coefficient in equation.coefficients:
        for entry, column in enumerate(coefficient.columns):
            name = "Intercept"
            if column or not design.has_intercept:
                terms.append(name := name_for(design.names[column]))
                columns[name] = matrix[:, column]
            priors[name] = _prior(_entry(model.priors[coefficient.name], coefficient, entry))
    factors = {factor: name_for(factor) for factor, _ in design.formula.groups}
    for group in design.groups:
        factor, effect = factors[group.factor], "1"
        columns[factor] = pd.Categorical.from_codes(
            group.codes(frame), group.levels.astype(str), ordered=True
        )
        if group.effect != "Intercept":
            columns[effect := name_for(f"{group.effect}_by_{group.factor}")] = group.values(frame)
        terms.append(f"({'1' if effect == '1' else f'0 + {effect}'} | {factor})")
        sd = _prior(model.priors[equation.sd_name(group)])
        priors[f"{effect}|{factor}"] = bmb.Prior("Normal", mu=0, sigma=sd)
    if model.left.trials:
        columns[trials := name_for("trials")] = model.left.count_trials(frame)["trials"].astype(int)
        response = f"prop({response}, {trials})"
    built = bmb.Model(
        f"{response} ~ {' + '.join(terms)}",
        pd.DataFrame(columns),
        family=_family(model.family),
        link=model.options["link"] if model.family.name not in ("logit", "probit") else None,
        priors=priors,
        auto_scale=False,
        center_predictors=equation.centred,
    )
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


def _entry(slot: Slot, coefficient: Coefficient, entry: int) -> Slot:
    if not isinstance(slot.prior, Distribution):
        return replace(slot, prior=coefficient.per_column(slot.prior)[entry])
    args = {key: coefficient.per_column(value)[entry] for key, value in slot.prior.args.items()}
    return replace(slot, prior=Distribution(slot.prior.name, args))


def _prior(slot: Slot) -> Any:
    """Have Bambi declare a prior as we do, cut to its support."""
    if not isinstance(slot.prior, Distribution):
        return bmb.Prior("Fixed", dist=lambda name, **_: pm.Deterministic(name, declare(slot)), at=slot.prior)
    return bmb.Prior(slot.prior.name, dist=lambda name, **_: declare(slot, name), **slot.prior.args)


def _further_prior(model: "Regression", name: str) -> Any:
    if name in model.priors:
        return _prior(model.priors[name])
    label = f"sqrt of {model.priors[f'{name}2'].describe()}"
    return bmb.Prior(label, dist=lambda _: declare_sigma(model.priors, name, np.nan))


class _Likelihood:
    """What Bambi expects of a PyMC distribution, for a function that makes one."""

    def __init__(self, dist: Callable[..., Tensor]) -> None:
        self.dist = dist

    def __call__(self, name: str, observed: np.ndarray, dims: Any, **parameters: Tensor) -> Tensor:
        return pm.modelcontext(None).register_rv(self.dist(**parameters), name, observed=observed, dims=dims)


def _family(family: families.Family) -> Any:
    """Replace the families in which Bambi clips probabilities or forgets the censoring."""
    match family:
        case families.Tobit(lower, upper):
            return _custom(
                family, lambda eta, sigma: pm.Censored.dist(pm.Normal.dist(eta, sigma), lower, upper)
            )
        case families.Logit():
            return _custom(
                family, lambda eta: pm.Bernoulli.dist(logit_p=family.log_cdf(eta) - family.log_cdf(-eta))
            )
    return family.name


def _custom(family: families.Family, dist: Callable[..., Tensor]) -> Any:
    further = [slot.name for slot in family.slots(1.0)]
    likelihood = bmb.Likelihood(family.name, ["eta", *further], "eta", _Likelihood(dist))
    return bmb.Family(family.name, likelihood, {"eta": "identity"} | dict.fromkeys(further, "log"))
