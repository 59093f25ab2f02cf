"""Sampling itself: seeds, the compile cache, and estimates that belong to the right subjects."""

import numpy as np
import oracle
import pandas as pd
import pytest
from decision_cases import EQUIVALENTS, LENIENT, first_subjects, sample

import prefbayes as pb
from prefbayes.sampling.compiled import kernel

pytestmark = LENIENT


def small_model(subjects=3, **options):
    return pb.DualEU(
        EQUIVALENTS, first_subjects("certainty_equivalents", subjects), weighting="power", **options
    )


def test_the_posterior_is_the_oracles_on_a_grid():
    model = small_model(1, priors={"sigma": 0.1})
    grid, theory = np.linspace(0.3, 2.5, 100), oracle.Theory(weighting="power")
    rows = [(oracle.lottery(row.high, row.p, row.low), row.ce) for row in model.data.itertuples()]
    logs = np.array(
        [
            sum(oracle.equivalent_loglik(theory, {"gamma": g, "sigma": 0.1}, *row) for row in rows)
            for g in grid
        ]
    )
    weights = np.exp(logs - logs.max() - (grid - 1) ** 2 / 2)
    mean = np.average(grid, weights=weights)
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=weights))
    found = sample(model).summary().loc["gamma"]
    assert abs(found["mean"] - mean) < 4 * found["mcse_mean"]
    assert abs(found["sd"] / sd - 1) < 4 / np.sqrt(found["ess_bulk"])


def test_one_seed_gives_the_same_draws_on_any_number_of_cores():
    model = small_model(priors={"sigma": 0.1})
    one, two, other = (
        sample(model, seed, draws=50, cores=cores).draws["gamma"] for seed, cores in [(1, 1), (1, 2), (2, 1)]
    )
    np.testing.assert_array_equal(one, two)
    assert not np.isin(one, other).any()


def test_other_data_and_prior_constants_compile_nothing():
    sample(small_model(subject="id", pooling="none"), draws=20, tune=100, chains=1)
    compiled = len(kernel._CALLBACKS)
    priors = {"gamma": pb.Prior("Normal", mu=0.5, sigma=3)}
    other = first_subjects("certainty_equivalents", 7)[5:].assign(high=lambda d: d.high + 1)
    sample(
        small_model(subject="id", pooling="none", priors=priors).replace(data=other),
        draws=20,
        tune=100,
        chains=1,
    )
    assert len(kernel._CALLBACKS) == compiled > 0


def test_shuffled_unbalanced_ids_each_get_their_own_estimate():
    truth = pd.Series({"s10": 0.5, "s2": 2.0, "s1": 1.0, "solo": 1.5})
    data = pd.DataFrame({"id": truth.index.repeat([30, 12, 20, 1]), "high": 100, "low": 0})
    rng = np.random.default_rng(0)
    data["p"] = rng.uniform(0.2, 0.8, len(data))
    data["ce"] = 100 * data.p ** data.id.map(truth) + rng.normal(0, 3, len(data))
    model = small_model(subject="id", pooling="none").replace(data=data.sample(frac=1, random_state=0))
    fit = sample(model, draws=300, chains=2)
    people = fit.subjects()
    sds = people["gamma_posterior_sd"]
    assert ((people["gamma"] - truth).abs() < 4 * sds).all()
    assert sds.idxmax() == "solo" and sds.drop("solo").max() < 0.15


@pytest.mark.slow
def test_cut_flat_and_logit_normal_priors_are_sampled_inside_their_supports():
    priors = {"gamma": pb.Prior("Flat"), "sigma": pb.Prior("StudentT", nu=3, mu=0, sigma=0.1)}
    model = pb.DualEU(
        "choice['sure'] ~ sure(sure) - lottery(prize, p)",
        first_subjects("price_lists"),
        weighting="tversky_kahneman",
        lapse=True,
        subject="id",
        pooling={"gamma": "none", "sigma": "complete", "lapse": "complete"},
        priors=priors,
    )
    draws = sample(model, draws=200, chains=2).draws
    assert set(draws) == {"gamma", "sigma", "lapse"}
    assert draws["gamma"].min() > 0.28 and draws["sigma"].min() > 0 and 0 < np.median(draws["lapse"]) < 0.2
