"""Regressions from a formula."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm

from prefbayes.graphs import Tensor, shared
from prefbayes.inputs import table
from prefbayes.inputs.covariates import parse_formula
from prefbayes.inputs.distinct import distinct_rows
from prefbayes.inputs.expressions import quote
from prefbayes.inputs.responses import LeftSide
from prefbayes.messages import listing, quiet, warn
from prefbayes.models import conjugate as classic
from prefbayes.models import families, linear_model, marginal
from prefbayes.models.base import LIKELIHOOD
from prefbayes.models.linear import PRIOR_WIDTH, Equation, Scaling, Unknowns, declare_near, predict, residuals
from prefbayes.models.normal_errors import log_likelihood
from prefbayes.models.priors import Distribution, Slot, distribution, read_priors
from prefbayes.models.separation import separating_columns
from prefbayes.results import rows
from prefbayes.results.fit import Fit
from prefbayes.results.posterior import Draws
from prefbayes.sampling.settings import Sample, Settings

_FAMILIES: dict[str, type[families.Family]] = {
    "gaussian": families.Gaussian,
    "t": families.StudentT,
    "logit": families.Logit,
    "probit": families.Probit,
}


class Regression(linear_model.LinearModel):
    """A regression, written and named as in Bambi.

    Parameters
    ----------
    formula : str
        Such as ``"log(wage) ~ educ * male + (1 | firm)"``. The response may be arithmetic on columns,
        ``y[level]`` for a choice, or ``prop(successes, trials)`` for a binomial.
    data : DataFrame
    family : str
        ``"gaussian"``, ``"t"``, ``"logit"``, ``"probit"``, ``"tobit"``, or another of Bambi's whose
        answer is one number, such as ``"poisson"``.
    priors : dict, optional
        A `Prior` or a fixed value, by term or parameter. ``common`` stands for every slope.
        ``Intercept`` is the value at zero and ``Intercept_centered`` that at the predictors' means.
        ``sigma2`` puts the prior on the variance.
    lower, upper : float, optional
        A tobit's limits, on the scale of the response as the formula writes it.
    link : str, optional
        For Bambi's other families, a link other than Bambi's default.
    subject : str, optional
        The column that names subjects, for `Fit.subjects` and for comparison by subject. By default
        the first grouping factor.
    conjugate : bool
        Choose default priors that Gibbs sampling can use. ``fit(method="gibbs")`` sets it.

    Examples
    --------
    >>> model = pb.Regression("pension ~ educ + male", pb.load_data("fringe"), family="tobit", lower=0)
    >>> model.fit(method="gibbs", seed=1).marginal_effects()  # doctest: +SKIP
    """

    family: families.Family
    left: LeftSide
    separating: tuple[str, ...]

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        family: str = "gaussian",
        priors: Mapping[str, Any] | None = None,
        lower: float | None = None,
        upper: float | None = None,
        link: str | None = None,
        subject: str | None = None,
        conjugate: bool = False,
    ) -> None:
        given: linear_model.Given = read_priors(priors)
        parsed = parse_formula(formula)
        options = {"family": family, "priors": given, "lower": lower, "upper": upper, "link": link}
        options |= {"subject": subject, "conjugate": conjugate}
        chosen, left = _family(family, link, lower, upper), LeftSide.parse(parsed.response, parsed.columns)
        if chosen.has_trials != (left.trials is not None):
            raise ValueError(
                "The binomial families, and no others, take the response prop(successes, trials)."
            )

        factors = tuple(factor for factor, _ in parsed.groups)
        subject = subject or next(iter(factors), None)
        whole = table.select(data, [*left.columns, *parsed.columns, *([subject] if subject else [])])
        unanswered = [left.column] if whole[left.column].isna().all() else []
        used = table.complete_rows(whole, [name for name in whole if name not in unanswered], subject)
        frame = whole[used]
        y = left.read(frame, binary=chosen.kind == "binary")
        if not unanswered:
            chosen.check(y, left.count_trials(frame), left.label, frame.index)

        equation = linear_model.make_equation(parsed, frame, given, "", [s.name for s in chosen.slots(1.0)])
        options["priors"] = given = linear_model.read_by_level([equation], priors)
        defaults = _default_slots(equation, chosen, y, conjugate and not given.keys() & {"sigma", "sigma2"})
        slots = linear_model.resolve_priors([equation], defaults, given)
        separating = () if unanswered else _separating(equation, chosen, y, slots)
        cautions = [] if unanswered else _cautions(chosen, y, left.label, separating)
        if subject and subject not in parsed.columns and frame[subject].duplicated().any():
            cautions.append(
                "subject= only names the subjects here, so each one's rows count as independent evidence "
                f"and intervals may be too narrow. Add (1 | {quote(subject)}) to the formula."
            )
        for caution in cautions:
            warn(caution)
        super().__init__(
            formula=formula,
            source=data,
            options=options,
            priors=slots,
            table=whole,
            used=used,
            predictors=tuple(dict.fromkeys([*parsed.columns, *(left.trials.names if left.trials else ())])),
            factors=tuple(f for f in factors if all(f not in p.expression.names for p in parsed.predictors)),
            subject=subject,
            outcome=_outcome(chosen, left, frame, y),
            notes=(*cautions, *linear_model.renaming_notes(equation)),
            linear=(equation,),
            family=chosen,
            left=left,
            separating=separating,
            methods=chosen.methods if not factors else ("nuts",),
        )

    @property
    def title(self) -> str:
        """The model's name in a heading."""
        return f"Regression ({self.family.name})"

    @cached_property
    def bambi(self) -> Any:
        """The same model, priors and rows as a built ``bambi.Model``."""
        from prefbayes.models.bambi_model import to_bambi

        return to_bambi(self)

    def equations(self) -> list[tuple[str, str]]:
        """State the likelihood and the linear predictor."""
        (equation,) = self.linear
        latex = r"\eta = x^\top \beta" + (r" + z^\top u" if equation.design.groups else "")
        lines = [*self.family.equations(self.left.label), (f"eta = {equation.describe()}", latex)]
        return lines + linear_model.group_equations(self.linear)

    def response(self, draws: Draws, frame: pd.DataFrame, groups: rows.Groups) -> families.Answers:
        """Give the distribution of the answers to complete rows, under each draw."""
        further = {name: linear_model.column_of(draws, self.priors, name) for name in self.further}
        (eta,) = predict(self.linear, draws, frame, groups)
        return families.Answers(self.family, eta, further | self.left.count_trials(frame))

    def answer_columns(self, sampled: np.ndarray) -> dict[str, Any]:
        """Write sampled answers into the user's column, undoing any transformation."""
        return {self.left.column: self.left.write(self.data, sampled, binary=self.family.kind == "binary")}

    def marginal_effects(self, draws: Draws, *, discrete: bool = True, prob: float = 0.95) -> pd.DataFrame:
        """Average each predictor's effect on the expected answer over the rows used.

        Parameters
        ----------
        draws : dict
            A fit's ``draws``.
        discrete : bool
            For a column of 0 and 1, give the change from 0 to 1 instead of the slope.
        prob : float
            The probability in each interval.

        Returns
        -------
        pandas.DataFrame
            A row for each column of the data, or for each level of a factor, through every term that
            it enters: ``mean``, ``sd``, ``lower``, ``upper``, and the kind of ``effect``.
        """
        return marginal.average_effects(self, draws, discrete, prob)

    def for_method(self, method: str) -> Self:
        """Choose conjugate defaults for Gibbs sampling."""
        if method != "gibbs" or self.options["conjugate"]:
            return self
        with quiet():
            return self.replace(conjugate=True)

    def sample(self, settings: Settings) -> Sample:
        """Draw the free variables by the method asked for."""
        if settings.method == "nuts" or settings.prior_only:
            return super().sample(settings)
        return classic.sample(self, settings)

    def findings(self, fit: Fit) -> list[str]:
        """Report a Metropolis sampler's acceptance rate."""
        if fit.settings.method != "metropolis" or fit.settings.prior_only:
            return []
        rate = float(fit.idata["sample_stats"]["acceptance_rate"].mean())
        return [f"Acceptance rate {rate:.1%}, with tau = {fit.settings.options.get('tau', 1):g}."]

    @cached_property
    def further(self) -> tuple[str, ...]:
        """The family's own parameters, such as ``sigma``."""
        return tuple(slot.name for slot in self.family.slots(1.0))

    def _build(self) -> pm.Model:
        (equation,) = self.linear
        y = self.outcome.answers
        working = self.family.working(y) if self.has_answers else np.zeros(len(y))
        with pm.Model(model=None) as model:
            unknowns = equation.declare(self.priors, working)
            further = {name: self._declare_further(name, working) for name in self.further}
            if self.has_answers:
                pm.Potential(LIKELIHOOD, self._log_likelihood(unknowns, further))
        return model

    def _declare_further(self, name: str, working: np.ndarray) -> Tensor:
        if name != "sigma":
            return declare_near(self.priors[name], np.nan)
        _, spread = self.linear[0].rough_fit(self.priors, working)
        return linear_model.declare_sigma(self.priors, name, spread)

    def _log_likelihood(self, unknowns: Unknowns, further: dict[str, Tensor]) -> Tensor:
        y = self.outcome.answers
        if self.family.name == "gaussian":
            return log_likelihood(residuals([unknowns], [y]), [[further["sigma"]]], shared(float(len(y))))
        # Identical rows are evaluated once, and counted.
        first, copies = distinct_rows(self.data[list(dict.fromkeys([*self.predictors, *self.left.columns]))])
        counts, total = np.bincount(copies).astype(float), 0.0
        for chosen, formula in self.family.pieces(y[first]):
            at = first[chosen]
            trials = {
                name: shared(value) for name, value in self.left.count_trials(self.data.iloc[at]).items()
            }
            total += (
                shared(counts[chosen]) * formula(shared(y[at]), unknowns.at(at), further | trials)
            ).sum()
        return total


