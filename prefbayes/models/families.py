"""Regression families: the distribution of an answer, given its linear predictor."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
from scipy import special

from prefbayes.graphs import Tensor, evaluate
from prefbayes.messages import name_rows
from prefbayes.models.priors import Slot, distribution
from prefbayes.models.tabulated import tabulated
from prefbayes.theory.numerics import log_cdf_and_complement, logistic_tails, normal_tails
from prefbayes.theory.supports import POSITIVE

type Values = Mapping[str, Tensor]
"""A family's further parameters by name, and ``"trials"`` if it has any."""

type Piece = tuple[np.ndarray, Callable[[Tensor, Tensor, Values], Tensor]]
"""Which rows, and their log-likelihood as a function of answers, linear predictor and `Values`."""


class Family(ABC):
    """A likelihood. Means and samples are NumPy arrays; the log-likelihood is written once, on tensors."""

    name: str
    kind: str = "continuous"
    methods: ClassVar[tuple[str, ...]] = ("nuts",)
    has_trials: bool = False

    @abstractmethod
    def pieces(self, y: np.ndarray) -> list[Piece]:
        """Divide rows among the formulas of the log-likelihood, so that none pays for another's."""

    @abstractmethod
    def mean(self, eta: np.ndarray, values: Values) -> np.ndarray:
        """Give the expected answer."""

    @abstractmethod
    def sample(self, eta: np.ndarray, values: Values, rng: np.random.Generator) -> np.ndarray:
        """Draw answers."""

    @abstractmethod
    def equations(self, response: str) -> list[tuple[str, str]]:
        """State the likelihood in plain text and in LaTeX."""

    def slots(self, unit: float) -> list[Slot]:
        """Give the further parameters, with default priors for a linear predictor of this spread."""
        return []

    def working(self, y: np.ndarray) -> np.ndarray:
        """Put answers roughly on the scale of the linear predictor, to start the chains."""
        return y

    def location_and_unit(self, y: np.ndarray) -> tuple[float, float]:
        """Give the linear predictor's plausible centre and spread, which scale the default priors."""
        return float(y.mean()), float(y.std()) or abs(float(y.mean())) or 1.0

    def side(self, y: np.ndarray) -> np.ndarray:
        """Give 1 where the latent response is only known to be high, -1 where low, and otherwise 0."""
        return np.zeros(len(y))

    def is_density(self, y: np.ndarray) -> np.ndarray:
        """Mark the rows whose likelihood is a density."""
        return self.side(y) == 0

    def check(self, y: np.ndarray, values: Values, label: str, index: pd.Index) -> None:  # noqa: B027
        """Refuse answers that the family can't produce."""


class Gaussian(Family):
    """Normal errors."""

    name = "gaussian"
    methods: ClassVar[tuple[str, ...]] = ("nuts", "gibbs")

    def pieces(self, y: np.ndarray) -> list[Piece]:
        """Give the one formula."""
        return [(np.full(len(y), True), _normal)]

    def mean(self, eta: np.ndarray, values: Values) -> np.ndarray:
        """Give the linear predictor."""
        return eta

    def sample(self, eta: np.ndarray, values: Values, rng: np.random.Generator) -> np.ndarray:
        """Add normal errors."""
        return eta + values["sigma"] * rng.standard_normal(eta.shape)

    def equations(self, response: str) -> list[tuple[str, str]]:
        """State the likelihood."""
        return [(f"{response} ~ Normal(eta, sigma)", r"y \sim \mathrm{Normal}(\eta, \sigma)")]

    def slots(self, unit: float) -> list[Slot]:
        """Give sigma."""
        return [Slot("sigma", distribution("HalfStudentT", nu=4, sigma=unit), POSITIVE)]


