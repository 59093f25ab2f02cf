"""The textbook samplers, in plain NumPy: Gibbs with data augmentation, and Metropolis-Hastings.

Chains advance together, as the first axis of every array.

References
----------
Albert and Chib (1993), Bayesian analysis of binary and polychotomous response data, JASA 88.
Chib (1992), Bayes inference in the tobit censored regression model, Journal of Econometrics 51.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

_CELLS_AT_ONCE = 200_000


@dataclass(frozen=True, eq=False)
class NormalPrior:
    """The prior N(mean, precision^-1) of the coefficients. A zero precision is flat."""

    mean: np.ndarray
    precision: np.ndarray

    def log_density(self, coefficients: np.ndarray) -> np.ndarray:
        """Give the log density up to a constant."""
        distance = coefficients - self.mean
        return -0.5 * np.sum(distance @ self.precision * distance, axis=-1)


@dataclass(frozen=True)
class InverseGamma:
    """The prior of the residual variance."""

    shape: float
    scale: float


def gibbs(
    x: np.ndarray,
    y: np.ndarray,
    side: np.ndarray,
    prior: NormalPrior,
    variance: InverseGamma | float,
    *,
    steps: int,
    chains: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Sample a normal regression in which some responses are only known to lie beyond a limit.

    The Gaussian regression has no such rows and the tobit has some. In the probit every row is one,
    with a limit of 0 and a variance of 1.

    Parameters
    ----------
    x : numpy.ndarray
        The design matrix.
    y : numpy.ndarray
        Each row's response, or its limit.
    side : numpy.ndarray
        0 where the response is `y`, 1 where it is above and -1 where it is below.
    prior : NormalPrior
    variance : InverseGamma or float
        The prior of the residual variance, or its known value.
    steps, chains : int
    rng : numpy.random.Generator

    Returns
    -------
    coefficients : numpy.ndarray of shape (chains, steps, columns)
    sigma : numpy.ndarray of shape (chains, steps)
    """
    hidden = side != 0
    x_hidden, limit, direction = x[hidden], y[hidden], side[hidden]
    x_seen, y_seen = x[~hidden], y[~hidden]
    xx, xy_seen = x.T @ x, y_seen @ x_seen
    # The triangle gives the seen rows' sum of squares for any coefficients, without visiting the rows.
    seen = np.linalg.qr(np.column_stack([x_seen, y_seen]), mode="r")

    # Chains start apart, so that R-hat can tell whether they have met.
    sigma2 = np.full(chains, (y.var() or 1.0) if isinstance(variance, InverseGamma) else variance)
    b = _draw_coefficients(xx / len(y), np.tile(y @ x / len(y), (chains, 1)), sigma2, prior, rng)
    coefficients, variances = np.empty((chains, steps, x.shape[1])), np.empty((chains, steps))
    for step in range(steps):
        latent = truncated_normal(b @ x_hidden.T, np.sqrt(sigma2)[:, None], limit, direction, rng)
        b = _draw_coefficients(xx, xy_seen + latent @ x_hidden, sigma2, prior, rng)
        if isinstance(variance, InverseGamma):
            residuals = np.hstack([seen[:, -1] - b @ seen[:, :-1].T, latent - b @ x_hidden.T])
            scale = variance.scale + np.sum(residuals**2, axis=1) / 2
            sigma2 = scale / rng.gamma(variance.shape + len(y) / 2, size=chains)
        coefficients[:, step], variances[:, step] = b, sigma2
    return coefficients, np.sqrt(variances)


