"""Subjects' estimates as noisy measurements: the first stage of a regression on a finished fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from prefbayes.answers.base import Response
from prefbayes.answers.joint_normal import JointNormal
from prefbayes.core.definition import Definition
from prefbayes.draws import Draws
from prefbayes.graphs import Tensor
from prefbayes.inputs import table
from prefbayes.inputs.expressions import quote
from prefbayes.inputs.responses import LeftSide
from prefbayes.inputs.tasks import require
from prefbayes.messages import listing
from prefbayes.models.base import Model, recipe_of
from prefbayes.parameters.pooling import ModelParameter
from prefbayes.parameters.priors import Priors, distribution, read_priors
from prefbayes.parameters.rows import Lookup
from prefbayes.parameters.sets import ParameterSet
from prefbayes.theory.forms import Equation
from prefbayes.theory.supports import REAL


class SubjectEstimates(Model):
    """Each subject's posterior mean, taken as normal around their true value with their posterior sd.

    The formula joins the parameters with ``+``. The table has a row for each subject, and the columns
    ``gamma_mean`` and ``gamma_sd`` for each parameter.
    """

    def __init__(self, formula: str, data: Any, *, subject: str, priors: Priors | None = None) -> None:
        names = formula.split(" + ")
        means, sds = ([f"{name}_{part}" for name in names] for part in ("mean", "sd"))
        frame = table.select(data, [subject, *means, *sds])
        require((frame[sds] <= 0).any(axis=1).to_numpy(), frame, f"{listing(sds)} is not positive")
        law, members = _Measurement([LeftSide.parse(quote(mean), ()) for mean in means], sds), []
        ids = table.labels(frame, subject)[1]
        own = {"scale": "natural, for each subject", "dimension": "subject", "labels": ids}
        for name, mean, sd in zip(names, means, sds, strict=True):
            size = float(frame[mean].mean()), float(np.hypot(frame[mean].std(ddof=0), frame[sd].mean()))
            # So wide that only the regression shapes the true values.
            wide = distribution("Normal", mu=size[0], sigma=100 * size[1])
            members.append(replace(ModelParameter.single(name, wide, REAL, **own), size=size))
        parameters = ParameterSet(tuple(members), read_priors(priors), frame, subject)
        definition = _Measured(
            recipe=recipe_of(self, formula, data, subject=subject, priors=parameters.stated),
            title="first-stage estimates",
            table=frame,
            used=np.ones(len(frame), bool),
            parameters=parameters,
            law=law,
            subject=subject,
        )
        super().__init__(definition)


class _Measurement(JointNormal):
    @property
    def columns(self) -> Sequence[str]:
        return self.sds


@dataclass(frozen=True, eq=False, kw_only=True)
class _Measured(Definition):
    law: JointNormal

    def log_likelihood(self, at: Lookup, answers: np.ndarray) -> Tensor:
        response = self.respond(at[self.scored])
        return self.law.log_probability(response.signal, response.rows, answers).sum()

    def respond(self, at: Lookup) -> Response:
        rows = self.parameters.in_rows(at).with_columns(
            {sd: table.numbers(at.frame, sd) for sd in self.law.sds}
        )
        truths = [rows.get(name) for name in self.parameters.unpooled]
        return Response(self.law, truths, rows, len(at.frame), lambda: {"value": truths[0]})

    def own_equations(self) -> list[Equation]:
        text = "{0}_mean ~ Normal({0}, {0}_sd), from each subject's first-stage posterior"
        return [(text.format(name), "") for name in self.parameters.unpooled]

    def simulated_columns(self, truth: Draws, rng: np.random.Generator) -> dict[str, Any]:
        response = self.response(truth, self.data)
        estimates = np.add(response.arrays(*response.signal), self.law.residuals(response, rng))[:, 0]
        return {left.column: each for left, each in zip(self.law.lefts, estimates, strict=True)}
