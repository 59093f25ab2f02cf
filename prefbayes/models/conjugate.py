"""A regression in the terms of the classic samplers: normal coefficients and an inverse-gamma variance."""

import math
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from prefbayes.messages import listing, unknown
from prefbayes.models.priors import Distribution, Slot
from prefbayes.sampling import classic
from prefbayes.sampling.settings import Sample, Settings

if TYPE_CHECKING:
    from prefbayes.models.regression import Regression

# A flat prior on the sd or on the variance is the limit of an inverse gamma with this shape.
_FLAT_SHAPES = {"sigma": -0.5, "sigma2": -1.0}


def sample(model: "Regression", settings: Settings) -> Sample:
    """Draw a regression's free variables by Gibbs sampling or by Metropolis-Hastings."""
    known = ["tau" if settings.method == "metropolis" else "thin"]
    for name in settings.options.keys() - known:
        raise unknown(f"argument of fit(method={settings.method!r})", name, known)
    (equation,) = model.linear
    for coefficient in equation.coefficients:
        slot = model.priors[coefficient.name]
        if not isinstance(slot.prior, Distribution) or slot.prior.name not in ("Normal", "Flat"):
            raise _refusal(settings.method, "a Normal or Flat prior on each coefficient", slot)
    mean, precision = equation.normal_prior(model.priors)
    run = _metropolis if settings.method == "metropolis" else _gibbs
    coefficients, others, stats = run(model, classic.NormalPrior(mean, np.diag(precision)), settings)
    values = {batch.slot.name: coefficients[..., batch.columns] for batch in equation.batches(model.priors)}
    return Sample(values | others, stats)


type _Run = tuple[np.ndarray, dict[str, np.ndarray], dict[str, np.ndarray]]


def _gibbs(model: "Regression", prior: classic.NormalPrior, settings: Settings) -> _Run:
    y, slot = model.outcome.answers, model.priors.get("sigma", model.priors.get("sigma2"))
    side = model.family.side(y)
    # Latent responses tie each sweep to the last, so several sweeps go to one draw.
    thin = settings.options.get("thin", 3 if side.any() else 1)
    if not isinstance(thin, int) or thin < 1:
        raise ValueError(f"thin= takes a whole number of at least 1, not {thin!r}.")
    coefficients, sigma = classic.gibbs(
        model.linear[0].x,
        y if slot else np.zeros(len(y)),
        side,
        prior,
        _variance_prior(slot) if slot else 1.0,
        steps=settings.tune + thin * settings.draws,
        chains=settings.chains,
        rng=np.random.default_rng(settings.seed),
    )
    coefficients, sigma = (array[:, settings.tune :: thin] for array in (coefficients, sigma))
    free = {} if slot is None or slot.is_fixed else {slot.name: sigma if slot.name == "sigma" else sigma**2}
    return coefficients, free, {"thin": np.full(sigma.shape[:2], thin)}


def _metropolis(model: "Regression", prior: classic.NormalPrior, settings: Settings) -> _Run:
    tau = settings.options.get("tau", 1.0)
    if not isinstance(tau, Real) or not 0 < float(tau) < math.inf:
        raise ValueError(f"tau= is a positive number, not {tau!r}.")
    if model.separating:
        raise ValueError(
            f"Metropolis proposes around the maximum likelihood estimate, and under separation by "
            f"{listing(model.separating)} there is none. Use method='nuts'."
        )
    coefficients, accepted = classic.metropolis(
        model.linear[0].x,
        model.outcome.answers,
        prior,
        tau=float(tau),
        steps=settings.tune + settings.draws,
        chains=settings.chains,
        rng=np.random.default_rng(settings.seed),
    )
    kept = slice(settings.tune, None)
    return coefficients[:, kept], {}, {"acceptance_rate": accepted[:, kept].astype(float)}


def _variance_prior(slot: Slot) -> classic.InverseGamma | float:
    match slot.name, slot.prior:
        case _, float(value):
            return value**2 if slot.name == "sigma" else value
        case _, Distribution("Flat" | "HalfFlat"):
            return classic.InverseGamma(_FLAT_SHAPES[slot.name], 0.0)
        case "sigma2", Distribution("InverseGamma", {"alpha": float(shape), "beta": float(scale)}):
            return classic.InverseGamma(shape, scale)
    raise _refusal("gibbs", "InverseGamma(alpha, beta) on sigma2, a flat prior or a fixed value", slot)


def _refusal(method: str, needs: str, slot: Slot) -> ValueError:
    return ValueError(
        f"method={method!r} needs {needs}, but {slot.name} is {slot.describe()}. "
        "Change it, or use method='nuts'."
    )
