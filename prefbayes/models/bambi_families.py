"""Bambi's other families, with Bambi's parameters, links and default priors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from bambi.defaults.families import BUILTIN_FAMILIES, get_builtin_family
from pymc.distributions.moments.means import mean
from scipy import stats

from prefbayes.graphs import Tensor, draw_forward, evaluate
from prefbayes.messages import choose, name_rows, unknown
from prefbayes.models.families import Family, Piece, Values, fixed
from prefbayes.models.priors import Slot, checked
from prefbayes.theory.supports import POSITIVE, UNIT

# Bambi's own versions clip probabilities, which takes the gradient away.
_INVERSE_LINKS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda eta: eta,
    "log": pt.exp,
    "logit": pt.sigmoid,
    "probit": lambda eta: pt.erfc(-eta / np.sqrt(2)) / 2,
    "cloglog": lambda eta: -pt.expm1(-pt.exp(eta)),
    "inverse": pt.reciprocal,
    "inverse_squared": lambda eta: eta**-0.5,
}
# Past this, differences of log gamma functions are all rounding error, and make false modes.
_LARGEST_CONCENTRATION = 1e10
_CATEGORICAL = ("categorical", "cumulative", "sratio", "multinomial", "dirichlet_multinomial")
# The power of the response's unit that a parameter carries. Bambi's defaults take that unit to be 1.
_UNITS = {
    ("laplace", "b"): 1,
    ("exgaussian", "sigma"): 1,
    ("exgaussian", "nu"): 1,
    ("asymmetriclaplace", "b"): -1,
}


class BambiFamily(Family):
    """One of Bambi's families with a single number as its answer."""

    def __init__(self, name: str, link: str | None) -> None:
        if name not in BUILTIN_FAMILIES:
            raise unknown("family", name, ["gaussian", "t", "logit", "probit", "tobit", *BUILTIN_FAMILIES])
        if name in _CATEGORICAL:
            raise ValueError(f"The {name} family is not available: a prediction here is one number a row.")
        self.name, self._family = name, get_builtin_family(name)
        self._likelihood = self._family.likelihood
        if link is not None:
            allowed = self._family.SUPPORTED_LINKS[self._likelihood.parent]
            self._family.link = self._family.link | {
                self._likelihood.parent: choose(f"link of {name}", link, {key: key for key in allowed})
            }
        self._link = self._family.link[self._likelihood.parent]
        self.has_trials = "binomial" in name.split("_")
        self.kind = "count" if "binomial" in name or "poisson" in name else "continuous"

    def pieces(self, y: np.ndarray) -> list[Piece]:
        """Give the one formula."""
        return [(np.full(len(y), True), self._log_likelihood)]

    def mean(self, eta: np.ndarray, values: Values) -> np.ndarray:
        """Give the expected answer."""
        arguments = self._arguments(fixed(eta), {key: fixed(value) for key, value in values.items()})
        if not self._likelihood.name.startswith("Hurdle"):
            return evaluate(mean(getattr(pm, self._likelihood.name).dist(**arguments)))[0]
        share = arguments.pop("psi")
        beyond = getattr(pm, self._likelihood.name.removeprefix("Hurdle")).dist(**arguments)
        nonzero = -pt.expm1(pm.logp(beyond, 0)) if self.kind == "count" else 1
        return evaluate(share * mean(beyond) / nonzero)[0]

    def sample(self, eta: np.ndarray, values: Values, rng: np.random.Generator) -> np.ndarray:
        """Draw answers."""
        if self.kind == "count" and self.name.startswith("hurdle"):
            return _sample_hurdle(_INVERSE_LINKS[self._link.name](fixed(eta)), values, rng)
        variable = self.distribution(fixed(eta), {key: fixed(value) for key, value in values.items()})
        return draw_forward([variable], (), int(rng.integers(2**62)))[0].astype(float)

    def distribution(self, eta: Tensor, values: Values) -> Tensor:
        """Make the PyMC distribution of the answers."""
        return getattr(pm, self._likelihood.name).dist(**self._arguments(eta, values))

    def equations(self, response: str) -> list[tuple[str, str]]:
        """State the likelihood."""
        likelihood, link = self._likelihood, self._link.name.replace("_", " ")
        plain = f"{response} ~ {likelihood.name}({', '.join(likelihood.params)})"
        plain += f", {link}({likelihood.parent}) = eta"
        return [(plain, rf"y \sim \mathrm{{{likelihood.name}}}, \quad \mathrm{{{link}}}(\mu) = \eta")]

    def slots(self, unit: float) -> list[Slot]:
        """Give the further parameters with Bambi's priors."""
        slots = []
        for name, prior in self._family.default_priors.items():
            default = checked(name, prior.name, prior.args)
            if self._link.name == "identity" and (power := _UNITS.get((self.name, name))):
                default = default.widened(unit**power) or default
            slots.append(Slot(name, default, UNIT if self._family.link[name].name == "logit" else POSITIVE))
        return slots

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
        return (self.kind == "continuous") & ~((y == 0) & self.name.startswith("hurdle"))

    def check(self, y: np.ndarray, values: Values, label: str, index: pd.Index) -> None:
        """Refuse answers that are impossible whatever the parameters."""
        half = dict.fromkeys(self._family.default_priors, fixed(np.array(0.5)))
        trials = {key: fixed(value) for key, value in values.items()}
        variable = self.distribution(fixed(np.array(0.5)), half | trials)
        impossible = ~np.isfinite(evaluate(pm.logp(variable, y))[0]) | ((self.kind == "count") & (y % 1 != 0))
        if impossible.any():
            raise ValueError(
                f"The {self.name} family can't produce {label} in {name_rows(index[impossible])}, where the "
                f"first is {y[impossible][0]:g}."
            )

    def _log_likelihood(self, y: Tensor, eta: Tensor, values: Values) -> Tensor:
        result = pm.logp(self.distribution(eta, values), y)
        for name in values.keys() & {"kappa", "alpha"}:
            result = pt.switch(values[name] < _LARGEST_CONCENTRATION, result, -np.inf)
        return result

    def _arguments(self, eta: Tensor, values: Values) -> dict[str, Any]:
        arguments = {name: values[name] for name in self._family.default_priors}
        arguments[self._likelihood.parent] = _INVERSE_LINKS[self._link.name](eta)
        if hasattr(self._family, "transform_backend_kwargs"):
            # Bambi's binomials take their trials from the second column of the observations.
            arguments = self._family.transform_backend_kwargs(arguments | {"observed": np.ones((1, 2))})
            del arguments["observed"]
        return arguments | ({"n": pt.cast(values["trials"], "int64")} if self.has_trials else {})


def _sample_hurdle(mu: Tensor, values: Values, rng: np.random.Generator) -> np.ndarray:
    """Invert the distribution of the positive counts. PyMC rejects zeros, which is slow and can give up."""
    (rate,), alpha = evaluate(mu), values.get("alpha")
    counts = stats.poisson(rate) if alpha is None else stats.nbinom(alpha, alpha / (alpha + rate))
    positive = np.maximum(counts.isf(counts.sf(0) * rng.random(rate.shape)), 1)
    return np.where(rng.random(rate.shape) < values["psi"], positive, 0.0)
