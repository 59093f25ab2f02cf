"""Each check fires on the draws that it is for, and none on sound ones."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from fixtures import cases
from fixtures.cases import GIBBS
from internals import problems

import prefbayes as pb
from prefbayes import limits


@pytest.fixture(scope="module")
def sound():
    return cases.fit(cases.MODELS["pooled"]())


def spoilt(fit, group, name, change):
    idata = fit.idata.copy(deep=True)
    idata[group][name].values[...] = change(idata[group][name].to_numpy())
    return replace(fit, idata=idata)


def test_sound_fits_are_silent(sound):
    assert sound.diagnose().ok and not sound.diagnose().notes and "trust" not in repr(sound)
    with warnings.catch_warnings(action="error", category=pb.PrefbayesWarning):
        assert cases.conjugate(cases.line()).fit(clustered=False, **GIBBS).diagnose().ok


@pytest.mark.parametrize(
    ("group", "name", "change", "message"),
    [
        ("posterior", "gamma", lambda x: x + x.std() * np.arange(4)[:, None], "disagree on 'gamma'"),
        ("posterior", "rho", lambda x: np.repeat(x[:, ::50], 50, axis=1), "effective draws of 'rho'"),
        ("posterior", "rho", lambda x: np.where(x > x.mean(), x, np.nan), "effective draws of 'rho'"),
        ("sample_stats", "diverging", lambda _: np.arange(1000) < 10, "40 of 4,000 transitions diverged"),
        ("sample_stats", "reached_max_treedepth", lambda _: np.arange(1000) < 100, "depth limit"),
        ("sample_stats", "energy", lambda x: np.cumsum(x - x.mean(), axis=1), "E-BFMI"),
    ],
)
def test_bad_draws_are_named(sound, group, name, change, message):
    fit = spoilt(sound, group, name, change)
    assert not fit.diagnose().ok and message in repr(fit.diagnose()) and "Don't trust" in repr(fit)


def test_one_stuck_subject_is_found():
    def strand(values):
        values[0, :, 4] += 1
        return values

    assert "gamma[5]" in problems(spoilt(cases.fitted("hierarchical"), "posterior", "gamma", strand))[0]


def test_a_lone_chain_is_checked_for_drift_and_for_standing_still():
    fit = cases.fit(cases.conjugate(cases.line()), **GIBBS, chains=1)
    assert fit.diagnose().ok
    assert "disagree" in problems(spoilt(fit, "posterior", "x", np.sort))[0]
    stuck = pb.Regression("won ~ x", cases.line(), family="logit")
    with pytest.warns(pb.PrefbayesWarning, match="never moved"):
        stuck.fit(method="metropolis", tau=1e4, tune=5000, draws=200, chains=1, seed=1)


def test_a_short_fit_warns():
    with pytest.warns(pb.PrefbayesWarning, match="too few effective draws"):
        cases.conjugate(cases.line()).fit(**GIBBS, draws=20)


def test_a_posterior_as_wide_as_its_prior_is_named():
    diagnosis = cases.conjugate(cases.line(), slope=(0, 0.01)).fit(**GIBBS).diagnose()
    assert diagnosis.ok and "posterior of 'x' is hardly narrower" in diagnosis.notes[0]


def test_requests_past_the_limits_are_refused_at_once(sound, monkeypatch):
    model = cases.conjugate(cases.line())
    for request in (
        lambda: model.fit(draws=10**9),
        lambda: model.prior_predictive(10**10),
        lambda: pb.sweep(model, {"x": range(1000), "Intercept": range(1000)}),
        lambda: pb.sweep(model, {"x": range(1000)}, draws=10**6),
        lambda: pb.recover(model, 10**6),
        lambda: sound.hypothesis("rho + " * 2000 + "1"),
        lambda: sound.hypothesis("(" * 50 + "rho" + ")" * 50),
    ):
        with pytest.raises(ValueError, match=r"Too many .* the limit is"):
            request()
    monkeypatch.setattr(limits, "DRAWS_BYTES", 10**6)
    for request in (sound.log_likelihood, sound.to_arviz):
        with pytest.raises(ValueError, match="loo and waic work in chunks"):
            request()
