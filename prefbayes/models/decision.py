"""The one class behind every model of choice under risk or over time."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pymc as pm

from prefbayes.graphs import Tensor
from prefbayes.inputs import price_lists, table
from prefbayes.inputs.options import Options, Payment
from prefbayes.inputs.tasks import Task, parse_task
from prefbayes.messages import choose, listing, quiet, unknown, warn
from prefbayes.models import identification, planning
from prefbayes.models.answers import DecisionResponse, total_log_likelihood
from prefbayes.models.base import LIKELIHOOD, Model
from prefbayes.models.pooling import in_units
from prefbayes.models.population import Population
from prefbayes.models.preferences import Preferences
from prefbayes.models.priors import Distribution, read_priors
from prefbayes.models.theories import Theory
from prefbayes.models.valuation import Valuation
from prefbayes.results.posterior import Draws, draw_count
from prefbayes.results.rows import Groups, Outcome
from prefbayes.sampling.nuts import Effect
from prefbayes.theory import registry
from prefbayes.theory.forms import ChoiceNoise, Discount, EquivalentNoise, Form, Utility, Weighting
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
            "utility": utility, "weighting": weighting, "discount": discount, "noise": noise, "lapse": bool(lapse),
            "subject": subject, "pooling": dict(pooling) if isinstance(pooling, Mapping) else pooling,
            "correlated": bool(correlated), "formulas": _words(formulas) or (), "separate": _words(separate), "stake": stake,
        }  # fmt: skip
        task = parse_task(formula)
        theory = self._theory(task, options)
        # A worker process has only the built-in names, so a user's form travels as itself.
        options |= {
            key: form
            for key in ("utility", "weighting", "discount", "noise")
            if (form := getattr(theory, key)) and form not in registry.BUILT_IN
        }
        kinds = planning.read_pooling(pooling, theory.parameters, subject)
        parsed = planning.read_formulas(options["formulas"], theory.parameters)
        covariates = [
            *([subject] if subject else []),
            *(column for f in parsed.values() for column in f.columns),
        ]
        whole = table.select(data, [*task.answer_columns, *task.option_columns, *covariates])
        used, answers = _usable_rows(task, whole, covariates, subject)
        frame = whole[used]
        shown = theory.read_options(task, frame)
        theory = _with_units(theory, shown, stake)

        options["priors"] = read_priors(_in_subject_order(priors, frame, subject))
        fixed = {key for key, prior in options["priors"].items() if not isinstance(prior, Distribution)}
        left_out = {
            name: why for name, why in identification.cancelling(theory, shown).items() if name not in fixed
        }
        given = {
            key: prior
            for key, prior in options["priors"].items()
            if planning.owner(key, theory.parameters) not in left_out
        }
        names = [name for name in theory.parameters if name not in left_out]
        population = planning.plan_population(theory, names, frame, subject, kinds, parsed, given, correlated)
        slots = planning.resolve_priors(population, given)

        free = [name for name in names if name not in fixed]
        answered = not np.isnan(answers).all()
        concerns = [
            *identification.slips(task, shown, answers if answered else None, frame),
            *identification.weak_points(theory, shown, free),
            *identification.pooled_covariates(population, shown),
            *(identification.odd_subjects(shown, answers, *population.subjects) if answered else ()),
        ]
        if idle := [
            *(options["priors"].keys() - given.keys()),
            *(parsed[name].text for name in parsed if name not in free),
        ]:
            concerns.append(f"{listing(sorted(idle))} has no effect, as the parameter is left out or fixed.")
        outcome = Outcome(
            task.label,
            task.answer_columns,
            answers,
            task.kind == "continuous",
            _log_jacobian(task, frame),
            task.kind,
        )
        super().__init__(
            formula=formula, source=data, options=options, priors=slots, table=whole, used=used, subject=subject,
            predictors=tuple(dict.fromkeys([*task.option_columns, *covariates])),
            factors=tuple(dict.fromkeys([*([subject] if subject else []), *population.terms])),
            outcome=outcome, notes=(*_explain(left_out), *concerns),
            task=task, theory=theory, shown=shown, population=population, left_out=left_out,
        )  # fmt: skip
        for concern in concerns:
            warn(concern)

    @classmethod
    def _theory(cls, task: Task, options: Mapping[str, Any]) -> Theory:
        kinds = {option.kind for option in task.options}
        dated = "discount" in cls.preset or ("weighting" not in cls.preset and "payment" in kinds)
        if ("lottery" if dated else "payment") in kinds:
            raise ValueError(
                f"{cls.__name__} values {'payments' if dated else 'lotteries'}. Lotteries go with pb.RDU and its kin, and dated payments with pb.Discounting."
            )
        if options["weighting" if dated else "discount"] is not None:
            raise ValueError("weighting= is for lotteries, and discount= for dated payments.")
        is_choice = task.kind == "binary"
        if options["lapse"] and not is_choice:
            raise ValueError("lapse= is for choices. For stray equivalents, use noise='t'.")
        defaults = {
            "weighting": "goldstein_einhorn",
            "discount": "exponential",
            "noise": "contextual" if is_choice else "normal",
            **cls.preset,
        }

        def form(key: str, kind: type[Form]) -> Any:
            return registry.find(kind, defaults[key] if options[key] is None else options[key])

        utility, weighting = form("utility", Utility), None if dated else form("weighting", Weighting)
        noise, separate = form("noise", ChoiceNoise if is_choice else EquivalentNoise), options["separate"]
        if separate and not cls.prospect:
            raise ValueError("separate= gives losses their own parameters, which only pb.ProspectTheory has.")
        twinnable = (*utility.names, *weighting.names) if weighting and cls.prospect else ()
        for name in set(separate or ()) - {*twinnable, "gamma", "delta"}:
            raise unknown("parameter in separate=", name, twinnable)
        if dated and utility.domain == "positive" and noise.name == "contextual":
            raise ValueError(
                f"Contextual noise needs u(0), which {utility.name} lacks. Use utility='power', or another noise."
            )
        twins = tuple(
            name for name in twinnable if name in (("gamma", "delta") if separate is None else separate)
        )
        return Theory(
            utility,
            weighting,
            form("discount", Discount) if dated else None,
            noise,
            options["lapse"],
            cls.prospect,
            twins,
        )

    def _build(self) -> pm.Model:
        with pm.Model(coords=self.population.coords, model=None) as model:
            pm.Potential(LIKELIHOOD, self.declare()[0])
        return model

    def declare(self) -> tuple[Tensor, dict[str, Tensor]]:
        """Add the parameters to the current PyMC model; return the log-likelihood, and every quantity."""
        rows, values = self.population.declare(self.priors)
        return total_log_likelihood(
            self.theory, self.shown, rows, np.nan_to_num(self.outcome.answers, posinf=np.inf, neginf=-np.inf)
        ), values

    def response(self, draws: Draws, frame: pd.DataFrame, groups: Groups) -> DecisionResponse:
        """Give the distribution of the answers to complete rows, under each draw."""
        shown = self.theory.read_options(self.task, frame)
        self.require_estimated(shown)
        return DecisionResponse(
            Valuation(self.theory, shown, self.population.rows(draws, frame, groups)), draw_count(draws)
        )

    def require_estimated(self, shown: Options) -> None:
        """Refuse options whose value depends on a parameter that the design left out."""
        if self.left_out and (
            needed := self.left_out.keys() - identification.cancelling(self.theory, shown).keys()
        ):
            name = min(needed)
            raise ValueError(f"This needs {name}, which the model left out because {self.left_out[name]}.")

    def complete(self, frame: pd.DataFrame) -> np.ndarray:
        """Mark the rows that have all that a prediction needs."""
        covariates = [
            c for plan in self.population.plans.values() if plan.design for c in plan.design.formula.columns
        ]
        return self.task.complete(frame) & frame[[*self.factors, *covariates]].notna().to_numpy(
            dtype=bool
        ).all(axis=1)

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
        population, lines = self.population, []
        for name in population.scaled:
            operator = "*" if self.theory.parameters[name].money > 0 else "/"
            lines.append(
                f"{name} = {name}_scaled {operator} {self.theory.stake:g}^{population.exponent(name)}, so that its prior suits any unit of money"
            )
        lines += filter(None, (plan.equation() for plan in population.plans.values()))
        if population.terms:
            lines.append(
                f"each z is standard normal{', and correlated within a subject' if population.correlations else ''}"
            )
        return [*self.theory.equations(self.task), *((line, "") for line in lines)]

    def at(self, draws: Draws, name: str, setting: Mapping[str, Any]) -> np.ndarray:
        """Give the draws of what a contrast compares: the median subject's parameter, or the mean answer."""
        if name == self.outcome.label or name in self.outcome.columns:
            return super().at(draws, name, setting)
        return choose("parameter for a contrast", name, self.preferences.typical(draws, setting))[:, 0]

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

    def as_fixed(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """Read true values. ``gamma_typical`` stands for the intercept that gives it."""
        typical = {
            f"{plan.name}_typical": plan for plan in self.population.plans.values() if plan.has_intercept
        }
        fixed = {key: value for key, value in values.items() if key not in typical}
        for key in values.keys() & typical.keys():
            plan = typical[key]
            fixed[f"{plan.coefficients[0]}_centered"] = plan.parameter.support.to_link(values[key])
        return fixed

    def on(self, frame: pd.DataFrame) -> Self:
        """Make the same model for other rows, keeping its priors and its stake."""
        with quiet():
            pinned = self if self.options["stake"] else self.replace(stake=self.theory.stake)
        return Model.on(pinned, frame)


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


def _with_units(theory: Theory, shown: Options, stake: float | None) -> Theory:
    """Find the typical stake and delay."""

    def typical(columns: list[np.ndarray]) -> float:
        largest = np.abs(np.column_stack(columns)).max(axis=1)
        return float(np.median(largest[largest > 0])) if largest.any() else 1.0

    if stake is not None and not 0 < stake < np.inf:
        raise ValueError(f"stake= is a positive amount of money; got {stake!r}.")
    delays = [option.delay for option in shown if isinstance(option, Payment)]
    return replace(
        theory,
        stake=float(stake or typical([option.outcomes for option in shown])),
        horizon=typical(delays) if delays else 1.0,
    )


def _in_subject_order(
    priors: Mapping[str, Any] | None, frame: pd.DataFrame, subject: str | None
) -> Mapping[str, Any] | None:
    """Align any Series of subjects' values with the ids."""
    if not (
        subject
        and isinstance(priors, Mapping)
        and any(isinstance(prior, pd.Series) for prior in priors.values())
    ):
        return priors
    ids = table.labels(frame, subject)[1]
    return {
        key: prior.reindex(ids).to_numpy() if isinstance(prior, pd.Series) else prior
        for key, prior in priors.items()
    }


def _log_jacobian(task: Task, frame: pd.DataFrame) -> np.ndarray | float:
    """Measure how a left side such as ``cents / 100`` stretches its column."""
    if task.kind != "continuous" or isinstance(task.answers[0].tree, ast.Name):
        return 0.0
    column = table.numbers(frame, task.answer_columns[0])
    step = 1e-6 * (np.abs(column) + 1e-3)
    above, below = (
        table.evaluate(task.answers[0], frame.assign(**{task.answer_columns[0]: column + s}))
        for s in (step, -step)
    )
    return np.log(np.abs(above - below) / (2 * step))


def _explain(left_out: Mapping[str, str]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        by_reason.setdefault(reason, []).append(name)
    return [
        f"{' and '.join(names)} {'is' if len(names) == 1 else 'are'} left out, because {reason}."
        for reason, names in by_reason.items()
    ]
