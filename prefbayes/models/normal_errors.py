"""Jointly normal residuals. The arithmetic here serves tensors and arrays of draws alike."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from prefbayes.graphs import Tensor

type Triangle = Sequence[Sequence[Any]]
"""The rows of a lower Cholesky factor, each as long as its number."""


def cholesky(sds: Sequence[Any], correlations: Mapping[tuple[int, int], Any]) -> Triangle:
    """Factor a covariance, given for each ``i < j`` their correlation with those before ``i`` held fixed.

    Any values between -1 and 1 make a valid covariance, so each can have a prior of its own.
    """
    triangle = []
    for j, remaining in enumerate(sds):
        row = []
        for i in range(j):
            partial = correlations.get((i, j), 0.0)
            row.append(partial * remaining)
            remaining = remaining * (1 - partial**2) ** 0.5
        triangle.append([*row, remaining])
    return triangle


def log_likelihood(residuals: Sequence[Tensor], triangle: Triangle, count: Tensor) -> Tensor:
    """Give the log density of `count` rows, from any vectors with their residuals' inner products."""
    squares = sum((z**2).sum() for z in _standardized(residuals, triangle))
    return -squares / 2 - count * sum(pt.log(row[-1] * math.sqrt(math.tau)) for row in triangle)


def pointwise_log_likelihood(residuals: Sequence[np.ndarray], triangle: Triangle) -> np.ndarray:
    """Give each row's log density under each draw."""
    squares: Any = sum(z**2 for z in _standardized(residuals, triangle))
    return -squares / 2 - sum(np.log(row[-1] * math.sqrt(math.tau)) for row in triangle)


def sample(triangle: Triangle, shape: tuple[int, ...], rng: np.random.Generator) -> list[Any]:
    """Draw each equation's residuals."""
    normals = rng.standard_normal((len(triangle), *shape))
    return [sum(entry * z for entry, z in zip(row, normals, strict=False)) for row in triangle]


def _standardized(residuals: Sequence[Any], triangle: Triangle) -> list[Any]:
    independent: list[Any] = []
    for residual, row in zip(residuals, triangle, strict=True):
        explained = sum(entry * z for entry, z in zip(row, independent, strict=False))
        independent.append((residual - explained) / row[-1])
    return independent