class StudentT(Gaussian):
    """Errors with heavy tails, which outliers can't drag about."""

    name = "t"
    methods: ClassVar[tuple[str, ...]] = ("nuts",)

    def pieces(self, y: np.ndarray) -> list[Piece]:
        """Give the one formula."""
        return [(np.full(len(y), True), _student_t)]

    def sample(self, eta: np.ndarray, values: Values, rng: np.random.Generator) -> np.ndarray:
        """Add Student-t errors."""
        return eta + values["sigma"] * rng.standard_t(values["nu"], eta.shape)

    def equations(self, response: str) -> list[tuple[str, str]]:
        """State the likelihood."""
        return [(f"{response} ~ StudentT(nu, eta, sigma)", r"y \sim t_\nu(\eta, \sigma)")]

    def slots(self, unit: float) -> list[Slot]:
        """Give sigma and nu."""
        return [*super().slots(unit), Slot("nu", distribution("Gamma", alpha=2, beta=0.1), POSITIVE)]


@dataclass(frozen=True)
class Tobit(Gaussian):
    """A normal response that is recorded as the limit wherever it passes one."""

    lower: float = -math.inf
    upper: float = math.inf
    name: str = field(default="tobit", init=False)

    def __post_init__(self) -> None:
        if (
            not all(isinstance(limit, Real) for limit in (self.lower, self.upper))
            or not self.lower < self.upper
        ):
            raise ValueError(
                f"A tobit's limits are numbers, lower below upper; got {self.lower!r}, {self.upper!r}."
            )
        if math.isinf(self.lower) and math.isinf(self.upper):
            raise ValueError("A tobit needs lower=, upper= or both, as in lower=0.")

    def side(self, y: np.ndarray) -> np.ndarray:
        """Mark answers at a limit, allowing for the rounding of a file in single precision."""
        at_lower, at_upper = (np.isclose(y, limit, rtol=1e-7, atol=0) for limit in (self.lower, self.upper))
        return at_upper.astype(float) - at_lower

    def pieces(self, y: np.ndarray) -> list[Piece]:
        """Give a density between the limits, and a tail's probability at each."""
        side = self.side(y)
        pieces: list[Piece] = [(side == 0, _normal)]
        if self.lower > -math.inf:
            pieces.append((side < 0, lambda y, eta, values: _tail(y - eta, values)))
        if self.upper < math.inf:
            pieces.append((side > 0, lambda y, eta, values: _tail(eta - y, values)))
        return pieces

    def mean(self, eta: np.ndarray, values: Values) -> np.ndarray:
        """Give the mean of the censored answer, not of the latent one."""
        mean, sigma = eta, values["sigma"]
        for limit, sign in ((self.lower, 1), (self.upper, -1)):
            if math.isfinite(limit):
                z = sign * (limit - eta) / sigma
                mean = mean + sign * sigma * (z * special.ndtr(z) + np.exp(-(z**2) / 2) / math.sqrt(math.tau))
        return np.clip(mean, self.lower, self.upper)

    def sample(self, eta: np.ndarray, values: Values, rng: np.random.Generator) -> np.ndarray:
        """Censor normal draws."""
        return np.clip(super().sample(eta, values, rng), self.lower, self.upper)

    def equations(self, response: str) -> list[tuple[str, str]]:
        """State the likelihood."""
        plain = (
            f"{response} = latent censored to [{self.lower:g}, {self.upper:g}], latent ~ Normal(eta, sigma)"
        )
        return [(plain, r"y = \min(\max(y^*, L), U), \quad y^* \sim \mathrm{Normal}(\eta, \sigma)")]

    def location_and_unit(self, y: np.ndarray) -> tuple[float, float]:
        """Widen the spread, since censoring hides most of the latent response's."""
        location, unit = super().location_and_unit(y)
        return location, unit * len(y) / max(1, int(self.is_density(y).sum()))

    def check(self, y: np.ndarray, values: Values, label: str, index: pd.Index) -> None:
        """Refuse answers beyond a limit."""
        beyond = ((y < self.lower) | (y > self.upper)) & (self.side(y) == 0)
        if beyond.any():
            raise ValueError(
                f"{label} lies outside the tobit's limits [{self.lower:g}, {self.upper:g}] in "
                f"{name_rows(index[beyond])}. Correct the limits, or censor it with min() or max()."
            )


