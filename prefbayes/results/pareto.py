"""Pareto-smoothed leave-one-out, for many rows at once.

The method is that of Vehtari et al. (2024), and the results are ArviZ's. ArviZ smooths one row at a
time, which would take far longer than the fit, and raises on a row that no parameter moves.
"""

import numpy as np
from scipy import special

LEAST_DRAWS = 50
"""A fifth of the draws make the tail, and a shape needs about ten."""
_FLAT = 1e-8
_NEGLIGIBLE_ELPD = 1e-3


def good_k(draws: int) -> float:
    """Give the largest Pareto k that can be trusted with so many draws."""
    return min(1 - 1 / np.log10(draws), 0.7)


def screened(log_likelihood: np.ndarray, efficiency: float) -> tuple[np.ndarray, np.ndarray]:
    """Apply `leave_one_out`, and give a k of 0 to rows whose tail is heavy in shape but too small to matter.

    k has no scale, so weights from 1 to 1.001, as a perfectly predicted row has, can get any. The error
    that a heavy tail causes is of the order of what its heaviest draw does to the elpd, which is that
    draw's share of the weight beyond an even share.
    """
    elpd, k = leave_one_out(log_likelihood, efficiency)
    count = len(log_likelihood)
    heavy = np.flatnonzero(k > good_k(count))
    with np.errstate(invalid="ignore"):
        pull = special.softmax(-log_likelihood[:, heavy], axis=0).max(axis=0) - 1 / count
    k[heavy[pull < _NEGLIGIBLE_ELPD]] = 0.0
    return elpd, k


def leave_one_out(log_likelihood: np.ndarray, efficiency: float) -> tuple[np.ndarray, np.ndarray]:
    """Give the elpd and Pareto k of each row of a (draws, rows) array.

    ``efficiency`` is the effective share of the draws, which sets the length of the tail.
    """
    count = len(log_likelihood)
    size = int(3 * np.sqrt(count / efficiency)) if count * efficiency > 225 else count // 5
    lowest = log_likelihood.min(axis=0)
    # Each weight is the reciprocal of a likelihood, scaled so that a row's largest is 1.
    log_weights = np.subtract(lowest[:, None], log_likelihood.T, order="C")
    log_weights.partition(count - size - 1)
    log_tail = np.sort(log_weights[:, -size:])
    weights = np.exp(log_weights[:, :-size])
    cutoff, tail = weights[:, -1:], np.exp(log_tail)

    with np.errstate(all="ignore"):
        k, scale = _fit_tail(tail - cutoff)
        exponentials = -np.log1p(-np.arange(0.5, size) / size)
        quantiles = cutoff + scale[:, None] * exponentials * special.exprel(k[:, None] * exponentials)
        log_smooth = np.where(np.isfinite(k)[:, None], np.log(np.minimum(quantiles, 1)), log_tail)
    # Outside the tail a weight and its likelihood cancel, so each such draw adds 1.
    products = np.logaddexp(np.log(count - size), special.logsumexp(log_smooth - log_tail, axis=1))
    elpd = lowest + products - np.log(weights.sum(axis=1) + np.exp(log_smooth).sum(axis=1))
    # Weights that are level at the top have no tail. Any other that can't be fitted isn't trusted.
    return elpd, np.where(1 - cutoff[:, 0] < _FLAT, 0.0, np.where(np.isnan(k), np.inf, k))


def _fit_tail(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate a generalised Pareto's shape and scale from each sorted row, as in Zhang and Stephens (2009).

    The ratio of shape to scale is averaged over a grid, weighted by its profile likelihood.
    """
    size = excess.shape[1]
    points = 30 + int(np.sqrt(size))
    quartile = excess[:, int(size / 4 - 0.5)]
    ratios = (np.sqrt(points / np.arange(0.5, points)) - 1)[:, None] / (3 * quartile) - 1 / excess[:, -1]

    def shape_at(ratio: np.ndarray) -> np.ndarray:
        return np.log1p(ratio[:, None] * excess).mean(axis=1)

    shapes = np.array([shape_at(ratio) for ratio in ratios])
    ratio = (special.softmax(size * (np.log(ratios / shapes) - shapes), axis=0) * ratios).sum(axis=0)
    shape = shape_at(ratio)
    # A weak prior, worth ten draws, pulls the shape towards 0.5.
    return (size * shape + 5) / (size + 10), shape / ratio
