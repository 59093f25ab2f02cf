"""Prior sweeps, and the running of many fits."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from fixtures import cases
from fixtures.cases import GIBBS, normal
from pandas.testing import assert_frame_equal

import prefbayes as pb
from prefbayes.results import batch
from prefbayes.sampling.compiled import kernel

DATA = cases.line(20)
MODEL = cases.conjugate(DATA)
SLOPES = [(0, 0.1), (0, 10), (-2, 0.1)]
GRID = {"x": [normal(*slope) for slope in SLOPES]}
SHORT = GIBBS | {"draws": 30}
short = pytest.mark.filterwarnings("ignore:Don't trust", "ignore:Of . replications")


@pytest.fixture(scope="module")
def study():
    return pb.sweep(MODEL, GRID, **GIBBS)


@pytest.fixture
def runs(monkeypatch):
    """The models that are really fitted."""
    seen, infer = [], batch.infer
    monkeypatch.setattr(batch, "infer", lambda model, settings: seen.append(model) or infer(model, settings))
    return seen


def test_a_conjugate_sweep_matches_the_closed_form(study):
    table = study.summary().query("parameter == 'x'")
    for slope, row in zip([(0, 1), *SLOPES], table.itertuples(), strict=True):
        mean, covariance = cases.exact_posterior(DATA, slope)
        assert abs(row.mean - mean[1]) < 4 * row.mcse_mean
        assert abs(row.sd / np.sqrt(covariance[1, 1]) - 1) < 4 / np.sqrt(2 * row.ess_bulk)
    np.testing.assert_allclose(table["shift"], (table["mean"] - table["mean"].iloc[0]) / table["sd"].iloc[0])
    assert table["converged"].all() and table["error"].isna().all()


@pytest.mark.filterwarnings("ignore:LOO may")
def test_hypotheses_and_loo_by_scenario(study):
    result = study.hypothesis("x > 0")
    assert result.changes and result.table["conclusion"].iloc[-1] == "rejected" and "changes" in repr(result)
    assert not study.hypothesis("Intercept > -5").changes
    assert study.hypothesis("x", rope=(-0.5, 0.5)).table["inside"].iloc[1] > 0.99
    assert study.compare().index[-1] == study.scenarios[-1]


def test_a_saved_sweep_is_the_same(study, tmp_path):
    study.save(tmp_path / "sweep.nc")
    assert_frame_equal(pb.load(tmp_path / "sweep.nc").summary(), study.summary())


@short
def test_threads_that_share_one_compiled_model_each_match_a_separate_fit():
    fit = cases.fitted("pooled")
    compiled = len(kernel._CALLBACKS)
    priors = [normal(mu, 0.01) for mu in (0.3, 0.6, 0.9, 1.2)]
    study = pb.sweep(fit, {"gamma": priors}, cores=4)
    for prior, name in zip(priors, study.scenarios[1:], strict=True):
        alone = fit.model.replace(priors={"gamma": prior}).fit(**fit.settings.arguments())
        assert study.fits[name].posterior.equals(alone.posterior)
    models = [pb.RDU(cases.CE, cases.equivalents(size)) for size in (2, 3, 5, 8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda model: cases.fit(model, draws=100, tune=100), models))
    for model, each in zip(models, together, strict=True):
        assert each.posterior.equals(cases.fit(model, draws=100, tune=100).posterior)
    assert len(kernel._CALLBACKS) == compiled


def test_by_default_each_prior_is_narrowed_and_widened_also_without_the_answers():
    priors = {"x": pb.Prior("Normal", mu=0, tau=4), "sigma2": pb.Prior("Gamma", alpha=90, beta=90)}
    model = pb.Regression("y ~ x", DATA, priors=priors | {"Intercept": pb.Prior("Uniform", lower=0, upper=1)})
    with pytest.warns(pb.PrefbayesWarning, match="'Intercept' have no scale"):
        study = pb.sweep(model, prior_only=True, seed=1, draws=400, chains=1)
    assert len(study.scenarios) == 5
    for name, sd in {"x": 0.5, "sigma2": 90**-0.5}.items():
        for label, factor in {"narrower": 1 / 3, "wider": 3}.items():
            assert abs(study.fits[f"{name} {label}"].draws[name].std() / (sd * factor) - 1) < 4 / np.sqrt(600)


@short
def test_a_scenario_that_fixes_a_parameter_has_no_row_for_it():
    table = pb.sweep(MODEL.replace(priors={"sigma": None}), {"known": {"sigma2": 1}}, **SHORT)
    assert list(table.summary(["x", "sigma2"])["parameter"]) == ["x", "sigma2", "x"]


@pytest.mark.parametrize(
    ("priors", "options", "message"),
    [
        ({"xx": [1]}, {}, "Did you mean 'x'"),
        ({"x": normal(0, 1)}, {}, "takes a grid"),
        ({"x": []}, {}, "takes a grid"),
        (GRID, {"thim": 2}, "Every scenario failed.*'thin'"),
        (GRID, {"executor": 4}, "concurrent.futures"),
    ],
)
def test_mistakes_are_refused(priors, options, message):
    with pytest.raises(ValueError, match=message):
        pb.sweep(MODEL, priors, **SHORT, **options)


@short
def test_a_failure_has_its_row_and_loses_no_other(tmp_path):
    scenarios = {"heavy": {"x": pb.Prior("Cauchy", alpha=0, beta=1)}, "wide": {"x": normal(0, 9)}}
    with pytest.warns(pb.PrefbayesWarning, match="No fit for 'heavy'"):
        pb.sweep(MODEL, scenarios, **SHORT).save(tmp_path / "sweep.nc")
    study = pb.load(tmp_path / "sweep.nc")
    assert list(study.fits) == ["baseline", "wide"] and "heavy failed" in repr(study)
    assert "needs a Normal" in study.summary().set_index("scenario").loc["heavy", "error"]
    assert study.hypothesis("x > 0").table.loc["heavy", "conclusion"] == "failed"


@short
def test_a_store_resumes_even_without_a_seed(tmp_path, runs):
    first = pb.sweep(MODEL, GRID, store=tmp_path, **SHORT | {"seed": None})
    lost, cut, *_ = tmp_path.glob("*.nc")
    lost.unlink()
    cut.write_bytes(cut.read_bytes()[:999])
    again = pb.sweep(MODEL, GRID, store=tmp_path, **SHORT | {"seed": None})
    assert len(runs) == 4 + 2
    assert_frame_equal(again.summary(), first.summary())


@short
def test_a_store_never_gives_a_stale_fit(tmp_path, runs):
    nudged = DATA.assign(y=DATA["y"] + 1e-9 * (DATA.index == 3))
    variants = [
        (MODEL, {}),
        (cases.conjugate(nudged), {}),
        (cases.conjugate(DATA, slope=(1e-9, 1)), {}),
        (MODEL.replace(formula="y ~ x + z"), {}),
        (MODEL, {"seed": 2}),
        (MODEL, {"draws": 31}),
        (MODEL, {"thin": 2}),
    ]
    for number, (model, settings) in enumerate(variants, 1):
        pb.sweep(model, {"baseline": {}}, store=tmp_path, **SHORT | settings)
        assert len(runs) == number
    for function in (lambda p, bend: p**bend, lambda p, bend: p ** (2 * bend)):
        form = pb.Weighting("stored", function, [pb.Parameter("bend", pb.POSITIVE)])
        model = pb.DualEU(cases.CE, cases.equivalents(1), weighting=form)
        pb.sweep(model, {"baseline": {}}, store=tmp_path, prior_only=True, draws=4, seed=1)
    assert len(runs) == len(variants) + 2


def on_dask():
    distributed = pytest.importorskip("distributed")
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=1, **options) as cluster, distributed.Client(cluster) as client:
        yield client.get_executor()


@pytest.fixture(
    params=["threads", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("spawn", "dask"))]
)
def executor(request):
    if request.param == "dask":
        yield from on_dask()
        return
    spawn = multiprocessing.get_context("spawn")
    with ThreadPoolExecutor(3) if request.param == "threads" else ProcessPoolExecutor(1, spawn) as pool:
        yield pool


@pytest.mark.filterwarnings("ignore::prefbayes.PrefbayesWarning")
def test_every_executor_gives_the_same_results(executor):
    def tables(**options):
        study = pb.sweep(cases.fitted("pooled"), {"gamma": [normal(1, 0.1)]}, **options)
        recovery = pb.recover(MODEL, 2, **SHORT, **options)
        folds = study.compare(by="subject", subject="id", folds=2, **options)
        return study.summary(), recovery.estimates, folds

    for theirs, ours in zip(tables(executor=executor), tables(), strict=True):
        pd.testing.assert_frame_equal(theirs, ours, check_exact=True)


@pytest.mark.real_data
def test_the_textbook_prior_shrinks_the_effect_of_male_on_pensions():
    formula = "pension ~ exper + age + tenure + educ + depends + married + white + male"
    wide, textbook = (dict.fromkeys(["Intercept", "common"], normal(0, sd)) for sd in (1e4, 1000**0.5))
    variance = {"sigma2": pb.Prior("InverseGamma", alpha=0.01, beta=0.01)}
    model = pb.Regression(
        formula, pb.load_data("fringe"), family="tobit", lower=0, priors=textbook | variance
    )
    male = pb.sweep(model, {"wide": wide}, method="gibbs", seed=1).summary(["male"])
    np.testing.assert_allclose(male["mean"], [43, 308], atol=5)
