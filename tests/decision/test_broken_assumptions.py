"""Default intervals keep their promise when simulated data break a model as real data do.

Each study has an effect and a covariate that does nothing. Run with ``-s`` to see the counts.
"""

import numpy as np
import oracle
import pandas as pd
import pytest
from decision_cases import LENIENT, first_subjects
from internals import run
from scipy import stats

import prefbayes as pb

pytestmark = [pytest.mark.slow, LENIENT]

FALSE_ALARM = 1e-3
CE, DELAY = "y ~ lottery(high, p, low)", "y ~ payment(large, tl) - payment(small, ts)"


def fit(model, rng):
    return run(model, seed=int(rng.integers(2**31)), cores=1, progressbar=False)


def arms(design, rng, by):
    """Assign a treatment and a sham, independently, to half of the subjects or of the rows."""
    units = pd.factorize(design["id"])[0] if by == "subject" else np.arange(len(design))
    halves = np.arange(units.max() + 1) % 2
    return design.assign(x=rng.permutation(halves)[units], sham=rng.permutation(halves)[units])


def each_subject(design, rng):
    codes = pd.factorize(design["id"])[0]
    return rng.normal(size=codes.max() + 1)[codes]


def equivalents(design, gamma, rng):
    theory = oracle.Theory("linear", "goldstein_einhorn", noise="normal")
    delta, sigma = (c * np.exp(0.2 * each_subject(design, rng)) for c in (0.9, 0.08))
    rows = design.assign(gamma=gamma, delta=delta, sigma=sigma).to_dict("records")
    lotteries = [oracle.lottery(row["high"], row["p"], row["low"]) for row in rows]
    answers = [oracle.simulate_equivalent(theory, *each, rng) for each in zip(rows, lotteries, strict=True)]
    return design.assign(y=answers)


def delay_choices(design, rate, rng):
    theory, answers = oracle.Theory(discount="exponential", noise="contextual"), []
    for row, own in zip(design.itertuples(), rate, strict=True):
        later, sooner = oracle.payment(row.large, row.tl), oracle.payment(row.small, row.ts)
        answers.append(oracle.simulate_choice(theory, {"rate": own, "sigma": 0.08}, later, sooner, rng))
    return design.assign(y=answers)


def panel(rng, by):
    return arms(pd.DataFrame({"id": np.repeat(np.arange(40), 12)}), rng, by)


def subjects_who_differ_in_a_pooled_theory(rng, pooling="complete"):
    d = arms(first_subjects("certainty_equivalents", 40), rng, "subject")
    d = equivalents(d, 0.6 * np.exp(0.3 * d.x + 0.3 * each_subject(d, rng)), rng)
    model = pb.DualEU(CE, d, subject="id", pooling=pooling, formulas="gamma ~ x + sham")
    return fit(model, rng), "gamma_", 0.3


def subjects_who_differ_in_one_pooled_parameter(rng):
    return subjects_who_differ_in_a_pooled_theory(rng, {"gamma": "complete"})


def subjects_who_differ_in_a_regression(rng):
    d = panel(rng, "subject")
    d["y"] = 0.5 * d.x + each_subject(d, rng) + rng.normal(size=len(d))
    return fit(pb.Regression("y ~ x + sham", d, subject="id"), rng), "", 0.5


def slopes_that_differ_in_a_theory(rng):
    d = arms(first_subjects("certainty_equivalents", 30), rng, "row")
    own = each_subject(d, rng) + (1 + each_subject(d, rng)) * d.x + each_subject(d, rng) * d.sham
    d = equivalents(d, 0.6 * np.exp(0.3 * own), rng)
    return fit(pb.DualEU(CE, d, subject="id", formulas="gamma ~ x + sham"), rng), "gamma_", 0.3


def slopes_that_differ_in_a_regression(rng):
    d = panel(rng, "row")
    d["y"] = (0.5 + each_subject(d, rng)) * d.x + each_subject(d, rng) * d.sham + rng.normal(size=len(d))
    return fit(pb.Regression("y ~ x + sham", d, subject="id"), rng), "", 0.5


