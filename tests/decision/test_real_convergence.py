"""Large hierarchical models of real experiments converge with default settings."""

import pytest
from decision_cases import LENIENT, assert_converged, beside_the_data

import prefbayes as pb

pytestmark = [pytest.mark.real_data, LENIENT]


def converges(model):
    assert_converged(model.fit(seed=1, progressbar=False))


def test_prospect_theory_on_gloeckner_pachur():
    formula = "decision[1] ~ lottery(o1, p1, o2, p2) - lottery(o3, p3, o4, p4)"
    converges(pb.ProspectTheory(formula, pb.load_data("gloeckner_pachur"), subject="subject"))


def test_rank_dependent_utility_on_baillon2020():
    a, b = (", ".join(f"x{slot}{side}, p{slot}{side}" for slot in range(1, 5)) for side in "ab")
    data = beside_the_data("..", "tidy", "baillon2020.csv")
    converges(pb.RDU(f"Preference[1] ~ lottery({a}) - lottery({b})", data, subject="IdSubject"))


def test_quasi_hyperbolic_discounting_on_ericson():
    formula = "LaterOptionChosen ~ payment(X2, T2) - payment(X1, T1)"
    converges(pb.QuasiHyperbolic(formula, pb.load_data("ericson"), subject="Subject"))


def test_hyperbolic_discounting_on_kinley_tempodisco():
    formula = "imm_chosen ~ payment(val_imm, 0) - payment(val_del, del)"
    data = beside_the_data("..", "tidy", "kinley_tempodisco.csv")
    converges(pb.Discounting(formula, data, discount="hyperbolic", subject="id"))
