import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from internals import core
from scipy import stats
from statsmodels.sandbox.regression.gmm import IV2SLS

import prefbayes as pb
from prefbayes.graphs import evaluate, numpy_function
from prefbayes.messages import PrefbayesWarning
from prefbayes.parameters.groups import KNOWN

pytestmark = pytest.mark.filterwarnings("error::prefbayes.messages.PrefbayesWarning")

rng = np.random.default_rng(7)
DATA = pd.DataFrame(rng.normal(size=(600, 4)), columns=["z", "z2", "w", "noise"])
DATA = DATA.assign(g=rng.integers(0, 15, 600), t=rng.integers(0, 6, 600))
ERRORS = rng.multivariate_normal(np.zeros(3), [[1, 0.6, -0.3], [0.6, 1, 0.1], [-0.3, 0.1, 1]], 600).T
DATA["x"] = 5 + DATA["z"] + 0.5 * DATA["w"] + ERRORS[1]
DATA["x2"] = DATA["z2"] - 0.5 * DATA["z"] + ERRORS[2]
DATA["y"] = 1 + 2 * DATA["x"] - DATA["w"] + ERRORS[0]
TWO = {"formula": "y ~ x + x2 + w", "first_stage": ["x ~ z + z2 + w", "x2 ~ z + z2 + w"]}


def two_stage_least_squares(endogenous, instruments, exogenous):
    return IV2SLS(DATA["y"], DATA[endogenous].join(exogenous), DATA[instruments].join(exogenous)).fit()


def test_the_posterior_is_near_2sls_and_far_from_ols():
    model = pb.IV("y ~ x + w", DATA, first_stage="x ~ z + w")
    fit = model.fit(seed=1, cores=1, progressbar=False)
    expected = two_stage_least_squares(["x"], ["z"], DATA[["w"]].assign(one=1))
    line = model.estimates(fit).loc["y_x"]
    assert abs(line["mean"] - expected.params["x"]) < 0.15 * line["sd"]
    assert line["sd"] == pytest.approx(expected.bse["x"], rel=0.1)
    assert line["ols"] - line["mean"] > 4 * line["sd"]
    assert fit.summary().index.tolist() == [
        *("y_Intercept", "y_x", "y_w", "y_sigma", "x_Intercept", "x_z", "x_w", "x_sigma", "correlation")
    ]
    assert all(word in repr(fit) for word in ("2sls", "first_stage_f", "joint"))
    means = fit.summary()["mean"]
    structural = means["y_Intercept"] + means["y_x"] * DATA["x"] + means["y_w"] * DATA["w"]
    np.testing.assert_allclose(fit.predict()["mean"], structural)


@pytest.mark.parametrize("effects", ["C(g) + C(t)", "(1 | g) + (1 | t)"])
def test_classical_estimates_match_statsmodels(effects):
    line = (
        pb.IV(f"y ~ x + w + {effects}", DATA, first_stage=f"x ~ z + z2 + w + {effects}").estimates().iloc[0]
    )
    dummies = pd.get_dummies(DATA[["g", "t"]].astype(str), drop_first=True, dtype=float)
    iv = two_stage_least_squares(["x"], ["z", "z2"], dummies.assign(w=DATA["w"], one=1))
    ols = smf.ols("y ~ x + w + C(g) + C(t)", DATA).fit()
    first, without = (smf.ols(f"x ~ {terms} w + C(g) + C(t)", DATA).fit() for terms in ("z + z2 +", ""))
    expected = [ols.params["x"], ols.bse["x"], iv.params["x"], iv.bse["x"]]
    np.testing.assert_allclose(
        line, [*expected, first.compare_f_test(without)[0], 1 - first.ssr / without.ssr]
    )


def test_two_endogenous_regressors_match_statsmodels():
    expected = two_stage_least_squares(["x", "x2"], ["z", "z2"], DATA[["w"]].assign(one=1))
    estimates = pb.IV(data=DATA, **TWO).estimates()
    np.testing.assert_allclose(estimates[["2sls", "2sls_se"]].T, [expected.params[:2], expected.bse[:2]])


