"""One regression across subjects, in which a parameter may stand on either side."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from prefbayes.answers.families import DEGREES
from prefbayes.graphs import Tensor, evaluate, shared
from prefbayes.inputs import table
from prefbayes.inputs.covariates import Design, Formula
from prefbayes.inputs.expressions import Expression, parse_expression
from prefbayes.messages import listing, require_known
from prefbayes.models.subjects.laws import Law, Scale, law_for
from prefbayes.parameters import variables
from prefbayes.parameters.linear import LinearPredictor, Naming, Scaling
from prefbayes.parameters.pooling import ModelParameter
from prefbayes.parameters.priors import Distribution, Priors, distribution
from prefbayes.parameters.quantities import Quantities, Quantity, Role
from prefbayes.parameters.rows import Tensors
from prefbayes.theory.supports import POSITIVE, REAL, Support

type Scales = Mapping[str, Scale]
"""The scale of each parameter that a regression may use."""


@dataclass(frozen=True, eq=False)
class LatentPredictor(LinearPredictor):
    """A linear predictor with parameters among its covariates. Its ``frame`` holds stand-in values of them.

    ``parts`` has what a unit of each parameter adds to the design matrix, ``level_prior`` is the default for
    its level, and ``support`` is where it must stay.
    """

    parts: Mapping[str, np.ndarray] = field(default_factory=dict)
    level_prior: Distribution | None = None
    support: Support = REAL

    def defaults(self) -> list[Quantity]:
        """List its quantities, with a prior on the level that keeps to the left side's support."""
        # Only the average over the subjects is sure to be inside, where every subject's value is.
        is_average = self.level == (0,) and (self.is_centred or len(self.origin) == 1)
        return [
            replace(q, prior=self.level_prior, support=self.support if is_average else REAL)
            if q.role is Role.LEVEL and self.level_prior
            else q
            for q in super().defaults()
        ]

    def mean(self, values: Tensors) -> Tensor:
        """Give its value for each subject, who is along the last axis."""
        moved = self.moved(values, self.parts)
        return self.total(values, self.x).T + moved - moved.mean(-1, keepdims=True) * int(self.is_centred)

    def at_zero(self, values: Tensors) -> Tensor:
        """Give all coefficients with the level at zero covariates."""
        return super().at_zero(values) - self.is_level * self.moved(values, self.parts).mean()

    def moved(self, values: Tensors, parts: Mapping[str, np.ndarray]) -> Tensor:
        """Give what the parameters add, beyond their stand-ins."""
        gaps = {name: values[name].T - shared(self.frame[name].to_numpy()) for name in parts}
        moves = [gaps[name] * self.total(values, part).T for name, part in parts.items()]
        return sum(moves, shared(np.zeros(len(self.x))))