def skewed_rates(rng):
    d = arms(first_subjects("delay_choices", 60), rng, "subject")
    d = delay_choices(d, 0.003 * 2**d.x * np.exp(0.7 * each_subject(d, rng)), rng)
    return pb.Discounting(DELAY, d, subject="id", pooling="none"), 0.003 * np.exp(0.7**2 / 2)


def skew_in_a_parameter_regression(rng):
    each, effect = skewed_rates(rng)
    return fit(pb.ParameterRegression("rate ~ x + sham", each), rng), "", effect


def skew_in_a_second_stage(rng):
    each, effect = skewed_rates(rng)
    return fit(pb.ParameterRegression("rate ~ x + sham", fit(each, rng)), rng), "", effect


def skew_in_a_regression(rng):
    d = arms(pd.DataFrame({"row": range(100)}), rng, "row")
    d["y"] = 0.5 * d.x + rng.lognormal(size=100)
    return fit(pb.Regression("y ~ x + sham", d), rng), "", 0.5


def outliers_in_a_robust_regression(rng):
    d = pd.DataFrame({"x": rng.normal(size=100), "sham": rng.normal(size=100)})
    d["y"] = d.x + 0.3 * rng.normal(size=100)
    d.loc[:9, ["x", "y"]] = [6, -4] + 0.3 * rng.normal(size=(10, 2))
    return fit(pb.Regression("y ~ x + sham", d, family="t"), rng), "", 1.0


def outliers_in_a_theory(rng):
    d = arms(first_subjects("certainty_equivalents", 30), rng, "subject")
    d = equivalents(d, 0.6 * np.exp(0.3 * d.x + 0.3 * each_subject(d, rng)), rng)
    d["y"] = np.where(rng.random(len(d)) < 0.05, rng.uniform(d.low, d.high), d.y)
    return fit(pb.DualEU(CE, d, subject="id", formulas="gamma ~ x + sham"), rng), "gamma_", 0.3


def uncentred_covariates_in_a_theory(rng):
    d = first_subjects("delay_choices", 15)
    x, sham = rng.integers(1985, 2006, (2, len(d)))
    d = d.assign(cond=rng.choice(["a", "b"], len(d)), x=x, sham=sham)
    d = delay_choices(d, 0.004 * np.exp(0.08 * (d.x - 1995)), rng)
    return fit(pb.Discounting(DELAY, d, formulas="rate ~ 0 + cond + x + sham"), rng), "rate_", 0.08


def uncentred_covariates_in_group_terms(rng):
    d = panel(rng, "subject")
    t = np.arange(len(d)) % 12
    y = each_subject(d, rng) + (0.1 + 0.2 * each_subject(d, rng)) * t + rng.normal(size=len(d))
    return fit(pb.Regression("y ~ x + sham + (x | id)", d.assign(x=1980 + t, y=y)), rng), "", 0.1


STUDIES = {
    subjects_who_differ_in_a_pooled_theory: 100,
    subjects_who_differ_in_one_pooled_parameter: 40,
    subjects_who_differ_in_a_regression: 100,
    slopes_that_differ_in_a_theory: 40,
    slopes_that_differ_in_a_regression: 100,
    skew_in_a_parameter_regression: 40,
    skew_in_a_second_stage: 40,
    skew_in_a_regression: 100,
    outliers_in_a_robust_regression: 100,
    outliers_in_a_theory: 40,
    uncentred_covariates_in_a_theory: 100,
    uncentred_covariates_in_group_terms: 60,
}


@pytest.mark.parametrize("study", STUDIES, ids=lambda study: study.__name__)
def test_intervals_cover_and_a_sham_is_seldom_found(study):
    rng, replications, misses = np.random.default_rng(0), STUDIES[study], np.zeros(2, int)
    for _ in range(replications):
        result, prefix, effect = study(rng)
        rows = result.summary([f"{prefix}x", f"{prefix}sham"])
        misses += ((rows["lower"] > [effect, 0]) | (rows["upper"] < [effect, 0])).to_numpy()
    print(f"{study.__name__}: of {replications}, {misses[0]} missed the effect, {misses[1]} found the sham")
    assert (misses <= stats.binom.isf(FALSE_ALARM, replications, 0.1)).all()
