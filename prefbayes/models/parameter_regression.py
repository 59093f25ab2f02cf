"""Regressions on subjects' parameters, with the uncertainty of those parameters carried along."""

import ast
from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from prefbayes.graphs import draw_forward, evaluate_draws, shared
from prefbayes.inputs import table
from prefbayes.inputs.covariates import Formula, parse_formula
from prefbayes.inputs.expressions import parse_expression, quote
from prefbayes.messages import choose, listing, name_rows, quiet, unknown
from prefbayes.models import planning
from prefbayes.models.base import LIKELIHOOD, Model, remake
from prefbayes.models.decision import DecisionModel
from prefbayes.models.estimates import SubjectEstimates
from prefbayes.models.priors import in_subject_order, read_priors, resolve, with_subject_ids
from prefbayes.models.subject_equations import SubjectEquation
from prefbayes.results.fit import Fit
from prefbayes.results.posterior import Draws
from prefbayes.results.rows import Groups, Response
from prefbayes.sampling.nuts import Effect

type Stage = DecisionModel | SubjectEstimates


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
    """

    inner: Stage
    stage: Stage
    regressions: tuple[SubjectEquation, ...]

    def __init__(
        self,
        formula: str | Sequence[str],
        model: "DecisionModel | Fit",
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
        inner = _first_stage(model.model if isinstance(model, Fit) else model)
        parameters, covariates = _sort_names(formulas, inner)
        subject = inner.factors[0]
        whole = table.select(inner.source, [*inner.table.columns, *covariates])
        used = inner.used.copy()
        used[inner.used] = table.complete_rows(whole[inner.used], covariates, subject)
        people = _one_row_each(whole[used], subject, covariates)
        if isinstance(model, Fit):
            inner = _estimates(model, people, subject, parameters)
            whole, used = table.select(inner.source, inner.source.columns), inner.used

        given = read_priors(in_subject_order(priors, table.labels(people, subject)[1]))
        sizes = {name: inner.size_of(name) for name in parameters}
        regressions = _regressions(
            formulas, people, sizes, robust, {*inner.priors, *inner.reported, *inner.by_subject[0]}
        )
        defaults = [slot for regression in regressions for slot in regression.slots(given)]
        ours, theirs = _route(given, regressions, {slot.name for slot in defaults}, inner)
        if nu is not None:
            ours = {f"{regression.prefix}nu": float(nu) for regression in regressions} | ours
        with quiet():
            stage = inner.replace(data=whole[used], priors=theirs)
        slots = resolve(
            defaults, ours, [*stage.priors, "common", *(f"{r.prefix}Intercept" for r in regressions)]
        )
        added = [
            f"{r.left.text} is a predictor measured with error, so it has a regression of its own."
            for r in regressions[len(formulas) :]
        ]
        super().__init__(
            formula=formula if isinstance(formula, str) else tuple(formula),
            source=inner.source,
            options={"family": family, "nu": nu, "priors": given},
            priors={**slots, **stage.priors},
            table=whole,
            used=used,
            predictors=stage.predictors,
            factors=stage.factors,
            subject=subject,
            outcome=stage.outcome,
            notes=(*added, *stage.notes),
            inner=inner,
            stage=stage,
            regressions=regressions,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        inner = (type(self.inner), self.inner.formula, self.table, dict(self.inner.options))
        return _remake_on, (self.formula, inner, dict(self.options))

    def replace(self, **changes: Any) -> Self:
        """Make a model like this one. ``data`` may be another table, or another model or fit."""
        if not isinstance(data := changes.setdefault("data", self.inner), Model | Fit):
            changes["data"] = self.inner.replace(data=data)
        return super().replace(**changes)

    def carried_priors(self) -> dict[str, Any]:
        """Give the user's priors, with any subjects' values under their ids."""
        return with_subject_ids(self.options["priors"], self.by_subject[1])

    def _build(self) -> pm.Model:
        with pm.Model(coords=self.coords, model=None) as model:
            likelihood, values = self.stage.declare()
            for number, regression in enumerate(self.regressions):
                density = regression.declare(self.priors, values)
                if regression.explains_parameter:
                    pm.Potential(f"regression {number}", density)
                else:
                    likelihood += density
            pm.Potential(LIKELIHOOD, likelihood)
        return model

    def response(self, draws: Draws, frame: pd.DataFrame, groups: Groups) -> Response:
        """Give the distribution of the first stage's answers."""
        return self.stage.response(draws, frame, groups)

    def complete(self, frame: pd.DataFrame) -> np.ndarray:
        """Mark the rows that the first stage can predict."""
        return self.stage.complete(frame)

    def answer_columns(self, sampled: np.ndarray) -> dict[str, Any]:
        """Write sampled answers as the first stage does."""
        return self.stage.answer_columns(sampled)

    def simulate_with_truth(self, seed: int) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
        """Simulate the answers, and any outcome that the parameters predict."""
        data, truth = super().simulate_with_truth(seed)
        codes = table.labels(self.data, self.factors[0])[0]
        values = {name: shared(value) for name, value in truth.items()}
        for number, regression in enumerate(self._outcomes):
            if not isinstance(regression.left.tree, ast.Name):
                raise ValueError(f"{regression.left.text} can't be simulated. Compute it as a column first.")
            (outcomes,) = draw_forward([regression.law(values)], (), seed + number + 1)
            data[regression.left.names[0]] = outcomes[codes]
        return data, truth

    def further_log_likelihood(self, draws: Draws) -> np.ndarray | float:
        """Give the log-likelihood of the outcomes that the parameters predict."""
        values = {name: pt.tensor(shape=(None,) * (drawn.ndim - 1)) for name, drawn in draws.items()}
        densities = [regression.log_density(values) for regression in self._outcomes]
        return sum(evaluate_draws(densities, {values[name]: drawn for name, drawn in draws.items()}), 0.0)

    def equations(self) -> list[tuple[str, str]]:
        """State the first stage, and then the regressions."""
        return [*self.stage.equations(), *((regression.describe(), "") for regression in self.regressions)]

    @property
    def _outcomes(self) -> list[SubjectEquation]:
        return [regression for regression in self.regressions if not regression.explains_parameter]

    @property
    def title(self) -> str:
        """The model's name in a heading."""
        first = self.stage.title if isinstance(self.stage, DecisionModel) else "first-stage estimates"
        return f"ParameterRegression on {first}"

    @property
    def reported(self) -> tuple[str, ...]:
        """The regressions' quantities, then any that the first stage pools."""
        names = [
            name
            for r in self.regressions
            for name in (*r.coefficients, f"{r.prefix}tau", *[f"{r.prefix}nu"] * r.robust)
        ]
        return (
            *(name for name in names if name not in self.priors or not self.priors[name].is_fixed),
            *self.stage.reported,
        )

    @property
    def preferences(self) -> Any:
        """The first stage's curves and equivalents."""
        return self.stage.preferences  # type: ignore[union-attr]

    @property
    def by_subject(self) -> tuple[tuple[str, ...], pd.Index]:
        """The parameters that vary by subject, and the ids."""
        return self.stage.by_subject

    @property
    def coords(self) -> Mapping[str, pd.Index]:
        """The labels along each dimension of the posterior."""
        return self.stage.coords

    @property
    def effects(self) -> Sequence[Effect]:
        """The free variables with one entry per subject or group."""
        return self.stage.effects

    @property
    def citations(self) -> tuple[str, ...]:
        """The sources of the first stage."""
        return self.stage.citations


