"""Each weakness of a design is named, and the nearest sound design passes in silence."""

import numpy as np
import pandas as pd
import pytest
from decision_cases import DELAY_CHOICES, EQUIVALENTS, LOTTERY_CHOICES, STRICT, first_subjects
from internals import core

import prefbayes as pb
from prefbayes.core import clustering

pytestmark = STRICT

STATED, CHOSEN, DATED = (
    first_subjects(n, 6) for n in ("certainty_equivalents", "lottery_choices", "delay_choices")
)
UNMIXED = CHOSEN.query("a1 * a2 >= 0")


def flags(message, preset, *arguments, **options):
    with pytest.warns(pb.PrefbayesWarning, match=message):
        model = preset(*arguments, **options)
    assert len(model.notes) == 1
    assert " ".join(model.notes[0].split()[:4]) in repr(model)


def is_silent(model):
    return model.notes == ()


def test_the_bundled_experiments_are_sound():
    load = pb.load_data
    assert is_silent(
        pb.RDU(EQUIVALENTS, load("certainty_equivalents"), subject="id", formulas="gamma ~ female")
    )
    assert is_silent(pb.ProspectTheory(LOTTERY_CHOICES, load("lottery_choices"), subject="id"))
    assert is_silent(
        pb.DualEU("choice['sure'] ~ sure(sure) - lottery(prize, p)", load("price_lists"), subject="id")
    )
    assert is_silent(pb.QuasiHyperbolic(DELAY_CHOICES, load("delay_choices"), subject="id"))


def test_lambda_cancels_where_gains_never_meet_losses():
    model = pb.ProspectTheory(LOTTERY_CHOICES, UNMIXED)
    assert set(core(model).implications.left_out) == {"lambda"} and "lambda" not in core(model).priors
    assert "lambda is left out" in repr(model)
    across = UNMIXED.assign(b1=-UNMIXED.b1, b2=-UNMIXED.b2, chose_a=UNMIXED.a2 >= 0)
    assert is_silent(pb.ProspectTheory(LOTTERY_CHOICES, across))


def test_lambda_merges_with_a_noise_that_has_a_unit():
    flags("not loss aversion", pb.ProspectTheory, LOTTERY_CHOICES, UNMIXED, noise="logit")
    assert is_silent(pb.ProspectTheory(LOTTERY_CHOICES, CHOSEN, noise="logit"))


@pytest.mark.parametrize(
    ("rows", "left_out"), [("a2 >= 0", {"gamma_loss", "delta_loss"}), ("a1 <= 0", {"gamma", "delta"})]
)
def test_an_absent_side_takes_its_parameters_along(rows, left_out):
    assert set(core(pb.ProspectTheory(LOTTERY_CHOICES, CHOSEN.query(rows))).implications.left_out) == {
        "lambda",
        *left_out,
    }


def test_a_prior_on_what_is_left_out_is_reported():
    with pytest.warns(pb.PrefbayesWarning, match="'lambda' has no effect"):
        pb.ProspectTheory(LOTTERY_CHOICES, UNMIXED, priors={"lambda": pb.Prior("Normal", mu=2, sigma=1)})


def test_one_prize_leaves_a_common_power():
    flags("Use pb.DualEU", pb.RDU, EQUIVALENTS, STATED.query("low == 0"))
    assert is_silent(pb.DualEU(EQUIVALENTS, STATED.query("low == 0")))
    assert is_silent(pb.EU(EQUIVALENTS, STATED.query("low == 0")))
    assert is_silent(pb.RDU(EQUIVALENTS, STATED.query("low in (0, 30)")))


def test_one_payment_leaves_a_common_power():
    combination = r"2 combinations of 'rho', 'beta', 'rate'.*D\(t\)\^\(1 / rho\)"
    flags(combination, pb.QuasiHyperbolic, DELAY_CHOICES, DATED, utility="power")
    hyperbolic = {"utility": "power", "discount": "hyperbolic"}
    flags("separates 'rho' from 'rate'", pb.Discounting, DELAY_CHOICES, DATED, **hyperbolic)
    assert is_silent(pb.QuasiHyperbolic(DELAY_CHOICES, DATED, utility="power", priors={"rho": 0.8}))


def test_one_probability_cannot_fix_two_weighting_parameters():
    named = {"weighting": "goldstein_einhorn"}
    flags("'gamma', 'delta' apart", pb.RDU, EQUIVALENTS, STATED.query("p == 0.9"), **named)
    flags("'gamma' has no effect at", pb.RDU, EQUIVALENTS, STATED.query("p == 0.5"), **named)
    assert is_silent(pb.RDU(EQUIVALENTS, STATED.query("p == 0.5"), weighting="power"))
    assert is_silent(pb.RDU(EQUIVALENTS, STATED.query("p in (0.5, 0.9)")))


