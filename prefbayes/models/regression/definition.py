"""A regression underneath: one linear predictor, and a family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from prefbayes.answers.base import Response
from prefbayes.answers.families import Family, Gaussian, StudentT
from prefbayes.answers.joint_normal import JointNormal
from prefbayes.core.definition import Definition
from prefbayes.draws import Draws
from prefbayes.graphs import Tensor
from prefbayes.inputs.distinct import distinct_rows
from prefbayes.models.linear import LinearDefinition
from prefbayes.models.regression import conjugate, marginal
from prefbayes.parameters.linear import LinearPredictor
from prefbayes.parameters.rows import Lookup, RowParameters
from prefbayes.sampling import modes
from prefbayes.sampling.settings import Sample, Settings
from prefbayes.theory.forms import Equation


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionDefinition(LinearDefinition):
    """The definition of a regression of any family. ``separating`` names columns that foretell answers."""

    law: Family
    separating: tuple[str, ...]

    @property
    def predictor(self) -> LinearPredictor:
        """The one linear predictor."""
        return self.parameters.predictors[0]

    def log_likelihood(self, at: Lookup, answers: np.ndarray) -> Tensor:
        """Give the sampler the total over the scored rows."""
        if type(self.law) is Gaussian:
            return self.normal_log_likelihood(JointNormal([self.law.left], ["sigma"]), at, answers)
        at = at[self.scored]
        alike, rows = distinct_rows(at.frame[list(self.predictors)])[1], self._rows(at)
        cells = self.law.collapse(lambda first: self.predictor.in_rows(at[first]), rows, alike, answers)
        return sum(each.log_probability.sum() for each in cells)

    def respond(self, at: Lookup) -> Response:
        """Give the distribution of the answers to some rows, under each draw."""
        eta = self.predictor.in_rows(at)
        return Response(self.law, eta, self._rows(at), len(at.frame), partial(dict, linear_predictor=eta))

    def own_equations(self) -> list[Equation]:
        """State the likelihood and the linear predictor."""
        latex = r"\eta = x^\top \beta" + r" + z^\top u" * bool(self.predictor.effects)
        return [*self.law.equations(), (f"eta = {self.predictor.describe()}", latex)]

    def working_answers(self) -> Sequence[np.ndarray]:
        """Put the answers roughly on the scale of the linear predictor."""
        return [self.law.working(self.outcome.answers) if self.has_answers else np.zeros(len(self.data))]

    def candidates(self, seed: int) -> list[dict[str, Any]]:
        """Under heavy tails, each line that fits a large part of the rows may be a mode."""
        if not isinstance(self.law, StudentT):
            return []
        batches, free = self.predictor.batches(self.priors), {rv.name for rv in self.graph.pymc.free_RVs}
        x, y, found = self.predictor.x[self.scored], self.outcome.answers[self.scored], []
        for line, sd in modes.regression_candidates(x, y, seed):
            values: dict[str, Any] = {batch.quantity.name: line[batch.columns] for batch in batches}
            values |= {"sigma": sd, "sigma2": sd**2, "nu": 3.0}
            found.append({name: value for name, value in values.items() if name in free})
        return found

    def marginal_effects(self, draws: Draws, discrete: bool, prob: float) -> pd.DataFrame:
        """Average each predictor's effect on the expected answer over the rows used."""
        return marginal.average_effects(self, draws, discrete, prob)

    def for_method(self, method: str) -> Definition:
        """Choose conjugate defaults for Gibbs sampling."""
        if method != "gibbs" or self.recipe.options["conjugate"]:
            return self
        return self.replace(conjugate=True).without_rows(self.held_out)

    def sample(self, settings: Settings) -> Sample:
        """Draw the free variables by the method asked for."""
        if settings.method == "nuts" or settings.prior_only:
            return super().sample(settings)
        return conjugate.sample(self, self.law.side(self.outcome.answers), self.separating, settings)

    def findings(self, draws: Draws, statistics: Mapping[str, Any], settings: Settings) -> list[str]:
        """Report a Metropolis sampler's acceptance rate."""
        if settings.method != "metropolis" or settings.prior_only:
            return []
        rate, tau = statistics["acceptance_rate"].mean(), settings.options.get("tau", 1)
        return [f"Acceptance rate {rate:.1%}, with tau = {tau:g}."]

    def _rows(self, at: Lookup) -> RowParameters:
        return self.parameters.in_rows(at).with_columns(self.law.left.count_trials(at.frame))
