"""Slips that would give a believable wrong answer, each beside the sound version."""

import warnings

import numpy as np
import pytest
from internals import core

import prefbayes as pb

GAMBLES = "chose_a ~ lottery(a1, pa, a2) - lottery(b1, pb, b2)"
SWAPPED = "chose_a ~ lottery(b1, pb, b2) - lottery(a1, pa, a2)"
DELAYS = "choice['later'] ~ payment(large, tl) - payment(small, ts)"


def notes(kind, formula, data, **options):
    with warnings.catch_warnings(action="ignore", category=pb.PrefbayesWarning):
        return " ".join(kind(formula, data, **options).notes)


@pytest.mark.parametrize("subject", [None, "id"])
@pytest.mark.parametrize(
    ("kind", "name", "right", "wrong"),
    [
        (pb.ProspectTheory, "lottery_choices", GAMBLES, SWAPPED),
        (pb.QuasiHyperbolic, "delay_choices", DELAYS, DELAYS.replace("later", "sooner")),
    ],
)
def test_reversed_coding_is_seen_without_dominated_options(kind, name, right, wrong, subject):
    data = pb.load_data(name)
    with pytest.warns(pb.PrefbayesWarning, match="the less often it is chosen"):
        kind(wrong, data, subject=subject)
    assert "reversed" not in notes(kind, right, data, subject=subject)


def test_a_choice_with_its_second_option_forgotten():
    with pytest.warns(pb.PrefbayesWarning, match="only 0 and 1"):
        pb.EU("chose_a ~ lottery(abs(a1) + 1, 0.5)", pb.load_data("lottery_choices"))


def test_one_slope_for_a_treatment_within_subjects_is_noted():
    data = pb.load_data("lottery_choices").assign(cond=lambda d: d.index % 2, arm=lambda d: d.id % 2)

    def said(formula):
        return "same effect" in notes(pb.ProspectTheory, GAMBLES, data, subject="id", formulas=[formula])

    assert said("lambda ~ cond + (1 | id)")
    assert not said("lambda ~ cond")
    assert not said("lambda ~ cond + (0 + cond | id)")
    assert not said("lambda ~ arm")


def test_loss_weights_at_one_probability_trade_off_with_lambda():
    data, formula = pb.load_data("lottery_choices"), "chose_a ~ lottery(abs(a1), 0.5, -abs(a2)) - sure(0)"
    assert "trade off" in notes(pb.ProspectTheory, formula, data, weighting="power")
    assert "trade off" not in notes(pb.ProspectTheory, formula, data, weighting="power", separate=())


def test_subject_without_a_group_term_in_a_regression():
    data = pb.load_data("certainty_equivalents")
    assert not notes(pb.Regression, "ce ~ p", data, subject="id")
    assert not notes(pb.Regression, "ce ~ p + (1 | id)", data, subject="id")


@pytest.mark.parametrize("options", [{}, {"subject": "id"}])
def test_a_summary_serves_as_true_values(options):
    model = pb.ProspectTheory(
        GAMBLES, pb.load_data("lottery_choices").query("id < 4"), noise="logit", **options
    )
    means = model.fit(prior_only=True, draws=20, seed=1).summary()["mean"]
    assert all(
        slot.is_fixed and slot.prior == means[name]
        for name, slot in core(model).fixed_at(means).priors.items()
    )
    assert model.simulate(means, seed=1)["chose_a"].isin([0, 1]).all()


def test_a_level_is_typed_as_the_summary_shows_it():
    data = pb.load_data("certainty_equivalents").assign(
        size=lambda d: np.where(d.high > 60, "mid size", "low")
    )
    fit = pb.Regression("ce ~ size", data).fit(prior_only=True, draws=50, seed=1)
    assert "size[mid size]" in fit.summary().index
    assert fit.hypothesis("size[mid size] > 0").probability == (fit.draws["size"] > 0).mean()
