"""compare: like with like, row by row or subject by subject."""

import numpy as np
import pandas as pd
import pytest
from fixtures import cases
from fixtures.cases import GIBBS, normal
from internals import core, inference_of
from scipy import stats

import prefbayes as pb
from prefbayes.studies.alignment import align

DATA = cases.line(60).assign(wage=lambda d: np.exp(d["y"] / 4), high=lambda d: 10.0 + 5 * d["id"])


DATA["unused"] = [[1], {}, None, "a"] * 15


def gibbs(formula, data=DATA, **options):
    return cases.fit(pb.Regression(formula, data, **options), **GIBBS, draws=250)


def test_the_table_is_best_first_unrounded_and_states_its_question():
    fits = {"noise": gibbs("y ~ z"), "true": gibbs("y ~ x")}
    table = pb.compare(fits)
    gaps = fits["noise"].loo().pointwise - fits["true"].loo().pointwise
    assert list(table.index) == ["true", "noise"] and table.columns.name == "new answers from known subjects"
    assert table.loc["true", "elpd"] == fits["true"].loo().elpd
    np.testing.assert_allclose(
        table.loc["noise", ["elpd_diff", "dse"]].astype(float), [gaps.sum(), gaps.std(ddof=0) * 60**0.5]
    )


@pytest.mark.parametrize("reset", [False, True])
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("won", "probit")])
def test_shuffled_rows_are_paired_again(response, family, reset):
    order = np.random.default_rng(0).permutation(60)
    shuffled = DATA.iloc[order].reset_index(drop=True) if reset else DATA.iloc[order]
    first, second = (
        pb.Regression(f"{response} ~ {x}", d, family=family) for x, d in (("x", DATA), ("z", shuffled))
    )
    assert list(order[align(core(first), core(second), "")]) == list(range(60))


def test_shuffling_changes_no_figure():
    fits = {"x": gibbs("y ~ x"), "z": gibbs("y ~ z")}
    shuffled = fits | {"z": gibbs("y ~ z", DATA.sample(frac=1, random_state=0, ignore_index=True))}
    pd.testing.assert_frame_equal(pb.compare(shuffled), pb.compare(fits), atol=1e-6)


def test_rows_that_nothing_identifies_are_refused():
    other = DATA.sample(frac=1, random_state=0, ignore_index=True)[["won", "z"]]
    fits = {
        "x": gibbs("won ~ x", DATA[["won", "x"]], family="probit"),
        "z": gibbs("won ~ z", other, family="probit"),
    }
    with pytest.raises(ValueError, match="can't be paired"):
        pb.compare(fits)


def test_a_recoded_predictor_and_a_duplicate_index_are_accepted():
    data = DATA.set_axis([1, 2] * 30)
    table = pb.compare(
        {"x": gibbs("y ~ x", data), "scaled": gibbs("y ~ x", data.assign(x=100 * DATA["x"].array))}
    )
    assert table["dse"].max() < 0.2


@pytest.mark.parametrize(
    ("formula", "data", "options", "message"),
    [
        ("z ~ x", DATA, {}, "different outcomes"),
        ("won ~ x", DATA.iloc[1:], {"family": "probit"}, "different rows: 60 and 59"),
        ("won ~ x", DATA.assign(won=DATA["won"] ^ (DATA.index == 7)), {"family": "probit"}, "row 7"),
        ("won ~ x", DATA, {}, "density where the other gives a probability"),
    ],
)
def test_unlike_fits_are_refused(formula, data, options, message):
    with pytest.raises(ValueError, match=message):
        pb.compare({"probit": gibbs("won ~ x", family="probit"), "other": gibbs(formula, data, **options)})


def test_a_tobit_is_not_compared_with_a_gaussian():
    data = DATA.assign(y=DATA["y"].clip(0))
    with pytest.raises(ValueError, match="density"):
        pb.compare({"a": gibbs("y ~ x", data), "b": gibbs("y ~ x", data, family="tobit", lower=0)})


@pytest.mark.parametrize(
    ("response", "log_jacobian"),
    [
        ("log(wage)", -np.log(DATA["wage"])),
        ("I(wage / high)", -np.log(DATA["high"])),
        ("I(-100 * wage)", np.log(100)),
    ],
)
@pytest.mark.filterwarnings("ignore:LOO may")
def test_a_transformed_response_is_scored_as_its_column(response, log_jacobian):
    fit = gibbs(f"{response} ~ x")
    table = pb.compare({"raw": gibbs("wage ~ x"), "transformed": fit})
    assert table.loc["transformed", "elpd"] == pytest.approx((fit.loo().pointwise + log_jacobian).sum())


