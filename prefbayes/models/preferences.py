"""What a decision model's parameters imply: curves, equivalents and half-lives, draw by draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from prefbayes.graphs import Tensor, evaluate, numpy_function, shared
from prefbayes.inputs import table
from prefbayes.inputs.expressions import parse_expression
from prefbayes.inputs.options import Lottery
from prefbayes.inputs.tasks import Task, parse_options
from prefbayes.messages import choose, listing, unknown
from prefbayes.models import valuation
from prefbayes.models.valuation import Rows, Valuation, Varying
from prefbayes.results.posterior import Draws, draw_count

if TYPE_CHECKING:
    from prefbayes.models.decision import DecisionModel

type Values = Mapping[str, np.ndarray]
"""Natural-scale parameters, each (draws, people)."""


@dataclass(frozen=True, eq=False)
class Preferences:
    """Quantities derived from a decision model, through the same code as its likelihood.

    `typical` and `of_subjects` choose whose parameters to use, and the other methods take those.
    """

    model: "DecisionModel"

    @property
    def has_typical(self) -> bool:
        """Whether there is a population, which unpooled preferences lack. Unpooled noise is no obstacle."""
        noise = {"sigma", "lapse", *self.model.theory.noise.names}
        return not any(
            plan.per_subject for name, plan in self.model.population.plans.items() if name not in noise
        )

    def people(self, draws: Draws, by: str | None, at: Mapping[str, Any] | None) -> tuple[Values, pd.Index]:
        """Give the parameters and labels of the ``"typical"`` subject, or of each ``"subject"``."""
        each = choose("value of by=", by, {"typical": False, "subject": True}) if by else not self.has_typical
        if each and at:
            raise ValueError("at= sets the typical subject's covariates. Each real subject has their own.")
        if each:
            return self.of_subjects(draws), self.model.population.subjects[1]
        if not self.has_typical:
            raise ValueError("Without pooling there is no typical subject. Use by='subject'.")
        return self.typical(draws, at), pd.Index(["typical"])

    def typical(self, draws: Draws, at: Mapping[str, Any] | None = None) -> Values:
        """Give the median subject's parameters, with covariates at their means or as ``at`` sets them."""
        population, found = self.model.population, {}
        for column in (at or {}).keys() - set(population.covariates):
            raise unknown("covariate", column, population.covariates)
        frame = table.select(population.frame.assign(**(at or {})), population.frame.columns)
        for name, plan in population.plans.items():
            if plan.design and not plan.per_subject:
                coefficients = {coefficient: shared(draws[coefficient]) for coefficient in plan.coefficients}
                found[name] = plan.combine(coefficients, plan.weights @ plan.matrix(frame), [])
            elif not plan.per_subject:
                found[name] = shared(draws[plan.name])
        return {name: value[:, None] for name, value in self._in_own_units(found).items()}

    def of_subjects(self, draws: Draws, ids: Sequence[Any] | None = None) -> Values:
        """Give the parameters of some subjects, or of all, each at the means of their own covariates."""
        population = self.model.population
        if not population.subject:
            raise ValueError("The model has no subjects. Give it subject=.")
        codes, known = population.subjects
        wanted = known if ids is None else pd.Index(ids)
        positions = table.positions(wanted.to_frame(name="id"), "id", known)
        for missing in wanted[positions < 0]:
            raise unknown("subject", missing, known)
        found = {}
        for name, plan in population.plans.items():
            if plan.name in draws:
                value = draws[plan.name].reshape(draw_count(draws), -1)
            else:  # Covariates move it, though subjects have no effects of their own.
                own = (*plan.coefficients, *map(plan.effect_name, plan.groups))
                value = evaluate(plan.by_subject({key: shared(draws[key].T) for key in own}, codes))[0]
                value = np.atleast_2d(value).T
            found[name] = shared(np.broadcast_to(value, (len(value), len(known)))[:, positions])
        return self._in_own_units(found)

    def _in_own_units(self, found: dict[str, Tensor]) -> Values:
        population = self.model.population
        for name in found.keys() & set(population.scaled):
            scaled = found.pop(name)
            if (exponent := population.theory.exponent(name)) in found:
                found[name] = population.unscale(name, scaled, found[exponent])
        return dict(zip(found, evaluate(*found.values()), strict=True))

    def curve(self, kind: str, grid: np.ndarray, values: Values) -> np.ndarray:
        """Evaluate a curve on a grid, giving (draws, people, grid).

        ``kind`` is ``"utility"``, ``"weighting"``, ``"loss_weighting"`` or ``"discount"``.
        """
        theory, people = self.model.theory, _shape(values)[1]
        arguments = np.tile(np.asarray(grid, dtype=float), people)[:, None]
        rows = self._rows(values, np.arange(people).repeat(len(grid)))
        curves = {"utility": lambda: valuation.utilities(theory, rows, arguments)}
        if theory.discount:
            curves["discount"] = lambda: valuation.discounts(theory, rows, arguments)
        else:
            is_loss = np.full(arguments.shape, kind == "loss_weighting")
            curves["weighting"] = curves["loss_weighting"] = lambda: valuation.weights(
                theory, rows, arguments, is_loss
            )
        (result,) = evaluate(*choose("curve of this model", kind, curves)())
        return np.broadcast_to(result, (len(arguments), _shape(values)[0])).T.reshape(-1, people, len(grid))

    def equivalent(self, option: str, values: Values) -> tuple[np.ndarray, float]:
        """Give the (draws, people) equivalents of an option written with numbers, and its expected amount."""
        theory, people = self.model.theory, _shape(values)[1]
        task = Task("continuous", "", (), None, parse_options(option))
        if (
            len(task.options) != 1
            or task.option_columns
            or task.options[0].kind != ("payment" if theory.discount else "lottery")
        ):
            example = "payment(100, 30)" if theory.discount else "lottery(100, 0.5, 0)"
            raise ValueError(f"Give one option, written with numbers, such as {example!r}; got {option!r}.")
        shown = theory.read_options(task, pd.DataFrame(index=range(people)))
        self.model.require_estimated(shown)
        (result,) = evaluate(*Valuation(theory, shown, self._rows(values, np.arange(people))).equivalents)
        if not np.isfinite(result).all():
            raise ValueError(
                f"Under some draws, {theory.utility.name} utility is too flat at the amounts of {option} to "
                "compute an equivalent. Ask about amounts nearer to the data's."
            )
        expected = shown[0].expected_value if isinstance(shown[0], Lottery) else shown[0].amount
        return np.broadcast_to(result.T, _shape(values)), float(expected[0])

    def risk_premium(self, lottery: str, values: Values) -> np.ndarray:
        """Give a lottery's expected value less its certainty equivalent, as (draws, people)."""
        if self.model.theory.discount:
            raise ValueError(f"{self.model.title} values dated payments, which have no risk premium.")
        equivalents, expected = self.equivalent(lottery, values)
        return expected - equivalents

    def discount_factor(self, delay: float, values: Values) -> np.ndarray:
        """Give D(delay), as (draws, people)."""
        self._require_discount()
        if not 0 <= delay < np.inf:
            raise ValueError(f"A delay is a number from 0 up, in the unit of the data; got {delay!r}.")
        return self.curve("discount", np.array([delay]), values)[..., 0]

    def half_life(self, values: Values) -> np.ndarray:
        """Find by bisection the delay at which a payment has lost half its utility, as (draws, people)."""
        form, log_delay = self._require_discount(), pt.matrix()
        factor = form.function(pt.exp(log_delay), **{name: shared(values[name]) for name in form.names})
        function = numpy_function(
            [log_delay], [factor * shared(values[form.jump.name]) if form.jump else factor]
        )
        guess = np.full(_shape(values), np.log(self.model.theory.horizon))
        for step in 32 / 2 ** np.arange(26):
            guess += np.where(function(guess)[0] > 0.5, step, -step)
        return np.exp(guess)

    def share(self, condition: str, draws: Draws) -> np.ndarray:
        """Give, for each draw, the share of the subjects whose parameters meet a condition."""
        expression, values = parse_expression(condition), self.of_subjects(draws)
        if not expression.is_condition:
            raise ValueError(f"A share needs a condition, such as 'beta < 1'; got {condition!r}.")
        self.model.require_parameters(expression.names)
        holds = expression.evaluate(values)
        if not set(expression.names) & set(self.model.by_subject[0]):
            raise ValueError(
                f"{listing(expression.names)} doesn't vary by subject. Use fit.hypothesis({condition!r})."
            )
        return holds.mean(axis=1)

    def _require_discount(self) -> Any:
        if not self.model.theory.discount:
            raise ValueError(f"{self.model.title} has no discount function.")
        self.model.require_parameters(self.model.theory.parameters)
        return self.model.theory.discount

    def _rows(self, values: Values, people: np.ndarray) -> Rows:
        given = {name: Varying(shared(value.T), people) for name, value in values.items()}
        return Rows(self.model.population.centres | given, batched=True)


def _shape(values: Values) -> tuple[int, ...]:
    return next(iter(values.values())).shape
