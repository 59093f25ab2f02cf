"""The layer that gives every group effect the amount of centring that its own data call for.

A model writes an effect as ``sd * z``. That samples well when a subject has few rows and badly
when it has many; the centred form has the opposite fault. Suppose that a subject's likelihood is
roughly normal in its effects ``e``, with precision ``H`` and with ``h - B g`` as the gradient at
zero, ``g`` being the parameters that subjects share. Then ``e`` given the rest is normal with
precision ``Q = H + diag(sd^-2)``, and the sampler moves in ``u``:

    e = Q^-1 (h - B g) + chol(Q)^-T u

With ``H = 0`` this is the non-centred form, and with a large ``H`` the centred one. Effects of a
second factor are among ``g``, and get the one-dimensional version, without the shift.

The last axis of every block is the subject, so that the innermost loops use vector instructions.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import carray

from prefbayes.sampling.compiled.kernel import Density, pointer
from prefbayes.sampling.compiled.layers import call_inner, jit, jit_helper, wrap


class Centring(NamedTuple):
    """Positions in the flat parameter vector, and the constants of the map."""

    shared: np.ndarray  # (G,) positions of g
    shared_sd: np.ndarray  # (G,) position of each one's log sd, or -1
    local: np.ndarray  # (K, subjects) positions of z
    local_sd: np.ndarray  # (K,) position of each row's log sd, or -1, in which case H includes the prior
    information: np.ndarray  # (G,) the likelihood's precision for each shared effect
    precision: np.ndarray  # (K, K, subjects) H
    pull: np.ndarray  # (K, subjects) h
    coupling: np.ndarray  # (G, K, subjects) B

    def around(self, inner: Density) -> Density:
        """Return the density of the adaptively centred coordinates."""
        return wrap(inner, _centred, self.coupling.shape, list(self))

    def forward(self, points: np.ndarray) -> np.ndarray:
        """Map points, one a row, to the model's coordinates."""
        arrays = tuple(np.ascontiguousarray(array) for array in self)
        return np.array([_forward(point, arrays)[0] for point in points])

    def inverse(self, points: np.ndarray) -> np.ndarray:
        """Map the model's points back. Given the shared part, each block's map is affine."""
        arrays = tuple(np.ascontiguousarray(array) for array in self)
        result = points.copy()
        result[:, self.shared] *= np.sqrt(1 + self.information * sds(points, self.shared_sd) ** 2)
        for x, u in zip(points, result, strict=True):
            u[self.local] = 0
            origin, _, root, _ = _forward(u, arrays)
            effects = (x - origin)[self.local] * sds(x, self.local_sd)[:, None]
            u[self.local] = np.linalg.solve(root.T, effects.T[..., None])[..., 0].T
        return result


