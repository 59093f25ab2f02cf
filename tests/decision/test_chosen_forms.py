"""Forms that the design chooses: what is held, when utility is crra, and that both survive a round trip."""

import numpy as np
import oracle
import pandas as pd
import pytensor.tensor as pt
import pytest
from decision_cases import DELAY_CHOICES, EQUIVALENTS, STRICT, first_subjects, prior_fit, sample
from internals import core
from scipy import special

import prefbayes as pb

pytestmark = STRICT

GAMBLE = "y ~ lottery(gain, 0.5, -loss) - sure(0)"
GAMBLES = pd.DataFrame(
    [(i, gain, loss, np.nan) for i in range(2) for gain in range(10, 41, 3) for loss in range(5, 21, 2)],
    columns=["id", "gain", "loss", "y"],
)
HOLT_LAURY = "y ~ lottery(3850 * k, p, 100 * k) - lottery(2000 * k, p, 1600 * k)"
LIST = pd.DataFrame({"id": np.arange(20) // 10, "p": np.tile(np.arange(1, 11) / 10, 2), "k": 1, "y": np.nan})
WEIGHTS = {"gamma", "delta", "gamma_loss", "delta_loss"}


def held(model):
    return set(core(model).implications.held)


def utility(model):
    return core(model).law.preference.utility.name


@pytest.mark.parametrize("unit", [0.01, 1, 1e4])
@pytest.mark.parametrize("noise", ["contextual", "logit"])
def test_gambles_that_are_accepted_or_rejected_give_lambda_alone(unit, noise):
    data = GAMBLES.assign(gain=GAMBLES.gain * unit, loss=GAMBLES.loss * unit)
    model = pb.ProspectTheory(GAMBLE, data, subject="id", noise=noise)
    assert held(model) == {"rho", *WEIGHTS} and "held at the neutral value 1" in model.notes[0]
    assert model.prior_table().loc["rho", ["prior", "source"]].tolist() == ["fixed at 1", "default"]
    linear = model.replace(utility="linear", weighting="linear")
    assert model.prior_table().drop(list(held(model))).equals(linear.prior_table())


def test_a_few_choices_between_gains_free_the_curvature():
    data = pd.concat([GAMBLES.assign(c=0), GAMBLES[:2].assign(loss=0, c=[3, 6])])
    assert held(pb.ProspectTheory("y ~ lottery(gain, 0.5, -loss) - sure(c)", data)) == WEIGHTS


@pytest.mark.parametrize(
    "asked",
    [{"utility": "power"}, {"priors": {"rho": pb.Prior("Normal", mu=1, sigma=1)}}, {"formulas": "rho ~ 1"}],
)
def test_what_the_user_asks_for_is_estimated_with_a_warning(asked):
    with pytest.warns(pb.PrefbayesWarning, match=r"1 combination of 'rho', 'lambda'.*lambda\^\(1 / rho\)"):
        assert held(pb.ProspectTheory(GAMBLE, GAMBLES, **asked)) == WEIGHTS


def test_fixing_lambda_frees_nothing_to_take_its_place():
    assert held(pb.ProspectTheory(GAMBLE, GAMBLES, priors={"lambda": 1})) == {"rho", *WEIGHTS}


def test_a_common_power_is_held():
    assert held(pb.DecisionModel(DELAY_CHOICES, first_subjects("delay_choices"))) == {"rho"}
    one_prize = first_subjects("certainty_equivalents").query("low == 0")
    assert held(pb.RDU(EQUIVALENTS, one_prize, weighting="prelec2")) == {"rho"}


def test_one_list_has_one_point_of_indifference():
    assert held(pb.RDU(HOLT_LAURY, LIST)) == {"gamma", "delta"}
    assert not held(pb.EU(HOLT_LAURY, LIST))


def test_a_form_of_ones_own_is_checked():
    parameters = [pb.Parameter("k", centre=0.1, delay=-1), pb.Parameter("m")]
    product = pb.Discount("product", lambda t, k, m: pt.exp(-k * m * t), parameters)
    with pytest.warns(pb.PrefbayesWarning, match="only 1 combination of 'k', 'm'"):
        pb.Discounting(DELAY_CHOICES, first_subjects("delay_choices"), discount=product)
    sound = pb.Discount("sound", lambda t, k, m: (1 + k * t) ** -m, parameters)
    assert not pb.Discounting(DELAY_CHOICES, first_subjects("delay_choices"), discount=sound).notes


def test_simulation_keeps_what_is_held_unless_it_is_given():
    model = core(pb.ProspectTheory(GAMBLE, GAMBLES, subject="id"))
    assert model.fixed_at({"lambda": 2}).simulate(1)[1]["rho"] == 1
    truth = model.fixed_at({"rho_typical": 0.7, "rho_sd": 0.1}).simulate(1)[1]
    assert truth["rho_typical"] == pytest.approx(0.7) and truth["delta"] == 1


def test_other_data_are_judged_afresh():
    model = pb.RDU(EQUIVALENTS, (stated := first_subjects("certainty_equivalents")).query("p == 0.5"))
    assert held(model) == {"gamma"} and not held(model.replace(data=stated))
    assert utility(pb.EU(EQUIVALENTS, stated.query("low > 0")).replace(data=stated)) == "power"


def test_an_equivalent_says_that_it_rests_on_what_is_held():
    with pytest.warns(pb.PrefbayesWarning, match="assumes the neutral values"):
        (fit := prior_fit(pb.ProspectTheory(GAMBLE, GAMBLES))).equivalent("lottery(100, 0.1)")
    with pytest.raises(ValueError, match="rho wasn't estimated"):
        fit.contrast("rho", {}, {})


@pytest.mark.parametrize("case", [(pb.ProspectTheory, GAMBLE, GAMBLES), (pb.EU, HOLT_LAURY, LIST)])
def test_a_saved_fit_reopens_as_the_same_model(case, tmp_path):
    model = case[0](*case[1:], subject="id")
    prior_fit(model).save(tmp_path / "fit.nc")
    again = pb.load(tmp_path / "fit.nc").model
    assert repr(again) == repr(model) and again.options == model.options


def test_utility_is_crra_only_where_that_changes_no_meaning():
    assert utility(pb.EU(HOLT_LAURY, LIST)) == utility(pb.RDU(HOLT_LAURY, LIST)) == "crra"
    assert utility(pb.EU("y ~ lottery(100, p) - sure(40)", LIST)) == "power"
    for options in ({"noise": "luce"}, {"noise": "logit"}, {"priors": {"rho_sd": 0.3}}, {"utility": "power"}):
        assert utility(pb.EU(HOLT_LAURY, LIST, subject="id", **options)) == "power"
    assert utility(pb.EU(HOLT_LAURY, LIST, subject="id").replace(priors={"rho_sd": 0.3})) == "crra"


def test_strong_risk_aversion_is_computed_in_any_unit():
    theory, values = (
        oracle.Theory(utility="crra", weighting="linear", noise="contextual"),
        {"rho": -3.0, "sigma": 0.2},
    )
    pairs = [(oracle.lottery(3.85, p, 0.1), oracle.lottery(2, p, 1.6)) for p in LIST.p]
    expected = [oracle.choice_probability(theory, values, *pair) for pair in pairs]
    for unit in (1, 1e4):
        fit = prior_fit(pb.EU(HOLT_LAURY, LIST.assign(k=unit), priors={"rho": -3}))
        odds = special.logit(expected) * 0.2 / fit.draws["sigma"][:, None]
        np.testing.assert_allclose(fit.predict()["mean"], special.expit(odds).mean(axis=0), rtol=1e-8)


def test_crra_values_a_lottery_that_can_pay_nothing():
    fit = prior_fit(pb.EU(HOLT_LAURY, LIST), draws=40)
    rho = fit.draws["rho"]
    expected = np.where(rho > 0, 100 * 0.3 ** (1 / abs(rho)), 0)
    assert (rho < 0).any()
    assert fit.equivalent("lottery(100, 0.3)")["mean"].item() == pytest.approx(expected.mean())


def test_cara_is_exact_far_from_zero():
    data = pd.DataFrame({"ce": np.nan, "high": [1000, 5000], "p": 0.5, "low": [500, 4500]})
    fit = prior_fit(pb.EU(EQUIVALENTS, data, utility="cara", priors={"a": 0.07}))
    np.testing.assert_allclose(fit.predict()["mean"], data.low - np.log(0.5 + 0.5 * np.exp(-35)) / 0.07)
    choice = pb.EU("ce ~ lottery(high, p, low) - sure(low + 10)", data, utility="cara", priors={"a": 0.07})
    assert np.isfinite(prior_fit(choice).predict()["mean"]).all()


@pytest.mark.slow
def test_loss_aversion_is_recovered_from_the_gambles_of_someone_with_curved_utility():
    rng, data = np.random.default_rng(0), pd.concat([GAMBLES] * 6)
    data["y"] = rng.random(len(data)) < special.expit(2 * (data.gain**0.6 - 2**0.6 * data.loss**0.6))
    row = sample(pb.ProspectTheory(GAMBLE, data)).summary().loc["lambda"]
    assert row["lower"] < 2 < row["upper"] and row["sd"] < 0.1
