"""What regressions and instrumental variables share: equations, and the keys of their priors."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from prefbayes.graphs import Tensor
from prefbayes.inputs.covariates import Design, Formula
from prefbayes.models.base import Model
from prefbayes.models.linear import INTERNAL, Equation, declare_near
from prefbayes.models.priors import Distribution, Numbers, Slot, map_constants, read_priors, resolve
from prefbayes.results.posterior import Draws, stored_name
from prefbayes.sampling.nuts import Effect

type Given = Mapping[str, Distribution | Numbers]

_RIVALS = (("Intercept", "Intercept_centered"), ("sigma", "sigma2"))


class LinearModel(Model):
    """A model made of linear predictors.

    Attributes
    ----------
    linear : tuple of Equation
        The outcome's equation comes first.
    """

    linear: tuple[Equation, ...]

    @property
    def reported(self) -> tuple[str, ...]:
        """Each equation's coefficients, its groups' sds and its residual sd, then whatever else is free."""
        names = []
        for equation in self.linear:
            sigma = f"{equation.prefix}sigma"
            names += [*equation.reported, *([sigma] if {sigma, f"{sigma}2"} & self.priors.keys() else [])]
        stand_ins = {equation.prefix + other for equation in self.linear for _, other in _RIVALS}
        every = dict.fromkeys([*names, *(name for name in self.priors if name not in stand_ins)])
        return tuple(name for name in every if not self._is_constant(name))

    @property
    def effects(self) -> Sequence[Effect]:
        """The standardised group effects."""
        return [effect for equation in self.linear for effect in equation.effects(self.priors)]

    @property
    def by_subject(self) -> tuple[tuple[str, ...], pd.Index]:
        """Each subject's deviations from the common coefficients."""
        found = {
            equation.effect_name(group): group.levels
            for equation in self.linear
            for group in equation.design.groups
            if group.factor == self.subject
        }
        return tuple(found), next(iter(found.values()), pd.Index([]))

    def quantities(self, free: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Name the draws as the user does."""
        named = super().quantities(free)
        return {name: values for name, values in named.items() if not name.startswith(INTERNAL)}

    def displaced_priors(self, key: str) -> set[str]:
        """Name the other spellings of a prior."""
        for equation in self.linear:
            spellings = [{equation.prefix + name for name in pair} for pair in _RIVALS]
            for names in [*spellings, *map(set, _aliases(equation).items())]:
                if key in names:
                    return names
        return {key}

    def _is_constant(self, name: str) -> bool:
        """Tell whether fixed priors settle a quantity, so that it has no diagnostics."""
        sources = [name, f"{name}2"] if name not in self.priors else [name]
        for equation in self.linear:
            if equation.centred and name == f"{equation.prefix}Intercept":
                sources = [coefficient.name for coefficient in equation.coefficients]
        return all(self.priors[source].is_fixed for source in sources if source in self.priors)


def make_equation(
    formula: Formula, frame: pd.DataFrame, given: Given, prefix: str, taken: Collection[str]
) -> Equation:
    """Learn an equation, centred unless the user's prior is on the raw intercept."""
    design = Design.learn(formula, frame)
    centred = design.has_intercept and f"{prefix}Intercept" not in given
    reserved = {*taken, *(["sigma2"] if "sigma" in taken else []), "common", "Intercept_centered"}
    return Equation(design, frame, prefix, centred, reserved)


def renaming_notes(equation: Equation) -> list[str]:
    """Say which coefficients had to give way to another parameter's name."""
    return [
        f"The coefficient of the column {term!r} is named '{equation.prefix}b_{term}', "
        f"since {term} has another meaning."
        for term in equation.design.terms
        if term in equation.reserved
    ]


def read_by_level(equations: Sequence[Equation], priors: Mapping[str, Any] | None) -> Given:
    """Read the user's priors, putting a Series that a factor's levels index in their order."""
    levels = {c.name: c.labels for equation in equations for c in equation.coefficients if c.labels}

    def ordered(key: str, values: Any) -> Any:
        if isinstance(values, pd.Series) and sorted(map(str, values.index)) == sorted(levels.get(key, ())):
            return values.rename(index=str).loc[list(levels[key])]
        return values

    return read_priors(map_constants(priors or {}, ordered))


def resolve_priors(equations: Sequence[Equation], defaults: Sequence[Slot], given: Given) -> dict[str, Slot]:
    """Put the user's priors in their slots, reading ``common``, ``sigma2`` and the other spellings."""
    if len({slot.name for slot in defaults}) < len(defaults):
        raise ValueError("Two parameters would have the same name. Rename a column.")
    keyed, slots, also_known = dict(given), list(defaults), ["common"]
    for equation in equations:
        prefix = equation.prefix
        for first, second in _RIVALS:
            if {prefix + first, prefix + second} <= given.keys():
                raise ValueError(f"Give a prior for {prefix}{first} or for {prefix}{second}, not for both.")
        for group in equation.design.groups:
            if equation.effect_name(group) in given:
                raise ValueError(
                    f"Group effects are normal about zero. Give a prior for {equation.sd_name(group)!r}."
                )
        keyed = {_aliases(equation).get(key, key): prior for key, prior in keyed.items()}
        if (common := given.get(f"{prefix}common", given.get("common"))) is not None:
            keyed = dict.fromkeys((slope.name for slope in equation.slopes), common) | keyed
            keyed.pop(f"{prefix}common", None)
        if f"{prefix}sigma2" in given:
            slots = [replace(s, name=f"{s.name}2") if s.name == f"{prefix}sigma" else s for s in slots]
        also_known += [f"{prefix}Intercept"] * equation.centred
        also_known += [f"{s.name}2" for s in slots if s.name == f"{prefix}sigma"]
    keyed.pop("common", None)
    resolved = resolve(slots, keyed, also_known)
    vectors = {c.name: c for equation in equations for c in equation.coefficients if c.labels}
    for name, slot in resolved.items():
        for constant in slot.prior.args.values() if isinstance(slot.prior, Distribution) else [slot.prior]:
            if name in vectors:
                vectors[name].per_column(constant)
            elif isinstance(constant, tuple):
                raise ValueError(f"{name} is one number, so the constants of its prior can't be lists.")
    return resolved


def declare_sigma(slots: Mapping[str, Slot], name: str, start: float) -> Tensor:
    """Add a residual sd to the current PyMC model, whether its prior is on itself or on its square."""
    if name in slots:
        return declare_near(slots[name], start)
    return pm.Deterministic(stored_name(name), declare_near(slots[f"{name}2"], start**2) ** 0.5)


def column_of(draws: Draws, slots: Mapping[str, Slot], name: str) -> np.ndarray:
    """Give a scalar parameter's draws as a column; a residual sd's may come from its square."""
    return (draws[name] if name in slots else np.sqrt(draws[f"{name}2"]))[:, None]


def _aliases(equation: Equation) -> dict[str, str]:
    """Let a two-level factor's prior be keyed as its one coefficient is shown: ``cond[b]``."""
    return {
        f"{c.name}[{c.labels[0]}]": c.name for c in equation.coefficients if c.labels and len(c.labels) == 1
    }


def group_equations(equations: Sequence[Equation]) -> list[tuple[str, str]]:
    """State the law of the group effects, if there are any."""
    if not any(equation.design.groups for equation in equations):
        return []
    return [("u[term] ~ Normal(0, term_sigma), independently", r"u_g \sim \mathrm{Normal}(0, \sigma_g)")]
