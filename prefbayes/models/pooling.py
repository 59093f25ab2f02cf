"""How one parameter varies over subjects and covariates: its priors, and its value in any row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from prefbayes.graphs import Tensor, shared
from prefbayes.inputs.covariates import Design, GroupTerm
from prefbayes.inputs.distinct import distinct
from prefbayes.models.priors import Distribution, Slot, distribution
from prefbayes.models.valuation import Varying
from prefbayes.theory.forms import Parameter
from prefbayes.theory.supports import POSITIVE, REAL, UNIT


def in_units(parameter: Parameter, stake: float, horizon: float) -> Parameter:
    """Move a parameter's defaults into the units of the user's data."""
    unit = stake**parameter.money * horizon**parameter.delay
    spread = parameter.spread * (unit if parameter.support == REAL else 1)
    natural_sd = parameter.natural_sd and parameter.natural_sd * unit
    return replace(parameter, centre=parameter.centre * unit, spread=spread, natural_sd=natural_sd)


def natural_prior(parameter: Parameter) -> Distribution:
    """Give the default prior of a parameter that has no formula and isn't partially pooled."""
    family = {POSITIVE: "LogNormal", UNIT: "LogitNormal", REAL: "Normal"}.get(parameter.support)
    if parameter.natural_sd or family is None:
        return distribution("Normal", mu=parameter.centre, sigma=parameter.natural_sd or parameter.spread)
    return distribution(family, mu=parameter.support.to_link(parameter.centre), sigma=parameter.spread)


