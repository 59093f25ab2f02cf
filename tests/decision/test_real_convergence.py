"""Large hierarchical models of real experiments converge with default settings."""

import pytest
from decision_cases import LENIENT, assert_converged, beside_the_data

import prefbayes as pb
from prefbayes.core.inference import inference_of

pytestmark = [pytest.mark.real_data, LENIENT]


def converges(model, *reversed_buttons):
    fit = model.fit(seed=1, progressbar=False)
    assert_converged(fit)
    assert [note.split(" chose")[0] for note in model.notes if "buttons" in note] == list(reversed_buttons)
    assert not any("coin" in finding for finding in inference_of(fit).findings)
    return fit


def test_prospect_theory_on_gloeckner_pachur():
    formula = "decision[1] ~ lottery(o1, p1, o2, p2) - lottery(o3, p3, o4, p4)"
    converges(pb.ProspectTheory(formula, pb.load_data("gloeckner_pachur"), subject="subject"))


def test_rank_dependent_utility_on_baillon2020():
    a, b = (", ".join(f"x{slot}{side}, p{slot}{side}" for slot in range(1, 5)) for side in "ab")
    data = beside_the_data("..", "tidy", "baillon2020.csv")
    converges(pb.RDU(f"Preference[1] ~ lottery({a}) - lottery({b})", data, subject="IdSubject"))


def test_quasi_hyperbolic_discounting_on_ericson():
    formula = "LaterOptionChosen ~ payment(X2, T2) - payment(X1, T1)"
    # This subject waits for a gain of 10% or less, and never for one of 100% or more.
    converges(pb.QuasiHyperbolic(formula, pb.load_data("ericson"), subject="Subject"), "1 subject (158)")


def test_hyperbolic_discounting_on_kinley_tempodisco():
    formula = "imm_chosen ~ payment(val_imm, 0) - payment(val_del, del)"
    data = beside_the_data("..", "tidy", "kinley_tempodisco.csv")
    converges(pb.Discounting(formula, data, discount="hyperbolic", subject="id"))


def test_discounting_on_andersen_time():
    data = beside_the_data("..", "tidy", "andersen2008_time.csv").query("choice != 'i'")
    converges(pb.Discounting("choice['b'] ~ payment(large, tl) - payment(small, ts)", data, subject="id"))


def test_prospect_theory_on_zurich2006():
    data = pb.load_data("zurich2006")
    converges(pb.ProspectTheory("ce ~ lottery(z1, p1, z2)", data, subject="id"))


def test_expected_utility_on_the_known_chances_of_korem2025():
    data = beside_the_data("..", "tidy", "korem2025.csv").query("ambiguity == 0")
    converges(pb.EU("chose_lottery ~ lottery(prize, p) - sure(sure)", data, subject="subject"))


def test_expected_utility_on_andersen_risk_admits_risk_aversion_past_one():
    data = beside_the_data("..", "tidy", "andersen2008_risk.csv").query("choice != 'i'")
    fit = converges(pb.EU("choice['b'] ~ lottery(b1, p, b2) - lottery(a1, p, a2)", data, subject="id"))
    assert (fit.subjects()["rho"] < 0).mean() > 0.2


def test_prospect_theory_on_sokol_hessner():
    formula = "gamble ~ lottery(gain, 0.5, loss) - sure(cert)"
    fit = converges(pb.ProspectTheory(formula, pb.load_data("sokol_hessner"), subject="subjID"))
    assert {"rho_typical", "lambda_typical"} <= set(fit.summary().index)


def test_prospect_theory_on_tom2007_gives_the_published_loss_aversion():
    data = beside_the_data("..", "tidy", "tom2007.csv")
    fit = converges(
        pb.ProspectTheory("accept ~ lottery(gain, 0.5, -loss) - sure(0)", data, subject="subject")
    )
    assert fit.summary().loc["lambda_typical", "mean"] == pytest.approx(1.93, abs=0.2)
