"""Read ``pooling=``, ``formulas=`` and ``priors=`` into a plan and a prior for each parameter."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from prefbayes.inputs import table
from prefbayes.inputs.covariates import Design, Formula, parse_formula
from prefbayes.inputs.expressions import quote, split_formula
from prefbayes.inputs.terms import INTERCEPT
from prefbayes.messages import choose, listing, unknown
from prefbayes.models.pooling import Plan, in_units
from prefbayes.models.population import LKJ, Population
from prefbayes.models.priors import Distribution, Slot, resolve
from prefbayes.models.theories import Theory
from prefbayes.theory.forms import Parameter

_KINDS = {kind: kind for kind in ("complete", "none", "partial")}


def read_formulas(formulas: Sequence[str], names: Collection[str]) -> dict[str, Formula]:
    """Parse the parameters' formulas, keyed by parameter."""
    found: dict[str, Formula] = {}
    for formula in map(parse_formula, formulas):
        name = formula.response.strip("`").removesuffix("_scaled")
        if name not in names:
            raise unknown("parameter in formulas=", name, names)
        if found.setdefault(name, formula) is not formula:
            raise ValueError(f"There are two formulas for {name}. Join their terms in one.")
    return found


def read_pooling(
    pooling: str | Mapping[str, str] | None, names: Collection[str], subject: str | None
) -> dict[str, str]:
    """Give each parameter's kind of pooling."""
    default = "partial" if subject else "complete"
    given = (
        pooling
        if isinstance(pooling, Mapping)
        else dict.fromkeys(names, default if pooling is None else pooling)
    )
    for name in given.keys() - set(names):
        raise unknown("parameter in pooling=", name, names)
    kinds = {name: choose("pooling", given.get(name, default), _KINDS) for name in names}
    if not subject and set(kinds.values()) - {"complete"}:
        raise ValueError("Partial pooling and no pooling need subject=, the column of subject ids.")
    return kinds


def owner(key: str, names: Collection[str]) -> str | None:
    """Name the parameter that a prior's key belongs to: ``gamma_loss`` for ``gamma_loss_sd``."""
    return max((name for name in names if key == name or key.startswith(f"{name}_")), key=len, default=None)


def plan_population(
    theory: Theory,
    names: Collection[str],
    frame: pd.DataFrame,
    subject: str | None,
    kinds: Mapping[str, str],
    formulas: Mapping[str, Formula],
    given: Mapping[str, Any],
    correlated: bool,
) -> Population:
    """Plan the named parameters."""
    subjects = table.labels(frame, subject)[0] if subject else np.arange(len(frame))
    counts = np.bincount(subjects)
    weights = 1 / (counts[subjects] * len(counts))
    plans = {}
    for name in names:
        kind, formula = kinds[name], formulas.get(name)
        if name in given and not isinstance(given[name], Distribution):
            kind, formula = _fixed_kind(name, given[name], len(counts) if subject else 0), None
        if isinstance(given.get(f"{name}_scaled"), float):
            kind, formula = "complete", None
        parameter = _in_data_units(theory, name, names, given)
        design = _design(name, kind, formula, frame, subject, subjects)
        plans[name] = Plan(parameter, subject, kind == "none", design, frame, weights)
    population = Population(theory, plans, frame, subject, correlated)
    if (
        correlated
        and not population.correlations
        and all(isinstance(prior, Distribution) for prior in given.values())
    ):
        raise ValueError("correlated=True needs at least two effects that are partially pooled by subject=.")
    return population


def _in_data_units(theory: Theory, name: str, names: Collection[str], given: Mapping[str, Any]) -> Parameter:
    """Scale a parameter's defaults to the data.

    A unit of utility is money to the power rho. While rho is unknown no prior in that unit suits euros
    and cents alike, so the parameter is measured at the typical stake, unless the user gave it a prior.
    """
    parameter, exponent = theory.parameters[name], theory.exponent(name)
    rho = given.get(exponent, None if exponent in names else 1.0)
    if isinstance(rho, float):
        return in_units(parameter, theory.stake**rho, theory.horizon)
    own_keys = [key for key in given if owner(key, theory.parameters) == name]
    if parameter.money and all(key.startswith(f"{name}_scaled") for key in own_keys):
        return in_units(replace(parameter, name=f"{name}_scaled"), 1.0, theory.horizon)
    return in_units(parameter, theory.stake, theory.horizon)


