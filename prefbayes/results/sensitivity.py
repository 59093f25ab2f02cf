"""Power scaling: how far the posterior moves when the prior, or the likelihood, counts for a little more."""

import numpy as np
import pandas as pd
from scipy import special

from prefbayes.core import prediction
from prefbayes.core.inference import Inference
from prefbayes.parameters import variables
from prefbayes.results import scores

THRESHOLD = 0.05
_POWERS = (0.99, 1.01)
_VERDICTS = {
    (False, False): "not sensitive to the prior",
    (False, True): "not sensitive to the prior",
    (True, True): "the prior and the data conflict, so the estimate is a compromise",
    (True, False): "the prior decides, as the data say little",
}


def power_scale(fit: Inference) -> pd.DataFrame:
    """Measure each reported parameter's sensitivity; see `Fit.sensitivity`."""
    from arviz_stats.base import array_stats

    if fit.settings.prior_only:
        raise ValueError("This fit ignored the answers, so it is all prior. Fit it without prior_only.")
    model, shape = fit.model, (fit.settings.chains, fit.settings.draws)
    # Only top-level priors are scaled: a population's law is part of the model, not a belief about it.
    free = [name for name, quantity in model.priors.items() if not quantity.is_fixed]
    logs = [variables.log_density(model.priors[name], fit.draws[name]) for name in free]
    prior = sum((each.reshape(*shape, -1).sum(axis=2) for each in logs), np.zeros(shape))
    first, copies = scores.kinds_of_row(fit)
    counts, likelihood = np.bincount(copies), model.across_log_likelihood(fit.draws)
    for part in prediction.log_likelihoods(model, fit.draws, first):
        likelihood, counts = likelihood + part @ counts[: part.shape[1]], counts[part.shape[1] :]

    values = fit.population or fit.scalars(model.by_subject[0])
    table = pd.DataFrame(0.0, index=list(values), columns=["prior", "likelihood"])
    for group, total in (("prior", prior.ravel()), ("likelihood", np.asarray(likelihood))):
        if np.ptp(total) > 0:  # flat priors have nothing to scale
            logs = [array_stats.power_scale_lw(total - total.mean(), alpha) for alpha in _POWERS]
            weights = [special.softmax(log).reshape(shape) for log in logs]
            table[group] = [
                float(array_stats.power_scale_sense(draws, *weights, *_POWERS)) for draws in values.values()
            ]
    return table.assign(verdict=[_VERDICTS[moved] for moved in map(tuple, (table >= THRESHOLD).to_numpy())])
