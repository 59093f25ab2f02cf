"""Fits that need no compile: draws from a prior, and Gibbs samples."""

from dataclasses import replace

import matplotlib
import matplotlib.pyplot as plt
import pytest

import prefbayes as pb

matplotlib.use("agg")
QUICK = {"seed": 1, "draws": 100, "chains": 2, "progressbar": False}


@pytest.fixture(autouse=True)
def figures_are_closed_and_settings_kept():
    plt.get_backend()
    before = dict(matplotlib.rcParams)
    yield
    plt.close("all")
    assert dict(matplotlib.rcParams) == before


@pytest.fixture(scope="session")
def drawn():
    """Draw from a model's prior, and let the draws pass for a posterior unless told otherwise."""

    def draw(model, prior_only=False):
        fit = model.fit(prior_only=True, **QUICK)
        return replace(fit, settings=replace(fit.settings, prior_only=prior_only))

    return draw


@pytest.fixture(scope="session")
def equivalents():
    return pb.load_data("certainty_equivalents").query("id <= 8")


@pytest.fixture(scope="session")
def people(drawn, equivalents):
    priors = {f"{name}_sd": 0.2 for name in ("rho", "gamma", "delta", "sigma")}
    formula = "ce ~ lottery(high, p, low)"
    return drawn(pb.RDU(formula, equivalents, subject="id", formulas=["gamma ~ female"], priors=priors))


@pytest.fixture(scope="session")
def probit():
    return pb.Regression("inlf ~ educ + age", pb.load_data("mroz"), family="probit").fit(
        method="gibbs", seed=1, tune=100, progressbar=False
    )


@pytest.fixture(scope="session")
def awkward():
    """A regression whose names mean something in HTML, in matplotlib or in LaTeX."""
    names = {"pension": "pay $ <i>&$", "educ": "_a$\\b{$", "tenure": "<script>x&y_1"}
    formula = "`{pension}` ~ `{educ}` + `{tenure}`".format(**names)
    data = pb.load_data("fringe").rename(columns=names)
    return pb.Regression(formula, data).fit(method="gibbs", seed=1, tune=100, progressbar=False)
