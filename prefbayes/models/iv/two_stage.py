"""The classical estimates to set beside a Bayesian IV: OLS, two-stage least squares and first-stage strength.

Standard errors and F statistics assume independent errors of one variance, as the likelihood does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from prefbayes.models.linear import least_squares
from prefbayes.parameters.linear import LinearPredictor

# A column is explained, and so gone, once less than this share of its length is left.
_EXPLAINED = 1e-7


@dataclass(frozen=True, eq=False)
class TwoStage:
    """An IV problem with the exogenous regressors partialled out.

    Attributes
    ----------
    y, endogenous : numpy.ndarray
    instruments : numpy.ndarray
        An orthonormal basis of what the excluded instruments add.
    spare : int
        The degrees of freedom that the exogenous regressors leave.
    absorbed : tuple of str
        The outcome's group terms that are treated as fixed effects.
    """

    y: np.ndarray
    endogenous: np.ndarray
    instruments: np.ndarray
    spare: int
    absorbed: tuple[str, ...]

    @classmethod
    def of(cls, linear: Sequence[LinearPredictor], answers: Any, endogenous: list[int], absorb: bool) -> Self:
        """Partial out the outcome's other columns, and with `absorb` its group terms too."""
        outcome, *first_stages = linear
        groups = outcome.design.groups if absorb else ()
        exogenous = np.delete(outcome.design.matrix(outcome.frame), endogenous, axis=1)
        candidates = np.hstack([stage.design.matrix(stage.frame) for stage in first_stages])
        # A first stage's groups that the outcome lacks would act as many instruments, and are not counted.
        columns = np.hstack([answers, candidates, exogenous])
        lengths = np.linalg.norm(columns, axis=0).clip(1e-100)
        columns, used = columns / lengths, 0
        if groups:
            frame, positions = outcome.frame, np.arange(len(outcome.frame))
            indicators = [sparse.csr_array((g.values(frame), (positions, g.codes(frame)))) for g in groups]
            columns, used = _within(columns, indicators)
        answers, candidates, exogenous = np.split(
            columns, np.cumsum([answers.shape[1], candidates.shape[1]]), axis=1
        )
        basis = _basis(exogenous)
        answers, candidates = (part - basis @ (basis.T @ part) for part in (answers, candidates))
        answers = answers * lengths[: answers.shape[1]]
        spare = len(answers) - used - basis.shape[1]
        return cls(answers[:, 0], answers[:, 1:], _basis(candidates), spare, tuple(g.name for g in groups))

    @property
    def is_identified(self) -> bool:
        """Whether there are enough excluded instruments, and rows to spare."""
        return self.endogenous.shape[1] <= self.instruments.shape[1] < self.spare

    def estimates(self) -> pd.DataFrame:
        """Give OLS and 2SLS, with standard errors: one row for each endogenous regressor."""
        columns: dict[str, np.ndarray] = {}
        for name, regressors in (("ols", self.endogenous), ("2sls", self._projected(self.endogenous))):
            estimate = least_squares(regressors, self.y)
            variance = np.sum((self.y - self.endogenous @ estimate) ** 2) / (self.spare - len(estimate))
            lengths = np.linalg.norm(regressors, axis=0).clip(1e-100)
            spread = np.linalg.norm(np.linalg.pinv(regressors / lengths), axis=1) / lengths
            columns |= {name: estimate, f"{name}_se": np.sqrt(variance) * spread}
        return pd.DataFrame(columns)

    def strength(self) -> pd.DataFrame:
        """Give each first stage's F and partial R-squared.

        With several endogenous regressors both are conditional, as in Sanderson and Windmeijer (2016):
        they count only what the instruments explain beyond the other regressors.
        """
        count, lines = self.instruments.shape[1], []
        for position, x in enumerate(self.endogenous.T):
            others = np.delete(self.endogenous, position, axis=1)
            own = x - others @ least_squares(self._projected(others), x)
            explained = np.sum(self._projected(own) ** 2)
            rest = np.sum((own - self._projected(own)) ** 2)
            with np.errstate(all="ignore"):
                statistic = explained / (count - others.shape[1]) / (rest / (self.spare - count))
                lines.append((statistic, explained / (explained + rest)))
        return pd.DataFrame(lines, columns=["first_stage_f", "partial_r2"])

    def _projected(self, columns: np.ndarray) -> np.ndarray:
        return self.instruments @ (self.instruments.T @ columns)


def _basis(columns: np.ndarray) -> np.ndarray:
    """Span what is left of columns that began with unit length."""
    vectors, values, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, values > _EXPLAINED]


def _within(columns: np.ndarray, indicators: list[sparse.csr_array]) -> tuple[np.ndarray, int]:
    """Remove fixed effects from columns, and count the degrees of freedom that they take.

    The largest set is removed by demeaning, so that only the others need a dense solve.
    """
    largest, *others = sorted(map(_unit_columns, indicators), key=lambda matrix: -matrix.shape[1])
    columns = columns - largest @ (largest.T @ columns)
    if not others:
        return columns, largest.shape[1]
    rest = sparse.hstack(others)
    overlap = largest.T @ rest
    values, vectors = np.linalg.eigh((rest.T @ rest - overlap.T @ overlap).toarray())
    kept = values > 1e-10
    effects = vectors[:, kept] / values[kept] @ (vectors[:, kept].T @ (rest.T @ columns))
    return columns - rest @ effects + largest @ (overlap @ effects), largest.shape[1] + int(kept.sum())


def _unit_columns(matrix: sparse.csr_array) -> sparse.csr_array:
    lengths = np.sqrt((matrix * matrix).sum(axis=0))
    return sparse.csr_array(matrix[:, lengths > 0] * (1 / lengths[lengths > 0]))
