"""The one class behind every model of choice under risk or over time."""

import ast
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pymc as pm

from prefbayes.graphs import Tensor
from prefbayes.inputs import price_lists, table
from prefbayes.inputs.options import Options
from prefbayes.inputs.responses import LeftSide
from prefbayes.inputs.tasks import Task, parse_task
from prefbayes.messages import choose, listing, quiet, warn
from prefbayes.models import identification, planning
from prefbayes.models.answers import DecisionResponse, total_log_likelihood
from prefbayes.models.base import LIKELIHOOD, Model
from prefbayes.models.pooling import in_units
from prefbayes.models.population import Population
from prefbayes.models.preferences import Preferences
from prefbayes.models.priors import Distribution, in_subject_order, read_priors, with_subject_ids
from prefbayes.models.theories import Theory, choose_theory
from prefbayes.models.valuation import Valuation
from prefbayes.results.fit import Fit
from prefbayes.results.posterior import Draws, draw_count
from prefbayes.results.rows import Groups, Outcome
from prefbayes.sampling.nuts import Effect
from prefbayes.theory import registry
from prefbayes.theory.forms import ChoiceNoise, Discount, EquivalentNoise, Utility, Weighting
from prefbayes.theory.weighting import PROSPECT_THEORY


class DecisionModel(Model):
    """A theory of preferences, a kind of noise, and a plan for how parameters vary between people.

    `EU`, `DualEU`, `RDU`, `ProspectTheory`, `Discounting` and `QuasiHyperbolic` are presets of it.

    Parameters
    ----------
    formula : str
        What was answered and what was shown, as in ``"ce ~ lottery(high, p, low)"``.
    data : pandas.DataFrame or polars.DataFrame
        A row for each answer. It is never changed.
    priors : dict, optional
        A `Prior`, or a number that fixes the quantity, for any row of `prior_table`.
    utility, weighting, discount, noise : str or form, optional
        A form's name, or one of your own. Lotteries take ``weighting`` and payments ``discount``.
    lapse : bool
        Whether a share of the choices is made at random.
    subject : str, optional
        The column of subject ids.
    pooling : {"complete", "none", "partial"} or dict, optional
        One kind for all, or a kind by parameter. Partial with ``subject``, else complete.
    correlated : bool
        Whether a subject's effects on the parameters are correlated.
    formulas : list of str, optional
        Covariates and group terms for any parameter, on its link scale: ``"gamma ~ female"``.
    separate : tuple of str, optional
        For prospect theory, the parameters that get a ``_loss`` twin. By default gamma and delta.
    stake : float, optional
        The amount at which default priors are set, and lambda is measured if gains and losses differ
        in curvature. By default the median of the rows' largest amounts.
    """

    preset: ClassVar[Mapping[str, str]] = {"utility": "power"}
    prospect: ClassVar[bool] = False

    task: Task
    theory: Theory
    shown: Options
    population: Population
    left_out: Mapping[str, str]

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        priors: Mapping[str, Any] | None = None,
        utility: str | Utility | None = None,
        weighting: str | Weighting | None = None,
        discount: str | Discount | None = None,
        noise: str | ChoiceNoise | EquivalentNoise | None = None,
        lapse: bool = False,
        subject: str | None = None,
        pooling: str | Mapping[str, str] | None = None,
        correlated: bool = False,
        formulas: str | Sequence[str] | None = None,
        separate: str | Sequence[str] | None = None,
        stake: float | None = None,
    ) -> None:
        options: dict[str, Any] = {
            "utility": utility,
            "weighting": weighting,
            "discount": discount,
            "noise": noise,
            "lapse": _flag("lapse", lapse),
            "subject": subject,
            "pooling": dict(pooling) if isinstance(pooling, Mapping) else pooling,
            "correlated": _flag("correlated", correlated),
            "formulas": _words(formulas) or (),
            "separate": _words(separate),
            "stake": stake,
        }
        task = parse_task(formula)
        theory = choose_theory(type(self).__name__, self.preset, self.prospect, task, options)
        # A worker process has only the built-in names, so a user's form travels as itself.
        options |= {
            key: form
            for key in ("utility", "weighting", "discount", "noise")
            if (form := getattr(theory, key)) and form not in registry.BUILT_IN
        }
        kinds = planning.read_pooling(pooling, theory.parameters, subject)
        parsed = planning.read_formulas(options["formulas"], theory.parameters)

        ids = [subject] if subject else []
        covariates = [*ids, *(column for each in parsed.values() for column in each.columns)]
        whole = table.select(data, [*task.answer_columns, *task.option_columns, *covariates])
        used, answers = _usable_rows(task, whole, covariates, subject)
        frame = whole[used]
        shown = theory.read_options(task, frame)
        theory = theory.with_units(shown, stake)

        if priors is not None and subject:
            with quiet():
                priors = in_subject_order(priors, table.labels(frame, subject)[1])
        options["priors"] = stated = read_priors(priors)
        fixed = {key for key, prior in stated.items() if not isinstance(prior, Distribution)}
        left_out = {n: why for n, why in identification.cancelling(theory, shown).items() if n not in fixed}
        given = {k: v for k, v in stated.items() if planning.owner(k, theory.parameters) not in left_out}
        names = [name for name in theory.parameters if name not in left_out]
        population = planning.plan_population(theory, names, frame, subject, kinds, parsed, given, correlated)
        slots = planning.resolve_priors(population, given)

        free = [name for name in names if name not in fixed]
        concerns = _concerns(task, shown, answers, population, free)
        if idle := [*(stated.keys() - given.keys()), *(f.text for n, f in parsed.items() if n not in free)]:
            concerns.append(f"{listing(sorted(idle))} has no effect, as the parameter is left out or fixed.")
        super().__init__(
            formula=formula,
            source=data,
            options=options,
            priors=slots,
            table=whole,
            used=used,
            subject=subject,
            predictors=tuple(dict.fromkeys([*task.option_columns, *covariates])),
            factors=tuple(dict.fromkeys([*ids, *population.terms])),
            outcome=_outcome(task, frame, answers),
            notes=(*_explain(left_out), *concerns, *identification.common_slopes(population)),
            task=task,
            theory=theory,
            shown=shown,
            population=population,
            left_out=left_out,
        )
        for concern in concerns:
            warn(concern)

    def _build(self) -> pm.Model:
        with pm.Model(coords=self.population.coords, model=None) as model:
            pm.Potential(LIKELIHOOD, self.declare()[0])
        return model

    def declare(self) -> tuple[Tensor, dict[str, Tensor]]:
        """Add the parameters to the current PyMC model; return the log-likelihood, and every quantity."""
        rows, values = self.population.declare(self.priors)
        answers = np.where(np.isnan(self.outcome.answers), 0.0, self.outcome.answers)  # a bare design
        return total_log_likelihood(self.theory, self.shown, rows, answers), values

    def response(self, draws: Draws, frame: pd.DataFrame, groups: Groups) -> DecisionResponse:
        """Give the distribution of the answers to complete rows, under each draw."""
        shown = self.theory.read_options(self.task, frame)
        self.require_estimated(shown)
        return DecisionResponse(
            Valuation(self.theory, shown, self.population.rows(draws, frame, groups)), draw_count(draws)
        )

    def require_estimated(self, shown: Options) -> None:
        """Refuse options whose value depends on a parameter that the design left out."""
        needed = identification.needed_beyond(self.theory, self.shown, shown) if self.left_out else set()
        self.require_parameters(needed)

    def require_parameters(self, names: Collection[str]) -> None:
        """Refuse a request that needs a parameter that the design left out."""
        for name, reason in self.left_out.items():
            if name in names:
                raise ValueError(
                    f"This needs {name}, which the model left out because {reason}. To assume a value "
                    f"instead, fix it, as in priors={{{name!r}: 1}}."
                )

    def complete(self, frame: pd.DataFrame) -> np.ndarray:
        """Mark the rows that have all that a prediction needs."""
        present = frame[[*self.factors, *self.population.covariates]].notna().to_numpy(dtype=bool)
        return self.task.complete(frame) & present.all(axis=1)

    def answer_columns(self, sampled: np.ndarray) -> dict[str, Any]:
        """Write sampled answers in the user's own columns and coding."""
        task, column = self.task, self.task.answer_columns[0]
        if task.kind == "binary":
            return {column: table.recode(self.data[column], self.outcome.answers, sampled, task.level)}
        if not all(isinstance(answer.tree, ast.Name) for answer in task.answers):
            raise ValueError(f"Answers can't be simulated into {task.label}. Compute it as a column first.")
        ends = (
            price_lists.bracket(sampled, self.shown, self.outcome.answers)
            if task.kind == "interval"
            else [sampled]
        )
        return dict(zip(task.answer_columns, ends, strict=True))

    def quantities(self, free: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Name the draws, leaving out the standardised variables that only the sampler needs."""
        return {
            name: value
            for name, value in super().quantities(free).items()
            if name != "partial_correlations_z"
        }

    def size_of(self, name: str) -> tuple[float, float]:
        """Give a parameter's typical value, and a generous spread, on the natural scale."""
        parameter = in_units(self.theory.parameters[name], self.theory.stake, self.theory.horizon)
        return parameter.centre, parameter.natural_sd or parameter.spread * (abs(parameter.centre) or 1)

    @property
    def unpooled(self) -> tuple[str, ...]:
        """The parameters that are estimated for each subject alone."""
        return tuple(name for name, plan in self.population.plans.items() if plan.per_subject)

    @cached_property
    def preferences(self) -> Preferences:
        """The curves and equivalents that the parameters imply."""
        return Preferences(self)

    @property
    def reported(self) -> tuple[str, ...]:
        """The population-level quantities that a summary shows, in order."""
        names = []
        for name, plan in self.population.plans.items():
            names += [
                stem + suffix for stem in dict.fromkeys([name, plan.name]) for suffix in ("", "_typical")
            ]
            names += [*plan.coefficients, *(f"{plan.short_name(group)}_sd" for group in plan.groups)]
        fixed = {name for name, slot in self.priors.items() if slot.is_fixed}
        return tuple(
            name
            for name in (*names, *self.population.correlations)
            if name not in self.dims and name not in fixed
        )

    @property
    def by_subject(self) -> tuple[tuple[str, ...], pd.Index]:
        """The parameters that vary by subject, and the ids."""
        return tuple(name for name in self.population.plans if name in self.dims), self.population.subjects[1]

    @property
    def coords(self) -> Mapping[str, pd.Index]:
        """The labels along each dimension of the posterior."""
        return self.population.coords

    @property
    def effects(self) -> Sequence[Effect]:
        """The free variables with one entry per subject or group."""
        return self.population.effects(self.priors)

    @property
    def citations(self) -> tuple[str, ...]:
        """The sources of the theory and of its forms."""
        sources = [PROSPECT_THEORY if self.prospect else "", *(form.citation for form in self.theory.forms)]
        return tuple(dict.fromkeys(filter(None, sources)))

    def equations(self) -> list[tuple[str, str]]:
        """State the theory, and how each parameter varies."""
        return [*self.theory.equations(self.task), *((line, "") for line in self.population.equations())]

    def at(self, draws: Draws, name: str, setting: Mapping[str, Any]) -> np.ndarray:
        """Give the draws of what a contrast compares: the median subject's parameter, or the mean answer."""
        if name == self.outcome.label or name in self.outcome.columns:
            return super().at(draws, name, setting)
        return choose("parameter for a contrast", name, self.preferences.typical(draws, setting))[:, 0]

    def findings(self, fit: Fit) -> list[str]:
        """Say which estimates are on a link scale."""
        plans = [plan for plan in self.population.plans.values() if plan.design]
        links = ", ".join(plan.parameter.support.describe_link(plan.name) for plan in plans)
        return (
            [f"Intercepts, slopes and _sd are on the scale of {links}. The rest are natural."]
            if plans
            else []
        )

    def displaced_priors(self, key: str) -> set[str]:
        """Name the priors that a new one replaces: a parameter's value stands for all of its own."""
        names, stem = self.theory.parameters, key.removesuffix("_scaled")
        rivals = {
            old for old in self.options["priors"] if planning.owner(old, names) == planning.owner(key, names)
        }
        other_unit = {old for old in rivals if ("_scaled" in old) != ("_scaled" in key)}
        return super().displaced_priors(key) | (
            rivals if stem in names else other_unit | (rivals & set(names))
        )

    def carried_priors(self) -> dict[str, Any]:
        """Give the user's priors, with any subjects' values under their ids."""
        return with_subject_ids(self.options["priors"], self.by_subject[1])

    def as_fixed(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """Read true values. ``gamma_typical`` stands for the intercept that gives it."""
        fixed = dict(values)
        for name, plan in self.population.plans.items():
            # A summary states a level in several ways, of which the intercept is the model's own.
            if plan.name != name and f"{plan.name}_Intercept" in fixed:
                fixed.pop(f"{name}_typical", None)
            elif plan.name != name and name in fixed:
                fixed.pop(plan.name, None)
            for stem in {name, plan.name}:
                typical = fixed.pop(f"{stem}_typical", None) if plan.has_intercept else None
                if typical is not None and f"{stem}_Intercept" not in fixed:
                    fixed[f"{stem}_Intercept_centered"] = plan.parameter.support.to_link(typical)
        return fixed

    def on(self, frame: pd.DataFrame) -> Self:
        """Make the same model for other rows, keeping its priors and its stake."""
        with quiet():
            pinned = self if self.options["stake"] else self.replace(stake=self.theory.stake)
        return Model.on(pinned, frame)


def _flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name}= is True or False; got {value!r}. Values go in priors=.")
    return bool(value)


def _words(given: str | Sequence[str] | None) -> tuple[str, ...] | None:
    return None if given is None else (given,) if isinstance(given, str) else tuple(given)


def _usable_rows(
    task: Task, whole: pd.DataFrame, covariates: list[str], subject: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the one mask of the model, and the answers in the rows that it keeps."""
    answers, shown = task.read_answers(whole), task.complete(whole)
    required = [*(() if np.isnan(answers).all() else task.answer_columns), *covariates]
    # An unused slot of a lottery is no gap, so only the rows that lack something show theirs.
    gaps = whole.copy(deep=False)
    for column in set(task.option_columns) - set(required):
        gaps[column] = np.where(shown | whole[column].notna(), 0.0, np.nan)
    used = table.complete_rows(gaps, [*required, *task.option_columns], subject, shown)
    return used, answers[used]


def _concerns(
    task: Task, shown: Options, answers: np.ndarray, population: Population, free: list[str]
) -> list[str]:
    """Gather all that the user should be warned of in the design and the answers."""
    found = [
        *identification.lost_signs(task, population.frame),
        *identification.weak_points(population.theory, shown, free),
        *identification.pooled_covariates(population, shown),
    ]
    if not np.isnan(answers).all():
        found += identification.stray_equivalents(task, shown, answers, population.frame.index)
        found += identification.odd_subjects(shown, answers, *population.subjects)
        found += identification.reversed_choices(shown, answers, population.subjects[0])
    return found


def _outcome(task: Task, frame: pd.DataFrame, answers: np.ndarray) -> Outcome:
    if task.kind != "continuous":
        return Outcome(task.label, task.answer_columns, answers, False, kind=task.kind)
    (stated,) = task.answers
    log_jacobian = LeftSide(task.label, stated, task.answer_columns[0]).log_jacobian(frame)
    if log_jacobian is None:
        # Not a one-to-one function of a column, so it compares only with itself.
        return Outcome(task.label, (stated.text,), answers, True)
    return Outcome(task.label, task.answer_columns, answers, True, log_jacobian)


def _explain(left_out: Mapping[str, str]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        by_reason.setdefault(reason, []).append(name)
    return [
        f"{' and '.join(names)} {'is' if len(names) == 1 else 'are'} left out, because {reason}."
        for reason, names in by_reason.items()
    ]
