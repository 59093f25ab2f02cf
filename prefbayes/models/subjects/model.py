"""Regressions on subjects' parameters, with the uncertainty of those parameters carried along."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, Self

import numpy as np
import pandas as pd

from prefbayes.core.definition import Definition, Panel, definition_of
from prefbayes.inputs import table
from prefbayes.inputs.covariates import Formula, parse_formula
from prefbayes.inputs.expressions import parse_expression, quote
from prefbayes.messages import choose, listing, name_rows, quiet, unknown
from prefbayes.models.base import Model, recipe_of
from prefbayes.models.decision.model import DecisionModel
from prefbayes.models.subjects.estimates import SubjectEstimates
from prefbayes.models.subjects.regressions import SubjectRegression
from prefbayes.parameters.priors import read_priors
from prefbayes.parameters.quantities import COMMON
from prefbayes.results.fit import Fit


class ParameterRegression(Model):
    """A regression across subjects, on or with their unpooled parameters.

    The regression is on the natural scale, and acts on top of each subject's own prior.

    Parameters
    ----------
    formula : str or list of str
        ``"gamma ~ female"`` explains a parameter, and ``"income ~ gamma + female"`` explains a column by
        one. A parameter that is only a predictor also gets a regression of its own on the other
        covariates, without which its measurement error would bias its slope.
    model : DecisionModel or Fit
        A model with ``pooling="none"`` for those parameters gives one joint posterior. Its finished fit
        gives a second stage that uses each subject's posterior mean and sd. Covariates come from the
        table that the model was given, and must be constant within each subject.
    family : {"gaussian", "t"}
    nu : float, optional
        Fixes the degrees of freedom of ``"t"``, which are otherwise estimated.
    priors : dict, optional
        For ``Intercept``, each slope or all (``common``), ``tau``, ``nu``, and any of the model's own.
        With several formulas, or where a name is taken, names start with the left side: ``gamma_tau``.

    Examples
    --------
    >>> data = pb.load_data("certainty_equivalents")
    >>> each = pb.DualEU("ce ~ lottery(high, p, low)", data, subject="id", pooling="none")
    >>> pb.ParameterRegression("gamma ~ female", each).fit(seed=1).summary().index.tolist()
    ['Intercept', 'female', 'tau']
    """

    def __init__(
        self,
        formula: str | Sequence[str],
        model: DecisionModel | Fit[Any],
        *,
        family: str = "gaussian",
        nu: float | None = None,
        priors: Mapping[str, Any] | None = None,
    ) -> None:
        robust = choose("family", family, {"gaussian": False, "normal": False, "t": True})
        if nu is not None and not (robust and nu > 0):
            raise ValueError("nu= is a positive number of degrees of freedom, for family='t'.")
        formulas = [parse_formula(text) for text in ([formula] if isinstance(formula, str) else formula)]
        if not formulas:
            raise ValueError("ParameterRegression needs at least one formula.")
        first = model.model if isinstance(model, Fit) else model
        if not isinstance(first, DecisionModel | SubjectEstimates) or not (subject := first.subject):
            raise ValueError(
                "ParameterRegression takes a decision model with subject= and pooling='none', or its fit."
            )
        inner, given = definition_of(first), read_priors(priors)
        names, covariates = _sort_names(formulas, inner)
        whole, used = table.select(inner.recipe.source, [*inner.table, *covariates]), inner.used.copy()
        used[inner.used] = table.complete_rows(whole[inner.used], covariates, subject)
        people = _one_row_each(whole[used], subject, covariates)
        if isinstance(model, Fit):
            inner = definition_of(_estimates(model, people, subject, names))
            whole, used = table.select(inner.recipe.source, inner.recipe.source.columns), inner.used

        regressions = _regressions(formulas, people, names, inner, given=given, robust=robust)
        theirs = {key: prior for key, prior in given.items() if key in inner.parameters.keys}
        stage = inner.replace(data=whole[used], priors=theirs)
        degrees = {each.errors[1].name: float(nu) for each in regressions} if nu is not None else {}
        members = (*(member for each in regressions for member in each.members), *stage.parameters.members)
        priors = {**degrees, **given, **stage.parameters.given}
        parameters = replace(stage.parameters, members=members, given=priors)
        stated = {key: parameters.stated[key] for key in given}
        note = "{} is a predictor measured with error, so it has a regression of its own."
        added = [note.format(each.explains) for each in regressions[len(formulas) :]]
        explained = [Panel("subjects", {"names": r.explains}) for r in regressions if r.explains_parameter]
        # All that the first stage can do, it does here too: it only gains parameters and their regressions.
        written = formula if isinstance(formula, str) else tuple(formula)
        definition = replace(
            stage,
            recipe=recipe_of(self, written, inner.recipe, family=family, nu=nu, priors=stated),
            title=f"ParameterRegression on {stage.title}",
            table=whole,
            used=used,
            parameters=parameters,
            notes=(*added, *stage.notes),
            overview=[Panel("slopes"), *explained],
            across_subjects=regressions,
        )
        super().__init__(definition)

    def replace(self, **changes: Any) -> Self:
        """Make a model like this one, with some arguments changed.

        Parameters
        ----------
        **changes
            As in `Model.replace`. ``data`` may be another table, or another model or fit.

        Examples
        --------
        >>> each = pb.DualEU("ce ~ lottery(high, p, low)", data, subject="id", pooling="none")
        >>> robust = pb.ParameterRegression("gamma ~ female", each).replace(family="t", nu=3)
        """
        first = changes.pop("data", None)
        recipe = self._definition.changed(changes)
        if first is not None and not isinstance(first, Model | Fit):
            first = recipe.data.with_table(first).make()
        return (recipe if first is None else replace(recipe, data=first)).make()


def _sort_names(formulas: Sequence[Formula], inner: Definition) -> tuple[list[str], list[str]]:
    """Divide the formulas' names into parameters and columns."""
    parameters, columns = inner.parameters, inner.recipe.source.columns
    every, unpooled = [each.name for each in (*parameters.members, *parameters.left_out)], parameters.unpooled
    names: dict[str, None] = {}
    for formula in formulas:
        left = parse_expression(formula.response)
        used = [*left.names, *formula.columns]
        for name in set(used) - set(every) - set(map(str, columns)):
            raise unknown("parameter or column", name, [*unpooled, *columns])
        if pooled := [name for name in used if name in every and name not in unpooled]:
            raise ValueError(
                f"{listing(pooled)} has no unpooled value for each subject. Give the model pooling='none' "
                f"for it; or, to keep partial pooling, give it formulas=['{pooled[0]} ~ ...']."
            )
        if not set(used) & set(every):
            raise ValueError(f"{formula.text!r} names none of the parameters {listing(unpooled)}.")
        # A formula's only parameter can't be the column of that name, but any of several could.
        if len(named := set(used) & set(every)) > 1 and (both := sorted(named & set(columns))):
            raise ValueError(f"{listing(both)} is both a parameter and a column. Rename the column.")
        is_transformed = set(left.names) & set(every) and not isinstance(left.tree, ast.Name)
        if formula.groups or is_transformed or set(left.names) & set(formula.columns):
            raise ValueError(
                f"Can't fit {formula.text!r}: a parameter on the left stands there alone and untransformed, "
                "and there are no group terms."
            )
        names |= dict.fromkeys(used)
    return [name for name in names if name in every], [name for name in names if name not in every]


