"""Bambi's other families, with Bambi's parameters, links and default priors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from bambi.defaults.families import BUILTIN_FAMILIES, get_builtin_family
from pymc.distributions.moments.means import mean
from scipy import stats

from prefbayes.answers.base import Response
from prefbayes.answers.families import Family
from prefbayes.graphs import Tensor, draw_forward, evaluate, shared
from prefbayes.inputs.tasks import require
from prefbayes.messages import choose, unknown
from prefbayes.parameters.pooling import ModelParameter
from prefbayes.parameters.priors import checked
from prefbayes.parameters.rows import RowParameters, Varying
from prefbayes.theory.forms import Equation
from prefbayes.theory.numerics import normal_cdf
from prefbayes.theory.supports import POSITIVE, UNIT

# Bambi's own versions clip probabilities, which takes the gradient away.
_INVERSE_LINKS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda eta: eta,
    "log": pt.exp,
    "logit": pt.sigmoid,
    "probit": normal_cdf,
    "cloglog": lambda eta: -pt.expm1(-pt.exp(eta)),
    "inverse": pt.reciprocal,
    "inverse_squared": lambda eta: eta**-0.5,
}
# Past this, differences of log gamma functions are all rounding error, and make false modes.
_LARGEST_CONCENTRATION = 1e10
_LARGEST_RATE = 1e12  # A wide prior reaches past the counts that NumPy can draw.
_OPEN_SUPPORTS = {"beta": (1e-300, 1 - 1e-16), "gamma": (1e-300, None)}
_CATEGORICAL = ("categorical", "cumulative", "sratio", "multinomial", "dirichlet_multinomial")
# The power of the response's unit that a parameter carries. Bambi's defaults take that unit to be 1.
_UNITS = {
    ("laplace", "b"): 1,
    ("exgaussian", "sigma"): 1,
    ("exgaussian", "nu"): 1,
    ("asymmetriclaplace", "b"): -1,
}


@dataclass(frozen=True)
class BambiFamily(Family):
    """One of Bambi's families with a single number as its answer. Any trials are among its parameters."""

    link: str | None = None

    def __post_init__(self) -> None:
        if self.name not in BUILTIN_FAMILIES:
            raise unknown(
                "family", self.name, ["gaussian", "t", "logit", "probit", "tobit", *BUILTIN_FAMILIES]
            )
        if self.name in _CATEGORICAL:
            raise ValueError(
                f"The {self.name} family is not available: a prediction here is one number a row."
            )
        kind = "count" if "binomial" in self.name or "poisson" in self.name else "continuous"
        object.__setattr__(self, "kind", kind)
        object.__setattr__(self, "has_trials", "binomial" in self.name.split("_"))

    @property
    def is_working(self) -> bool:
        """True for a quantile regression."""
        return self.name == "asymmetriclaplace"

    def formula(self, y: Tensor, eta: Tensor, rows: RowParameters) -> Tensor:
        """Give PyMC's log-likelihood."""
        result = pm.logp(self._distribution(eta, rows), y)
        for name in sorted(self._family.default_priors.keys() & {"kappa", "alpha"}):
            result = pt.switch(rows.get(name) < _LARGEST_CONCENTRATION, result, -np.inf)
        return result

    def mean(self, signal: Tensor, rows: RowParameters) -> Tensor:
        """Give the expected answer, or the quantile that a quantile regression is about."""
        if self.is_working:
            return _INVERSE_LINKS[self._link.name](signal)
        if not self._is_hurdle:
            return mean(self._distribution(signal, rows))
        arguments = self._arguments(signal, rows)
        share = arguments.pop("psi")
        beyond = getattr(pm, self._family.likelihood.name.removeprefix("Hurdle")).dist(**arguments)
        return share * mean(beyond) / (-pt.expm1(pm.logp(beyond, 0)) if self.kind == "count" else 1)

    def sample(self, response: Response, rng: np.random.Generator) -> np.ndarray:
        """Draw answers."""
        eta, rows = response.signal, response.rows
        if self.kind == "count" and self._link.name == "log":
            eta = pt.minimum(eta, np.log(_LARGEST_RATE))
        if self.kind != "count" or not self._is_hurdle:
            (drawn,) = draw_forward([self._distribution(eta, rows)], (), int(rng.integers(2**62)))
            # A draw that rounds to an end of an open support could not be fitted.
            return np.clip(drawn.T.astype(float), *_OPEN_SUPPORTS.get(self.name, (None, None)))
        # PyMC rejects zeros, which is slow and can give up, so the positive counts' law is inverted.
        own = rows.named(sorted(self._family.default_priors))
        rate, *alpha, psi = response.arrays(_INVERSE_LINKS[self._link.name](eta), *own.values())
        counts = stats.nbinom(*alpha, alpha[0] / (alpha[0] + rate)) if alpha else stats.poisson(rate)
        positive = counts.isf(counts.sf(0) * rng.random(rate.shape))
        # SciPy can't invert the law at rates near 0 or 1e12, where a count is all but known.
        positive = np.maximum(np.where(np.isfinite(positive), positive, rate.round()), 1)
        return np.where(rng.random(rate.shape) < psi, positive, 0.0)

    def equations(self) -> list[Equation]:
        """State the likelihood."""
        likelihood, link = self._family.likelihood, self._link.name.replace("_", " ")
        plain = f"{self.left.label} ~ {likelihood.name}({', '.join(likelihood.params)})"
        plain += f", {link}({likelihood.parent}) = eta"
        return [(plain, rf"y \sim \mathrm{{{likelihood.name}}}, \quad \mathrm{{{link}}}(\mu) = \eta")]

    def parameters(self, unit: float) -> list[ModelParameter]:
        """Give its own parameters, with Bambi's priors."""
        found = []
        for name, prior in self._family.default_priors.items():
            default = checked(name, prior.name, prior.args)
            if self._link.name == "identity" and (power := _UNITS.get((self.name, name))):
                default = default.widened(unit**power) or default
            support = UNIT if self._family.link[name].name == "logit" else POSITIVE
            found.append(ModelParameter.single(name, default, support))
        return found

    def working(self, y: np.ndarray) -> np.ndarray:
        """Start from the answers' centre, with no slopes."""
        return np.full(len(y), self.location_and_unit(y)[0])

    def location_and_unit(self, y: np.ndarray) -> tuple[float, float]:
        """Carry the answers' mean through the link."""
        if self._link.name in ("logit", "probit", "cloglog") or self.has_trials or not y.any():
            return 0.0, 1.0
        if self.name.endswith("lognormal"):
            y = np.log(y[y > 0])
        if self._link.name == "identity":
            return super().location_and_unit(y)
        location = float(self._link.link(np.abs(y).mean()))
        return location, 1.0 if self._link.name == "log" else location

    def is_density(self, y: np.ndarray) -> np.ndarray:
        """Mark continuous answers, but not a hurdle's zeros."""
        return (self.kind == "continuous") & ~((y == 0) & self._is_hurdle)

    def check(self, y: np.ndarray, frame: pd.DataFrame) -> None:
        """Refuse answers that are impossible whatever the parameters."""
        values = dict.fromkeys(self._family.default_priors, 0.5) | self.left.count_trials(frame)
        rows = RowParameters({name: Varying(shared(value)) for name, value in values.items()})
        (log_likelihood,) = evaluate(pm.logp(self._distribution(shared(0.5), rows), y))
        impossible = ~np.isfinite(log_likelihood) | ((self.kind == "count") & (y % 1 != 0))
        fault = f"The {self.name} family can't produce {self.left.label}"
        require(impossible, frame, fault, f"The first is {y[impossible.argmax()]:g}.")

    @cached_property
    def _family(self) -> Any:
        family = get_builtin_family(self.name)
        if self.link is not None and (parent := family.likelihood.parent):
            allowed = {link: link for link in family.SUPPORTED_LINKS[parent]}
            family.link = family.link | {parent: choose(f"link of {self.name}", self.link, allowed)}
        return family

    @property
    def _link(self) -> Any:
        return self._family.link[self._family.likelihood.parent]

    @property
    def _is_hurdle(self) -> bool:
        return self.name.startswith("hurdle")

    def _distribution(self, eta: Tensor, rows: RowParameters) -> Tensor:
        return getattr(pm, self._family.likelihood.name).dist(**self._arguments(eta, rows))

    def _arguments(self, eta: Tensor, rows: RowParameters) -> dict[str, Any]:
        arguments = rows.named(self._family.default_priors)
        arguments[self._family.likelihood.parent] = _INVERSE_LINKS[self._link.name](eta)
        if transform := getattr(self._family, "transform_backend_kwargs", None):
            # Bambi's binomials take their trials from the second column of the observations.
            arguments = transform(arguments | {"observed": np.ones((1, 2))})
            del arguments["observed"]
        return arguments | ({"n": pt.cast(rows.get("trials"), "int64")} if self.has_trials else {})