def test_an_even_chance_says_nothing_of_a_curvature_that_turns_on_it():
    halves = STATED.query("p == 0.5")
    flags(
        "'gamma' has no effect at",
        pb.RDU,
        EQUIVALENTS,
        halves,
        weighting="goldstein_einhorn",
        priors={"delta": 1},
    )
    assert is_silent(pb.RDU(EQUIVALENTS, STATED.query("p == 0.9"), priors={"delta": 1}))


def test_tied_outcomes_weight_no_probability():
    data = pd.DataFrame({"y": [1, 0, 1], "x": [9, 4, 7], "p": [0.2, 0.4, 0.6]})
    assert set(core(pb.DualEU("y ~ lottery(x, p, x) - sure(5)", data)).implications.left_out) == {
        "gamma",
        "delta",
    }


def test_beta_cancels_if_the_sooner_date_is_never_immediate():
    model = pb.QuasiHyperbolic(DELAY_CHOICES, DATED.query("ts > 0"))
    assert set(core(model).implications.left_out) == {"beta"} and "never immediate" in model.notes[0]
    assert is_silent(pb.QuasiHyperbolic(DELAY_CHOICES, DATED))


def test_beta_rests_on_the_form_if_the_sooner_date_is_always_immediate():
    now = DATED.query("ts == 0")
    flags("always immediate", pb.QuasiHyperbolic, DELAY_CHOICES, now)
    flags("always immediate", pb.QuasiHyperbolic, "small ~ payment(large, tl)", now)
    catch_trial = now[:1].assign(ts=7, tl=7)
    flags("always immediate", pb.QuasiHyperbolic, DELAY_CHOICES, pd.concat([now, catch_trial]))
    assert is_silent(pb.Discounting(DELAY_CHOICES, now, discount="hyperbolic"))


def test_beta_merges_with_the_rate_given_one_pair_of_delays():
    flags("1 pair of delays", pb.QuasiHyperbolic, DELAY_CHOICES, DATED.query("ts == 0 and tl == 90"))
    assert is_silent(pb.Discounting(DELAY_CHOICES, DATED.query("ts == 0 and tl == 90")))
    assert is_silent(pb.QuasiHyperbolic(DELAY_CHOICES, DATED.query("tl - ts == 90")))


def test_subject_covariates_in_a_pooled_model():
    pooled = {"subject": "id", "pooling": "complete"}
    mixed = {"subject": "id", "pooling": {"gamma": "complete"}}
    assert clustering.applies(core(pb.RDU(EQUIVALENTS, STATED, formulas="gamma ~ female", **mixed)))
    assert is_silent(pb.RDU(EQUIVALENTS, STATED, formulas="gamma ~ female", **pooled))  # its fit is clustered
    flags("give subject=", pb.RDU, EQUIVALENTS, STATED, formulas="gamma ~ female")
    assert is_silent(pb.RDU(EQUIVALENTS, STATED, formulas="gamma ~ high", **pooled))
    assert is_silent(pb.RDU(EQUIVALENTS, STATED, formulas="gamma ~ female + (1 | id)", **pooled))


def test_a_subject_who_never_varies():
    stubborn = DATED.assign(choice=DATED.choice.mask(DATED.id == 3, "later"))
    flags(r"1 subject \(3\) always gave", pb.QuasiHyperbolic, DELAY_CHOICES, stubborn, subject="id")
    stubborn.loc[stubborn.index[stubborn.id == 3][0], "choice"] = "sooner"
    assert is_silent(pb.QuasiHyperbolic(DELAY_CHOICES, stubborn, subject="id"))


@pytest.mark.parametrize(
    ("preset", "options"),
    [(pb.EU, "lottery(x, 0.6, 1) - lottery(10, 0.5)"), (pb.Discounting, "payment(x, 5) - payment(10, 9)")],
)
def test_a_subject_who_mostly_answers_against_dominance(preset, options):
    data = pd.DataFrame({"id": np.repeat(["a", "b"], 4), "x": [11, 12, 13, 14] * 2})
    flags(
        r"\('b'\) answered against dominance",
        preset,
        f"y ~ {options}",
        data.assign(y=[1, 1, 1, 0, 0, 0, 0, 1]),
        subject="id",
    )
    assert is_silent(preset(f"y ~ {options}", data.assign(y=[1, 1, 1, 0, 0, 0, 1, 1]), subject="id"))