def sds(points: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Read the sds whose logs stand at the given positions; 1 where there is none."""
    return np.exp(np.where(where >= 0, points[..., where], 0.0))


@jit_helper(inline="always")
def _sd(x: np.ndarray, where: int) -> float:
    return np.exp(x[where]) if where >= 0 else 1.0


@jit_helper
def _inverse_cholesky(precision: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return the inverse of the lower Cholesky factor of each ``precision + diag(prior)``."""
    size, _, count = precision.shape
    lower, root = precision.copy(), np.zeros(precision.shape)
    for r in range(size):
        for c in range(r + 1):
            for k in range(c):
                for i in range(count):
                    lower[r, c, i] -= lower[r, k, i] * lower[c, k, i]
            if c < r:
                for i in range(count):
                    lower[r, c, i] *= root[c, c, i]
        for i in range(count):
            root[r, r, i] = 1 / np.sqrt(lower[r, r, i] + prior[r])
        for c in range(r):
            for k in range(c, r):
                for i in range(count):
                    root[r, c, i] -= root[r, r, i] * lower[r, k, i] * root[k, c, i]
    return root


@jit_helper
def _times(root: np.ndarray, vectors: np.ndarray, transposed: bool) -> np.ndarray:
    """Multiply each subject's vector by its lower triangle, or by the transpose."""
    product = np.zeros(vectors.shape)
    for r in range(len(root)):
        for c in range(r + 1):
            into, source = (c, r) if transposed else (r, c)
            for i in range(vectors.shape[1]):
                product[into, i] += root[r, c, i] * vectors[source, i]
    return product


@jit
def _forward(u: np.ndarray, arrays: Any) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """Return the model's point, the log Jacobian, ``chol(Q)^-1`` and the conditional means."""
    shared, shared_sd, local, local_sd, information, precision, pull, coupling = arrays
    size, count = local.shape
    x, log_jacobian, pull, prior = u.copy(), 0.0, pull.copy(), np.zeros(size)
    for g in range(len(shared)):
        sd = _sd(u, shared_sd[g])
        if shared_sd[g] >= 0:
            shrink = 1 / np.sqrt(1 + information[g] * sd * sd)
            x[shared[g]] *= shrink
            log_jacobian += np.log(shrink)
        value = sd * x[shared[g]]
        for k in range(size):
            for i in range(count):
                pull[k, i] -= coupling[g, k, i] * value
    for k in range(size):
        if local_sd[k] >= 0:
            prior[k] = np.exp(-2 * u[local_sd[k]])
    root = _inverse_cholesky(precision, prior)
    means = _times(root, _times(root, pull, np.bool_(False)), np.bool_(True))
    for k in range(size):
        for i in range(count):
            pull[k, i] = u[local[k, i]]
    deviations, determinant = _times(root, pull, np.bool_(True)), np.ones(count)
    for k in range(size):
        unit = 1 / _sd(u, local_sd[k])
        for i in range(count):
            x[local[k, i]] = (means[k, i] + deviations[k, i]) * unit
            determinant[i] *= root[k, k, i] * unit
    for i in range(count):
        log_jacobian += np.log(determinant[i])
    return x, log_jacobian, root, means


@jit_helper
def _backward(
    slopes: np.ndarray, u: np.ndarray, x: np.ndarray, root: np.ndarray, means: np.ndarray, arrays: Any
) -> None:
    """Turn the gradient at ``x`` into the gradient at ``u``, log Jacobian included, in place."""
    shared, shared_sd, local, local_sd, information, _, _, coupling = arrays
    size, count = local.shape
    by_effect, free = np.empty((size, count)), np.empty((size, count))
    for k in range(size):
        unit, by_log_sd = 1 / _sd(u, local_sd[k]), 0.0
        for i in range(count):
            by_effect[k, i], free[k, i] = slopes[local[k, i]] * unit, u[local[k, i]]
            by_log_sd -= slopes[local[k, i]] * x[local[k, i]] + 1
        if local_sd[k] >= 0:
            slopes[local_sd[k]] += by_log_sd
    by_free = _times(root, by_effect, np.bool_(False))
    by_pull = _times(root, by_free, np.bool_(True))
    for k in range(size):
        for i in range(count):
            slopes[local[k, i]] = by_free[k, i]
        if local_sd[k] < 0:
            continue
        # The prior precision moves the means, the Cholesky factor and its determinant.
        by_prior, above = 0.0, np.zeros(count)
        for r in range(k, size):
            for i in range(count):
                term = root[r, k, i] * by_free[r, i]
                by_prior -= root[r, k, i] * (free[r, i] * (above[i] + term / 2) + root[r, k, i] / 2)
                above[i] += term
        for i in range(count):
            by_prior -= by_pull[k, i] * means[k, i]
        slopes[local_sd[k]] -= 2 * np.exp(-2 * u[local_sd[k]]) * by_prior
    for g in range(len(shared)):
        by_value, sd, at = 0.0, _sd(u, shared_sd[g]), shared[g]
        for k in range(size):
            for i in range(count):
                by_value -= coupling[g, k, i] * by_pull[k, i]
        slopes[at] += by_value * sd
        if shared_sd[g] >= 0:
            spread = 1 + information[g] * sd * sd
            slopes[shared_sd[g]] += by_value * sd * x[at] - (1 - 1 / spread) * (slopes[at] * x[at] + 1)
            slopes[at] /= np.sqrt(spread)


def _centred(size: Any, position: Any, gradient: Any, density: Any, table: Any) -> int:
    shared, block, count = table[2], table[3], table[4]
    arrays = (
        carray(pointer(table[5]), shared, np.int64),
        carray(pointer(table[6]), shared, np.int64),
        carray(pointer(table[7]), (block, count), np.int64),
        carray(pointer(table[8]), block, np.int64),
        carray(pointer(table[9]), shared, np.float64),
        carray(pointer(table[10]), (block, block, count), np.float64),
        carray(pointer(table[11]), (block, count), np.float64),
        carray(pointer(table[12]), (shared, block, count), np.float64),
    )
    u, slopes = carray(position, size), carray(gradient, size)
    x, log_jacobian, root, means = _forward(u, arrays)
    if not np.isfinite(log_jacobian) or call_inner(table, x, slopes, density):
        return 1
    density[0] += log_jacobian
    _backward(slopes, u, x, root, means, arrays)
    return 0