@dataclass(frozen=True, eq=False)
class Plan:
    """One parameter's place in a model.

    Its link-scale value is the sum of what it has of these: each subject's own level, coefficients
    on covariates, and group effects.

    Attributes
    ----------
    parameter
        With defaults in the data's units. Its name is the stem of every quantity's.
    subject
        The column of subject ids, if the model has one.
    per_subject
        Whether each subject has a level of their own, with no pooling.
    design
        Its formula, with the subject's intercept among the groups if it is partially pooled. None
        leaves it on the natural scale.
    frame, weights
        The rows used, and their weights in a mean that counts every subject once.
    """

    parameter: Parameter
    subject: str | None
    per_subject: bool
    design: Design | None
    frame: pd.DataFrame
    weights: np.ndarray

    @property
    def name(self) -> str:
        """The stem of its quantities' names."""
        return self.parameter.name

    @property
    def groups(self) -> tuple[GroupTerm, ...]:
        """Its group terms."""
        return self.design.groups if self.design else ()

    @property
    def varies_by_subject(self) -> bool:
        """Whether subjects differ in it beyond their covariates."""
        return self.per_subject or any(group.factor == self.subject for group in self.groups)

    @property
    def coefficients(self) -> list[str]:
        """The names of its coefficients. A subject's own level takes the place of the intercept."""
        return [f"{self.name}_{column}" for column in (self.design.names if self.design else ())][
            self.per_subject :
        ]

    @property
    def has_intercept(self) -> bool:
        """Whether the first coefficient is the intercept."""
        return bool(self.design and self.design.has_intercept and not self.per_subject)

    def effect_name(self, group: GroupTerm) -> str:
        """Name the link-scale deviations of a group term."""
        return f"{self.name}_{group.name}"

    def short_name(self, group: GroupTerm) -> str:
        """Name a group term in its sd and correlations: the subject's intercept is just the parameter."""
        return self.name if group.name == f"1|{self.subject}" else self.effect_name(group)

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """Give what the coefficients multiply in some rows."""
        assert self.design is not None
        return self.design.matrix(frame)[:, int(self.per_subject) :]

    @cached_property
    def means(self) -> np.ndarray:
        """The average subject's covariates."""
        return self.weights @ self.matrix(self.frame)

    def slots(self, given: Mapping[str, object]) -> list[Slot]:
        """List its default priors. What the user has given decides where the intercept's sits."""
        parameter, slots = self.parameter, []
        if self.per_subject or not self.design:
            scale = "natural, for each subject" if self.per_subject else "natural"
            slots.append(Slot(self.name, natural_prior(parameter), parameter.support, scale))
        if not self.design:
            return slots
        link = parameter.support.describe_link(self.name)
        level = distribution("Normal", mu=parameter.support.to_link(parameter.centre), sigma=parameter.spread)
        matrix = self.matrix(self.frame)
        levels = self._level_columns(matrix)
        has_slopes = len(self.coefficients) > len(levels)
        for column, name in enumerate(self.coefficients):
            if column not in levels:
                slope = distribution("Normal", mu=0, sigma=parameter.spread / _step(matrix[:, column]))
                slots.append(Slot(name, slope, scale=f"{link}, per unit"))
            elif self.has_intercept and (f"{name}_centered" in given or (has_slopes and name not in given)):
                slots.append(Slot(f"{name}_centered", level, scale=f"{link}, at mean covariates"))
            else:
                slots.append(Slot(name, level, scale=f"{link}, at zero covariates" if has_slopes else link))
        for group in self.groups:
            spread = distribution("HalfNormal", sigma=parameter.spread / _step(group.values(self.frame)))
            scale = f"{link}, between levels of {group.factor}"
            slots.append(Slot(f"{self.short_name(group)}_sd", spread, POSITIVE, scale))
        return slots

    def _level_columns(self, matrix: np.ndarray) -> tuple[int, ...]:
        """Find the columns that carry the level: the intercept, or a factor that keeps all its levels."""
        assert self.design is not None
        terms = () if self.per_subject else self.design.terms.values()
        return next((columns for columns in terms if np.allclose(matrix[:, columns].sum(axis=1), 1)), ())

    def intercept_at_zero(self, values: Mapping[str, Tensor]) -> Tensor:
        """Give the intercept, from the one at mean covariates."""
        slopes = zip(self.coefficients[1:], self.means[1:], strict=True)
        shift = sum(values[name] * shared(mean) for name, mean in slopes)
        return values[f"{self.name}_Intercept_centered"] - shift

    def combine(self, values: Mapping[str, Tensor], matrix: np.ndarray, effects: list[Tensor]) -> Tensor:
        """Add coefficients to effects on the link scale, and return the natural value."""
        terms, first = list(effects), int(self.has_intercept)
        if self.has_intercept:
            terms.append(values[self.coefficients[0]])
        if slopes := self.coefficients[first:]:
            terms.append(shared(matrix[..., first:]) @ pt.stack([values[name] for name in slopes]))
        return self.parameter.support.from_link(sum(terms, pt.zeros(())))

    def varying(
        self, values: Mapping[str, Tensor], codes: Mapping[str, np.ndarray], frame: pd.DataFrame
    ) -> Varying:
        """Give its value in some rows, worked out once for each distinct set of subject and covariates.

        ``codes`` holds each row's position along the first axis of the effects, by grouping factor.
        """
        own = codes[self.subject] if self.subject and self.per_subject else None
        if not self.design:
            return Varying(values[self.name], own)
        matrix, loadings = self.matrix(frame), [group.values(frame) for group in self.groups]
        keys = [*([] if own is None else [own]), *(codes[group.factor] for group in self.groups)]
        if not keys and len(self.coefficients) == self.has_intercept:
            return Varying(self.combine(values, matrix, []))
        first, units = distinct(len(frame), *keys, *matrix.T, *loadings)
        effects = (
            [] if own is None else [self.parameter.support.to_link(values[self.name])[shared(own[first])]]
        )
        for group, loading in zip(self.groups, loadings, strict=True):
            effect = values[self.effect_name(group)]
            if len(keys) > 1 or len(self.coefficients) > self.has_intercept or group.effect != "Intercept":
                effect = effect[shared(codes[group.factor][first])]
            effects.append(effect if group.effect == "Intercept" else (effect.T * shared(loading[first])).T)
        return Varying(self.combine(values, matrix[first], effects), units)

    def by_subject(self, values: Mapping[str, Tensor], subjects: np.ndarray) -> Tensor:
        """Give each subject's natural value, at the means of their own covariates."""
        shares = 1 / np.bincount(subjects)[subjects]
        effects = []
        for group in self.groups:
            effect, loading = values[self.effect_name(group)], shares * group.values(self.frame)
            if group.factor == self.subject:
                effects.append(effect * shared(np.bincount(subjects, loading)))
            else:
                membership = np.zeros((subjects.max() + 1, len(group.levels)))
                np.add.at(membership, (subjects, group.codes(self.frame)), loading)
                effects.append(shared(membership) @ effect)
        return self.combine(
            values, pd.DataFrame(self.matrix(self.frame)).groupby(subjects).mean().to_numpy(), effects
        )

    def equation(self) -> str | None:
        """State how it varies."""
        if not self.design:
            return f"{self.name} is estimated for each subject alone" if self.per_subject else None
        terms = ["the subject's own level"] if self.per_subject else []
        columns = self.design.names[self.per_subject :]
        terms += [
            name if column == "Intercept" else f"{name} * {column}"
            for name, column in zip(self.coefficients, columns, strict=True)
        ]
        for group in self.groups:
            slope = "" if group.effect == "Intercept" else f" * {group.effect}"
            terms.append(f"{self.short_name(group)}_sd * z[{group.factor}]{slope}")
        return f"{self.parameter.support.describe_link(self.name)} = {' + '.join(terms)}"


def _step(column: np.ndarray) -> float:
    """Give a large but ordinary change in a covariate: the gap between two values, or else two sds."""
    values = np.unique(column)
    return 1.0 if len(values) == 1 else float(np.ptp(values) if len(values) == 2 else 2 * column.std())
