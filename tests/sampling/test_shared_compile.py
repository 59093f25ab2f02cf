"""The number of a factor's levels is data, and costs no compile."""

import pytensor.tensor as pt
import pytest
from fixtures import cases

import prefbayes as pb
from prefbayes.graphs import data_frontier
from prefbayes.sampling.compiled.keys import structure_key

pytestmark = pytest.mark.filterwarnings("ignore::prefbayes.PrefbayesWarning")

MODELS = {
    "pooled": lambda data: pb.RDU(cases.CE, data, formulas=["gamma ~ C(site)"]),
    "partial": lambda data: pb.RDU(cases.CE, data, subject="id", formulas=["gamma ~ C(site)"]),
    "no_intercept": lambda data: pb.RDU(cases.CE, data, subject="id", formulas=["gamma ~ 0 + C(site)"]),
    "groups": lambda data: pb.RDU(cases.CE, data, subject="id", formulas=["gamma ~ (1 | site)"]),
    "regression": lambda data: pb.Regression("ce ~ p + C(site)", data, family="t"),
}


def key(model):
    density, parameters = model.pymc.logp(), model.pymc.value_vars
    return structure_key(density, [*parameters, *data_frontier(density, parameters)])


def sites(levels):
    return pb.load_data("certainty_equivalents").assign(site=lambda rows: rows["id"] % levels)


@pytest.mark.parametrize("name", MODELS)
def test_factors_of_any_size_share_one_compile(name):
    keys = {key(MODELS[name](sites(levels))) for levels in (5, 20, 50)}
    assert len(keys) == 1 and None not in keys


def test_different_models_do_not():
    assert key(MODELS["pooled"](sites(5))) != key(MODELS["partial"](sites(5)))


def test_a_key_outlasts_differentiation_and_sees_inside_an_operation():
    x = pt.matrix()
    by_row, by_column = (pt.logsumexp(x, axis=axis).sum() for axis in (0, 1))
    before = structure_key(by_row, [x])
    pt.grad(by_row, x)
    assert structure_key(by_row, [x]) == before != structure_key(by_column, [x])
