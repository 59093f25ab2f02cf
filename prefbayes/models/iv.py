"""Instrumental variables: an outcome and its first stages, with jointly normal residuals."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from prefbayes.display.text import number
from prefbayes.graphs import shared
from prefbayes.inputs import table
from prefbayes.inputs.covariates import Formula, parse_formula
from prefbayes.inputs.expressions import Expression
from prefbayes.inputs.responses import LeftSide
from prefbayes.inputs.terms import term_name
from prefbayes.messages import count, listing, warn
from prefbayes.models import linear_model, normal_errors
from prefbayes.models.base import LIKELIHOOD
from prefbayes.models.linear import Equation, Scaling, predict, residuals
from prefbayes.models.priors import Slot, declare, distribution, read_priors
from prefbayes.models.two_stage import TwoStage
from prefbayes.results import rows
from prefbayes.results.fit import Fit
from prefbayes.results.posterior import Draws
from prefbayes.results.prediction import KNOWN
from prefbayes.theory.supports import POSITIVE, Support

WEAK_F = 10


class IV(linear_model.LinearModel):
    """A linear outcome equation whose endogenous regressors have linear first stages.

    The residuals of all equations are jointly normal, and their correlation is what corrects for
    endogeneity. Each quantity's name starts with its equation's response, as in ``sales_price``. The
    log-likelihood is joint, of the outcome and the endogenous regressors together. A prediction is
    structural: the outcome if the regressors were set to the values in the row.

    Parameters
    ----------
    formula : str
        The outcome equation, such as ``"sales ~ price + (1 | state)"``.
    data : DataFrame
    first_stage : str or list of str
        A formula for each endogenous regressor, such as ``"price ~ tax + (1 | state)"``. Its response
        is a term of the outcome equation. It should repeat that equation's other terms.
    correlated : bool
        False gives separate regressions, which are not an IV estimate.
    priors : dict, optional
        As for `Regression`, with the prefixes, and ``correlation``.
    subject : str, optional
        As for `Regression`.
    """

    lefts: tuple[LeftSide, ...]
    endogenous: tuple[str, ...]
    two_stage: TwoStage

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        first_stage: str | Sequence[str],
        correlated: bool = True,
        priors: Mapping[str, Any] | None = None,
        subject: str | None = None,
    ) -> None:
        given: linear_model.Given = read_priors(priors)
        stages = list(first_stage) if isinstance(first_stage, list | tuple) else [first_stage]
        options = {"first_stage": first_stage if isinstance(first_stage, str) else stages}
        formulas = [parse_formula(str(text)) for text in (formula, *stages)]
        lefts = tuple(LeftSide.parse(parsed.response, parsed.columns) for parsed in formulas)
        terms = _endogenous_terms(formulas, lefts)

        predictors = tuple(dict.fromkeys(column for parsed in formulas for column in parsed.columns))
        factors = tuple(dict.fromkeys(factor for parsed in formulas for factor, _ in parsed.groups))
        named_subject = subject or next(iter(factors), None)
        whole = table.select(data, [*lefts[0].columns, *predictors, *([subject] if subject else [])])
        used = table.complete_rows(whole, whole.columns, named_subject)
        frame = whole[used]
        answers = np.column_stack([left.read(frame) for left in lefts])
        equations = tuple(
            linear_model.make_equation(parsed, frame, given, f"{left.label}_", ["sigma"])
            for parsed, left in zip(formulas, lefts, strict=True)
        )
        given = linear_model.read_by_level(equations, priors)
        defaults = [
            slot for equation, y in zip(equations, answers.T, strict=True) for slot in _defaults(equation, y)
        ]
        names = _correlation_names(lefts).values() if correlated else ()
        defaults += [Slot(name, distribution("Uniform", lower=-1, upper=1), Support(-1, 1)) for name in names]
        slots = linear_model.resolve_priors(equations, defaults, given)

        columns = [equations[0].design.terms[term] for term in terms]
        two_stage = _identified(equations, answers, columns)
        cautions = _cautions(formulas, terms, two_stage)
        for caution in cautions:
            warn(caution)
        slopes = {slope.columns: slope.name for slope in equations[0].slopes}
        covariates = {name for f in formulas for part in f.predictors for name in part.expression.names}
        super().__init__(
            formula=formula,
            source=data,
            options=options | {"correlated": correlated, "priors": given, "subject": subject},
            priors=slots,
            table=whole,
            used=used,
            predictors=predictors,
            factors=tuple(factor for factor in factors if factor not in covariates),
            subject=named_subject,
            outcome=_outcome(lefts, frame, answers),
            notes=(*cautions, *_notes(equations, lefts, correlated)),
            linear=equations,
            lefts=lefts,
            endogenous=tuple(slopes[column] for column in columns),
            two_stage=two_stage,
        )

    @property
    def title(self) -> str:
        """The model's name in a heading."""
        return "IV" if self.options["correlated"] else "Separate regressions, not IV"

    def equations(self) -> list[tuple[str, str]]:
        """State each equation, and the law of the residuals."""
        lines = [
            (f"{left.label} = {equation.describe()} + e[{left.label}]", rf"y_{i} = x_{i}^\top \beta_{i}"
             + (rf" + z_{i}^\top u_{i}" if equation.design.groups else "") + rf" + e_{i}")
            for i, (left, equation) in enumerate(zip(self.lefts, self.linear, strict=True))
        ]  # fmt: skip
        law = "correlated" if self.options["correlated"] else "independent"
        errors = (f"e ~ Normal, {law} across equations", r"e \sim \mathrm{Normal}(0, \Sigma)")
        return [*lines, errors, *linear_model.group_equations(self.linear)]

    def estimates(self, fit: Fit | None = None) -> pd.DataFrame:
        """Tabulate the classical estimates of each endogenous regressor's effect.

        Parameters
        ----------
        fit : Fit, optional
            A fit of this model, whose ``mean`` and ``sd`` then come first.

        Returns
        -------
        pandas.DataFrame
            ``ols`` and ``2sls`` with their standard errors, ``first_stage_f`` and ``partial_r2``. The
            outcome's group terms enter as fixed effects, unless those would absorb the instruments.
        """
        classical = self.two_stage.estimates().join(self.two_stage.strength()).set_axis(list(self.endogenous))
        if fit is None:
            return classical
        drawn = pd.DataFrame({name: fit.draws[name] for name in self.endogenous})
        return pd.DataFrame({"mean": drawn.mean(), "sd": drawn.std()}).join(classical)

    def findings(self, fit: Fit) -> list[str]:
        """Set OLS, 2SLS and the first stages' strength beside the posterior."""
        heading = "Beside OLS and 2SLS, with homoskedastic standard errors"
        if self.two_stage.absorbed:
            heading += f" and fixed effects for {listing(self.two_stage.absorbed)}"
        elif self.linear[0].design.groups:
            heading += ", ignoring the groups"
        return [f"{heading}:\n{self.estimates(fit).to_string(float_format=number)}"]

    def response(self, draws: Draws, frame: pd.DataFrame, groups: rows.Groups) -> "JointAnswers":
        """Give the distribution of the responses in complete rows, under each draw."""
        etas = predict(self.linear, draws, frame, groups)
        means = {left.label: eta for left, eta in zip(self.lefts, etas, strict=True)}
        sds = [linear_model.column_of(draws, self.priors, f"{each.prefix}sigma") for each in self.linear]
        correlations = {pair: draws[name][:, None] for pair, name in self._correlations.items()}
        return JointAnswers(means, normal_errors.cholesky(sds, correlations))

    def answer_columns(self, sampled: np.ndarray) -> dict[str, Any]:
        """Write sampled outcomes into the user's column."""
        return {self.lefts[0].column: self.lefts[0].write(self.data, sampled)}

    def simulate_with_truth(self, seed: int) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
        """Simulate the endogenous regressors and then the outcome, with correlated residuals."""
        simulated, truth = super().simulate_with_truth(seed)
        draw = {name: np.asarray(value)[None] for name, value in truth.items()}
        triangle = self.response(draw, self.data, KNOWN).triangle
        errors = normal_errors.sample(triangle, (1, len(self.data)), np.random.default_rng([seed, 2]))
        frame = self.data
        for left, equation, error in reversed(list(zip(self.lefts, self.linear, errors, strict=True))):
            answers = (predict([equation], draw, frame, KNOWN)[0] + error)[0]
            frame = frame.assign(**{left.column: left.write(frame, answers)})
        return simulated.assign(**{left.column: frame[left.column].to_numpy() for left in self.lefts}), truth

    @property
    def _correlations(self) -> dict[tuple[int, int], str]:
        return _correlation_names(self.lefts) if self.options["correlated"] else {}

    def _build(self) -> pm.Model:
        responses = list(self.outcome.answers.T)
        with pm.Model(model=None) as model:
            unknowns, sds = [], []
            for equation, y in zip(self.linear, responses, strict=True):
                unknowns.append(equation.declare(self.priors, y))
                _, spread = equation.rough_fit(self.priors, y)
                sds.append(linear_model.declare_sigma(self.priors, f"{equation.prefix}sigma", spread))
            correlations = {pair: declare(self.priors[name]) for pair, name in self._correlations.items()}
            triangle, size = normal_errors.cholesky(sds, correlations), shared(float(len(self.data)))
            pm.Potential(
                LIKELIHOOD, normal_errors.log_likelihood(residuals(unknowns, responses), triangle, size)
            )
        return model


