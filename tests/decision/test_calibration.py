"""Answers that the oracle simulates are recovered, with intervals that cover as often as they say."""

import numpy as np
import oracle
import pandas as pd
import pytest
from decision_cases import LENIENT, first_subjects, sample
from internals import run
from scipy import stats

import prefbayes as pb

pytestmark = [pytest.mark.slow, LENIENT]

REPLICATIONS = 40
FALSE_ALARM = 1e-4
RISK = {"rho": 0.85, "gamma": 0.65, "delta": 0.9, "sigma": 0.08}
TIME = {"beta": 0.85, "rate": 0.004, "sigma": 0.08}
LOTTERY, PAYMENT = "lottery(high, p, low)", "payment(large, tl)"
TASKS = {
    "certainty equivalent": (pb.RDU, f"y ~ {LOTTERY}", RISK),
    "lottery price list": (pb.RDU, f"interval(lo, hi) ~ {LOTTERY}", RISK),
    "lottery choice": (
        pb.ProspectTheory,
        "y ~ lottery(a1, pa, a2) - lottery(b1, pb, b2)",
        RISK | {"lambda": 1.8},
    ),
    "present equivalent": (pb.QuasiHyperbolic, f"y ~ {PAYMENT}", TIME),
    "payment price list": (pb.QuasiHyperbolic, f"interval(lo, hi) ~ {PAYMENT}", TIME),
    "delay choice": (pb.QuasiHyperbolic, f"y ~ {PAYMENT} - payment(small, ts)", TIME),
}


def design_for(task, subjects):
    dated = TASKS[task][0] is pb.QuasiHyperbolic
    name = "delay_choices" if dated else "lottery_choices" if "choice" in task else "certainty_equivalents"
    return first_subjects(name, subjects)


def answer(task, values, row, rng):
    noise = "contextual" if "choice" in task else "normal"
    if "rate" in values:
        theory = oracle.Theory(discount="quasi_hyperbolic", noise=noise)
        a, b = oracle.payment(row.large, row.tl), oracle.payment(row.small, row.ts)
    else:
        theory = oracle.Theory("power", "goldstein_einhorn", noise=noise, prospect="lambda" in values)
        if "choice" in task:
            a, b = oracle.lottery(row.a1, row.pa, row.a2), oracle.lottery(row.b1, row.pb, row.b2)
        else:
            a = oracle.lottery(row.high, row.p, row.low)
    if "choice" in task:
        return {"y": oracle.simulate_choice(theory, values, a, b, rng)}
    if "list" in task:
        rungs = np.linspace(*oracle.extremes(a), 9)[1:-1]
        return dict(zip(["lo", "hi"], oracle.simulate_interval(theory, values, a, rungs, rng), strict=True))
    return {"y": oracle.simulate_equivalent(theory, values, a, rng)}


def simulated(task, design, values_of, rng):
    answers = [answer(task, values_of(row.id), row, rng) for row in design.itertuples()]
    return design.join(pd.DataFrame(answers, index=design.index))


def normal_scores(draws, truth):
    """Turn the truth's rank among the draws into a score that is standard normal, if all is well."""
    return stats.norm.ppf(((draws < truth).sum(axis=0) + 0.5) / (len(draws) + 1))


def assert_standard_normal(scores):
    size, tail = len(scores), FALSE_ALARM / 2
    assert np.abs(scores.mean(axis=0)).max() < stats.norm.isf(tail) / np.sqrt(size)
    squares = (scores**2).sum(axis=0)
    assert stats.chi2.ppf(tail, size) < squares.min() and squares.max() < stats.chi2.isf(tail, size)
    covered = (np.abs(scores) < stats.norm.ppf(0.95)).sum(axis=0)
    assert covered.min() >= stats.binom.ppf(FALSE_ALARM, size, 0.9)


@pytest.mark.parametrize("task", TASKS)
def test_pooled_intervals_are_calibrated(task):
    (preset, formula, centres), rng = TASKS[task], np.random.default_rng(1)
    design = design_for(task, 8 if "choice" in task else 2)
    priors = {name: pb.Prior("LogNormal", mu=np.log(centre), sigma=0.3) for name, centre in centres.items()}
    scores, shrinkage = [], []
    for seed in range(REPLICATIONS):
        truth = {name: centre * rng.lognormal(0, 0.3) for name, centre in centres.items()}
        data = simulated(task, design, lambda _, truth=truth: truth, rng)
        model = preset(formula, data, priors=priors, separate=())
        draws = run(model, seed=seed, chains=1, cores=1, tune=300, progressbar=False).draws
        scores.append([normal_scores(draws[name], truth[name]) for name in centres])
        shrinkage.append([np.log(draws[name]).std() / 0.3 for name in centres])
    assert_standard_normal(np.array(scores))
    assert np.mean(shrinkage, axis=0).max() < 0.75  # the prior alone would be calibrated too


def test_a_hierarchy_recovers_its_population_and_its_subjects():
    task, rng = "certainty equivalent", np.random.default_rng(2)
    design = design_for(task, 80)
    female = design.groupby("id")["female"].first()
    people = pd.DataFrame(
        {name: centre * rng.lognormal(0, 0.25, 80) for name, centre in RISK.items()}, female.index
    )
    people["gamma"] *= np.exp(-0.3 * female)
    data = simulated(task, design, people.to_dict("index").get, rng)
    fit = sample(pb.RDU(TASKS[task][1], data, subject="id", formulas="gamma ~ female"))

    truth = {f"{name}_Intercept": np.log(centre) for name, centre in RISK.items()}
    truth |= {f"{name}_sd": 0.25 for name in RISK} | {"gamma_female": -0.3}
    summary = fit.summary().loc[list(truth)]
    assert ((summary["mean"] - pd.Series(truth)).abs() < 4 * summary["sd"]).all(), summary
    assert_standard_normal(normal_scores(fit.draws["gamma"], people["gamma"].to_numpy())[:, None])
