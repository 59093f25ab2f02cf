"""Recovery studies and simulation-based calibration."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fixtures import cases
from fixtures.cases import GIBBS, normal
from pandas.testing import assert_frame_equal
from scipy import stats

import prefbayes as pb

pytestmark = pytest.mark.filterwarnings("ignore:Of .* replications")

DESIGN = cases.line(20).assign(y=np.nan)
FAST = GIBBS | {"chains": 1, "draws": 200, "cores": 1}


@pytest.fixture(scope="module")
def study():
    return pb.recover(cases.conjugate(DESIGN), 60, **FAST)


def test_an_empty_design_is_calibrated(study):
    table = study.summary()
    sds = np.sqrt(np.diag(cases.exact_posterior(DESIGN)[1]))
    assert (table["rank_p"] > 0.001).all() and (table["correlation"] > 0.9).all()
    assert (table["bias"].abs() < 4 * sds / np.sqrt(60)).all()
    assert (table["coverage"] > 0.95 - 4 * np.sqrt(0.95 * 0.05 / 60)).all()
    np.testing.assert_allclose(table["sd"], sds, rtol=4 / np.sqrt(2 * 200 * 60))
    assert study.ranks.shape == (60, 2)


def test_a_wrong_simulator_is_not_calibrated():
    model = cases.conjugate(DESIGN)
    study = pb.recover(model, 30, simulate_from=model.replace(priors={"sigma": 6}), **FAST)
    assert (study.summary()["rank_p"] < 0.001).all()


def test_power_matches_the_closed_form():
    model = cases.conjugate(DESIGN, slope=(0, 100))
    study = pb.recover(model, 50, values={"x": 0.45, "Intercept": 0}, **FAST)
    power = stats.norm.sf(
        stats.norm.ppf(0.95) - 0.45 / np.sqrt(cases.exact_posterior(DESIGN, (0, 100))[1][1, 1])
    )
    assert abs(study.power("x > 0") - power) < 4 * np.sqrt(power * (1 - power) / 50)
    assert set(study.estimates["truth"]) == {0, 0.45} and study.summary()["rank_p"].isna().all()


def test_given_values_may_be_in_any_units():
    values = {"Intercept": 5000, "x": 900, "sigma": 300}
    table = pb.recover(pb.Regression("y ~ x", DESIGN), 8, values=values, **FAST).summary()
    assert (table["bias"].abs() < 4 * table["sd"] / np.sqrt(8)).all() and table.loc["x", "sd"] < 150


def test_threads_that_simulate_from_one_model_keep_their_own_seeds():
    model, interval = cases.conjugate(DESIGN), sys.getswitchinterval()

    def slopes(seed):
        return model.prior_predictive(200, seed=seed)["prior"]["x"].to_numpy()

    alone = list(map(slopes, range(4)))
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            np.testing.assert_array_equal(list(pool.map(slopes, range(4))), alone)
    finally:
        sys.setswitchinterval(interval)


def test_a_saved_study_is_the_same(study, tmp_path):
    study.save(tmp_path / "recovery.nc")
    loaded = pb.load(tmp_path / "recovery.nc")
    assert repr(loaded) == repr(study) and loaded.power("x > 0") == study.power("x > 0")
    for name in ("estimates", "replications", "draws"):
        assert_frame_equal(getattr(loaded, name), getattr(study, name))


def test_a_failed_replication_loses_no_other():
    model = pb.Regression("won ~ x", DESIGN.assign(won=np.nan), family="logit", priors={"x": normal(0, 30)})
    with pytest.warns(pb.PrefbayesWarning, match="failed"):
        study = pb.recover(model, 8, **FAST | {"method": "metropolis"})
    failed = study.replications["error"].notna()
    assert 0 < failed.sum() < 8 and set(study.estimates["replication"]) == set(np.flatnonzero(~failed))


def test_a_decision_design_without_answers_recovers_given_values():
    model = pb.RDU(cases.CE, cases.equivalents().assign(ce=np.nan))
    with pytest.raises(ValueError, match="no answers"):
        model.fit()
    values = {"rho": 0.8, "gamma": 0.6, "delta": 0.9, "sigma": 0.05}
    study = pb.recover(model, 4, values=values, seed=1, draws=200, tune=200, chains=1, progressbar=False)
    table = study.summary()
    assert (table["bias"].abs() < 4 * table["sd"] / np.sqrt(4)).all() and study.power("gamma < 1") == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pooled", "hierarchical"])
def test_decision_models_are_calibrated_unless_the_simulator_is_wrong(name):
    model = cases.MODELS[name]().replace(data=cases.equivalents().iloc[::4].assign(ce=np.nan))
    settings = {"seed": 1, "draws": 400, "tune": 200, "chains": 1, "progressbar": False}
    study = pb.recover(model, 60, **settings)
    assert study.replications["error"].isna().all() and (study.summary()["rank_p"] > 0.001).all()
    wrong = model.replace(noise="t", priors={"nu": 1})
    assert pb.recover(model, 20, simulate_from=wrong, **settings).summary()["rank_p"].min() < 0.001
