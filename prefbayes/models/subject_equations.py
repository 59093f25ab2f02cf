"""One regression across subjects, in which a parameter may stand on either side."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from prefbayes.graphs import Tensor, shared
from prefbayes.inputs import table
from prefbayes.inputs.covariates import Design, Formula
from prefbayes.inputs.expressions import Expression
from prefbayes.models.linear import PRIOR_WIDTH
from prefbayes.models.priors import Slot, declare, distribution
from prefbayes.results.posterior import stored_name
from prefbayes.theory.supports import POSITIVE


@dataclass(frozen=True, eq=False)
class SubjectEquation:
    """A regression with a row for each subject.

    Attributes
    ----------
    left
        A parameter's name, or arithmetic on columns.
    prefix
        What the names of its quantities start with.
    people
        The covariates, in the order of the ids.
    sizes
        The typical value and spread of each parameter that it may use.
    robust
        Whether its errors are Student-t.
    """

    formula: Formula
    left: Expression
    prefix: str
    people: pd.DataFrame
    sizes: Mapping[str, tuple[float, float]]
    robust: bool

    @property
    def explains_parameter(self) -> bool:
        """Whether it is a law for a parameter, and so part of the prior, rather than for further data."""
        return self.left.text in self.sizes

    @property
    def parameters(self) -> list[str]:
        """The parameters among its predictors."""
        return [name for name in self.formula.columns if name in self.sizes]

    @cached_property
    def design(self) -> Design:
        """Its terms, learnt with stand-in values for the parameters."""
        return Design.learn(self.formula, self._with(self._stand_ins))

    @property
    def coefficients(self) -> list[str]:
        """The names of its coefficients."""
        return [self.prefix + name for name in self.design.names]

    @cached_property
    def parts(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The design matrix with every parameter at zero, and what a unit of each adds to it."""
        zero = dict.fromkeys(self.parameters, 0.0)
        try:
            base = self.design.matrix(self._with(zero))
            added = {name: self.design.matrix(self._with(zero | {name: 1.0})) - base for name in zero}
            linear = base + sum(self._stand_ins[name][:, None] * part for name, part in added.items())
            if np.allclose(linear, self.design.matrix(self._with(self._stand_ins))) and all(
                not predictor.call
                for predictor in self.formula.predictors
                if set(predictor.expression.names) & set(zero)
            ):
                return base, added
        except ValueError:
            pass  # a log of zero, say
        raise ValueError(
            f"In {self.formula.text!r}, a parameter can enter only as it is, or times a covariate."
        )

    def slots(self, given: Mapping[str, object]) -> list[Slot]:
        """List its default priors, scaled to its two sides."""
        if self.explains_parameter:
            location, unit = self.sizes[self.left.text]
        else:
            location, unit = self.observed.mean(), self.observed.std() or 1.0
        level = distribution("Normal", mu=location, sigma=PRIOR_WIDTH * unit)
        reach = unit if self.design.has_intercept else unit + abs(location)
        slots, spreads = [], self.design.matrix(self._with(self._stand_ins)).std(axis=0)
        for name, column, spread in zip(self.coefficients, self.design.names, spreads, strict=True):
            if column != "Intercept":
                slope = distribution("Normal", mu=0, sigma=PRIOR_WIDTH * reach / (spread or 1))
                slots.append(Slot(name, slope))
            elif f"{name}_centered" in given or (len(spreads) > 1 and name not in given):
                slots.append(Slot(f"{name}_centered", level, scale="natural, at mean covariates"))
            else:
                slots.append(Slot(name, level))
        tau = distribution("HalfNormal", sigma=PRIOR_WIDTH * unit)
        slots.append(Slot(f"{self.prefix}tau", tau, POSITIVE))
        if self.robust:
            slots.append(Slot(f"{self.prefix}nu", distribution("Gamma", alpha=2, beta=0.1), POSITIVE))
        return slots

    @cached_property
    def observed(self) -> np.ndarray:
        """The left side, where that is data."""
        return table.evaluate(self.left, self.people)

    def declare(self, slots: Mapping[str, Slot], values: Mapping[str, Tensor]) -> Tensor:
        """Add its quantities to the current PyMC model, and return its log density."""
        values = {**values, **{slot.name: declare(slots[slot.name]) for slot in self.slots(slots)}}
        if (centred := f"{self.prefix}Intercept_centered") in values:
            intercept, *slopes = self.coefficients
            shift = (
                self._matrix(values).mean(axis=0)[1:] @ pt.stack([values[name] for name in slopes])
                if slopes
                else 0
            )
            values[intercept] = pm.Deterministic(stored_name(intercept), values[centred] - shift)
        return self.log_density(values)

    def law(self, values: Mapping[str, Tensor]) -> Tensor:
        """Give the distribution of the left side, as a PyMC variable."""
        mean = self._matrix(values) @ pt.stack([values[name] for name in self.coefficients])
        tau = values[f"{self.prefix}tau"]
        if self.robust:
            return pm.StudentT.dist(values[f"{self.prefix}nu"], mu=mean, sigma=tau)
        return pm.Normal.dist(mean, tau)

    def log_density(self, values: Mapping[str, Tensor]) -> Tensor:
        """Sum its log density over the subjects."""
        return pm.logp(
            self.law(values), values[self.left.text] if self.explains_parameter else shared(self.observed)
        ).sum()

    def describe(self) -> str:
        """State it."""
        terms = []
        for name, column in zip(self.coefficients, self.design.names, strict=True):
            slope = name if self.prefix else f"b[{column}]"
            terms.append(name if column == "Intercept" else f"{slope} * {column}")
        law = f"StudentT({self.prefix}nu, " if self.robust else "Normal("
        return f"{self.left.text} ~ {law}{' + '.join(terms)}, {self.prefix}tau), across subjects"

    def _matrix(self, values: Mapping[str, Tensor]) -> Tensor:
        base, added = self.parts
        return sum((values[name][:, None] * shared(part) for name, part in added.items()), shared(base))

    @cached_property
    def _stand_ins(self) -> dict[str, np.ndarray]:
        """Values that vary about as much as real subjects do, which is a fraction of the prior's spread."""
        rng = np.random.default_rng(0)
        normals = {name: rng.standard_normal(len(self.people)) for name in self.parameters}
        return {
            name: self.sizes[name][0] + self.sizes[name][1] / 4 * z / (z.std() or 1)
            for name, z in normals.items()
        }

    def _with(self, parameters: Mapping[str, object]) -> pd.DataFrame:
        return self.people.assign(**parameters)