@pytest.mark.parametrize("groups", ["", " + (1 | g)", " + (1 | noise)"])
def test_both_likelihoods_are_the_joint_normals(groups):
    model = pb.IV(TWO["formula"] + groups, DATA, first_stage=[stage + groups for stage in TWO["first_stage"]])
    graph, random = model.pymc, np.random.default_rng(0)
    shapes = evaluate(*(rv.shape for rv in graph.free_RVs))
    point = {
        rv.name: random.uniform(0.2, 0.7, shape) for rv, shape in zip(graph.free_RVs, shapes, strict=True)
    }
    draws = {k: v[0] for k, v in core(model).quantities({k: v[None, None] for k, v in point.items()}).items()}
    draw = {name: value[0] for name, value in draws.items()}

    errors = []
    for name, columns in {"y": ["x", "x2", "w"], "x": ["z", "z2", "w"], "x2": ["z", "z2", "w"]}.items():
        mean = draw[f"{name}_Intercept"] + sum(draw[f"{name}_{column}"] * DATA[column] for column in columns)
        for factor in core(model).factors:
            mean += draw[f"{name}_1|{factor}"][pd.factorize(DATA[factor], sort=True)[0]]
        errors.append((DATA[name] - mean) / draw[f"{name}_sigma"])
    a, b = draw["correlation_y_x"], draw["correlation_y_x2"]
    c = a * b + draw["partial_correlation_x_x2"] * np.sqrt((1 - a**2) * (1 - b**2))
    expected = stats.multivariate_normal(cov=[[1, a, b], [a, 1, c], [b, c, 1]]).logpdf(np.transpose(errors))
    expected -= np.log(draw["y_sigma"] * draw["x_sigma"] * draw["x2_sigma"])

    pointwise = core(model).response(draws, model.data, KNOWN).log_likelihood(core(model).outcome.answers)
    np.testing.assert_allclose(pointwise[0], expected)
    assert numpy_function(graph.free_RVs, graph.potentials)(*point.values())[0] == pytest.approx(
        expected.sum()
    )


def test_simulation_makes_the_regressor_endogenous():
    data = DATA.assign(price=np.exp(DATA["x"]))
    values = {"y_Intercept": 1, "y_log(price)": -2, "y_sigma": 3, "correlation": 0.7}
    values |= {"log(price)_Intercept": 0.5, "log(price)_z": 1, "log(price)_sigma": 0.5}
    simulated = pb.IV("y ~ log(price)", data, first_stage="log(price) ~ z").simulate(values, seed=1)
    first = (np.log(simulated["price"]) - 0.5 - simulated["z"]) / 0.5
    second = (simulated["y"] - 1 + 2 * np.log(simulated["price"])) / 3
    np.testing.assert_allclose(np.cov(first, second), [[1, 0.7], [0.7, 1]], atol=4 * np.sqrt(2 / 600))
    np.testing.assert_allclose([first.mean(), second.mean()], 0, atol=4 / np.sqrt(600))


def test_without_correlation_it_says_that_it_is_not_iv():
    model = pb.IV("y ~ x", DATA, first_stage="x ~ z", correlated=False)
    assert "correlation" not in core(model).priors
    assert "not IV" in repr(model)


def test_an_instrument_that_varies_only_between_groups_still_counts():
    data = DATA.assign(z=DATA["g"] / 5, x=DATA["x"] + DATA["g"])
    assert core(pb.IV("y ~ x + (1 | g)", data, first_stage="x ~ z + (1 | g)")).absorbed == ()


@pytest.mark.parametrize(
    ("formula", "first_stage", "message"),
    [
        ("y ~ x", "x ~ noise", "Weak instrument.*F of x"),
        ("y ~ x + twin", ["x ~ z + noise", "twin ~ z + noise"], "Weak instrument"),
        ("y ~ x + w", "x ~ z", "leaves out 'w'"),
        ("y ~ x + (1 | g)", "x ~ z", r"leaves out '\(... \| g\)'"),
    ],
)
def test_cautions(formula, first_stage, message):
    with pytest.warns(PrefbayesWarning, match=message):
        pb.IV(formula, DATA.assign(twin=DATA["z"] + ERRORS[2]), first_stage=first_stage)


@pytest.mark.parametrize(
    ("formula", "first_stage", "message"),
    [
        ("y ~ x + z", "x ~ z", "Too few excluded instruments"),
        ("y ~ x + z", "x ~ I(2 * z)", "Too few excluded instruments"),
        ("y ~ x + x2", ["x ~ z", "x2 ~ z"], "1 for 2 endogenous"),
        ("y ~ x + x2", ["x ~ z + z2", "x2 ~ 1"], "Each first stage"),
        ("y ~ w", "x ~ z + w", "must be one term"),
        ("y ~ x * w", "x ~ z + w", "must be one term"),
        ("y ~ I(x ** 2)", "x ~ z", "written the same way"),
        ("y ~ x", "x ~ z + y", "'y' is endogenous"),
        ("y ~ x", ["x ~ z", "x ~ z2"], "of its own"),
        ("y ~ x", [], "needs a formula"),
    ],
)
def test_refusals(formula, first_stage, message):
    with pytest.raises(ValueError, match=message):
        pb.IV(formula, DATA, first_stage=first_stage)