@dataclass(frozen=True, eq=False)
class SubjectRegression:
    """A regression with a row for each subject.

    Attributes
    ----------
    left
        A parameter's name, or arithmetic on columns.
    observed
        The left side, where that is data.
    scale, law
        Where the left side lies, and how it scatters about the line.
    errors
        The errors' scale, and their degrees of freedom if they are Student-t.
    """

    left: Expression
    observed: np.ndarray | None
    predictor: LatentPredictor
    scale: Scale
    law: Law
    errors: tuple[ModelParameter, ...]

    @classmethod
    def of(
        cls,
        formula: Formula,
        people: pd.DataFrame,
        scales: Scales,
        prefixed: bool,
        given: Priors,
        robust: bool,
    ) -> Self:
        """Make a regression, given each subject's covariates in the order of the ids."""
        left, rng = parse_expression(formula.response), np.random.default_rng(0)
        observed = None if left.text in scales else table.evaluate(left, people)
        scale = scales[left.text] if observed is None else Scale(observed.mean(), observed.std() or 1.0)
        normals = {name: rng.standard_normal(len(people)) for name in formula.columns if name in scales}
        stand_ins = {
            n: scales[n].centre + scales[n].least_sd * z / (z.std() or 1) for n, z in normals.items()
        }
        frame, law = people.assign(**stand_ins), law_for(scale, robust)
        design, prefix = Design.learn(formula, frame), f"{left.text.strip('`')}_" * prefixed
        cut = f" (cut so that every subject's {law.centre} is in {law.ends})" * law.confines_line
        level, is_bounded = distribution("Normal", mu=scale.centre, sigma=scale.reach), scale.support != REAL
        owner = f"the regression of {left.text}"
        predictor = LatentPredictor(
            design,
            frame,
            Naming(owner, owner, prefix),
            Scaling(level, scale.reach, scale.tau_prior, "natural" + cut, each_row=is_bounded),
            given,
            parts=_parts(design, frame, list(normals)),
            level_prior=scale.level_prior if is_bounded else None,
            support=scale.support,
        )
        priors = {"tau": scale.tau_prior, **({"nu": DEGREES} if robust else {})}
        errors = tuple(ModelParameter.single(prefix + name, each, POSITIVE) for name, each in priors.items())
        return cls(left, observed, predictor, scale, law, errors)

    @property
    def members(self) -> tuple[ModelParameter, ...]:
        """What it adds to a model's parameters."""
        return ModelParameter.mean(self.predictor), *self.errors

    @property
    def explains_parameter(self) -> bool:
        """Whether it is a law for a parameter, and so part of the prior, rather than for more data."""
        return self.observed is None

    @property
    def explains(self) -> str:
        """Its left side."""
        return self.left.text

    @property
    def is_saturated(self) -> bool:
        """Whether it has a coefficient for each kind of subject, and so assumes no straight line."""
        return len(np.unique(self.predictor.x, axis=0)) <= self.predictor.x.shape[1]

    def start(self, quantities: Quantities) -> np.ndarray:
        """Find coefficients that the priors and the law allow: a level line at the centre, if they do."""
        x = self.predictor.x
        usual = self.predictor.is_level * 1.0 if self.predictor.level else np.linalg.pinv(x).sum(axis=1)
        usual *= self.scale.centre
        batches, chosen, drawn = self.predictor.batches(quantities), usual.copy(), np.tile(usual, (2000, 1))
        for batch in batches:
            if not isinstance(prior := batch.quantity.prior, Distribution):
                chosen[batch.columns] = drawn[:, batch.columns] = prior
            elif not np.all(
                (prior.bounds[0] < usual[batch.columns]) & (usual[batch.columns] < prior.bounds[1])
            ):
                chosen[batch.columns] = drawn[:, batch.columns] = np.nan
        if np.isfinite(chosen).all() and self.law.allows(x @ chosen):
            return chosen
        rng = np.random.default_rng(0)
        for number, batch in enumerate(batches):
            if batch.quantity.is_flat:
                shape = len(drawn), len(batch.columns)
                drawn[:, batch.columns] = self.scale.centre * rng.lognormal(0, 3, shape)
            elif not batch.quantity.is_fixed:
                drawn[:, batch.columns] = variables.draw(batch.quantity, len(drawn), number)
        if not len(allowed := drawn[self.law.allows(drawn @ x.T)]):
            raise outside_error([self.explains])
        return allowed[np.abs(allowed @ x.T - self.scale.centre).max(axis=1).argmin()]

    def mean_given(self, values: Tensors, setting: Mapping[str, Any]) -> Tensor:
        """Average its mean over the subjects, up to a constant, with some covariates set to given values."""
        predictor, columns = self.predictor, self.predictor.design.formula.columns
        require_known("covariate", setting, columns)
        frame = table.select(predictor.frame.assign(**setting), columns)
        latent = [name for name in predictor.parts if name not in setting]
        parts = _parts(predictor.design, frame, latent)
        each = predictor.total(values, predictor.matrix(frame)).T + predictor.moved(values, parts)
        return each.mean(axis=-1)

    def log_density(self, values: Tensors) -> Tensor:
        """Sum its log density over the subjects."""
        left = values[self.left.text].T if self.observed is None else shared(self.observed)
        return self.law.log_density(left, *self._arguments(values))

    def simulate(self, values: Tensors, seed: int) -> dict[str, np.ndarray]:
        """Draw the column that it explains, if any, for each subject."""
        if self.explains_parameter:
            return {}
        if not isinstance(self.left.tree, ast.Name):
            raise ValueError(f"{self.left.text} can't be simulated. Compute it as a column first.")
        drawn = self.law.draw(np.random.default_rng(seed), *evaluate(*self._arguments(values)))
        return {self.left.names[0]: drawn.ravel()}

    def describe(self) -> str:
        """State it."""
        law = self.law.describe(self.predictor.describe(), *(each.name for each in self.errors))
        cut = f", with priors cut so that every {self.law.centre} is inside" * self.law.confines_line
        return f"{self.left.text} ~ {law}, across subjects{cut}"

    def _arguments(self, values: Tensors) -> list[Tensor]:
        return [self.predictor.mean(values), *(values[each.name][..., None] for each in self.errors)]


def outside_error(names: Iterable[str]) -> ValueError:
    """Make the error for coefficients that leave some subject without a law."""
    return ValueError(
        f"Under these priors or values, the regression of {listing(names)} leaves the parameter's support "
        "for some subjects. Give smaller slopes, or an intercept further inside. Intercept is at zero "
        "covariates, and Intercept_centered at their means."
    )


def _parts(design: Design, frame: pd.DataFrame, parameters: list[str]) -> dict[str, np.ndarray]:
    """Find what a unit of each parameter adds to the design matrix, refusing what isn't linear."""
    zero, formula = frame.assign(**dict.fromkeys(parameters, 0.0)), design.formula
    try:
        base = design.matrix(zero)
        added = {name: design.matrix(zero.assign(**{name: 1.0})) - base for name in parameters}
        linear = base + sum(frame[[name]].to_numpy() * part for name, part in added.items())
        is_plain = not any(p.call for p in formula.predictors if set(p.expression.names) & set(parameters))
        if is_plain and np.allclose(linear, design.matrix(frame)):
            return added
    except ValueError:
        pass  # a log of zero, say
    raise ValueError(f"In {formula.text!r}, a parameter can enter only as it is, or times a covariate.")
