"""What users hold: a small, immutable surface, on layers that import one way."""

import ast
import copy
import dataclasses
import pickle
import pkgutil
import re
import tomllib
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from fixtures import cases, kinds
from fixtures.cases import CE, normal
from internals import core, log_density
from pandas.testing import assert_frame_equal

import prefbayes as pb
from prefbayes.models.base import Model

pytestmark = pytest.mark.filterwarnings("ignore::prefbayes.PrefbayesWarning")

ROOT = Path(__file__).parents[1]
ENTRY = re.compile(r"^::: (\S+)\n((?: .*\n)*)", re.MULTILINE)
COPIERS = {"copy": copy.copy, "deepcopy": copy.deepcopy, "pickle": lambda x: pickle.loads(pickle.dumps(x))}


def reference():
    """Give each object in the API reference, with the members that it lists."""
    entries = ENTRY.findall((ROOT / "docs/reference.md").read_text("utf-8"))
    members = re.compile(r"members: \[(.*?)\]", re.DOTALL)
    return {pkgutil.resolve_name(n): set(re.findall(r"\w+", "".join(members.findall(x)))) for n, x in entries}


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def stated(name):
    """Give a model with a prior of the user's, and the key of another prior."""
    model = kinds.made(name)
    first, *_, last = (key for key, quantity in core(model).priors.items() if not quantity.is_fixed)
    return model.replace(priors={first: normal(0.5, 0.25)}), first, last


@pytest.mark.parametrize("name", kinds.MODELS)
def test_a_model_shows_just_what_the_reference_lists(name):
    listed, model = reference(), kinds.made(name)
    assert public(model) == listed[Model] | listed[type(model)]


def test_a_fit_shows_just_what_the_reference_lists():
    fields = {field.name for field in dataclasses.fields(pb.Fit)}  # listed as its attributes
    assert public(kinds.fitted("gaussian_by_gibbs")) == reference()[pb.Fit] | fields


def test_the_reference_has_every_public_name():
    unlisted = {name for name in pb.__all__ if getattr(pb, name) not in list(reference())}
    assert unlisted == {"Prior", "POSITIVE", "REAL", "UNIT"}  # described in its text
    assert set(pb.__all__) <= set(dir(pb))


@pytest.mark.parametrize("name", kinds.ONE_OF_EACH)
def test_nothing_that_a_model_hands_out_changes_it(name):
    model, key, other = stated(name)
    table, density = model.prior_table(), log_density(model)
    with pytest.raises(TypeError):
        model.options["priors"][other] = 1
    with pytest.raises(TypeError):
        model.options["priors"] = {}
    with pytest.raises(AttributeError, match="replace"):
        model.subject = "female"
    model.options["priors"][key].args["mu"] = 99
    rows, priors = model.data, model.prior_table()
    rows.iloc[:] = rows.iloc[::-1].to_numpy()[0]
    priors["prior"] = ""
    for each in (model, model.replace()):
        assert_frame_equal(each.prior_table(), table)
        np.testing.assert_array_equal(log_density(each), density)


def test_nothing_that_a_model_was_given_changes_it():
    data, prior = cases.equivalents().copy(), normal(1, 0.5)
    given = {"priors": {"rho": prior}, "pooling": {"rho": "complete"}, "formulas": ["gamma ~ female"]}
    model = pb.RDU(CE, data, subject="id", **given)
    table, density = model.prior_table(), log_density(model)
    data.loc[:, "ce"] += 1
    prior.args["mu"] = 2
    for each in given.values():
        each.clear()
    assert_frame_equal(model.replace().prior_table(), table)
    np.testing.assert_array_equal(log_density(model.replace()), density)


@pytest.mark.parametrize("copier", COPIERS)
@pytest.mark.parametrize("name", kinds.ONE_OF_EACH)
def test_a_copy_replaces_as_the_original_does(name, copier):
    model, first, last = stated(name)
    twin = COPIERS[copier](model)
    assert type(twin) is type(model) and repr(twin) == repr(model)
    for change in ({last: normal(0.7, 0.1)}, {first: None}):
        ours, theirs = model.replace(priors=change), twin.replace(priors=change)
        assert repr(ours) == repr(theirs) != repr(model)
        np.testing.assert_array_equal(log_density(ours), log_density(theirs))


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_keeps_the_columns_that_it_does_not_use(copier):
    model, change = pb.RDU(CE, cases.equivalents()), {"subject": "id", "formulas": ["gamma ~ female"]}
    assert repr(COPIERS[copier](model).replace(**change)) == repr(model.replace(**change))