@dataclass(frozen=True, eq=False)
class JointAnswers:
    """The distribution of the outcome and the endogenous regressors: an IV's `rows.Response`."""

    means: Mapping[str, np.ndarray]
    triangle: normal_errors.Triangle

    def mean(self) -> np.ndarray:
        """Give the structural mean of the outcome."""
        return next(iter(self.means.values()))

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """Draw outcomes as if the regressors had been set."""
        return self.mean() + normal_errors.sample(self.triangle[:1], self.mean().shape, rng)[0]

    def values(self) -> Mapping[str, np.ndarray]:
        """Give each equation's mean."""
        return self.means

    def log_likelihood(self, answers: np.ndarray) -> np.ndarray:
        """Give each row's joint log density."""
        errors = [y - mean for y, mean in zip(answers.T, self.means.values(), strict=True)]
        return normal_errors.pointwise_log_likelihood(errors, self.triangle)


def _endogenous_terms(formulas: Sequence[Formula], lefts: Sequence[LeftSide]) -> list[str]:
    """Find each first stage's response among the outcome's terms, and check that it stands nowhere else."""
    outcome, *stages = formulas
    if not stages:
        raise ValueError("first_stage= needs a formula for each endogenous regressor, as in 'price ~ tax'.")
    if any(left.level is not None or left.trials for left in lefts):
        raise ValueError("The responses of an IV are numbers. Make a choice a column of 0 and 1.")
    if len({left.column for left in lefts}) < len(lefts):
        raise ValueError("Each equation of an IV needs a response column of its own.")
    for stage in stages:
        if inside := [left.column for left in lefts if left.column in stage.columns]:
            raise ValueError(
                f"{listing(inside)} is endogenous, so it can't be a predictor in {stage.text!r}."
            )
    names, varying = [], [term for _, terms in outcome.groups for term in terms]
    for left in lefts[1:]:
        uses = [
            t for t in (*outcome.terms, *varying) if any(left.column in part.expression.names for part in t)
        ]
        match uses:
            case [(part,) as term] if (
                term in outcome.terms and not part.call and _bare(part.expression) == _bare(left.expression)
            ):
                names.append(term_name(term))
            case _:
                raise ValueError(
                    f"{left.label} has a first stage, so it must be one term of {outcome.text!r}, "
                    "written the same way, and in no other. Give a square or an interaction a column and a "
                    "first stage of its own."
                )
    return names


