"""Real experiments, against independent Stan programs and published estimates."""

import numpy as np
import pytest
from decision_cases import LENIENT, assert_converged, beside_the_data, sample

import prefbayes as pb

pytestmark = [pytest.mark.real_data, LENIENT]

ZURICH = "ce ~ lottery(z1, p1, z2)"
PRIORS = dict.fromkeys(["rho", "gamma", "delta", "sigma"], pb.Prior("Normal", mu=1, sigma=1))


@pytest.fixture(scope="module")
def zurich():
    return pb.load_data("zurich2006")


def assert_agrees(summary, case):
    expected = beside_the_data("..", "..", "reference.csv").set_index(["case", "parameter"]).loc[case]
    found = summary.loc[expected.index]
    errors = np.hypot(found["mcse_mean"], expected["mcse"])
    assert ((found["mean"] - expected["mean"]).abs() < 4 * errors).all(), found
    assert ((found["sd"] / expected["sd"] - 1).abs() < 0.1).all(), found


@pytest.mark.parametrize(
    ("case", "rows"),
    [("zurich_pooled", "z1 > 0"), *((f"zurich_subject_{i}", f"z1 > 0 and id == {i}") for i in (41, 74))],
)
def test_pooled_and_single_subjects_agree_with_stan(zurich, case, rows):
    assert_agrees(sample(pb.RDU(ZURICH, zurich.query(rows), priors=PRIORS), draws=2500).summary(), case)


@pytest.mark.parametrize(
    ("rows", "published"), [("z1 > 0", [0.916, 0.519, 0.886]), ("z1 <= 0", [1.093, 0.579, 1.039])]
)
def test_the_estimates_of_bruhin_fehr_duda_and_epper(zurich, rows, published):
    pooling = {"rho": "complete", "gamma": "complete", "delta": "complete", "sigma": "none"}
    model = pb.ProspectTheory(
        ZURICH, zurich.query(rows), subject="id", pooling=pooling, separate=(), priors=PRIORS
    )
    np.testing.assert_allclose(
        sample(model).summary().loc[["rho", "gamma", "delta"], "mean"], published, atol=0.01
    )


def test_the_robust_regression_of_gamma(zurich):
    unpooled = pb.RDU(ZURICH, zurich.query("z1 > 0"), subject="id", pooling="none", priors=PRIORS)
    flat = dict.fromkeys(["Intercept", "common", "tau"], pb.Prior("Flat"))
    model = pb.ParameterRegression("gamma ~ female + highincome", unpooled, family="t", nu=3, priors=flat)
    summary = sample(model).summary()
    # The published model multiplies the regression by each subject's own prior, so it is near ours, not ours.
    assert ((summary["mean"] - [0.538, -0.098, 0.055, 0.158]).abs() < 0.015).all(), summary
    assert ((summary["sd"] / [0.029, 0.040, 0.107, 0.017] - 1).abs() < 0.2).all(), summary


def test_reappraisal_lowers_loss_aversion():
    model = pb.ProspectTheory(
        "gamble ~ lottery(gain, 0.5, loss) - sure(cert)",
        pb.load_data("sokol_hessner"),
        weighting="linear",
        subject="subjID",
        formulas=["lambda ~ cond"],
    )
    fit = sample(model)
    assert_converged(fit)
    assert fit.hypothesis("lambda_cond < 0").probability > 0.975
