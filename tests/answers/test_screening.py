"""Answers that no theory describes are named, and sound ones pass in silence."""

import numpy as np
import pandas as pd
import pytest
from internals import core

import prefbayes as pb
from prefbayes.sampling.settings import Settings

pytestmark = pytest.mark.filterwarnings("error::prefbayes.PrefbayesWarning")

DELAY = "y ~ payment(100, t) - sure(now)"


def delays(subjects, rows, seed=0):
    """Hyperbolic discounters, of whom no one meets a delay twice."""
    rng, ids = np.random.default_rng(seed), np.arange(subjects).repeat(rows)
    data = pd.DataFrame({"id": ids, "t": rng.uniform(7, 180, len(ids)), "now": rng.uniform(5, 98, len(ids))})
    rates = 0.015 * np.exp(0.5 * rng.normal(size=subjects))[ids]
    return data.assign(y=100 / (1 + rates * data.t) - data.now > rng.logistic(0, 3, len(ids)))


def test_one_subject_with_reversed_buttons_is_named():
    data = delays(10, 40)
    assert not pb.Discounting(DELAY, data, subject="id").notes
    with pytest.warns(pb.PrefbayesWarning, match=r"1 subject \(4\) chose an option less often"):
        pb.Discounting(DELAY, data.assign(y=data.y ^ (data.id == 4)), subject="id")


def test_reversed_buttons_among_lotteries():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(5, 30, (800, 2)), columns=["gain", "loss"]).assign(
        id=np.arange(800) // 80
    )
    data["y"] = (data.gain - 1.5 * data.loss > rng.logistic(0, 2, 800)) ^ (data.id == 7)
    with pytest.warns(pb.PrefbayesWarning, match=r"1 subject \(7\)"):
        pb.ProspectTheory("y ~ lottery(gain, 0.5, -loss) - sure(0)", data, subject="id")


def test_subjects_who_answer_at_random_are_not_called_reversed():
    data = delays(500, 30)
    data["y"] = np.random.default_rng(1).random(len(data)) < 0.5
    assert not pb.Discounting(DELAY, data, subject="id").notes


def test_a_taste_for_safety_is_not_a_reversal():
    prize = np.tile(np.linspace(22, 200, 40), 2)
    data = pd.DataFrame({"id": np.arange(80) // 40, "prize": prize, "low": 19 - prize / 11, "y": prize < 90})
    block = core(pb.EU("y ~ lottery(prize, 0.5, low) - sure(20)", data.assign(y=np.nan))).block
    assert not block.law.reversed_subjects(block.options, 1.0 * data.y.to_numpy(), data.id.to_numpy()).any()


def test_draws_that_predict_no_better_than_a_coin_are_doubted():
    model, rate = core(pb.Discounting(DELAY, delays(1, 200), discount="hyperbolic")), np.full(8, 0.015)
    assert not model.doubts({"rate": rate, "sigma": np.full(8, 0.05)}, Settings(1))
    assert "coin" in model.doubts({"rate": rate, "sigma": np.full(8, 50.0)}, Settings(1))[0]


def test_one_respondent_who_always_takes_the_sooner():
    data, formula = (
        pd.DataFrame({"c": "sooner", "t": [21, 7, 3, 1]}),
        "c['later'] ~ payment(100, t) - sure(50)",
    )
    with pytest.warns(pb.PrefbayesWarning, match="'later' never occurs"):
        model = pb.Discounting(formula, data)
    assert (core(model).outcome.answers == 0).all()
    assert set(model.simulate({"rate": 0.1, "sigma": 0.001}, seed=1)["c"]) == {"sooner", "later"}
    for slip in ("latter", "L", 1):
        with pytest.raises(ValueError, match="never occurs"):
            pb.Discounting(formula, data.assign(c=slip))