def _bare(expression: Expression) -> Expression:
    match expression.tree:
        case ast.Call(ast.Name("I"), [inner]):
            return Expression.of(inner)
    return expression


def _defaults(equation: Equation, y: np.ndarray) -> list[Slot]:
    """Scale the priors of intercepts and sds to the response's median and MAD, as brms does."""
    median = float(np.median(y))
    mad = 1.4826 * float(np.median(np.abs(y - median))) or float(y.std())
    scale = max(2.5, round(mad, 1))
    intercept = distribution("StudentT", nu=3, mu=round(median, 1), sigma=scale)
    slots = equation.default_slots(Scaling(intercept, median, float(y.std()) or 1.0, sd_scale=scale, sd_nu=3))
    return [
        *slots,
        Slot(f"{equation.prefix}sigma", distribution("HalfStudentT", nu=3, sigma=scale), POSITIVE),
    ]


def _correlation_names(lefts: Sequence[LeftSide]) -> dict[tuple[int, int], str]:
    """Name the residual correlations. Those between first stages are partial, given earlier equations."""
    if len(lefts) == 2:
        return {(0, 1): "correlation"}
    return {
        (i, j): f"{'partial_' if i else ''}correlation_{lefts[i].label}_{lefts[j].label}"
        for i, j in combinations(range(len(lefts)), 2)
    }