def truncated_normal(
    mean: np.ndarray, sd: np.ndarray, limit: np.ndarray, side: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw from normals cut to lie above `limit` where `side` is 1, and below it where it is -1."""
    least = side * (limit - mean) / sd
    z = rng.standard_normal(least.shape)
    # A plain draw that lands on the right side is a truncated draw already. The others invert the
    # distribution function, on the log scale so that a limit 40 sds away is no harder.
    missed = z < least
    log_tail = special.log_ndtr(-least[missed])
    z[missed] = -special.ndtri_exp(log_tail - rng.standard_exponential(log_tail.size))
    return mean + side * sd * z


def metropolis(
    x: np.ndarray,
    y: np.ndarray,
    prior: NormalPrior,
    *,
    tau: float,
    steps: int,
    chains: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Sample a logit by independence Metropolis-Hastings around the maximum likelihood estimate.

    Parameters
    ----------
    x : numpy.ndarray
        The design matrix.
    y : numpy.ndarray
        Responses, 0 or 1.
    prior : NormalPrior
    tau : float
        How much wider the proposal is than the posterior's normal approximation.
    steps, chains : int
    rng : numpy.random.Generator

    Returns
    -------
    coefficients : numpy.ndarray of shape (chains, steps, columns)
    accepted : numpy.ndarray of bool, of shape (chains, steps)
    """
    estimate, information = logit_maximum_likelihood(x, y)
    root = np.linalg.cholesky(information + prior.precision)
    z = rng.standard_normal((chains, steps + 1, len(estimate)))
    proposals = estimate + tau * z @ np.linalg.inv(root)

    # No proposal depends on the chain's state, so all can be weighed before any is accepted.
    log_posterior = _logit_log_likelihood(x, y, proposals) + prior.log_density(proposals)
    log_weight = log_posterior + 0.5 * np.sum(z**2, axis=-1)
    log_uniform = -rng.standard_exponential((chains, steps + 1))
    each, held = np.arange(chains), np.zeros((chains, steps + 1), dtype=int)
    for step in range(1, steps + 1):
        accept = log_uniform[:, step] < log_weight[:, step] - log_weight[each, held[:, step - 1]]
        held[:, step] = np.where(accept, step, held[:, step - 1])
    return proposals[each[:, None], held[:, 1:]], np.diff(held) > 0


def logit_maximum_likelihood(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find a logit's estimate by Newton's method, and minus the Hessian there."""
    lengths = np.linalg.norm(x, axis=0).clip(1e-100)
    b = np.zeros(x.shape[1])
    for _ in range(100):
        p = special.expit(x @ b)
        gradient, information = (y - p) @ x, (x.T * p * (1 - p)) @ x
        step = np.linalg.lstsq(information / np.outer(lengths, lengths), gradient / lengths)[0] / lengths
        if gradient @ step < 1e-10:
            break
        while _logit_log_likelihood(x, y, b + step) < _logit_log_likelihood(x, y, b) - 1e-8:
            step /= 2
        b += step
    return b, information


def update_normal_mean(
    observations: ArrayLike, mean: float, variance: float, noise_variance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Update the belief about a normal mean, one observation at a time.

    Parameters
    ----------
    observations : array_like
    mean, variance : float
        The prior belief.
    noise_variance : float
        The known variance of an observation.

    Returns
    -------
    means, variances : numpy.ndarray
        The belief at the start, and after each observation.

    Examples
    --------
    >>> means, variances = pb.update_normal_mean([2, 4], mean=0, variance=1, noise_variance=1)
    >>> means.tolist()
    [0.0, 1.0, 2.0]
    """
    values = np.asarray(observations, dtype=float).ravel()
    if not (
        np.isfinite([*values, mean, variance, noise_variance]).all() and min(variance, noise_variance) > 0
    ):
        raise ValueError(
            "The observations and the mean must be finite, and both variances positive and finite."
        )
    means, variances = [mean], [variance]
    for value in values:
        mean += variance * (value - mean) / (variance + noise_variance)
        variance *= noise_variance / (variance + noise_variance)
        means.append(mean)
        variances.append(variance)
    return np.array(means), np.array(variances)


def _draw_coefficients(
    xx: np.ndarray, xy: np.ndarray, sigma2: np.ndarray, prior: NormalPrior, rng: np.random.Generator
) -> np.ndarray:
    """Draw from N(P^-1 m, P^-1), where P = X'X / sigma2 + P0 and m = X'y / sigma2 + P0 b0."""
    precision = xx / sigma2[:, None, None] + prior.precision
    shift = xy / sigma2[:, None] + prior.precision @ prior.mean
    noise = np.linalg.cholesky(precision) @ rng.standard_normal((*shift.shape, 1))
    return np.linalg.solve(precision, shift[..., None] + noise)[..., 0]


def _logit_log_likelihood(x: np.ndarray, y: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    signed = x.T * (2 * y - 1)
    flat = coefficients.reshape(-1, x.shape[1])
    chunks = np.array_split(flat, 1 + len(flat) * len(y) // _CELLS_AT_ONCE)
    totals = [special.log_expit(chunk @ signed).sum(axis=1) for chunk in chunks]
    return np.concatenate(totals).reshape(coefficients.shape[:-1])
