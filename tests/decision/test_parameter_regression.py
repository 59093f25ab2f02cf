"""Regressions on subjects' parameters: the joint density against SciPy, the second stage, and refusals."""

import pickle

import numpy as np
import oracle
import pandas as pd
import pytest
from decision_cases import EQUIVALENTS, LENIENT, first_subjects, prior_fit, sample
from internals import core, free_variables
from scipy import stats

import prefbayes as pb
from prefbayes.core.definition import LIKELIHOOD
from prefbayes.graphs import numpy_function

pytestmark = LENIENT

DATA = (
    first_subjects("certainty_equivalents", 8)
    .assign(income=lambda d: 10 + d.id % 5)
    .sample(frac=1, random_state=0)
)
PEOPLE = DATA.groupby("id").first()
OWN = {"gamma": np.linspace(0.4, 1.1, 8), "delta": np.linspace(1.2, 0.6, 8) ** 2, "sigma": np.full(8, 0.1)}


@pytest.fixture(scope="module")
def unpooled():
    return pb.DualEU(EQUIVALENTS, DATA, subject="id", pooling="none")


@pytest.fixture(scope="module")
def first_stage():
    data = first_subjects("certainty_equivalents", 30)
    return sample(
        pb.DualEU(EQUIVALENTS, data, weighting="power", subject="id", pooling="none"), draws=300, chains=2
    )


def potentials(model, **point):
    """Give the likelihood, and the sum of what the regressions add to the prior."""
    variables, terms = model.pymc.free_RVs, model.pymc.potentials
    assert {name for name, each in core(model).priors.items() if not each.is_fixed} == {*OWN, *point}
    free = free_variables(model, OWN | point).values()
    found = numpy_function(variables, terms)(*(np.asarray(value, float) for value in free))
    by_name = dict(zip((term.name for term in terms), found, strict=True))
    return by_name.pop(LIKELIHOOD), sum(by_name.values())


def answers_log_likelihood():
    theory = oracle.Theory(weighting="goldstein_einhorn")
    return sum(
        oracle.equivalent_loglik(
            theory,
            {n: v[row.id - 1] for n, v in OWN.items()},
            oracle.lottery(row.high, row.p, row.low),
            row.ce,
        )
        for row in DATA.itertuples()
    )


@pytest.mark.parametrize(
    ("options", "free", "law"),
    [
        ({}, {}, stats.norm()),
        ({"family": "t", "nu": 3}, {}, stats.t(3)),
        ({"family": "t"}, {"nu": 7}, stats.t(7)),
    ],
)
def test_the_regression_acts_on_top_of_each_subjects_prior(unpooled, options, free, law):
    model = pb.ParameterRegression("gamma ~ female", unpooled, **options)
    likelihood, added = potentials(model, Intercept_centered=0.7, female=-0.2, tau=0.3, **free)
    errors = OWN["gamma"] - 0.7 + 0.2 * (PEOPLE.female - PEOPLE.female.mean())
    assert added == pytest.approx((law.logpdf(errors / 0.3) - np.log(0.3)).sum())
    assert likelihood == pytest.approx(answers_log_likelihood())
    assert core(model).priors["gamma"] == core(unpooled).priors["gamma"]


def test_several_parameters_at_once(unpooled):
    model = pb.ParameterRegression(
        ["gamma ~ 1", "delta ~ gamma"], unpooled, priors={"delta_Intercept": pb.Prior("Flat")}
    )
    point = {
        "gamma_Intercept": 0.7,
        "gamma_tau": 0.3,
        "delta_Intercept": 1.5,
        "delta_gamma": -0.8,
        "delta_tau": 0.2,
    }
    expected = stats.norm.logpdf(OWN["gamma"], 0.7, 0.3) + stats.norm.logpdf(
        OWN["delta"], 1.5 - 0.8 * OWN["gamma"], 0.2
    )
    assert potentials(model, **point)[1] == pytest.approx(expected.sum())


def test_a_parameter_as_a_predictor(unpooled):
    zero = dict.fromkeys(["income_Intercept", "gamma_Intercept"], pb.Prior("Normal", mu=0, sigma=10))
    model = pb.ParameterRegression("income ~ gamma * female", unpooled, priors=zero)
    point = {
        "income_Intercept": 9,
        "income_gamma": 2,
        "income_female": 1,
        "income_gamma:female": -3,
        "income_tau": 1.5,
    }
    likelihood, added = potentials(model, **point, gamma_Intercept=0.7, gamma_female=0.1, gamma_tau=0.3)
    mean = 9 + 2 * OWN["gamma"] + PEOPLE.female * (1 - 3 * OWN["gamma"])
    assert likelihood == pytest.approx(
        answers_log_likelihood() + stats.norm.logpdf(PEOPLE.income, mean, 1.5).sum()
    )
    assert added == pytest.approx(stats.norm.logpdf(OWN["gamma"], 0.7 + 0.1 * PEOPLE.female, 0.3).sum())


