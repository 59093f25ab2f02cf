"""Default, replaced, fixed and flat priors, and forms that users write."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from decision_cases import DELAY_CHOICES, EQUIVALENTS, LENIENT, LOTTERY_CHOICES, first_subjects, prior_fit
from internals import core
from scipy import stats
from scipy.special import expit

import prefbayes as pb
from prefbayes.graphs import numpy_function

pytestmark = LENIENT


@pytest.fixture(scope="module")
def data():
    return first_subjects("certainty_equivalents", 6)


def assert_follows(draws, cdf):
    assert stats.kstest(draws, cdf).pvalue > 1e-4


def test_the_table_gives_each_prior_with_its_scale(data):
    model = pb.RDU(
        EQUIVALENTS,
        data,
        subject="id",
        formulas="gamma ~ female",
        pooling={"rho": "none"},
        priors={"delta": 1},
    )
    table = model.prior_table()
    assert table.loc["rho"].tolist() == [
        "Normal(mu=1, sigma=1) cut to (0, inf)",
        "natural, for each subject",
        "default",
    ]
    assert table.loc["gamma_Intercept_centered", "scale"] == "log(gamma), at mean covariates"
    assert table.loc["delta"].tolist() == ["fixed at 1", "natural", "user"]
    assert all(word in repr(model) for word in ("x^rho", "gamma_female", "120 rows from 6 subjects"))


@pytest.mark.parametrize(
    ("weighting", "prior", "law", "ends"),
    [
        ("power", None, stats.norm(1, 1), (0, np.inf)),
        ("tversky_kahneman", None, stats.norm(1, 1), (0.28, np.inf)),
        ("power", pb.Prior("StudentT", nu=3, mu=0.2, sigma=1), stats.t(3, 0.2), (0, np.inf)),
        ("power", pb.Prior("Uniform", lower=-1, upper=2), stats.uniform(-1, 3), (0, 2)),
        ("neo_additive", pb.Prior("Gamma", alpha=2, beta=2), stats.gamma(2, scale=0.5), (0, 1)),
        ("tversky_kahneman", pb.Prior("Beta", alpha=2, beta=2), stats.beta(2, 2), (0.28, 1)),
        ("neo_additive", pb.Prior("Flat"), stats.uniform(), (0, 1)),
    ],
)
def test_a_natural_prior_is_cut_to_the_support(data, weighting, prior, law, ends):
    model = pb.DualEU(EQUIVALENTS, data, weighting=weighting, priors={"gamma": prior} if prior else None)
    below, above = law.cdf(ends)
    draws = prior_fit(model, 300).draws["gamma"]
    assert ends[0] < draws.min() and draws.max() < ends[1]
    assert_follows(draws, lambda x: (law.cdf(x) - below) / (above - below))


def test_the_default_prior_of_lapse_is_whole_and_sampled_on_the_logit_scale():
    model = pb.Discounting(
        DELAY_CHOICES, first_subjects("delay_choices"), lapse=True, priors={"rate": 0.01, "sigma": 1}
    )
    assert model.prior_table().loc["lapse", "prior"] == "LogitNormal(mu=-2.944, sigma=1)"
    (density,) = numpy_function(model.pymc.value_vars, [model.pymc.logp(model.pymc.free_RVs)])(np.array(3.0))
    assert density == pytest.approx(stats.norm.logpdf(3, np.log(0.05 / 0.95)))


def test_the_intercept_is_at_zero_and_the_centred_one_at_the_mean_subject(data):
    uneven = data[(data.id > 1) | (data.p == 0.5)].assign(age=lambda d: 20 + d.id**2)
    model = pb.RDU(EQUIVALENTS, uneven, subject="id", formulas="gamma ~ age")
    narrow, mean_age = pb.Prior("Normal", mu=-0.5, sigma=1e-9), 20 + np.mean(np.arange(1, 7) ** 2)
    raw = prior_fit(model.replace(priors={"gamma_Intercept": narrow})).draws
    np.testing.assert_allclose(np.log(raw["gamma_typical"]), -0.5 + mean_age * raw["gamma_age"], atol=1e-7)
    centred = prior_fit(model.replace(priors={"gamma_Intercept_centered": narrow})).draws
    np.testing.assert_allclose(centred["gamma_Intercept"], -0.5 - mean_age * centred["gamma_age"], atol=1e-7)


@pytest.mark.parametrize("eta", [1, 4])
def test_correlations_follow_the_lkj_law_and_act_on_the_subjects(eta):
    data = first_subjects("certainty_equivalents", 120)
    draws = prior_fit(
        pb.RDU(EQUIVALENTS, data, subject="id", correlated=True, priors={"lkj_eta": eta}), 500
    ).draws
    marginal = stats.beta(eta + 1, eta + 1, loc=-1, scale=2)  # eta - 1 + 4 / 2
    correlations = [name for name in draws if name.startswith("corr_")]
    assert len(correlations) == 6
    for name in correlations:
        assert_follows(draws[name], marginal.cdf)
        a, b = (draws[f"{part}_1|id"] / draws[f"{part}_sd"][:, None] for part in name.split("_")[1:])
        assert_follows(
            ((b - draws[name][:, None] * a) / np.sqrt(1 - draws[name][:, None] ** 2))[:, 0], "norm"
        )


@pytest.mark.parametrize("weighting", ["power", "tversky_kahneman"])
def test_a_flat_prior_adds_nothing_and_cannot_be_drawn_from(data, weighting):
    model = pb.DualEU(
        EQUIVALENTS, data, weighting=weighting, priors={"gamma": pb.Prior("Flat"), "sigma": 0.1}
    )
    density = numpy_function(model.pymc.value_vars, [model.pymc.logp(model.pymc.free_RVs, jacobian=False)])
    assert density(np.array(-2.0))[0] == density(np.array(1.0))[0] == 0
    with pytest.raises(ValueError, match="flat priors of 'gamma'"):
        model.prior_predictive()


def test_a_fixed_parameter_is_not_reported_and_none_frees_it(data):
    model = pb.RDU(EQUIVALENTS, data, subject="id", priors={"rho": 1})
    assert not any(name.startswith("rho") for name in prior_fit(model).summary().index)
    assert "rho_sd" in core(model.replace(priors={"rho": None})).priors


def test_a_factors_name_stands_for_its_coefficients(data):
    arms = data.assign(arm=np.resize(list("abc"), len(data)))
    priors = {"gamma_arm": pb.Prior("Normal", mu=0, sigma=3), "gamma_arm[c]": 0}
    table = pb.RDU(EQUIVALENTS, arms, subject="id", formulas="gamma ~ arm", priors=priors).prior_table()
    assert table.loc[["gamma_arm[b]", "gamma_arm[c]"], "prior"].tolist() == [
        "Normal(mu=0, sigma=3)",
        "fixed at 0",
    ]


def test_a_model_is_safe_from_later_changes(data):
    prior, own = pb.Prior("Normal", mu=1, sigma=2), data.copy()
    model = pb.RDU(EQUIVALENTS, own, priors={"rho": prior})
    prior.update(sigma=9)
    own.loc[:, "ce"] = 0.0
    assert "sigma=2" in model.replace().prior_table().loc["rho", "prior"]
    assert model.replace().data.ce.equals(data.ce)
    with pytest.raises(AttributeError, match="replace"):
        model.subject = "id"


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"gama_sd": 1}, "Did you mean 'gamma_sd'"),
        ({"gamma": pb.Prior("Normal", mu=1, sigma=1)}, "its priors go on 'gamma_Intercept', 'gamma_sd'"),
        ({"gamma_sd": pb.Prior("Normal", mu=0, sd=10)}, "Did you mean 'sigma'"),
        ({"gamma_sd": pb.Prior("HalfNorm", sigma=1)}, "Did you mean 'HalfNormal'"),
        ({"gamma_sd": pb.Prior("HalfNormal", sigma=-1)}, "not valid"),
        ({"gamma_sd": pb.Prior("Uniform", lower=-2, upper=-1)}, "lies in"),
        ({"gamma_sd": pb.Prior("HalfNormal", sigma=[1, 2])}, "single numbers"),
        ({"gamma": -1}, "lies in"),
        ({"gamma": [1, 2]}, "each of the 6 subjects"),
        ({"gamma": "1"}, "must be a pb.Prior"),
    ],
)
def test_bad_priors(data, priors, message):
    with pytest.raises(ValueError, match=message):
        pb.RDU(EQUIVALENTS, data, subject="id", priors=priors)


@pytest.mark.parametrize("pooling", ["complete", "none", "partial"])
def test_a_users_utility_and_weighting(data, pooling):
    utility = pb.Utility(
        "shifted_log",
        lambda x, k: pt.log1p(k * x),
        [pb.Parameter("k", money=-1)],
        inverse=lambda u, k: pt.expm1(u) / k,
    )
    weighting = pb.Weighting("blend", lambda p, m: m * p + (1 - m) * p**2, [pb.Parameter("m", pb.UNIT, 0.5)])
    fit = prior_fit(
        pb.RDU(EQUIVALENTS, data, utility=utility, weighting=weighting, subject="id", pooling=pooling)
    )
    k, m = (fit.draws[name].reshape(5, -1)[:, 0] for name in "km")
    expected = np.expm1((m * 0.05 + (1 - m) * 0.05**2) * np.log1p(k * 100)) / k
    assert fit.predict()["mean"].iloc[0] == pytest.approx(expected.mean())
    assert core(pb.RDU(EQUIVALENTS, data, weighting="blend")).law.preference.weighting is weighting


def test_a_users_discount_and_choice_rule():
    discount = pb.Discount("root", lambda t, k: pt.exp(-k * pt.sqrt(t)), [pb.Parameter("k", centre=0.05)])
    noise = pb.ChoiceNoise(
        "gap", lambda pair, s: (pair.values[0] - pair.values[1]) / s, [pb.Parameter("s", money=1)]
    )
    data = first_subjects("delay_choices", 1)
    fit = prior_fit(pb.Discounting(DELAY_CHOICES, data, discount=discount, noise=noise, priors={"k": 0.05}))
    gap = data.large * np.exp(-0.05 * np.sqrt(data.tl)) - data.small * np.exp(-0.05 * np.sqrt(data.ts))
    np.testing.assert_allclose(fit.predict()["mean"], expit(np.outer(gap, 1 / fit.draws["s"])).mean(axis=1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"utility": pb.Utility("wrong", lambda x: x**2, inverse=lambda u: u)}, "must undo it"),
        ({"utility": pb.Utility("offset", lambda x: x + 1, inverse=lambda u: u - 1)}, "must be 0 at 0"),
        ({"weighting": pb.Weighting("double", lambda p: 2 * p)}, "gives"),
        ({"weighting": pb.Weighting("power", lambda p: p)}, "built-in"),
        ({"weighting": pb.Weighting("clash", lambda p, rho: p**rho, [pb.Parameter("rho")])}, "named 'rho'"),
        ({"noise": pb.Weighting("misplaced", lambda p: p)}, "needs a choice noise"),
    ],
)
def test_faulty_forms_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        pb.ProspectTheory(LOTTERY_CHOICES, first_subjects("lottery_choices", 1), **options)


@pytest.mark.parametrize("pooling", ["complete", "none"])
@pytest.mark.parametrize(
    "prior", [pb.Prior("StudentT", nu=3, mu=0, sigma=0.001), pb.Prior("Normal", mu=0, sigma=0.001)]
)
def test_sampling_starts_in_the_bulk_of_a_cut_prior(prior, pooling):
    data = first_subjects("delay_choices")
    model = pb.Discounting(DELAY_CHOICES, data, subject="id", pooling=pooling, priors={"rate": prior}).pymc
    start = model.rvs_to_initial_values[model["rate"]]
    assert start.shape == ((4,) if pooling == "none" else ())
    np.testing.assert_allclose(start, 0.001, rtol=0.3)


def test_values_for_each_subject_go_by_id(data):
    values = pd.Series({3: 0.3, 1: 0.1, 2: 0.2})
    model = pb.RDU(EQUIVALENTS, data.query("id <= 3"), subject="id", pooling="none")
    fixed = model.replace(priors={"rho": values, "delta": pb.Prior("Normal", mu=values, sigma=1)})
    regression = pb.ParameterRegression("gamma ~ 1", model, priors={"rho": values})
    assert core(fixed).priors["rho"].prior == core(regression).priors["rho"].prior == (0.1, 0.2, 0.3)
    assert core(fixed).priors["delta"].prior.args["mu"] == (0.1, 0.2, 0.3)

    fewer = data.query("id in (1, 3)")
    assert core(fixed.replace(data=fewer)).priors["delta"].prior.args["mu"] == (0.1, 0.3)
    for each in (fixed, regression):
        assert core(each.replace(data=fewer)).priors["rho"].prior == (0.1, 0.3)
        with pytest.raises(ValueError, match="rho has a value for each subject, but none for 4, 5, 6"):
            each.replace(data=data.query("id > 3"))

    study = pb.sweep(model, {"rho": [values]}, prior_only=True, draws=4, chains=1, seed=1, progressbar=False)
    assert core(study.fits[study.scenarios[1]].model).priors["rho"].prior == (0.1, 0.2, 0.3)
