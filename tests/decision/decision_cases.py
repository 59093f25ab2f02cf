"""Small designs and shortcuts that the tests of decision models share."""

import os
from pathlib import Path

import pandas as pd
import pytest
from internals import core, run

import prefbayes as pb

EQUIVALENTS = "ce ~ lottery(high, p, low)"
LOTTERY_CHOICES = "chose_a ~ lottery(a1, pa, a2) - lottery(b1, pb, b2)"
DELAY_CHOICES = "choice['later'] ~ payment(large, tl) - payment(small, ts)"

# A warning that a test doesn't expect fails it.
STRICT = pytest.mark.filterwarnings("error::prefbayes.PrefbayesWarning")
LENIENT = pytest.mark.filterwarnings("ignore::prefbayes.PrefbayesWarning")


def first_subjects(name, subjects=4):
    data = pb.load_data(name)
    return data[data.id <= subjects]


def prior_fit(model, draws=5, seed=1):
    """Make a fit without compiling, for tests in which any draws will do."""
    return run(model, seed=seed, draws=draws, chains=1, prior_only=True, progressbar=False)


def sample(model, seed=1, **settings):
    return model.fit(seed=seed, progressbar=False, **{"cores": 1, **settings})


def values_at(fit, draw, subject=None):
    """Give one draw's natural parameters for the oracle: a subject's own, or else the typical ones."""
    values = {}
    for name in core(fit.model).parameters.traits:
        if name in fit.posterior and "subject" in fit.posterior[name].dims and subject is not None:
            values[name] = fit.posterior[name].sel(subject=subject).to_numpy()[0, draw]
        else:
            values[name] = fit.draws.get(f"{name}_typical", fit.draws.get(name))[draw]
    return values


def beside_the_data(*parts):
    """Read a table that is kept beside the real data, and that the catalogue doesn't hold."""
    path = Path(os.environ.get("PREFBAYES_DATA", "."), *parts)
    if not path.exists():
        pytest.skip(f"no {path.name} beside the data")
    return pd.read_csv(path)


def assert_converged(fit):
    summary = fit.summary()
    assert summary["r_hat"].max() <= 1.01, summary
    assert summary[["ess_bulk", "ess_tail"]].min().min() >= 400, summary
    assert fit.divergences < 0.005 * fit.settings.chains * fit.settings.draws
