"""The layer that whitens the parameters that all subjects share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import carray

from prefbayes.sampling.compiled.kernel import Density, pointer
from prefbayes.sampling.compiled.layers import call_inner, wrap


@dataclass(frozen=True)
class Whitening:
    """A linear map of some coordinates, ``centre + factor @ z``: what QR does for a regression."""

    where: np.ndarray
    centre: np.ndarray
    factor: np.ndarray

    def around(self, inner: Density) -> Density:
        """Return the density of the whitened coordinates."""
        return wrap(inner, _whitened, (len(self.where),), [self.where, self.centre, self.factor])

    def forward(self, points: np.ndarray) -> np.ndarray:
        """Map whitened points, one a row, to the inner coordinates."""
        points = points.copy()
        points[:, self.where] = self.centre + points[:, self.where] @ self.factor.T
        return points

    def inverse(self, points: np.ndarray) -> np.ndarray:
        """Whiten points, one a row."""
        points = points.copy()
        points[:, self.where] = np.linalg.solve(self.factor, (points[:, self.where] - self.centre).T).T
        return points


def _whitened(size: Any, position: Any, gradient: Any, density: Any, table: Any) -> int:
    count = table[2]
    where = carray(pointer(table[3]), count, np.int64)
    centre = carray(pointer(table[4]), count, np.float64)
    factor = carray(pointer(table[5]), (count, count), np.float64)
    x, free, pulled = np.empty(size), np.empty(count), np.empty(count)
    for i in range(size):
        x[i] = position[i]
    for i in range(count):
        free[i], pulled[i] = position[where[i]], 0.0
    for i in range(count):
        total = centre[i]
        for j in range(count):
            total += factor[i, j] * free[j]
        x[where[i]] = total
    rejected = call_inner(table, x, carray(gradient, size), density)
    for i in range(count):
        slope = gradient[where[i]]
        for j in range(count):
            pulled[j] += factor[i, j] * slope
    for i in range(count):
        gradient[where[i]] = pulled[i]
    return rejected
