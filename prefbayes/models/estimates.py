"""Subjects' estimates as noisy measurements: the first stage of a regression on a finished fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from prefbayes.graphs import Tensor, evaluate, shared
from prefbayes.inputs import table
from prefbayes.inputs.tasks import require
from prefbayes.messages import listing
from prefbayes.models.base import LIKELIHOOD, Model
from prefbayes.models.priors import Slot, declare, distribution, read_priors, resolve
from prefbayes.results.posterior import Draws
from prefbayes.results.rows import Groups, Outcome
from prefbayes.sampling.nuts import Effect


class SubjectEstimates(Model):
    """Each subject's posterior mean, taken as normal around their true value with their posterior sd.

    The formula joins the parameters with ``+``. The table has a row for each subject, and the columns
    ``gamma_mean`` and ``gamma_sd`` for each parameter.
    """

    names: tuple[str, ...]
    ids: pd.Index

    def __init__(
        self, formula: str, data: Any, *, subject: str, priors: Mapping[str, Any] | None = None
    ) -> None:
        names = tuple(formula.split(" + "))
        means, sds = ([f"{name}_{part}" for name in names] for part in ("mean", "sd"))
        frame = table.select(data, [subject, *means, *sds])
        require((frame[sds] <= 0).any(axis=1).to_numpy(), frame, f"{listing(sds)} is not positive")
        answers = frame[means].to_numpy(float)
        # So wide that only the regression shapes the true values.
        wide = [
            Slot(
                name,
                distribution("Normal", mu=mean.mean(), sigma=100 * np.hypot(mean.std(), frame[sd].mean())),
                scale="natural, for each subject",
            )
            for name, mean, sd in zip(names, answers.T, sds, strict=True)
        ]
        outcome = Outcome(
            " and ".join(means),
            tuple(means),
            answers if len(names) > 1 else answers[:, 0],
            True,
            kind="joint" if len(names) > 1 else "continuous",
        )
        given = read_priors(priors)
        super().__init__(
            formula=formula,
            source=data,
            options={"subject": subject, "priors": given},
            priors=resolve(wide, given),
            table=frame,
            used=np.ones(len(frame), bool),
            predictors=(subject, *sds),
            factors=(subject,),
            subject=subject,
            outcome=outcome,
            names=names,
            ids=table.labels(frame, subject)[1],
        )

    def _build(self) -> pm.Model:
        with pm.Model(coords=self.coords, model=None) as model:
            pm.Potential(LIKELIHOOD, self.declare()[0])
        return model

    def declare(self) -> tuple[Tensor, dict[str, Tensor]]:
        """Add the true values to the current PyMC model; return the log-likelihood, and the values."""
        values = {name: declare(self.priors[name], dims="subject") for name in self.names}
        codes = shared(table.positions(self.data, self.factors[0], self.ids))
        terms = [
            _log_density(shared(self.data[f"{n}_mean"]), values[n][codes], shared(self.data[f"{n}_sd"]))
            for n in self.names
        ]
        return sum(term.sum() for term in terms), values

    def response(self, draws: Draws, frame: pd.DataFrame, groups: Groups) -> "_Measurements":
        """Give the distribution of the subjects' estimates, under each draw."""
        codes = table.positions(frame, self.factors[0], self.ids)
        require(
            (codes < 0) | (not groups.use_known),
            frame,
            "A second stage knows only its own subjects, and not the one",
        )
        truths = np.stack([draws[name][:, codes] for name in self.names], axis=2)
        return _Measurements(truths, frame[[f"{name}_sd" for name in self.names]].to_numpy(float))

    def answer_columns(self, sampled: np.ndarray) -> dict[str, Any]:
        """Write simulated estimates of the one parameter."""
        if len(self.names) > 1:
            raise ValueError("A second stage on several parameters can't be simulated. Use the joint model.")
        return {self.outcome.columns[0]: sampled}

    def size_of(self, name: str) -> tuple[float, float]:
        """Give a parameter's typical value and spread."""
        means = self.data[f"{name}_mean"]
        return float(means.mean()), float(np.hypot(means.std(ddof=0), self.data[f"{name}_sd"].mean()))

    def equations(self) -> list[tuple[str, str]]:
        """State the measurement model."""
        return [
            (f"{name}_mean ~ Normal({name}, {name}_sd), from each subject's first-stage posterior", "")
            for name in self.names
        ]

    @property
    def unpooled(self) -> tuple[str, ...]:
        """The parameters that a regression may use."""
        return self.names

    @property
    def reported(self) -> tuple[str, ...]:
        """Nothing here is population-level."""
        return ()

    @property
    def by_subject(self) -> tuple[tuple[str, ...], pd.Index]:
        """The true values, and the ids."""
        return self.names, self.ids

    @property
    def coords(self) -> Mapping[str, pd.Index]:
        """The subjects."""
        return {"subject": self.ids}

    @property
    def effects(self) -> Sequence[Effect]:
        """The true values."""
        return [Effect(name, "subject") for name in self.names if not self.priors[name].is_fixed]


def _log_density(estimate: Tensor, truth: Tensor, sd: Tensor) -> Tensor:
    return pm.logp(pm.Normal.dist(0, sd), estimate - truth)


@dataclass(frozen=True, eq=False)
class _Measurements:
    truths: np.ndarray
    sds: np.ndarray

    def mean(self) -> np.ndarray:
        return self.truths[..., 0]

    def log_likelihood(self, answers: np.ndarray) -> np.ndarray:
        return evaluate(_log_density(answers.reshape(self.sds.shape), shared(self.truths), self.sds))[0].sum(
            axis=2
        )

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(self.mean(), self.sds[:, 0])

    def values(self) -> dict[str, np.ndarray]:
        return {"value": self.mean()}