def _remake_on(formula: Any, inner: tuple[Any, ...], options: Mapping[str, Any]) -> Model:
    return remake(ParameterRegression, formula, remake(*inner), options)


def _first_stage(model: object) -> Stage:
    if not isinstance(model, DecisionModel | SubjectEstimates) or not model.subject:
        raise ValueError(
            "ParameterRegression takes a decision model with subject= and pooling='none', or its fit."
        )
    return model


def _sort_names(formulas: Sequence[Formula], inner: Stage) -> tuple[list[str], list[str]]:
    """Divide the formulas' names into parameters and columns."""
    every = inner.theory.parameters if isinstance(inner, DecisionModel) else inner.unpooled
    names: dict[str, None] = {}
    for formula in formulas:
        left = parse_expression(formula.response)
        used = [*left.names, *formula.columns]
        for name in set(used) - set(every) - set(map(str, inner.source.columns)):
            raise unknown("parameter or column", name, [*inner.unpooled, *inner.source.columns])
        if pooled := [name for name in used if name in every and name not in inner.unpooled]:
            raise ValueError(
                f"{listing(pooled)} has no unpooled value for each subject. Give the model pooling='none' "
                f"for it; or, to keep partial pooling, give it formulas=['{pooled[0]} ~ ...']."
            )
        if not set(used) & set(every):
            raise ValueError(f"{formula.text!r} names none of the parameters {listing(inner.unpooled)}.")
        if (
            formula.groups
            or (set(left.names) & set(every) and not isinstance(left.tree, ast.Name))
            or set(left.names) & set(formula.columns)
        ):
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


