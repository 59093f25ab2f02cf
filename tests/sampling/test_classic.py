import arviz as az
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats

from prefbayes.sampling import classic

rng = np.random.default_rng(1)
X = np.column_stack([np.ones(40), rng.normal(1, 1, 40)])
LATENT = X @ [-0.5, 0.8] + rng.normal(size=40)
CHOSEN = (LATENT > 0).astype(float)
PRIOR = classic.NormalPrior(np.array([0.3, 0.5]), np.array([[1.0, 0.3], [0.3, 2.0]]))


def run():
    return {"steps": 3000, "chains": 4, "rng": np.random.default_rng(2)}


def grid(*axes):
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))


def assert_matches_quadrature(draws, points, log_likelihood):
    log_prior = stats.multivariate_normal(PRIOR.mean, np.linalg.inv(PRIOR.precision)).logpdf(points[:, :2])
    weights = special.softmax(log_likelihood + log_prior)
    for column, values in enumerate(points.T):
        chain, mean = draws[:, 200:, column], weights @ values
        assert abs(chain.mean() - mean) < 4 * az.mcse(chain)
        assert abs(chain.std() - np.sqrt(weights @ (values - mean) ** 2)) < 4 * az.mcse(chain, method="sd")


@pytest.mark.parametrize(("lower", "upper"), [(-np.inf, np.inf), (0, np.inf), (-0.5, 1)])
def test_gaussian_and_tobit_match_quadrature(lower, upper):
    y = np.clip(LATENT, lower, upper)
    side = (y == upper).astype(int) - (y == lower)
    b, sigma = classic.gibbs(X, y, side, PRIOR, classic.InverseGamma(3, 2), **run())
    points = grid(np.linspace(-3, 2, 36), np.linspace(-1, 3, 36), np.linspace(0.3, 2.8, 36))
    normal = stats.norm(points[:, :2] @ X.T, points[:, 2:])
    rows = np.select([side < 0, side > 0], [normal.logcdf(y), normal.logsf(y)], normal.logpdf(y))
    log_prior = stats.invgamma(3, scale=2).logpdf(points[:, 2] ** 2) + np.log(points[:, 2])
    assert_matches_quadrature(np.dstack([b, sigma]), points, rows.sum(axis=1) + log_prior)


def test_probit_matches_quadrature():
    b, _ = classic.gibbs(X, np.zeros(40), 2 * CHOSEN - 1, PRIOR, 1.0, **run())
    points = grid(np.linspace(-3, 3, 80), np.linspace(-2, 4, 80))
    assert_matches_quadrature(
        b, points, stats.bernoulli(special.ndtr(points @ X.T)).logpmf(CHOSEN).sum(axis=1)
    )


@pytest.mark.parametrize("tau", [1.3, 2])
def test_logit_matches_quadrature(tau):
    b, accepted = classic.metropolis(X, CHOSEN, PRIOR, tau=tau, **run())
    points = grid(np.linspace(-4, 4, 80), np.linspace(-2, 5, 80))
    assert_matches_quadrature(
        b, points, stats.bernoulli(special.expit(points @ X.T)).logpmf(CHOSEN).sum(axis=1)
    )
    np.testing.assert_array_equal(accepted[:, 1:], np.diff(b[..., 0]) != 0)


def test_the_proposal_is_centred_on_maximum_likelihood():
    x = X * [1, 1e6]
    estimate, information = classic.logit_maximum_likelihood(x, CHOSEN)
    expected = sm.Logit(CHOSEN, x).fit(disp=0)
    np.testing.assert_allclose(estimate, expected.params, rtol=1e-4)
    np.testing.assert_allclose(np.linalg.inv(information), expected.cov_params(), rtol=1e-4)


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("distance", [-40, 0.3, 8, 40])
def test_truncated_draws_are_right_far_in_the_tails(side, distance):
    draws = classic.truncated_normal(np.full(5000, 3.0), 2.0, 3 + 2 * side * distance, side, run()["rng"])
    assert stats.kstest(side * (draws - 3) / 2, stats.truncnorm(distance, np.inf).cdf).pvalue > 1e-4


def test_updating_one_by_one_equals_updating_at_once():
    means, variances = classic.update_normal_mean(LATENT, 1.0, 4.0, 2.0)
    assert variances[-1] == pytest.approx(1 / (1 / 4 + 40 / 2))
    assert means[-1] == pytest.approx(variances[-1] * (1 / 4 + LATENT.sum() / 2))
