"""The subjects' laws and the second stage's likelihood curves, against SciPy and quadrature."""

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import integrate, special, stats

import prefbayes as pb
from prefbayes.graphs import evaluate
from prefbayes.models.subjects.estimates import likelihood_curves
from prefbayes.models.subjects.laws import Scale, law_for
from prefbayes.parameters.priors import distribution
from prefbayes.parameters.quantities import Quantity

LINE, TAU, NU = np.array([0.5, 0.7]), 0.2, 4.0
SHIFTED, WIDE = pb.Support(0.28), pb.Support(-1, 1)
VARIANCE = np.log1p((TAU / 0.6) ** 2)


def folded_t(x):
    return stats.t.cdf(x, NU, LINE, TAU) - stats.t.cdf(2 * 0.28 - x, NU, LINE, TAU)


CASES = {
    "normal": (pb.REAL, False, False, stats.norm(LINE, TAU).cdf),
    "t": (pb.REAL, False, True, stats.t(NU, LINE, TAU).cdf),
    "gamma": (pb.POSITIVE, False, False, stats.gamma(9, scale=LINE / 9).cdf),
    "shifted gamma": (SHIFTED, False, False, stats.gamma(2.56, 0.28, (LINE - 0.28) / 2.56).cdf),
    "lognormal": (pb.POSITIVE, True, False, stats.lognorm(VARIANCE**0.5, 0, LINE / np.exp(VARIANCE / 2)).cdf),
    "beta": (pb.UNIT, True, False, stats.beta(6 * LINE, 6 * (1 - LINE)).cdf),
    "wide beta": (WIDE, False, False, stats.beta(8 * (1 + LINE), 8 * (1 - LINE), -1, 2).cdf),
    "folded t": (SHIFTED, False, True, folded_t),
    "log t": (pb.POSITIVE, True, True, lambda x: stats.t.cdf(np.log(x), NU, np.log(LINE), TAU / 0.6)),
    "logit t": (
        pb.UNIT,
        True,
        True,
        lambda x: stats.t.cdf(special.logit(x), NU, special.logit(LINE), TAU / 0.24),
    ),
}


@pytest.mark.parametrize(("support", "skewed", "robust", "cdf"), CASES.values(), ids=CASES)
def test_density_and_draws(support, skewed, robust, cdf):
    law, errors = law_for(Scale(0.5, 1, support, skewed), robust), np.array([[TAU], [NU]])[: 1 + robust]
    values = np.array([[0.3, 0.95], [0.6, 0.4], [0.9, 0.7]])
    (found,) = evaluate(law.log_density(*map(pt.as_tensor, (values, LINE, *errors))))
    np.testing.assert_allclose(
        found, np.log((cdf(values + 1e-6) - cdf(values - 1e-6)) / 2e-6).sum(1), atol=1e-6
    )
    drawn = law.draw(np.random.default_rng(0), np.tile(LINE, (5000, 1)), *errors)
    assert stats.kstest(cdf(drawn).ravel(), "uniform").pvalue > 0.001
    if not robust:
        assert (np.abs(drawn.mean(axis=0) - LINE) < 4 * stats.sem(drawn)).all()


@pytest.mark.parametrize(
    ("prior", "density", "working"),
    [
        (distribution("Normal", mu=1, sigma=0.5), stats.norm(1, 0.5).pdf, pb.REAL),
        (distribution("Uniform", lower=0.1, upper=2), stats.uniform(0.1, 1.9).pdf, pb.REAL),
        (distribution("LogNormal", mu=0, sigma=0.5), stats.lognorm(0.5).pdf, pb.POSITIVE),
    ],
)
@pytest.mark.parametrize("curve", [(0.4, 0.3, 0.3), (0.6, 0.15, 0.5), (0.5, 50, 0.2)])
def test_the_first_stages_prior_is_divided_out(prior, density, working, curve):
    def shape(x, peak, below, above):
        gap = (np.log(x) if working == pb.POSITIVE else x) - peak
        return np.exp(-((gap / np.where(gap > 0, above, below)) ** 2) / 2)

    # Evenly spaced quantiles stand for the draws, so that there is no Monte Carlo error.
    grid = np.linspace(1e-4, 10, 100_000)
    cdf = integrate.cumulative_trapezoid(density(grid) * shape(grid, *curve), initial=0)
    draws = np.interp((np.arange(4000) + 0.5) / 4000, cdf / cdf[-1], grid)
    (found,) = likelihood_curves(draws[:, None], Quantity("x", prior, pb.POSITIVE), working)
    assert np.ptp(np.log(shape(draws, *found) / shape(draws, *curve))[40:-40]) < 0.03