def test_the_second_stage_is_weighted_least_squares_when_tau_is_known(first_stage):
    flat = dict.fromkeys(["Intercept", "common"], pb.Prior("Flat"))
    fit = sample(pb.ParameterRegression("gamma ~ female", first_stage, priors=flat | {"tau": 0.1}))
    people = first_stage.subjects().join(core(first_stage.model).recipe.source.groupby("id").female.first())
    design, weights = (
        np.column_stack([np.ones(30), people.female]),
        1 / (people.gamma_posterior_sd.to_numpy() ** 2 + 0.1**2),
    )
    covariance = np.linalg.inv(design.T * weights @ design)
    summary = fit.summary()
    assert summary.index.tolist() == ["Intercept", "female"]
    assert (
        np.abs(summary["mean"] - covariance @ (design.T * weights) @ people.gamma) < 4 * summary["mcse_mean"]
    ).all()
    assert (np.abs(summary["sd"] / np.sqrt(np.diag(covariance)) - 1) < 4 / np.sqrt(summary["ess_bulk"])).all()
    assert fit.subjects().index.equals(people.index)
    assert fit.log_likelihood().shape == (4, 1000, 30)


@pytest.mark.slow
def test_a_slope_on_a_noisy_parameter_is_not_attenuated():
    rng, size = np.random.default_rng(1), 400
    gamma = rng.normal(1, 0.2, size)
    people = pd.DataFrame({"id": range(size), "true": gamma, "income": 5 * gamma + rng.normal(0, 0.5, size)})
    data = people.merge(pd.DataFrame({"p": [0.3, 0.5, 0.7]}), how="cross")
    data["ce"] = data.p ** data["true"] + rng.normal(0, 0.1, len(data))
    first = pb.DualEU(
        "ce ~ lottery(1, p)", data, weighting="power", subject="id", pooling="none", priors={"sigma": 0.1}
    )
    fit = sample(pb.ParameterRegression("income ~ gamma", first))
    slope = fit.summary().loc["income_gamma"]
    assert abs(slope["mean"] - 5) < 4 * slope["sd"] < 2  # the slope on the subjects' own estimates is near 3


def test_a_subject_without_a_covariate_is_dropped_from_both_stages(unpooled):
    gaps = unpooled.replace(data=DATA.assign(income=DATA.income.mask(DATA.id == 3)))
    with pytest.warns(pb.PrefbayesWarning, match="drops 1 subject: 3"):
        model = pb.ParameterRegression("gamma ~ income", gaps)
    assert core(model).by_subject[1].tolist() == [1, 2, 4, 5, 6, 7, 8]
    assert core(model).across_subjects[0].predictor.frame.income.tolist() == PEOPLE.income.drop(3).tolist()


def test_priors_reach_either_stage_and_survive_a_copy(unpooled):
    priors = {"common": pb.Prior("Normal", mu=0, sigma=9), "delta": 1, "tau": pb.Prior("Exponential", lam=2)}
    model = pb.ParameterRegression("gamma ~ female + income", unpooled, priors=priors)
    table = model.prior_table()
    assert table.index[table.source == "user"].tolist() == ["female", "income", "tau", "delta"]
    for copy in (model.replace(), model.replace(data=DATA), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(copy.prior_table(), table)


def test_an_unused_slot_is_no_gap_in_a_prediction():
    data = DATA.assign(extra=np.nan)
    first = pb.DualEU("ce ~ lottery(extra, extra, high, p, low)", data, subject="id", pooling="none")
    assert core(pb.ParameterRegression("gamma ~ female", first)).complete(data).all()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("gamma ~ p", {}, "'p' varies within subjects"),
        ("gama ~ female", {}, "Did you mean 'gamma'"),
        ("income ~ female", {}, "names none of the parameters"),
        ("log(gamma) ~ female", {}, "alone and untransformed"),
        ("income ~ log(gamma)", {}, "only as it is"),
        ("gamma ~ (1 | female)", {}, "no group terms"),
        (["gamma ~ female", "gamma ~ income"], {}, "same left side"),
        (["gamma ~ delta", "delta ~ gamma"], {}, "in a circle"),
        ([], {}, "at least one formula"),
        ("gamma ~ female", {"nu": 3}, "family='t'"),
        ("gamma ~ female", {"priors": {"femal": 0}}, "Did you mean 'female'"),
    ],
)
def test_bad_regressions(unpooled, formula, options, message):
    with pytest.raises(ValueError, match=message):
        pb.ParameterRegression(formula, unpooled, **options)


def test_bad_first_stages(unpooled):
    for first, message in [
        (unpooled.replace(pooling="partial"), "no unpooled value"),
        (unpooled.replace(pooling=None, subject=None), "with subject="),
        (prior_fit(unpooled), "ignored the answers"),
    ]:
        with pytest.raises(ValueError, match=message):
            pb.ParameterRegression("gamma ~ female", first)