def _one_row_each(frame: pd.DataFrame, subject: str, covariates: list[str]) -> pd.DataFrame:
    """Give each subject's covariates, in the order of the ids."""
    codes, ids = table.labels(frame, subject)
    first = np.unique(codes, return_index=True)[1]
    for column in covariates:
        with quiet():
            values = table.labels(frame, column)[0]
        if (varies := values != values[first][codes]).any():
            raise ValueError(
                f"{column!r} varies within subjects {listing(ids[np.unique(codes[varies])])} "
                f"({name_rows(frame.index[varies])}), but here a subject has one value of each parameter. "
                "For a covariate that varies within subjects, use the model's formulas=."
            )
    return frame[list(dict.fromkeys([subject, *covariates]))].iloc[first]


def _estimates(fit: Fit[Any], people: pd.DataFrame, subject: str, parameters: list[str]) -> SubjectEstimates:
    if fit.settings.prior_only:
        raise ValueError("This fit ignored the answers, so it has no estimates to regress.")
    known = fit.subjects()
    own = known.iloc[table.positions(people, subject, known.index)]
    columns = {f"{n}_mean": own[n] for n in parameters} | {f"{n}_sd": own[f"{n}_sd"] for n in parameters}
    frame = people.set_axis(own.index).assign(**columns).rename_axis(None)
    return SubjectEstimates(" + ".join(parameters), frame, subject=subject)


def _regressions(
    formulas: list[Formula], people: pd.DataFrame, names: list[str], inner: Definition, **how: Any
) -> tuple[SubjectRegression, ...]:
    sizes = {name: inner.parameters.traits[name].size for name in names}
    taken = {"subject", COMMON, *inner.parameters.keys, *inner.parameters.summary_order}

    def make(formula: Formula, prefixed: bool) -> SubjectRegression:
        regression = SubjectRegression.of(formula, people, sizes, prefixed, **how)
        own = [quantity.name for member in regression.members for quantity in member.spellings()]
        return regression if prefixed or len(set(own) - taken) == len(own) else make(formula, True)

    regressions = [make(formula, len(formulas) > 1) for formula in formulas]
    lefts = [regression.left.text for regression in regressions]
    if len(set(lefts)) < len(lefts):
        raise ValueError("Two formulas have the same left side. Join their terms in one.")
    for name in (name for name in names if name not in lefts):
        others = dict.fromkeys(c for f in formulas if name in f.columns for c in f.columns if c not in names)
        right = " + ".join(map(quote, others)) or "1"
        regressions.append(make(parse_formula(f"{quote(name)} ~ {right}"), True))
    try:
        TopologicalSorter({each.left.text: each.predictor.parts for each in regressions}).prepare()
    except CycleError as error:
        raise ValueError(
            f"{listing(error.args[1][1:])} explain each other in a circle, which is no joint distribution. "
            "Let the regression run one way."
        ) from None
    return tuple(regressions)
