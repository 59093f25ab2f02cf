"""One regression across subjects, in which a parameter may stand on either side."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm

from prefbayes.answers.families import DEGREES
from prefbayes.graphs import Tensor, draw_forward, shared
from prefbayes.inputs import table
from prefbayes.inputs.covariates import Design, Formula
from prefbayes.inputs.expressions import Expression, parse_expression
from prefbayes.messages import require_known
from prefbayes.parameters.linear import PRIOR_WIDTH, LinearPredictor, Naming, Scaling
from prefbayes.parameters.pooling import ModelParameter
from prefbayes.parameters.priors import Priors, distribution
from prefbayes.parameters.rows import Tensors
from prefbayes.theory.supports import POSITIVE

type Sizes = Mapping[str, tuple[float, float]]
"""The usual value and the spread of each parameter that a regression may use."""


@dataclass(frozen=True, eq=False)
class LatentPredictor(LinearPredictor):
    """A linear predictor with parameters among its covariates. Its ``frame`` holds stand-in values of them.

    ``parts`` has what a unit of each parameter adds to the design matrix.
    """

    parts: Mapping[str, np.ndarray] = field(default_factory=dict)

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
    errors
        The errors' scale, and their degrees of freedom if they are Student-t.
    """

    left: Expression
    observed: np.ndarray | None
    predictor: LatentPredictor
    errors: tuple[ModelParameter, ...]

    @classmethod
    def of(
        cls, formula: Formula, people: pd.DataFrame, sizes: Sizes, prefixed: bool, given: Priors, robust: bool
    ) -> Self:
        """Make a regression, given each subject's covariates in the order of the ids."""
        left, rng = parse_expression(formula.response), np.random.default_rng(0)
        observed = None if left.text in sizes else table.evaluate(left, people)
        location, unit = sizes[left.text] if observed is None else (observed.mean(), observed.std() or 1.0)
        # Stand-ins vary about as much as real subjects do, which is a fraction of the prior's spread.
        normals = {name: rng.standard_normal(len(people)) for name in formula.columns if name in sizes}
        stand_ins = {n: sizes[n][0] + sizes[n][1] / 4 * z / (z.std() or 1) for n, z in normals.items()}
        frame = people.assign(**stand_ins)
        design, prefix = Design.learn(formula, frame), f"{left.text.strip('`')}_" * prefixed
        level = distribution("Normal", mu=location, sigma=PRIOR_WIDTH * unit)
        tau = distribution("HalfNormal", sigma=PRIOR_WIDTH * unit)
        owner, scaling = f"the regression of {left.text}", Scaling(level, PRIOR_WIDTH * unit, tau, "natural")
        parts = _parts(design, frame, list(normals))
        predictor = LatentPredictor(design, frame, Naming(owner, owner, prefix), scaling, given, parts=parts)
        priors = {"tau": tau, **({"nu": DEGREES} if robust else {})}
        errors = tuple(ModelParameter.single(prefix + name, each, POSITIVE) for name, each in priors.items())
        return cls(left, observed, predictor, errors)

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
        return pm.logp(self._law(values), left).sum(axis=-1)

    def simulate(self, values: Tensors, seed: int) -> dict[str, np.ndarray]:
        """Draw the column that it explains, if any, for each subject."""
        if self.explains_parameter:
            return {}
        if not isinstance(self.left.tree, ast.Name):
            raise ValueError(f"{self.left.text} can't be simulated. Compute it as a column first.")
        return {self.left.names[0]: draw_forward([self._law(values)], (), seed)[0].ravel()}

    def describe(self) -> str:
        """State it."""
        tau, *nu = (each.name for each in self.errors)
        law = f"StudentT({nu[0]}, " if nu else "Normal("
        return f"{self.left.text} ~ {law}{self.predictor.describe()}, {tau}), across subjects"

    def _law(self, values: Tensors) -> Tensor:
        mean, (tau, *nu) = self.predictor.mean(values), (values[each.name][..., None] for each in self.errors)
        return pm.StudentT.dist(*nu, mu=mean, sigma=tau) if nu else pm.Normal.dist(mean, tau)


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
