"""A row is doubted only if its tail can matter, checked against LOO by quadrature."""

import numpy as np
import pandas as pd
import pytest
from fixtures import cases
from fixtures.cases import GIBBS, normal
from scipy import special

import prefbayes as pb
from prefbayes.results import pareto


def exact(signed, log_cdf, prior_sd):
    """For choices with one slope: a grid, the posterior mass at each point, and each row's LOO elpd."""
    grid = np.sinh(np.linspace(-1, 1, 8001) * np.arcsinh(7 * prior_sd))
    rows = log_cdf(np.outer(grid, signed))
    posterior = special.log_softmax(rows.sum(axis=1) - (grid / prior_sd) ** 2 / 2 + np.log(np.gradient(grid)))
    return grid, np.exp(posterior), -special.logsumexp(posterior[:, None] - rows, axis=0)


@pytest.mark.parametrize("draws", [400, 4000])
@pytest.mark.parametrize("log_cdf", [special.log_expit, special.log_ndtr])
def test_cleared_rows_are_accurate_and_inaccurate_rows_stay_doubted(draws, log_cdf):
    rng, cleared_errors, doubted_errors = np.random.default_rng(0), [], []
    for size, slope, prior_sd in [(n, b, sd) for n in (5, 40) for b in (1, 5, 30) for sd in (2, 10, 100)]:
        x = rng.standard_t(3, size)
        signed = np.where(np.log(rng.random(size)) < log_cdf(slope * x), x, -x)
        grid, mass, truth = exact(signed, log_cdf, prior_sd)
        values = log_cdf(np.outer(rng.choice(grid, draws, p=mass), signed))
        (elpd, k), (raw_elpd, raw_k) = pareto.screened(values, 1), pareto.leave_one_out(values, 1)
        np.testing.assert_array_equal(elpd, raw_elpd)
        assert (raw_k[k != raw_k] > pareto.good_k(draws)).all()
        cleared_errors += list(np.abs(elpd - truth)[k != raw_k])
        doubted_errors += list(np.abs(elpd - truth)[k > pareto.good_k(draws)])
    assert len(cleared_errors) > 50 and max(cleared_errors) < 0.01
    assert max(doubted_errors) > 0.05


def test_a_row_that_some_draw_rules_out_stays_doubted():
    values = -np.random.default_rng(0).exponential(1e-6, (1000, 2))
    values[0] = -np.inf, -5
    with np.errstate(invalid="ignore"):
        assert (pareto.screened(values, 1)[1] > 0.7).all()


@pytest.mark.filterwarnings("ignore:Separation")
def test_an_influential_row_stands_out_among_perfectly_predicted_choices():
    x = np.linspace(-3, 3, 200)
    won = x + np.random.default_rng(0).normal(0, 0.3, 200) > 0
    # The last row alone says anything of z, so that without it the prior predicts its answer.
    data = pd.DataFrame({"x": [*x, 0], "z": [0] * 200 + [1], "y": [*won, True]})
    model = pb.Regression(
        "y ~ 0 + x + z", data, family="probit", priors={"x": normal(0, 5), "z": normal(-8, 3)}
    )
    fit = cases.fit(model, **GIBBS, thin=30)
    assert (pareto.leave_one_out(fit.log_likelihood().to_numpy().reshape(-1, 201), 1)[1] > 0.7).sum() > 10
    with pytest.warns(pb.PrefbayesWarning, match=r"in 1 row of 201 \(row 200\)"):
        score = fit.loo()
    truth = exact(np.where(won, x, -x), special.log_ndtr, 5)[2]
    cleared = score.pareto_k[:200] == 0
    np.testing.assert_allclose(score.pointwise[:200][cleared], truth[cleared], atol=1e-3)
    assert score.pointwise[200] > special.log_ndtr(-8 / np.sqrt(10)) + 0.5