def _fixed_kind(name: str, value: Any, subjects: int) -> str:
    if np.ndim(value) and len(value) != subjects:
        raise ValueError(
            f"{name} is fixed by one number, or by one for each of the {subjects} subjects; got {len(value)}."
        )
    return "none" if np.ndim(value) else "complete"


def _design(
    name: str,
    kind: str,
    formula: Formula | None,
    frame: pd.DataFrame,
    subject: str | None,
    subjects: np.ndarray,
) -> Design | None:
    if kind == "partial" and subject:
        formula = formula or parse_formula(f"{quote(name)} ~ 1")
        if not any(factor == subject and INTERCEPT in terms for factor, terms in formula.groups):
            formula = parse_formula(
                f"{quote(name)} ~ {split_formula(formula.text)[1]} + (1 | {quote(subject)})"
            )
    if formula is None:
        return None
    design = Design.learn(formula, frame)
    if kind == "none":
        between = subject_level(design, frame, subjects)
        if (
            between
            or not design.has_intercept
            or any(group.name == f"1|{subject}" for group in design.groups)
        ):
            raise ValueError(
                f"With pooling='none' each subject has a level of {name} of their own, which absorbs "
                f"{listing(between) or 'any other level'} in {formula.text!r}. Use pooling='partial', or "
                "pb.ParameterRegression."
            )
    return design


def subject_level(design: Design, frame: pd.DataFrame, subjects: np.ndarray) -> list[str]:
    """Name the covariates that never vary within a subject."""
    matrix = design.matrix(frame)
    constant = (matrix == matrix[np.unique(subjects, return_index=True)[1]][subjects]).all(axis=0)
    return [name for name, same in zip(design.names, constant, strict=True) if same and name != "Intercept"]


def resolve_priors(population: Population, given: Mapping[str, Any]) -> dict[str, Slot]:
    """Put the user's priors in place. A factor's name stands for each of its coefficients."""
    plans = population.plans.values()
    given, defaults = dict(given), [slot for plan in plans for slot in plan.slots(given)]
    defaults += [LKJ] if population.correlations else []
    names = [slot.name for slot in defaults]
    derived = [f"{plan.name}_typical" for plan in plans] + [
        p.name for p in plans if p.design and not p.per_subject
    ]
    if repeated := [name for name, times in Counter([*names, *derived]).items() if times > 1]:
        raise ValueError(f"Two quantities would be named {listing(repeated)}. Rename the column behind one.")
    for plan in plans:
        if plan.name in given and plan.name not in names:
            keys = [slot.name for slot in plan.slots(given)]
            raise ValueError(
                f"{plan.name} is partially pooled or has a formula, so its priors go on {listing(keys)}, "
                f"on the scale of {plan.parameter.support.describe_link(plan.name)}. A number fixes it for "
                "everyone."
            )
        for term, columns in plan.design.terms.items() if plan.design else ():
            if (key := f"{plan.name}_{term}") in given and key not in names and term != "Intercept":
                given = {
                    plan.coefficients[column - plan.per_subject]: given[key] for column in columns
                } | given
                del given[key]
    slots = resolve(defaults, given, [plan.coefficients[0] for plan in plans if plan.has_intercept])
    for slot in slots.values():
        constants = slot.prior.args.values() if isinstance(slot.prior, Distribution) else [slot.prior]
        by_subject = any(plan.per_subject and plan.name == slot.name for plan in plans)
        if any(
            np.ndim(value) and not (by_subject and np.size(value) == len(population.subjects[1]))
            for value in constants
        ):
            raise ValueError(f"The prior of {slot.name} takes single numbers; got {slot.describe()}.")
    return slots