def _family(name: str, link: str | None, lower: float | None, upper: float | None) -> families.Family:
    if not isinstance(name, str):
        raise ValueError(f"family= takes a name such as 'logit', not {type(name).__name__}.")
    if name == "bernoulli":
        name, link = ("probit", None) if link == "probit" else ("logit", None if link == "logit" else link)
    if name != "tobit" and (lower, upper) != (None, None):
        raise ValueError("lower= and upper= are the limits of family='tobit'.")
    if name not in (*_FAMILIES, "tobit"):
        from prefbayes.models.bambi_families import BambiFamily

        return BambiFamily(name, link)
    if link is not None:
        raise ValueError(f"The {name} family takes no link=.")
    if name == "tobit":
        return families.Tobit(-math.inf if lower is None else lower, math.inf if upper is None else upper)
    return _FAMILIES[name]()


def _default_slots(equation: Equation, family: families.Family, y: np.ndarray, conjugate: bool) -> list[Slot]:
    answered = not np.isnan(y).all()
    location, unit = family.location_and_unit(y) if answered else (0.0, 1.0)
    intercept = distribution("Normal", mu=location, sigma=PRIOR_WIDTH * unit)
    slots = equation.default_slots(Scaling(intercept, location, unit, sd_scale=unit, sd_nu=4))
    further = family.slots(unit)
    if conjugate and "gibbs" in family.methods and further:
        # Worth two observations, and scaled to the residuals: the response's own variance can be far larger.
        spread = equation.rough_fit({slot.name: slot for slot in slots}, y)[1] if answered else unit
        further = [
            replace(further[0], name="sigma2", prior=distribution("InverseGamma", alpha=1, beta=spread**2))
        ]
    return [*slots, *further]