@pytest.mark.filterwarnings("ignore::prefbayes.PrefbayesWarning")
def test_one_model_written_for_ce_and_for_its_share_ties():
    data = cases.equivalents().query("low == 0")
    priors = {"sigma": pb.Prior("HalfNormal", sigma=1)}
    theory = cases.fit(pb.RDU(cases.CE, data, priors=priors | {"rho": 1, "gamma": 1, "delta": 1}))
    share = cases.fit(pb.Regression("I(ce / high) ~ 0 + p", data, priors=priors | {"p": 1}))
    table = pb.compare({"ce": theory, "share": share})
    # An elpd's Monte Carlo error is about sqrt(p / ESS), for each of two fits.
    error = np.sqrt(
        sum(table["p"].max() / inference_of(fit).convergence["ess_bulk"].min() for fit in (theory, share))
    )
    assert table["elpd_diff"].abs().max() < 4 * error and abs(theory.loo().elpd - share.loo().elpd) > 100


def exact_by_subject(data, folds, sd):
    """Each subject's log density given the other folds, with every effect integrated out."""
    ids = data["id"].to_numpy()
    covariance = 4 + np.outer(data["x"], data["x"]) + sd**2 * (ids[:, None] == ids) + np.eye(len(ids))
    fold_of = np.random.default_rng(0).permutation(ids.max() + 1) % folds

    def log_density(rows):
        return stats.multivariate_normal(cov=covariance[np.ix_(rows, rows)]).logpdf(data["y"][rows])

    seen = [fold_of[ids] != fold for fold in fold_of]
    return np.array([log_density(rows | (ids == i)) - log_density(rows) for i, rows in enumerate(seen)])


def test_new_subjects_match_the_closed_form():
    data = cases.line(240).assign(id=np.arange(240) // 30)
    data["y"] += np.random.default_rng(1).normal(0, 0.8, 8)[data["id"]]
    priors = {"Intercept": normal(0, 2), "x": normal(0, 1), "sigma": 1}
    fits = {
        sd: cases.fit(pb.Regression("y ~ x + (1 | id)", rows, priors=priors | {"1|id_sigma": sd}))
        for sd, rows in ((0.8, data), (3, data.sample(frac=1, random_state=0)))
    }
    table = pb.compare(fits, by="subject", folds=4, progressbar=False)
    assert table.columns.name == "new subjects"
    for sd in fits:
        # Each of the 8 averages rests on at least 200 effective draws.
        assert abs(table.loc[sd, "elpd"] - exact_by_subject(data, 4, sd).sum()) < 4 * np.sqrt(8 / 200)


def test_new_subjects_for_models_without_subjects():
    fits = {"line": cases.conjugate(DATA).fit(**GIBBS), "noise": gibbs("y ~ z").model.fit(**GIBBS)}
    table = pb.compare(fits, by="subject", subject="id", folds=3)
    assert abs(table.loc["line", "elpd"] - exact_by_subject(DATA, 3, 0).sum()) < 4 * np.sqrt(12 / 1000)
    for options, message in [({}, "needs each row's subject"), ({"subject": "id", "folds": 13}, "folds=")]:
        with pytest.raises(ValueError, match=message):
            pb.compare(fits, by="subject", **options)


def test_a_subject_column_is_never_ignored_and_short_refits_warn():
    fits = {"x": gibbs("y ~ x", subject="id"), "z": cases.fit(gibbs("y ~ z").model, **GIBBS, draws=20)}
    with pytest.raises(ValueError, match="different subjects by 'id', 'won'"):
        pb.compare(fits, by="subject", subject="won")
    with pytest.warns(pb.PrefbayesWarning) as caught:
        pb.compare(fits, by="subject", folds=2)
    assert any("refits of 'z', 2 did not converge" in str(warning.message) for warning in caught)


@pytest.mark.filterwarnings("ignore::prefbayes.PrefbayesWarning")
def test_a_hierarchy_predicts_new_subjects_of_a_decision_model():
    fits = {name: cases.fitted(name) for name in ("hierarchical", "mixed", "pooled")}
    known, new = (pb.compare(fits, by=by, folds=2)["elpd"] for by in ("row", "subject"))
    assert new["hierarchical"] < known["hierarchical"] and np.isfinite(new).all()
