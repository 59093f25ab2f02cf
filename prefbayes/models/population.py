"""All of a decision model's parameters together: declared in PyMC, or read back from draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from prefbayes.graphs import Tensor, shared
from prefbayes.inputs import table
from prefbayes.inputs.covariates import GroupTerm
from prefbayes.inputs.distinct import distinct
from prefbayes.inputs.tasks import require
from prefbayes.messages import listing
from prefbayes.models.pooling import Plan
from prefbayes.models.priors import Slot, declare
from prefbayes.models.theories import Theory
from prefbayes.models.valuation import Rows, Varying, codes_of
from prefbayes.results.posterior import Draws, draw_count, stored_name
from prefbayes.results.rows import Groups
from prefbayes.sampling.nuts import Effect
from prefbayes.theory.supports import POSITIVE

LKJ = Slot("lkj_eta", 2.0, POSITIVE, "shape of the LKJ prior on the subjects' correlations; 1 is uniform")


@dataclass(frozen=True, eq=False)
class Term:
    """A group term of one parameter, with the names of its quantities."""

    group: GroupTerm
    name: str
    short: str

    @property
    def sd(self) -> str:
        """The name of its sd."""
        return f"{self.short}_sd"

    @property
    def z(self) -> str:
        """The name of the standard normal variable that PyMC samples."""
        return stored_name(f"{self.name}_z")


@dataclass(frozen=True, eq=False)
class Population:
    """The plans of a model's parameters, keyed by the theory's names for them.

    A parameter that the design leaves out has no plan, and stands at its centre. A plan named
    ``..._scaled`` is for a parameter whose unit depends on rho, measured at the typical stake.
    """

    theory: Theory
    plans: Mapping[str, Plan]
    frame: pd.DataFrame
    subject: str | None
    correlated: bool

    @cached_property
    def subjects(self) -> tuple[np.ndarray, pd.Index]:
        """Each row's subject, as a position among the ids, and the ids."""
        return (
            table.labels(self.frame, self.subject)
            if self.subject
            else (np.zeros(len(self.frame), int), pd.Index([]))
        )

    @cached_property
    def terms(self) -> dict[str, list[Term]]:
        """The group terms of every parameter, by grouping factor."""
        found: dict[str, list[Term]] = {}
        for plan in self.plans.values():
            for group in plan.groups:
                found.setdefault(group.factor, []).append(
                    Term(group, plan.effect_name(group), plan.short_name(group))
                )
        return found

    @cached_property
    def correlations(self) -> dict[str, tuple[int, int]]:
        """The name of each correlation between subject effects, and its place in their matrix."""
        terms = self.terms.get(self.subject or "", []) if self.correlated else []
        return {f"corr_{a.short}_{b.short}": (j, i) for (i, a), (j, b) in combinations(enumerate(terms), 2)}

    @cached_property
    def covariates(self) -> list[str]:
        """The columns that the formulas' terms read, apart from those that only name groups."""
        formulas = [plan.design.formula for plan in self.plans.values() if plan.design]
        return sorted({name for f in formulas for part in f.predictors for name in part.expression.names})

    def dimension(self, factor: str) -> str:
        """Name a factor's dimension in the posterior."""
        return "subject" if factor == self.subject else stored_name(f"{factor}_level")

    @property
    def coords(self) -> dict[str, pd.Index]:
        """The labels of each dimension."""
        levels = {self.dimension(factor): terms[0].group.levels for factor, terms in self.terms.items()}
        return levels | ({"subject": self.subjects[1]} if self.subject else {})

    def effects(self, slots: Mapping[str, Slot]) -> list[Effect]:
        """Tell the sampler which variables run over subjects and groups."""
        own = [
            Effect(stored_name(plan.name), self.subject or "")
            for plan in self.plans.values()
            if plan.per_subject and not slots[plan.name].is_fixed
        ]
        return own + [
            Effect(term.z, factor, stored_name(term.sd))
            for factor, terms in self.terms.items()
            for term in terms
        ]

    def declare(self, slots: Mapping[str, Slot]) -> tuple[Rows, dict[str, Tensor]]:
        """Add every quantity to the current PyMC model; return the rows' parameters, and all by name."""
        per_subject = {plan.name for plan in self.plans.values() if plan.per_subject}
        values = {
            name: declare(slot, **({"dims": "subject"} if name in per_subject else {}))
            for name, slot in slots.items()
        }

        def record(name: str, value: Tensor, dims: str | None = None) -> None:
            values[name] = pm.Deterministic(stored_name(name), value, dims=dims)

        for factor, terms in self.terms.items():
            normals = [pm.Normal(term.z, dims=self.dimension(factor)) for term in terms]
            if factor == self.subject and self.correlations:
                cholesky = _lkj_cholesky(len(terms), values[LKJ.name])
                mixed = cholesky @ pt.stack(normals)
                normals = [mixed[i] for i in range(len(terms))]
                for name, (i, j) in self.correlations.items():
                    record(name, (cholesky[i] * cholesky[j]).sum())
            for term, normal in zip(terms, normals, strict=True):
                record(term.name, values[term.sd] * normal, self.dimension(factor))
        for plan in self.plans.values():
            if f"{plan.name}_Intercept_centered" in values:
                record(plan.coefficients[0], plan.intercept_at_zero(values))
            if plan.design and not plan.per_subject:
                record(f"{plan.name}_typical", plan.combine(values, plan.means, []))
                if plan.varies_by_subject:
                    record(plan.name, plan.by_subject(values, self.subjects[0]), "subject")
        for name in self.scaled:
            for suffix, (scaled, rho) in self._summaries(name, values).items():
                record(
                    name + suffix,
                    self.unscale(name, scaled, rho),
                    "subject" if scaled.ndim or rho.ndim else None,
                )

        codes = {factor: terms[0].group.codes(self.frame) for factor, terms in self.terms.items()}
        codes[self.subject or ""] = self.subjects[0]
        return self._rows(values, codes, self.frame, batched=False), values

    def rows(self, draws: Draws, frame: pd.DataFrame, groups: Groups) -> Rows:
        """Give the parameters of any rows under each draw."""
        arrays, codes = {name: drawn for name, drawn in draws.items() if drawn.ndim == 1}, {}
        for factor, terms in self.terms.items():
            names = [term.name for term in terms]
            effects, codes[factor] = groups.effects(
                draws, names, self.cholesky(draws, factor), frame, factor, terms[0].group.levels
            )
            arrays |= {name: effects[..., k] for k, name in enumerate(names)}
        if self.subject and (unpooled := [plan.name for plan in self.plans.values() if plan.per_subject]):
            codes[self.subject], present = table.labels(frame, self.subject)
            known = table.positions(present.to_frame(name=self.subject), self.subject, self.subjects[1])
            is_new = (known[codes[self.subject]] < 0) | (not groups.use_known)
            fault = f"{listing(unpooled)} isn't pooled, so there is no population to predict the subject from"
            require(is_new, frame, fault, "Use pooling='partial'.")
            arrays |= {name: draws[name][:, known] for name in unpooled}
        values = {name: shared(array.T) for name, array in arrays.items()}
        for plan in self.plans.values():
            if plan.has_intercept and plan.coefficients[0] not in values:  # nothing was left to sample
                values[plan.coefficients[0]] = plan.intercept_at_zero(values)
        return self._rows(values, codes, frame, batched=True)

    def cholesky(self, draws: Draws, factor: str) -> np.ndarray:
        """Give the Cholesky factor of the covariance of a factor's effects, under each draw."""
        terms = self.terms[factor]
        correlation = np.tile(np.eye(len(terms)), (draw_count(draws), 1, 1))
        if factor == self.subject and self.correlations:
            for name, (i, j) in self.correlations.items():
                correlation[:, i, j] = draws[name]
            correlation = np.linalg.cholesky(correlation)
        return np.stack([draws[term.sd] for term in terms], axis=1)[..., None] * correlation

    @property
    def scaled(self) -> list[str]:
        """The parameters whose priors are set at the typical stake."""
        return [name for name, plan in self.plans.items() if plan.name != name]

    @property
    def centres(self) -> dict[str, Varying]:
        """Stand-ins for the parameters that are left out, on which no answer depends."""
        parameters = self.theory.parameters
        return {name: Varying(pt.as_tensor(np.float64(p.centre))) for name, p in parameters.items()}

    def equations(self) -> list[str]:
        """State how each parameter varies."""
        lines = []
        for name in self.scaled:
            operator = "*" if self.theory.parameters[name].money > 0 else "/"
            unit = f"{self.theory.stake:g}^{self.theory.exponent(name)}"
            lines.append(
                f"{name} = {name}_scaled {operator} {unit}, so that its prior suits any unit of money"
            )
        lines += filter(None, (plan.equation() for plan in self.plans.values()))
        if self.terms:
            lines.append(
                f"each z is standard normal{', and correlated within a subject' * bool(self.correlations)}"
            )
        return lines

    def unscale(self, name: str, scaled: Tensor, rho: Tensor) -> Tensor:
        """Turn a parameter at the typical stake into the textbook one, in the data's own unit."""
        return scaled * pt.exp(rho * shared(self.theory.parameters[name].money * np.log(self.theory.stake)))

    def _summaries(self, name: str, values: Mapping[str, Tensor]) -> dict[str, list[Tensor]]:
        """Pair a scaled parameter with its rho, for each subject and for the typical one."""
        stems = (self.plans[name].name, self.theory.exponent(name))
        typical = [values.get(f"{stem}_typical", values.get(stem)) for stem in stems]
        pairs = {"": [values.get(stem, values.get(f"{stem}_typical")) for stem in stems]}
        if any(f"{stem}_typical" in values for stem in stems) and not any(value.ndim for value in typical):
            pairs = {"_typical": typical} | (pairs if any(value.ndim for value in pairs[""]) else {})
        return pairs

    def _rows(
        self,
        values: Mapping[str, Tensor],
        codes: Mapping[str, np.ndarray],
        frame: pd.DataFrame,
        batched: bool,
    ) -> Rows:
        parameters = self.centres | {n: plan.varying(values, codes, frame) for n, plan in self.plans.items()}
        for name in self.scaled:
            varying = codes_of([parameters[name], parameters[self.theory.exponent(name)]])
            first, units = distinct(len(frame), *varying)
            rows = Rows(parameters, batched)[first]
            parameters[name] = Varying(
                self.unscale(name, rows.get(name), rows.get(self.theory.exponent(name))),
                units if varying else None,
            )
        return Rows(parameters, batched)


def _lkj_cholesky(size: int, eta: Tensor) -> Tensor:
    """Build the Cholesky factor of an LKJ correlation matrix from its independent partial correlations."""
    below = np.tril_indices(size, -1)
    shape = eta + (size - 2 - below[1]) / 2
    partial = 2 * pm.Beta("partial_correlations_z", shape, shape, shape=len(below[0])) - 1
    spread = np.zeros((size * size, len(below[0])))
    spread[np.ravel_multi_index(below, (size, size)), np.arange(len(below[0]))] = 1
    matrix = (spread @ partial).reshape((size, size))
    unexplained = pt.exp(pt.log1p(-(matrix**2)) @ np.triu(np.ones((size, size)), 1) / 2)
    return (matrix + np.eye(size)) * unexplained
