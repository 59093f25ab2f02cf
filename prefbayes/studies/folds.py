"""Predicting new subjects: grouped K-fold, with each held-out subject's effects integrated out."""

import functools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

from prefbayes.inputs import table
from prefbayes.models.base import Model
from prefbayes.results import batch, prediction, rows
from prefbayes.results.fit import Fit
from prefbayes.results.posterior import Draws, draw_count
from prefbayes.results.scores import log_mean_exp
from prefbayes.sampling.settings import Settings

type Moments = tuple[np.ndarray, np.ndarray]

_DEGREES, _FROM_POPULATION = 5, 0.1


def jobs(fit: Fit, subjects: np.ndarray, fold_of: np.ndarray) -> list[functools.partial[np.ndarray]]:
    """Make a job for each fold. ``subjects`` numbers each row's subject, and ``fold_of`` assigns them."""
    model, guides = fit.model, _Guides(fit.draws, fit.model.subject, fit.model.by_subject[1])
    # Asking for strangers fails at once for an unpooled model, and shows which effects they need.
    model.response(fit.draws, model.data.iloc[:1], rows.Groups(guides, use_known=False))
    return [
        functools.partial(_held_out, model, fit.settings, subjects, fold_of[subjects] == fold, guides.moments)
        for fold in np.unique(fold_of)
    ]


def in_sample(fit: Fit, subjects: np.ndarray) -> np.ndarray:
    """Give each subject's log predictive density under the fit that saw them."""
    return log_mean_exp(
        _by_subject(fit.model, fit.model, fit.draws, np.arange(len(subjects)), subjects, prediction.KNOWN)
    )


@dataclass
class _Guides:
    """Collects where the full fit puts each subject's effects."""

    draws: Draws
    factor: str | None
    ids: pd.Index
    moments: dict[object, Moments] = field(default_factory=dict)

    def __call__(
        self, factor: str, names: Sequence[str], labels: pd.Index, cholesky: np.ndarray
    ) -> np.ndarray:
        if factor == self.factor:
            for position, label in enumerate(self.ids):
                effects = np.stack([self.draws[name][:, position] for name in names])
                self.moments[label] = effects.mean(axis=1), np.linalg.cholesky(np.atleast_2d(np.cov(effects)))
        return rows.typical(factor, names, labels, cholesky)


@dataclass
class _Importance:
    """Draws a held-out subject's effects near where their answers put them, and keeps the weights.

    Draws from the population alone would seldom land there, for a subject with many rows. The
    weights undo the guidance, so the held-out answers change only the estimate's variance.
    """

    factor: str | None
    moments: dict[object, Moments]
    seed: int
    log_weights: dict[object, np.ndarray] = field(default_factory=dict)

    def __call__(
        self, factor: str, names: Sequence[str], labels: pd.Index, cholesky: np.ndarray
    ) -> np.ndarray:
        if factor != self.factor:
            return rows.drawn(self.seed)(factor, names, labels, cholesky)
        whiten = np.linalg.inv(cholesky)
        return np.stack([self._draw(label, cholesky, whiten) for label in labels], axis=1)

    def _draw(self, label: object, cholesky: np.ndarray, whiten: np.ndarray) -> np.ndarray:
        rng, (mean, root), (count, size, _) = (
            np.random.default_rng([self.seed, zlib.crc32(str(label).encode())]),
            self.moments[label],
            cholesky.shape,
        )
        normal = rng.standard_normal((count, size))
        guided = mean + normal @ root.T / np.sqrt(rng.chisquare(_DEGREES, (count, 1)) / _DEGREES)
        effects = np.where(
            rng.random((count, 1)) < _FROM_POPULATION, np.einsum("sij,sj->si", cholesky, normal), guided
        )

        standard = np.einsum("sij,sj->si", whiten, effects)
        population = (
            np.log(np.diagonal(whiten, axis1=1, axis2=2)).sum(axis=1)
            - ((standard**2).sum(axis=1) + size * np.log(2 * np.pi)) / 2
        )
        distance = (np.linalg.solve(root, (effects - mean).T) ** 2).sum(axis=0)
        guide = (
            special.gammaln((_DEGREES + size) / 2)
            - special.gammaln(_DEGREES / 2)
            - size / 2 * np.log(_DEGREES * np.pi)
        )
        guide = guide - np.log(np.diag(root)).sum() - (_DEGREES + size) / 2 * np.log1p(distance / _DEGREES)
        self.log_weights[label] = population - np.logaddexp(
            np.log(_FROM_POPULATION) + population, np.log1p(-_FROM_POPULATION) + guide
        )
        return effects


def _held_out(
    model: Model,
    settings: Settings,
    subjects: np.ndarray,
    held: np.ndarray,
    moments: dict[object, Moments],
    fitter: batch.Fitter,
) -> np.ndarray:
    """Return the elpd of each held-out subject, in the order of their numbers."""
    fit = fitter(model.on(model.data[~held]), settings)
    sampler, positions = _Importance(model.subject, moments, settings.seed), np.flatnonzero(held)
    totals = _by_subject(model, fit.model, fit.draws, positions, subjects, rows.Groups(sampler))
    if sampler.log_weights and model.subject:
        codes, ids = table.labels(model.data.iloc[positions], model.subject)
        firsts = np.unique(subjects[positions], return_index=True)[1]
        totals += np.stack([sampler.log_weights[label] for label in ids[codes[firsts]]], axis=1)
    return log_mean_exp(totals)


def _by_subject(
    model: Model,
    fitted: Model,
    draws: Draws,
    positions: np.ndarray,
    subjects: np.ndarray,
    groups: rows.Groups,
) -> np.ndarray:
    """Add up the log-likelihood of some of a model's rows, giving (draws, subjects among them)."""
    positions = positions[np.argsort(subjects[positions], kind="stable")]
    present, columns = np.unique(subjects[positions], return_inverse=True)
    totals = np.zeros((len(present), draw_count(draws)))
    for chunk, response in prediction.responses(fitted, draws, model.data.iloc[positions], groups):
        within, starts = np.unique(columns[chunk], return_index=True)
        totals[within] += np.add.reduceat(
            response.log_likelihood(model.outcome.answers[positions[chunk]]).T, starts
        )
    return totals.T
