"""A regression in the terms of the classic samplers: normal coefficients and an inverse-gamma variance."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from prefbayes.core.definition import Definition
from prefbayes.messages import listing, require_known
from prefbayes.models.linear import normal_prior
from prefbayes.parameters.pooling import ModelParameter
from prefbayes.parameters.priors import Distribution
from prefbayes.parameters.quantities import Quantity
from prefbayes.sampling import classic
from prefbayes.sampling.settings import Sample, Settings

type _Problem = tuple[np.ndarray, np.ndarray, np.ndarray, classic.NormalPrior]
"""The design matrix, the answers, the side of each that is censored, and the coefficients' prior."""
type _Run = tuple[np.ndarray, dict[str, np.ndarray], dict[str, np.ndarray]]


def sample(model: Definition, side: np.ndarray, separating: Sequence[str], settings: Settings) -> Sample:
    """Draw a regression's free variables by Gibbs sampling or by Metropolis-Hastings."""
    known = ["tau" if settings.method == "metropolis" else "thin"]
    require_known(f"argument of fit(method={settings.method!r})", settings.options, known)
    (predictor,), at = model.parameters.predictors, model.scored
    for quantity in map(model.priors.__getitem__, predictor.columns):
        if not isinstance(quantity.prior, Distribution) or quantity.prior.name not in ("Normal", "Flat"):
            raise _refusal(settings.method, "a Normal or Flat prior on each coefficient", quantity)
    mean, precision = normal_prior(predictor, model.priors)
    problem = (
        predictor.x[at],
        model.outcome.answers[at],
        side[at],
        classic.NormalPrior(mean, np.diag(precision)),
    )
    if settings.method == "metropolis":
        coefficients, others, stats = _metropolis(problem, separating, settings)
    else:
        coefficients, others, stats = _gibbs(model, problem, settings)
    values = {each.quantity.name: coefficients[..., each.columns] for each in predictor.batches(model.priors)}
    return Sample(values | others, stats)


def _gibbs(model: Definition, problem: _Problem, settings: Settings) -> _Run:
    (x, y, side, prior), sd = problem, model.parameters.traits.get("sigma")  # a probit has none
    # Latent responses tie each sweep to the last, so several sweeps go to one draw.
    thin = settings.options.get("thin", 3 if side.any() else 1)
    if not isinstance(thin, int) or thin < 1:
        raise ValueError(f"thin= takes a whole number of at least 1, not {thin!r}.")
    variance, run = _variance_prior(sd, model.priors[sd.stem]) if sd else 1.0, _run(settings, thin)
    coefficients, sigma = classic.gibbs(x, y if sd else np.zeros(len(y)), side, prior, variance, **run)
    coefficients, sigma = (array[:, settings.tune :: thin] for array in (coefficients, sigma))
    free = {sd.stem: sigma**2 if sd.stand_in else sigma} if sd else {}
    return coefficients, free, {"thin": np.full(sigma.shape[:2], thin)}


def _metropolis(problem: _Problem, separating: Sequence[str], settings: Settings) -> _Run:
    tau = settings.options.get("tau", 1.0)
    if not isinstance(tau, Real) or not 0 < float(tau) < math.inf:
        raise ValueError(f"tau= is a positive number, not {tau!r}.")
    if separating:
        raise ValueError(
            f"Metropolis proposes around the maximum likelihood estimate, and under separation by "
            f"{listing(separating)} there is none. Use method='nuts'."
        )
    (x, y, _, prior), kept = problem, slice(settings.tune, None)
    coefficients, accepted = classic.metropolis(x, y, prior, tau=float(tau), **_run(settings, 1))
    return coefficients[:, kept], {}, {"acceptance_rate": accepted[:, kept].astype(float)}


def _run(settings: Settings, thin: int) -> dict[str, Any]:
    steps = settings.tune + thin * settings.draws
    return {"steps": steps, "chains": settings.chains, "rng": np.random.default_rng(settings.seed)}


def _variance_prior(sd: ModelParameter, quantity: Quantity) -> classic.InverseGamma | float:
    match quantity.prior:
        case float(value):
            return value if sd.stand_in else value**2
        case Distribution("Flat" | "HalfFlat"):
            # A flat prior on the variance, or on the sd, is the limit of an inverse gamma.
            return classic.InverseGamma(-1.0 if sd.stand_in else -0.5, 0.0)
        case Distribution("InverseGamma", {"alpha": float(shape), "beta": float(scale)}) if sd.stand_in:
            return classic.InverseGamma(shape, scale)
    raise _refusal("gibbs", "InverseGamma(alpha, beta) on sigma2, a flat prior or a fixed value", quantity)


def _refusal(method: str, needs: str, quantity: Quantity) -> ValueError:
    found = f"{quantity.name} is {quantity.describe()}"
    return ValueError(f"method={method!r} needs {needs}, but {found}. Change it, or use method='nuts'.")
