"""The oracle against figures that can be worked out on paper."""

from math import exp, inf, log, sqrt

import numpy as np
import oracle
import pytest
from oracle import Theory, lottery, payment, sure
from pytest import approx
from scipy.special import expit, ndtr


def test_lotteries_merge_ties_and_drop_what_cannot_happen():
    assert lottery(10, 0.25).chances == {10: 0.25, 0: 0.75}
    assert lottery(10, 0.25, 99, 0, 10, 0.25, 4).chances == {10: 0.5, 4: 0.5}
    assert lottery(1, 0.33, 2, 0.33, 3, 0.33, np.nan, np.nan).chances == approx(
        {1: 1 / 3, 2: 1 / 3, 3: 1 / 3}
    )
    assert oracle.extremes(lottery(99, 0, 5), lottery(8, 0.5, 6)) == (5, 8)


@pytest.mark.parametrize("name", ["linear", "power", "crra", "cara", "expo_power"])
@pytest.mark.parametrize("a", [-0.1, 0, 0.1])
def test_utilities_invert(name, a):
    values = {"rho": 0.7, "a": a}
    assert oracle.inverse_utility(name, oracle.utility(name, 12, values), values) == approx(12)


def test_weights_cumulate_from_the_best_gain():
    option = lottery(4, 0.25, 16, 0.5, 1)
    value = oracle.value(Theory("power", "power"), {"rho": 0.5, "gamma": 2}, option)
    assert value == approx(4 * 0.25 + 2 * (0.5625 - 0.25) + 1 * (1 - 0.5625))


def test_losses_cumulate_from_the_worst_and_use_their_twins():
    theory = Theory("linear", "power", prospect=True)
    values, option = {"gamma": 2, "gamma_loss": 3, "lambda": 2}, lottery(-8, 0.5, -4, 0.25, 16)
    value = 16 * 0.25**2 - 2 * (8 * 0.5**3 + 4 * (0.75**3 - 0.5**3))
    assert oracle.value(theory, values, option) == approx(value)
    assert oracle.equivalent(theory, values, option) == approx(value / 2)


def test_with_two_curvatures_lambda_holds_at_the_stake():
    theory, values = Theory("power", prospect=True, stake=50), {"rho": 0.7, "rho_loss": 0.9, "lambda": 2}
    assert oracle.outcome_value(theory, values, -50) == approx(-2 * 50**0.7)
    assert oracle.equivalent(theory, values, sure(-20)) == approx(-20)


@pytest.mark.parametrize(
    ("noise", "probability"),
    [
        ("contextual", expit((3 - 2) / (0.5 * 6))),
        ("money", expit((9 - 4) / (0.5 * 36))),
        ("logit", expit(3 * (3 - 2))),
        ("probit", ndtr((3 - 2) / (sqrt(2) * 0.5))),
        ("luce", 3**2 / (3**2 + 2**2)),
    ],
)
def test_choice_rules(noise, probability):
    values = {"rho": 0.5, "sigma": 0.5, "precision": 3, "lapse": 0.2}
    found = oracle.choice_probability(Theory("power", noise=noise), values, lottery(36, 0.5), sure(4))
    assert found == approx(0.1 + 0.8 * probability)


def test_beta_counts_only_against_an_immediate_payment():
    theory = Theory(discount="quasi_hyperbolic", noise="logit")
    values, later = {"beta": 0.5, "rate": 0.1, "precision": 1}, payment(20, 3)
    assert oracle.choice_index(theory, values, later, payment(10, 0)) == approx(10 * exp(-0.3) - 10)
    assert oracle.choice_index(theory, values, later, payment(10, 1)) == approx(
        20 * exp(-0.3) - 10 * exp(-0.1)
    )


def test_tails_and_open_ends():
    def interval(lower, upper):  # centred on 5, with an sd of 1
        return oracle.interval_loglik(Theory(), {"sigma": 0.1}, lottery(10, 0.5), lower, upper)

    assert interval(-inf, 5) == approx(log(0.5))
    assert interval(-inf, inf) == 0
    assert interval(45, inf) == approx(-804.6, abs=0.01)
    assert interval(15, 16) == approx(interval(-6, -5)) == approx(-53.23, abs=0.01)