def _outcome(lefts: Sequence[LeftSide], frame: pd.DataFrame, answers: np.ndarray) -> rows.Outcome:
    jacobians = [left.log_jacobian(frame) for left in lefts]
    columns = tuple(
        left.label if j is None else left.column for left, j in zip(lefts, jacobians, strict=True)
    )
    total = sum(jacobian for jacobian in jacobians if jacobian is not None)
    return rows.Outcome(lefts[0].label, columns, answers, True, total, "joint")


def _identified(
    equations: Sequence[Equation], answers: np.ndarray, columns: Sequence[tuple[int, ...]]
) -> TwoStage:
    if any(equations[0].design.labels[column[0]] for column in columns):
        raise ValueError("An endogenous regressor must be a number, not a categorical.")
    for absorb in (True, False):
        two_stage = TwoStage.of(equations, answers, [column for (column,) in columns], absorb)
        if two_stage.is_identified and all(
            _has_instrument(stage, equations[0], columns) for stage in equations[1:]
        ):
            return two_stage
    raise ValueError(
        f"Too few excluded instruments: {two_stage.instruments.shape[1]} for "
        f"{count(len(columns), 'endogenous regressor')}, in {count(len(answers), 'row')}. Each first stage "
        "needs a term of its own that the outcome equation's terms don't already span, and rows to spare."
    )


def _has_instrument(stage: Equation, outcome: Equation, columns: Sequence[tuple[int, ...]]) -> bool:
    no_answers = np.zeros((len(outcome.frame), 1))
    alone = TwoStage.of([outcome, stage], no_answers, [column for (column,) in columns], absorb=False)
    return alone.instruments.shape[1] > 0


def _cautions(formulas: Sequence[Formula], endogenous: Sequence[str], two_stage: TwoStage) -> list[str]:
    outcome, *stages = formulas
    cautions = [
        f"Weak instrument: the first-stage F of {term} is {statistic:.1f}, below {WEAK_F}. Its effect then "
        "rests on the priors, and leans towards OLS."
        for term, statistic in zip(endogenous, two_stage.strength()["first_stage_f"], strict=True)
        if not statistic >= WEAK_F
    ]
    for stage in stages:
        present = set(map(frozenset, stage.terms))
        missing = [term_name(term) for term in outcome.terms if frozenset(term) not in present]
        missing += [f"(... | {factor})" for factor, _ in outcome.groups if factor not in stage.columns]
        if missing := [name for name in missing if name not in endogenous]:
            cautions.append(
                f"{stage.text!r} leaves out {listing(missing)}, which the outcome equation has. "
                "The estimate is biased unless that has no bearing on the first stage; 2SLS includes it."
            )
    return cautions


def _notes(equations: Sequence[Equation], lefts: Sequence[LeftSide], correlated: bool) -> list[str]:
    notes = [note for equation in equations for note in linear_model.renaming_notes(equation)]
    if not correlated:
        notes.append(
            "With correlated=False these are separate regressions: nothing corrects for endogeneity."
        )
    labels = " and ".join(left.label for left in lefts)
    return [*notes, f"The log-likelihood is joint, of {labels}, so it compares only with other such models."]
