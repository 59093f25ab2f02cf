"""A ParameterRegression of format 1 shows its own model, asks for a refit, and is refitted by today's."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from fixtures.cases import fit as refit
from internals import core, inference_of
from scipy import stats

import prefbayes as pb
from prefbayes.results import storage
from prefbayes.studies import loading

FOLDER = Path(__file__).parents[1] / "fixtures" / "v1"
pytestmark = pytest.mark.filterwarnings("ignore::prefbayes.PrefbayesWarning")


def opened(name):
    return pb.load(FOLDER / f"{name}.nc")


@pytest.mark.parametrize("name", ["joint", "outcome", "second_stage"])
def test_it_keeps_its_priors_and_asks_for_a_refit_even_when_saved_again(name, tmp_path):
    saved = storage.spec_of(storage.read(FOLDER / f"{name}.nc"))["model"]["priors"]
    opened(name).save(tmp_path / "again.nc")
    for path in (FOLDER / f"{name}.nc", tmp_path / "again.nc"):
        with pytest.warns(pb.PrefbayesWarning, match="should be refitted"):
            fit = pb.load(path)
        assert isinstance(fit.model, pb.ParameterRegression)
        assert "should be refitted" in " ".join(repr(pickle.loads(pickle.dumps(fit.model))).split())
        assert "should be refitted" in " ".join(repr(fit).split())
        priors = {key: each.prior for key, each in core(fit.model).priors.items()}
        assert priors == {key: loading._unchecked(prior) for key, prior in saved.items()}


def test_its_regression_of_a_column_is_the_one_that_was_sampled():
    fit = opened("outcome")
    draws, income = fit.draws, core(fit.model).data.groupby("id").income.first().to_numpy()
    line = draws["income_Intercept"][:, None] + draws["income_gamma"][:, None] * draws["gamma"]
    expected = stats.norm.logpdf(income, line, draws["income_tau"][:, None]).sum(axis=1)
    np.testing.assert_allclose(inference_of(fit).model.across_log_likelihood(draws), expected)


@pytest.mark.parametrize("name", ["joint", "outcome"])
def test_a_refit_is_of_todays_model(name):
    old = opened(name).model
    options = {key: old.options[key] for key in ("family", "nu")}
    new = pb.ParameterRegression(old.formula, core(old).recipe.data.make(), **options)
    for made in (old.replace(), refit(old, prior_only=True, draws=4, chains=1).model):
        assert type(made) is pb.ParameterRegression and repr(made) == repr(new)
    assert old.simulate(seed=1).equals(new.simulate(seed=1))
    assert old.prior_predictive(4, seed=1).equals(new.prior_predictive(4, seed=1))


def test_a_second_stage_needs_its_first_stage_again():
    old = opened("second_stage").model
    for again in (lambda: refit(old), lambda: old.replace(family="t")):
        with pytest.raises(ValueError, match=r"replace\(data=first_fit\)"):
            again()
    first = core(opened("outcome").model).recipe.data.make()
    assert repr(old.replace(data=first)) == repr(pb.ParameterRegression("gamma ~ income", first))
