"""How much some draws lean on a log density or on a bound: the arithmetic behind `Fit.sensitivity`.

Every array has the draws along its first axis, with the chains run together.
"""

import numpy as np
from scipy import special, stats

_POWERS = (0.99, 1.01)
_SHIFTS = 40
_NEAR = 0.25  # of a posterior sd


def figures(values: np.ndarray, log_density: np.ndarray) -> np.ndarray:
    """Give ArviZ's ``psense`` of each column: how far it moves when a density counts for a little more."""
    from arviz_stats.base import array_stats

    if np.ptp(log_density) == 0:  # flat priors have nothing to scale
        return np.zeros(values.shape[1])
    logs = [array_stats.power_scale_lw(log_density - log_density.mean(), alpha) for alpha in _POWERS]
    weights = [special.softmax(log).reshape(1, -1) for log in logs]
    return np.array([array_stats.power_scale_sense(column[None], *weights, *_POWERS) for column in values.T])


def noise(values: np.ndarray, log_density: np.ndarray) -> np.ndarray:
    """Give the root mean square of each column's figure, were it unrelated to the density.

    A figure is a distance, so Monte Carlo error only adds to it, the more as the log density varies.
    Shifting the density along the draws cuts its tie to them, and keeps the autocorrelation of both.
    """
    size = len(values)
    steps = np.linspace(0, size, _SHIFTS + 2).astype(int)[1:-1]
    shifted = np.array([np.roll(log_density - log_density.mean(), step) for step in steps])
    below = np.arange(1, size) / size

    def mean_square(column: np.ndarray) -> float:
        # The limit of `figures` for powers near 1, for all shifts at once.
        order = np.argsort(column)
        widths, slopes = np.diff(column[order]), np.cumsum(shifted[:, order], axis=1)[:, :-1] / size
        if not widths.any():
            return 0.0
        squares = [slopes**2 @ (widths / share) / (widths @ share) for share in (below, 1 - below)]
        return np.log(2) / 8 * np.maximum(*squares).mean()

    return np.sqrt([mean_square(column) for column in values.T])


def integrated_log_likelihood(parameters: np.ndarray, log_priors: np.ndarray) -> np.ndarray:
    """Estimate the log-likelihood of the top-level parameters alone, as their posterior over their prior.

    The group effects are then integrated out, and with them the variation that each adds. The posterior
    is taken as its margins, joined by a Gaussian copula.
    """
    margins = sum(map(_log_ratio, parameters.T, log_priors.T))
    scores = special.ndtri(stats.rankdata(parameters, axis=0) / (len(parameters) + 1))
    scores /= scores.std(axis=0)
    joint = scores @ np.linalg.pinv(scores.T @ scores / len(scores), hermitian=True)
    return margins - ((joint - scores) * scores).sum(axis=1) / 2


def _log_ratio(draws: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
    """Divide the posterior mass around each draw by the prior mass there."""
    _, first, codes, counts = np.unique(draws, return_index=True, return_inverse=True, return_counts=True)
    heights, reach = log_prior[first], int(np.sqrt(len(first)))
    prior = np.log(np.diff(draws[first])) + (heights[1:] + heights[:-1]) / 2

    def around(log_masses: np.ndarray) -> np.ndarray:
        padded = np.pad(log_masses, reach, constant_values=-np.inf)
        return special.logsumexp(np.lib.stride_tricks.sliding_window_view(padded, 2 * reach), axis=1)

    return (around(np.log(counts[1:] + counts[:-1])) - around(prior))[codes]


def pressure(parameters: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Give each column's density at an end, per posterior sd: about the sds that the end moves its mean."""
    return (np.abs(parameters - ends) <= _NEAR * parameters.std(axis=0)).mean(axis=0) / _NEAR


def correlations(values: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """Give the (values, parameters) rank correlations, with 0 for a constant."""
    ranks = [stats.rankdata(columns, axis=0) - (len(columns) + 1) / 2 for columns in (values, parameters)]
    lengths = np.outer(*(np.linalg.norm(columns, axis=0) for columns in ranks))
    return ranks[0].T @ ranks[1] / np.where(lengths > 0, lengths, 1)
