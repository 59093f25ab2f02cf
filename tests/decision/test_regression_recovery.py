"""Regressions on parameters find the effects that NumPy put into the answers, jointly and in two stages."""

import numpy as np
import pandas as pd
import pytest
from decision_cases import LENIENT, assert_converged, sample
from scipy import special, stats

import prefbayes as pb

pytestmark = [pytest.mark.slow, LENIENT]
STAGES = pytest.mark.parametrize("stage", [lambda model: model, sample], ids=["joint", "second"])


def flips(rng, index):
    return (rng.random(len(index)) < special.expit(index)) * 1


def discounters(rng, rates, x):
    one = pb.load_data("delay_choices").query("id == 1")
    data = pd.concat([one.assign(id=i, x=own) for i, own in enumerate(x)], ignore_index=True)
    later, sooner = (
        data[a] * np.exp(-rates[data.id] * data[t]) for a, t in (("large", "tl"), ("small", "ts"))
    )
    data["y"] = flips(rng, (later - sooner) / 8)
    return pb.Discounting("y ~ payment(large, tl) - payment(small, ts)", data, subject="id", pooling="none")


def assert_finds(fit, **truths):
    assert_converged(fit)
    rows = fit.summary().loc[list(truths)]
    assert pd.Series(truths).between(rows["lower"], rows["upper"]).all(), rows


@STAGES
def test_the_subjects_own_prior_has_no_pull(stage):
    rng, female = np.random.default_rng(0), np.arange(300) % 2
    truth = (2 + 0.6 * female + 0.5 * rng.normal(size=300)).clip(0.3)
    data = pd.DataFrame({"id": np.repeat(np.arange(300), 12), "female": np.repeat(female, 12)})
    data = data.assign(gain=rng.integers(2, 9, len(data)) * 5.0, loss=rng.integers(1, 5, len(data)) * 5.0)
    data["accept"] = flips(rng, (data.gain - truth[data.id] * data.loss) / 8)
    forms = {"utility": "linear", "weighting": "linear", "noise": "logit", "priors": {"precision": 0.25}}
    task = "accept ~ lottery(gain, 0.5, -loss) - sure(0)"
    each = pb.ProspectTheory(task, data, subject="id", pooling="none", **forms)
    fit = sample(pb.ParameterRegression("lambda ~ female", stage(each)))
    assert_finds(fit, Intercept=truth[::2].mean(), female=truth[1::2].mean() - truth[::2].mean())


@STAGES
def test_a_treatment_of_a_skewed_parameter(stage):
    rng, treated = np.random.default_rng(0), np.arange(100) % 2
    rates = 0.003 * 2**treated * np.exp(0.7 * rng.normal(size=100))
    fit = sample(pb.ParameterRegression("rate ~ x", stage(discounters(rng, rates, treated))))
    assert_converged(fit)
    assert fit.summary().loc["x", "mean"] == pytest.approx(rates[1::2].mean() - rates[::2].mean(), rel=0.15)


@STAGES
def test_a_skewed_parameter_that_is_exponential_in_a_covariate_far_from_zero(stage):
    rng = np.random.default_rng(1)
    z = rng.normal(size=100)
    means = 0.004 * np.exp(0.7 * z)
    rates = means * rng.lognormal(-(0.7**2) / 2, 0.7, 100)
    fit = sample(pb.ParameterRegression("rate ~ x", stage(discounters(rng, rates, 1990 + 10 * z))))
    assert_finds(fit, x=0.07 * means.mean())  # a straight line finds half of it


@pytest.mark.parametrize("values", [None, {"Intercept": 2, "x": -0.6, "tau": 0.5}], ids=["prior", "given"])
def test_recovery_covers(values):
    design = pd.DataFrame({"id": range(40), "x": np.arange(40) % 2, "ce": np.nan})
    design = design.merge(pd.DataFrame({"p": [0.1, 0.3, 0.5, 0.7, 0.9]}), how="cross")
    each = pb.DualEU(
        "ce ~ lottery(1, p)", design, weighting="power", subject="id", pooling="none", priors={"sigma": 0.05}
    )
    settings = {"seed": 1, "chains": 2, "draws": 500, "tune": 500, "cores": 1, "progressbar": False}
    study = pb.recover(pb.ParameterRegression("gamma ~ x", each), 30, values=values, **settings)
    rows = study.summary().loc[["Intercept", "x", "tau"]]
    assert study.replications["error"].isna().all()
    assert (rows["coverage"] >= stats.binom.ppf(0.001, 30, 0.95) / 30).all(), rows
    assert values or (rows["rank_p"] > 0.001).all(), rows