@pytest.mark.parametrize("name", ["joint", "second_stage"])
def test_a_parameter_regression_contrasts_and_simulates(name):
    fit = kinds.fitted(name)
    contrast = fit.contrast("gamma", {"female": 1}, {"female": 0}).draws
    np.testing.assert_array_equal(np.sign(contrast), np.sign(fit.draws["female"]))
    answer = core(fit.model).outcome.columns[0]
    low, high = (fit.model.simulate({"female": slope}, seed=1) for slope in (-0.2, 0.2))
    assert low.index.equals(fit.model.data.index) and np.isfinite(low[answer]).all()
    women = low["female"] == 1
    assert not np.allclose(low[answer][women], high[answer][women])


def awkward_models():
    data, choices = kinds.outcomes().assign(arm=list("abc") * 20), cases.equivalents(4)
    terms = "poly(x, 2) + I(z / 2) + C(arm)"
    people = cases.equivalents().assign(age=lambda rows: rows["id"] ** 2)
    return {
        "regression": lambda: pb.Regression(f"y ~ {terms} + (1 + max(x, 0) | id)", data),
        "iv": lambda: pb.IV("y ~ dose + poly(x, 2)", data, first_stage="dose ~ z + poly(x, 2)"),
        "decision": lambda: pb.DualEU(
            CE,
            choices.rename(columns={"id": "who, then"}),
            weighting="power",
            subject="who, then",
            formulas=["gamma ~ poly(high, 2)"],
        ),
        "across_subjects": lambda: pb.ParameterRegression("gamma ~ poly(age, 2)", kinds.unpooled(people)),
        "second_stage": lambda: kinds.made("second_stage"),
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", awkward_models())
def test_pymc_samples_a_models_pymc(name):
    model = awkward_models()[name]()
    quick = {"draws": 20, "tune": 30, "chains": 1, "random_seed": 1, "compute_convergence_checks": False}
    posterior = pm.sample(model=model.pymc, progressbar=False, **quick)["posterior"]
    for variable in (*model.pymc.free_RVs, *model.pymc.deterministics):
        assert posterior[variable.name].shape[:2] == (1, 20) and np.isfinite(posterior[variable.name]).all()


@pytest.mark.parametrize("name", awkward_models())
def test_no_dimension_has_a_comma_at_which_nutpie_would_split_it(name):
    assert not [dimension for dimension in awkward_models()[name]().pymc.coords if "," in dimension]


def test_no_import_runs_upward_even_for_type_checking():
    linter = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]
    assert not linter.get("exclude_type_checking_imports") and "ignore_imports" not in linter["contracts"][0]
    depth = {name: i for i, row in enumerate(linter["contracts"][0]["layers"]) for name in row.split(" | ")}
    upward = []
    for path in set(ROOT.glob("prefbayes/**/*.py")) - {ROOT / "prefbayes/__init__.py"}:
        own = path.relative_to(ROOT).with_suffix("").parts[1]
        for name in imported(path):
            package, layer, *_ = [*name.split("."), ""]
            if package == "prefbayes" and layer != own and depth.get(layer, -1) <= depth[own]:
                upward.append(f"{path.name} imports {name}")
    assert not upward


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            stem = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (stem + alias.name for alias in node.names)


def test_a_summarys_rows_for_a_factor_are_true_values_by_label():
    data = kinds.outcomes().assign(arm=list("abc") * 20)
    truth = {"arm[c]": 30, "arm[b]": 20, "Intercept": 1, "sigma": 1e-9}
    simulated = pb.Regression("y ~ arm", data).simulate(truth, seed=1)
    np.testing.assert_allclose(simulated["y"], data["arm"].map({"a": 1, "b": 21, "c": 31}))