class Logit(Family):
    """A choice with logistic errors."""

    name = "logit"
    kind = "binary"
    methods: ClassVar[tuple[str, ...]] = ("nuts", "metropolis")

    def side(self, y: np.ndarray) -> np.ndarray:
        """Give 1 for a 1, and -1 for a 0."""
        return np.where(y == 0, -1.0, 1.0)

    def pieces(self, y: np.ndarray) -> list[Piece]:
        """Give the one formula, which never leaves the log scale."""
        return [(np.full(len(y), True), lambda y, eta, _: tabulated(self.log_cdf, (2 * y - 1) * eta))]

    def mean(self, eta: np.ndarray, values: Values) -> np.ndarray:
        """Give the probability of a 1."""
        return special.expit(eta)

    def sample(self, eta: np.ndarray, values: Values, rng: np.random.Generator) -> np.ndarray:
        """Draw 0 or 1."""
        return (rng.random(eta.shape) < self.mean(eta, values)).astype(float)

    def equations(self, response: str) -> list[tuple[str, str]]:
        """State the likelihood."""
        return [(f"P({response} = 1) = logistic(eta)", r"P(y = 1) = \mathrm{logistic}(\eta)")]

    def working(self, y: np.ndarray) -> np.ndarray:
        """Stretch the answers as a linear probability model's slopes must be."""
        return 1.5 * self.side(y)

    def location_and_unit(self, y: np.ndarray) -> tuple[float, float]:
        """Give the scale of the link itself."""
        return 0.0, 1.0

    def check(self, y: np.ndarray, values: Values, label: str, index: pd.Index) -> None:
        """Refuse anything but 0 and 1."""
        if (other := ~np.isin(y, (0, 1))).any():
            raise ValueError(
                f"A {self.name} needs 0 or 1, which {label} is not in {name_rows(index[other])}."
            )

    @staticmethod
    def log_cdf(z: Tensor) -> Tensor:
        """Give the log probability of a 1."""
        return log_cdf_and_complement(logistic_tails, z)[0]


class Probit(Logit):
    """A choice with normal errors."""

    name = "probit"
    methods: ClassVar[tuple[str, ...]] = ("nuts", "gibbs")

    def mean(self, eta: np.ndarray, values: Values) -> np.ndarray:
        """Give the probability of a 1."""
        return special.ndtr(eta)

    def equations(self, response: str) -> list[tuple[str, str]]:
        """State the likelihood."""
        return [(f"P({response} = 1) = Phi(eta)", r"P(y = 1) = \Phi(\eta)")]

    @staticmethod
    def log_cdf(z: Tensor) -> Tensor:
        """Give the log probability of a 1."""
        return log_cdf_and_complement(normal_tails, z)[0]


@dataclass(frozen=True, eq=False)
class Answers:
    """The distribution of some rows' answers under each draw: a family's `rows.Response`."""

    family: Family
    eta: np.ndarray
    further: Mapping[str, np.ndarray]

    def mean(self) -> np.ndarray:
        """Give the expected answer."""
        return self.family.mean(self.eta, self.further)

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """Draw answers."""
        return self.family.sample(self.eta, self.further, rng)

    def values(self) -> Mapping[str, np.ndarray]:
        """Give the linear predictor."""
        return {"linear_predictor": self.eta}

    def log_likelihood(self, answers: np.ndarray) -> np.ndarray:
        """Give each answer's log density or mass."""
        result, further = np.empty(self.eta.shape), {key: fixed(array) for key, array in self.further.items()}
        for rows, formula in self.family.pieces(answers):
            where = slice(None) if rows.all() else rows
            (result[:, where],) = evaluate(formula(fixed(answers[where]), fixed(self.eta[:, where]), further))
        return result


def fixed(array: np.ndarray) -> Tensor:
    """Wrap an array as a tensor of that very shape, which therefore broadcasts as NumPy's would."""
    return pytensor.shared(np.asarray(array), shape=np.shape(array), borrow=True)


def _tail(distance: Tensor, values: Values) -> Tensor:
    return tabulated(Probit.log_cdf, distance / values["sigma"])


def _normal(y: Tensor, eta: Tensor, values: Values) -> Tensor:
    return pm.logp(pm.Normal.dist(eta, values["sigma"]), y)


def _student_t(y: Tensor, eta: Tensor, values: Values) -> Tensor:
    return pm.logp(pm.StudentT.dist(values["nu"], mu=eta, sigma=values["sigma"]), y)