def _estimates(fit: Fit, people: pd.DataFrame, subject: str, parameters: list[str]) -> SubjectEstimates:
    if fit.settings.prior_only:
        raise ValueError("This fit ignored the answers, so it has no estimates to regress.")
    known = fit.subjects()
    own = known.iloc[table.positions(people, subject, known.index)]
    columns = {
        f"{name}_{part}": own[name + suffix].to_numpy()
        for name in parameters
        for part, suffix in (("mean", ""), ("sd", "_sd"))
    }
    return SubjectEstimates(
        " + ".join(parameters), people.assign(**columns).set_axis(own.index.rename(None)), subject=subject
    )


def _regressions(
    formulas: Sequence[Formula],
    people: pd.DataFrame,
    sizes: Mapping[str, tuple[float, float]],
    robust: bool,
    taken: Collection[str],
) -> tuple[SubjectEquation, ...]:
    def make(formula: Formula, prefixed: bool) -> SubjectEquation:
        left = parse_expression(formula.response)
        regression = SubjectEquation(
            formula, left, f"{left.text.strip('`')}_" if prefixed else "", people, sizes, robust
        )
        _ = regression.parts  # refuses what isn't linear
        names = [
            *regression.coefficients,
            *(f"{regression.prefix}{name}" for name in ("tau", "nu")[: 1 + robust]),
        ]
        if not (
            clash := {name for name in names if name in taken or names.count(name) > 1 or name == "subject"}
        ):
            return regression
        if prefixed:
            raise ValueError(f"Two quantities would be named {listing(clash)}. Rename the column behind one.")
        return make(formula, True)

    regressions = [make(formula, len(formulas) > 1) for formula in formulas]
    lefts = [regression.left.text for regression in regressions]
    if len(set(lefts)) < len(lefts):
        raise ValueError("Two formulas have the same left side. Join their terms in one.")
    for name in (name for name in sizes if name not in lefts):
        others = [
            column
            for formula in formulas
            if name in formula.columns
            for column in formula.columns
            if column not in sizes
        ]
        regressions.append(
            make(parse_formula(f"{quote(name)} ~ {' + '.join(map(quote, dict.fromkeys(others))) or 1}"), True)
        )
    try:
        TopologicalSorter({each.left.text: each.parameters for each in regressions}).prepare()
    except CycleError as error:
        raise ValueError(
            f"{listing(error.args[1][1:])} explain each other in a circle, which is no joint distribution. "
            "Let the regression run one way."
        ) from None
    return tuple(regressions)


def _route(
    given: Mapping[str, Any], regressions: Sequence[SubjectEquation], names: Collection[str], inner: Stage
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Divide priors between the regressions and the first stage. ``common`` and a term's name fan out."""
    stands_for: dict[str, list[str]] = {"common": []}
    for regression in regressions:
        for term, columns in regression.design.terms.items():
            if term != "Intercept":
                stands_for[regression.prefix + term] = [regression.coefficients[column] for column in columns]
                stands_for["common"] += stands_for[regression.prefix + term]
    ours = {name: given[key] for key, members in stands_for.items() if key in given for name in members}
    parameters = inner.theory.parameters if isinstance(inner, DecisionModel) else inner.unpooled
    rest = {key: prior for key, prior in given.items() if key in names or key not in stands_for}
    theirs = {
        key: prior
        for key, prior in rest.items()
        if key not in names and (key in inner.priors or planning.owner(key, parameters))
    }
    return ours | {key: prior for key, prior in rest.items() if key not in theirs}, theirs
