"""Predicting new subjects: grouped K-fold, with each held-out subject's effects integrated out."""

import functools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import stats

from prefbayes.inputs import table
from prefbayes.messages import listing, warn
from prefbayes.models.base import Model
from prefbayes.results import batch, prediction, rows
from prefbayes.results.fit import Fit
from prefbayes.results.posterior import Draws, draw_count
from prefbayes.results.scores import Score, log_mean_exp
from prefbayes.sampling.settings import Settings

type Moments = tuple[np.ndarray, np.ndarray]

_DEGREES, _FROM_POPULATION = 5, 0.1
# An average that rests on fewer effective draws is off by about half a unit of elpd, and biased low.
_LEAST_EFFECTIVE = 4


@dataclass(frozen=True, eq=False)
class Fold:
    """The held-out subjects' numbers, each one's elpd, and the effective draws behind it."""

    subjects: np.ndarray
    elpd: np.ndarray
    effective: np.ndarray
    converged: bool


def jobs(fit: Fit, subjects: np.ndarray, fold_of: np.ndarray) -> list[functools.partial[Fold]]:
    """Make a job for each fold. ``subjects`` numbers each row's subject, and ``fold_of`` assigns them."""
    model, guides = fit.model, _Guides(fit.draws, fit.model.subject, fit.model.by_subject[1])
    # Asking for strangers fails at once for an unpooled model, and shows which effects they need.
    model.response(fit.draws, model.data.iloc[:1], rows.Groups(guides, use_known=False))
    return [
        functools.partial(_held_out, model, fit.settings, subjects, fold_of[subjects] == fold, guides.moments)
        for fold in np.unique(fold_of)
    ]


def score(
    name: str, fit: Fit, subjects: np.ndarray, ids: pd.Index, folds: Sequence[Fold | batch.Failure]
) -> Score | batch.Failure:
    """Gather a fit's folds into its score, and warn of any that can't be trusted."""
    model, (elpd, effective), unsettled = fit.model, np.empty((2, len(ids))), 0
    for fold in folds:
        if isinstance(fold, batch.Failure):
            return fold
        elpd[fold.subjects], effective[fold.subjects] = fold.elpd, fold.effective
        unsettled += not fold.converged
    if unsettled:
        warn(f"Of the {len(folds)} refits of {name}, {unsettled} did not converge. Try more draws=.")
    if (rough := ~(effective >= _LEAST_EFFECTIVE)).any():
        warn(
            f"Under {name}, the scores of subjects {listing(ids[rough])} rest on a few draws, and may be "
            "too low: the model finds their answers very unlikely. More draws= would steady them."
        )
    seen = _by_subject(model, model, fit.draws, np.arange(len(subjects)), subjects, prediction.KNOWN)
    jacobian = np.bincount(subjects, np.broadcast_to(model.outcome.log_jacobian, len(subjects)))
    p = float(log_mean_exp(seen).sum() - elpd.sum())
    return Score(f"{len(folds)}-fold", pd.Series(elpd + jacobian, ids), p, by="subject")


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
        rng = np.random.default_rng([self.seed, zlib.crc32(str(label).encode())])
        (mean, root), (count, size, _) = self.moments[label], cholesky.shape
        guide = stats.multivariate_t(shape=np.eye(size), df=_DEGREES)
        guided = mean + guide.rvs(count, random_state=rng).reshape(count, size) @ root.T
        unguided = np.einsum("sij,sj->si", cholesky, rng.standard_normal((count, size)))
        # A share of draws from the population bounds the weights, however poor the guide.
        effects = np.where(rng.random((count, 1)) < _FROM_POPULATION, unguided, guided)

        standard = np.einsum("sij,sj->si", whiten, effects)
        log_population = (stats.norm.logpdf(standard) + np.log(np.einsum("sii->si", whiten))).sum(axis=1)
        log_guide = guide.logpdf(np.linalg.solve(root, (effects - mean).T).T) - np.log(np.diag(root)).sum()
        self.log_weights[label] = log_population - np.logaddexp(
            np.log(_FROM_POPULATION) + log_population, np.log1p(-_FROM_POPULATION) + log_guide
        )
        return effects


def _held_out(
    model: Model,
    settings: Settings,
    subjects: np.ndarray,
    held: np.ndarray,
    moments: dict[object, Moments],
    fitter: batch.Fitter,
) -> Fold:
    """Fit the rows that aren't held out, and score the subjects who are."""
    fit = fitter(model.on(model.data[~held]), settings)
    sampler, positions = _Importance(model.subject, moments, settings.seed), np.flatnonzero(held)
    totals = _by_subject(model, fit.model, fit.draws, positions, subjects, rows.Groups(sampler))
    if sampler.log_weights and model.subject:
        codes, ids = table.labels(model.data.iloc[positions], model.subject)
        firsts = np.unique(subjects[positions], return_index=True)[1]
        totals += np.stack([sampler.log_weights[label] for label in ids[codes[firsts]]], axis=1)
    elpd = log_mean_exp(totals)
    effective = len(totals) * np.exp(2 * elpd - log_mean_exp(2 * totals))
    return Fold(np.unique(subjects[positions]), elpd, effective, not fit.sampling_problems())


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
