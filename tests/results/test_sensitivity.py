"""Verdicts of power scaling where a bound decides, and where many groups make its figures noisy."""

import numpy as np
import pandas as pd
import pytest
from fixtures import cases
from fixtures.cases import GIBBS, normal
from scipy import signal, stats

import prefbayes as pb
from prefbayes.results import leanings

CLEARED = "not sensitive to the prior"
LINE = cases.line(400)  # The slope is 0.74 with an sd of 0.05.


def verdicts(priors, data=LINE, formula="y ~ x"):
    return cases.fit(pb.Regression(formula, data, priors=priors), chains=2).sensitivity()["verdict"]


@pytest.mark.parametrize(("lower", "upper", "end"), [(1, 2, 1), (-1, 0.75, 0.75), (-5, 5, None)])
def test_a_uniform_prior_is_cleared_only_if_its_bounds_are_far(lower, upper, end):
    expected = CLEARED if end is None else f"depends on the bound at {end} in the prior of x"
    assert verdicts({"x": pb.Prior("Uniform", lower=lower, upper=upper)})["x"] == expected


def test_other_parameters_are_cleared_unless_the_data_would_go_far_past_the_bound():
    assert verdicts({"x": pb.Prior("Uniform", lower=-1, upper=0.78)})["sigma"] == CLEARED
    assert "may depend on the bound at 0 " in verdicts({"x": pb.Prior("Uniform", lower=-1, upper=0)})["sigma"]


def test_a_parameter_that_moves_with_a_bounded_one_depends_on_the_bound():
    found = verdicts({"x": pb.Prior("Uniform", lower=-1, upper=0.75)}, LINE.assign(x=LINE["x"] + 10))
    assert found["Intercept"] == found["x"] != CLEARED


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "prior", "end"),
    [
        ("x", pb.Prior("TruncatedNormal", mu=0, sigma=10, upper=-1), -1),
        ("x", pb.Prior("HalfNormal", sigma=10), 0),
        ("x", pb.Prior("HalfFlat"), 0),
        ("sigma", pb.Prior("Beta", alpha=1, beta=1), 1),
    ],
)
def test_any_priors_own_end_can_decide(name, prior, end):
    found = verdicts({name: prior}, LINE.assign(x=-2 * LINE["x"], y=1.2 * LINE["y"]))
    assert found[name] == f"depends on the bound at {end} in the prior of {name}"


@pytest.mark.slow
def test_each_entry_has_its_own_bound():
    data = LINE.assign(s=list("abcd") * 100)
    found = verdicts({"s": pb.Prior("Uniform", lower=[-9, 0.1, -9], upper=[9, 9, 9])}, data, "y ~ x + s")
    assert found["s[c]"] == "depends on the bound at 0.1 in the prior of s"


@pytest.mark.slow
def test_the_end_of_a_parameters_own_support_is_no_bound():
    data = LINE.assign(y=LINE["y"] - LINE["y"].groupby(LINE["id"]).transform("mean"))
    found = verdicts({"1|id_sigma": pb.Prior("Uniform", lower=0, upper=9)}, data, "y ~ x + (1 | id)")
    assert set(found) == {CLEARED}


def test_pressure_is_the_density_at_the_end_in_sds():
    shares = (np.arange(20_000) + 0.5) / 20_000
    laws = [stats.expon(), stats.halfnorm(), stats.uniform(), stats.truncnorm(-5, 5, loc=5)]
    found = leanings.pressure(np.column_stack([law.ppf(shares) for law in laws]), np.zeros(4))
    np.testing.assert_allclose(found, [law.cdf(law.std() / 4) * 4 for law in laws], atol=1e-3)


@pytest.mark.parametrize("memory", [0, 0.8])
def test_noise_is_the_size_of_figures_that_mean_nothing(memory):
    draws = signal.lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(2000, 201)), axis=0)
    values, unrelated = draws[:, 1:], 10 * draws[:, 0]
    figures, noise = leanings.figures(values, unrelated), leanings.noise(values, unrelated)
    assert np.sqrt(np.mean(figures**2)) == pytest.approx(noise.mean(), rel=0.15)
    assert np.mean(figures > 2.5 * noise) <= 0.01


