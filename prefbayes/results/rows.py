"""What a model says about rows of a table: the contract behind prediction, simulation and LOO."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from prefbayes.inputs import table
from prefbayes.results.posterior import Draws, draw_count

_CHUNK_CELLS = 1_000_000


class Response(Protocol):
    """The distribution of some rows' answers under each draw. Arrays are (draws, rows)."""

    def mean(self) -> np.ndarray:
        """Give the expected answer; for a choice, the probability of a 1."""

    def log_likelihood(self, answers: np.ndarray) -> np.ndarray:
        """Give the log density or mass of these rows of `Outcome.answers`."""

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """Draw answers, on the scale of the mean."""

    def values(self) -> Mapping[str, np.ndarray]:
        """Give the model's inner quantities by name, such as each option's subjective value."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a model's likelihood is about, so that only like is compared with like.

    Attributes
    ----------
    label
        The left side of the formula.
    columns
        The columns whose distribution the likelihood gives: ``("ce",)`` for ``log(ce / high)``.
    answers
        One entry per row used, as the likelihood reads it; all NaN for a design without answers.
        Intervals and joint outcomes have a second axis.
    is_density
        For each row, whether its likelihood is a density rather than a probability.
    log_jacobian
        For each row, what turns the log density of ``answers`` into that of ``columns``.
    kind
        ``"continuous"``, ``"binary"``, ``"interval"``, ``"count"`` or ``"joint"``. The mean and the
        samples of a joint outcome are those of its first column.
    """

    label: str
    columns: tuple[str, ...]
    answers: np.ndarray
    is_density: np.ndarray | bool
    log_jacobian: np.ndarray | float = 0.0
    kind: str = "continuous"

    @property
    def points(self) -> np.ndarray:
        """One number per row to set beside a prediction: for an interval, its middle or its one end."""
        if self.kind != "interval":
            return self.answers[:, 0] if self.kind == "joint" else self.answers
        return np.ma.masked_invalid(self.answers).mean(axis=1).filled(np.nan)


type Newcomers = Callable[[str, Sequence[str], pd.Index, np.ndarray], np.ndarray]
"""(factor, K effect names, n labels, (draws, K, K) Cholesky factors) -> (draws, n, K) effects."""


@dataclass(frozen=True)
class Groups:
    """Where rows get their subject and group effects: the posterior, or else ``newcomers``."""

    newcomers: Newcomers
    use_known: bool = True

    def effects(
        self,
        draws: Draws,
        names: Sequence[str],
        cholesky: np.ndarray,
        frame: pd.DataFrame,
        factor: str,
        levels: pd.Index,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Look up one factor's effects for the groups in some rows.

        Parameters
        ----------
        names
            The factor's K effects, each (draws, levels) in ``draws``, with a normal law of mean zero.
        cholesky
            (draws, K, K): the lower Cholesky factor of their covariance.

        Returns
        -------
        effects : (draws, groups present, K)
        codes : each row's position among the groups present
        """
        codes, present = table.labels(frame, factor)
        known = table.positions(present.to_frame(name=factor), factor, levels)
        is_new = (known < 0) | (not self.use_known)
        effects = np.stack([draws[name][:, known] for name in names], axis=-1)
        if is_new.any():
            effects[:, is_new] = self.newcomers(factor, names, present[is_new], cholesky)
        return effects, codes


def typical(_factor: str, names: Sequence[str], labels: pd.Index, cholesky: np.ndarray) -> np.ndarray:
    """Give newcomers no effects: each is the median member of the population."""
    return np.zeros((len(cholesky), len(labels), len(names)))


def drawn(seed: int) -> Newcomers:
    """Draw newcomers from the population. A label gets the same draws in whichever rows it stands."""

    def newcomers(factor: str, names: Sequence[str], labels: pd.Index, cholesky: np.ndarray) -> np.ndarray:
        keys = [zlib.crc32(f"{factor} {label}".encode()) for label in labels]
        normals = [
            np.random.default_rng([seed, key]).standard_normal((len(cholesky), len(names))) for key in keys
        ]
        return np.stack(normals, axis=1) @ cholesky.mT

    return newcomers


def chunks(rows: int, draws: Draws) -> Iterator[slice]:
    """Cut rows into runs small enough that a (draws, rows) array stays near the processor's cache."""
    size = max(1, _CHUNK_CELLS // draw_count(draws))
    return (slice(start, start + size) for start in range(0, rows, size))
