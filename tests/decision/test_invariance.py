"""Units, order and labels change no conclusion.

Under one seed, the prior draws of two equivalent models stand for the same preferences. If the sampler's
log-likelihood agrees at each, then prior and likelihood both agree, and so must the posteriors.
"""

import numpy as np
import pandas as pd
import pytest
from decision_cases import DELAY_CHOICES, EQUIVALENTS, LENIENT, LOTTERY_CHOICES, first_subjects, prior_fit
from internals import core, sample_free

import prefbayes as pb
from prefbayes.core.definition import LIKELIHOOD
from prefbayes.graphs import numpy_function

pytestmark = LENIENT

STATED, CHOSEN, DATED = (
    first_subjects(n, 3) for n in ("certainty_equivalents", "lottery_choices", "delay_choices")
)
NOISES = ["contextual", "money", "logit", "probit", "luce"]


def likelihoods(model):
    free = sample_free(model, seed=3, draws=4, chains=1, prior_only=True)
    function = numpy_function(model.pymc.free_RVs, [model.pymc[LIKELIHOOD]])
    found = np.array([function(*(np.asarray(drawn[0, d]) for drawn in free.values()))[0] for d in range(4)])
    assert np.isfinite(found).all()
    return found


def assert_same(model, other, shift=0.0):
    np.testing.assert_allclose(likelihoods(other) + shift, likelihoods(model), rtol=1e-6)


def scaled(model, factor, *columns):
    return model.replace(
        data=core(model).recipe.source.assign(
            **{name: core(model).recipe.source[name] * factor for name in columns}
        )
    )


@pytest.mark.parametrize("utility", ["power", "linear", "crra", "cara", "expo_power"])
def test_equivalents_in_cents(utility):
    data = STATED.query("low > 0") if utility == "crra" else STATED
    model = pb.RDU(EQUIVALENTS, data, utility=utility, noise="t" if utility == "linear" else "normal")
    assert_same(model, scaled(model, 100, "ce", "high", "low"), len(data) * np.log(100))


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        *(("a2 >= 0" if noise == "luce" else "id > 0", {"noise": noise}) for noise in NOISES),
        ("id > 0", {"noise": "logit", "separate": "rho", "subject": "id"}),
        ("a1 <= 0", {"noise": "logit", "separate": "rho"}),
        ("id > 0", {"noise": "probit", "priors": {"rho": 0.7}}),
        ("id > 0", {"noise": "logit", "utility": "cara"}),
        ("id > 0", {"utility": "expo_power", "separate": ("a", "rho"), "priors": {"rho": 0.7}}),
    ],
)
def test_lottery_choices_in_cents(rows, options):
    model = pb.ProspectTheory(LOTTERY_CHOICES, CHOSEN.query(rows), **options)
    assert_same(model, scaled(model, 100, "a1", "a2", "b1", "b2"))


@pytest.mark.parametrize(
    ("noise", "discount"),
    list(
        zip(
            NOISES,
            [
                "quasi_hyperbolic",
                "exponential",
                "hyperbolic",
                "constant_sensitivity",
                "generalized_hyperbolic",
            ],
            strict=True,
        )
    ),
)
def test_delay_choices_in_years_and_cents(noise, discount):
    model = pb.Discounting(DELAY_CHOICES, DATED, discount=discount, noise=noise, subject="id")
    assert_same(model, scaled(scaled(model, 100, "small", "large"), 1 / 365, "ts", "tl"))


def test_weeks_give_the_same_beta_and_seven_times_the_rate():
    model = pb.QuasiHyperbolic(DELAY_CHOICES, DATED, subject="id", pooling="none")
    days, weeks = (prior_fit(each).draws for each in (model, scaled(model, 1 / 7, "ts", "tl")))
    np.testing.assert_allclose(weeks["beta"], days["beta"])
    np.testing.assert_allclose(weeks["rate"], 7 * days["rate"])


def test_shuffled_rows_swapped_outcomes_and_rescaled_covariates():
    model = pb.RDU(EQUIVALENTS, STATED.assign(age=STATED.id**2), subject="id", formulas="gamma ~ age")
    assert_same(model, model.replace(data=core(model).recipe.source.sample(frac=1, random_state=0)))
    assert_same(model, model.replace(formula="ce ~ lottery(low, 1 - p, high, p)"))
    assert_same(
        model,
        model.replace(data=core(model).recipe.source.assign(age=1900 + 12 * core(model).recipe.source.age)),
    )


def test_swapped_options():
    model = pb.ProspectTheory(LOTTERY_CHOICES, CHOSEN, subject="id", lapse=True)
    assert_same(model, model.replace(formula="chose_a[0] ~ lottery(b2, 1 - pb, b1) - lottery(a1, pa, a2)"))


def test_relabelled_subjects():
    gammas, names = pd.Series({1: 0.4, 2: 0.7, 3: 1.2}), {1: "s2", 2: "s10", 3: "s1"}
    model = pb.RDU(EQUIVALENTS, STATED, subject="id", pooling="complete", priors={"gamma": gammas})
    renamed = model.replace(
        data=STATED.assign(id=STATED.id.map(names)), priors={"gamma": gammas.rename(names)}
    )
    assert_same(model, renamed)