def test_the_integrated_likelihood_gives_the_figures_of_the_true_one():
    rng = np.random.default_rng(0)
    # The data fix only the sum of the first two, and say nothing of the skewed third.
    loadings, precision = np.array([1.0, 1.0]), np.diag([25.0, 0.04])
    covariance = np.linalg.inv(precision + 25 * np.outer(loadings, loadings))
    pair = rng.multivariate_normal(covariance @ loadings * 25 * 3, covariance, 8000)
    draws = np.column_stack([pair, rng.lognormal(0, 0.5, 8000)])
    priors = np.column_stack([stats.norm.logpdf(pair, 0, [0.2, 5]), stats.lognorm.logpdf(draws[:, 2], 0.5)])
    expected = leanings.figures(draws, stats.norm.logpdf(3, pair @ loadings, 0.2))
    found = leanings.figures(draws, leanings.integrated_log_likelihood(draws, priors))
    np.testing.assert_allclose(found, expected, atol=0.015)


def many_groups(priors):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(600), 4)
    x = rng.normal(size=2400)
    data = pd.DataFrame(
        {"g": groups, "x": x, "y": 0.5 * x + rng.normal(size=600)[groups] + rng.normal(size=2400)}
    )
    return cases.fit(pb.Regression("y ~ x + (1 | g)", data, priors=priors), chains=2)


@pytest.mark.parametrize(
    ("name", "prior", "verdict"),
    [
        ("x", normal(0.5, 0.002), "the prior decides"),
        ("x", normal(0.35, 0.02), "the prior and the data conflict"),
        ("x", normal(0.38, 0.007), "the prior and the data conflict"),
        pytest.param("sigma", normal(1, 0.002), "the prior decides", marks=pytest.mark.slow),
    ],
)
def test_six_hundred_groups_neither_make_nor_hide_a_conflict(name, prior, verdict):
    fit = many_groups({name: prior})
    table = fit.sensitivity()
    assert table.loc[name, "verdict"].startswith(verdict)
    assert set(table["verdict"].drop(name)) == {CLEARED}
    assert (table["likelihood_noise"] > 0.1).all()

    # Each group's four answers are jointly normal, with an independent mean and three contrasts.
    draws, data = fit.draws, fit.model.data
    rest = data["y"].to_numpy() - draws["Intercept"][:, None] - np.outer(draws["x"], data["x"])
    rest, within = rest.reshape(-1, 600, 4), draws["sigma"] ** 2
    between = within + 4 * draws["1|g_sigma"] ** 2
    squares = 4 * rest.var(axis=2).sum(axis=1) / within + 4 * (rest.mean(axis=2) ** 2).sum(axis=1) / between
    exact = -(squares + 1800 * np.log(within) + 600 * np.log(between)) / 2
    expected = leanings.figures(np.column_stack([draws[row] for row in table.index]), exact)
    np.testing.assert_allclose(table["integrated"], expected, atol=0.03, rtol=0.1)


@pytest.mark.slow
def test_a_figure_that_noise_may_explain_gets_no_firm_verdict():
    rng, levels = np.random.default_rng(0), np.arange(600) // 2
    data = pd.DataFrame({"g": levels, "x": rng.normal(size=600), "y": rng.normal(size=600)})
    model = pb.Regression("y ~ 0 + x + C(g)", data, priors={"x": normal(0, 0.002), "C(g)": normal(0, 1)})
    table = cases.fit(model, **GIBBS, draws=200, chains=2).sensitivity().drop("sigma")
    assert (table[["prior", "likelihood"]] > 0.05).all(axis=1).mean() > 0.5
    assert table["verdict"].str.contains("the prior and the data conflict").mean() < 0.05