def _outcome(family: families.Family, left: LeftSide, frame: pd.DataFrame, y: np.ndarray) -> rows.Outcome:
    is_density, log_jacobian = family.is_density(y), left.log_jacobian(frame)
    if log_jacobian is None or (left.level is not None and is_density.any()):
        # Not a one-to-one function of a column, so it compares only with itself.
        return rows.Outcome(left.label, (left.label,), y, is_density, kind=family.kind)
    return rows.Outcome(left.label, (left.column,), y, is_density, log_jacobian * is_density, family.kind)


def _separating(
    equation: Equation, family: families.Family, y: np.ndarray, slots: Mapping[str, Slot]
) -> tuple[str, ...]:
    """Name the columns that separate the answers, and refuse flat priors on them."""
    priors = {column: slots[c.name].prior for c in equation.coefficients for column in c.columns}
    free = [column for column, prior in priors.items() if isinstance(prior, Distribution)]
    flat = [column for column, prior in priors.items() if isinstance(prior, Distribution) and prior.is_flat]

    def names(columns: list[int]) -> tuple[str, ...]:
        has_intercept = equation.design.has_intercept and 0 in columns
        found = separating_columns(equation.x[:, columns], family.side(y), has_intercept)
        return tuple(equation.design.names[columns[position]] for position in found)

    if unbounded := names(flat):
        raise ValueError(
            f"Separation: {listing(unbounded)} can predict some answers without error, so under flat priors "
            "there is no posterior. Give proper priors, or drop the predictor."
        )
    return names(free)


def _cautions(family: families.Family, y: np.ndarray, label: str, separating: tuple[str, ...]) -> list[str]:
    cautions = []
    if np.ptp(y) == 0:
        cautions.append(f"{label} is {y[0]:g} in every row, so there is nothing to explain.")
    if separating:
        cautions.append(
            f"Separation: {listing(separating)} can predict some answers without error. The data bound such "
            "a coefficient on one side only, so its size comes from the prior."
        )
    if family.name == "tobit" and not family.side(y).any():
        cautions.append(f"No value of {label} is at a limit, so this tobit is a plain Gaussian regression.")
    return cautions
