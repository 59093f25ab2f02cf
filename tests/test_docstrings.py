"""`help()` teaches: each public class, method and function has its parameters, and an example that runs."""

import doctest
import inspect
import re

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import prefbayes as pb
from prefbayes.models.base import Model
from prefbayes.theory import registry

pytestmark = pytest.mark.filterwarnings("ignore::prefbayes.PrefbayesWarning")

RESULTS = (pb.Fit, pb.Sweep, pb.Recovery)
"""Users are handed these, and never call their constructors."""


def public():
    """Give our public classes and functions, and the methods of models and results."""
    every = {name: getattr(pb, name) for name in pb.__all__} | {"Model": Model}
    ours = {name: x for name, x in every.items() if callable(x) and x.__module__.startswith("prefbayes")}
    owners = [x for x in ours.values() if isinstance(x, type) and issubclass(x, (Model, *RESULTS))]
    methods = (x for owner in owners for _, x in inspect.getmembers(owner, inspect.isfunction))
    return ours | {x.__qualname__: x for x in methods if not x.__name__.startswith("_")}


PUBLIC = public()
WITH_ARGUMENTS = [name for name, x in PUBLIC.items() if x not in (Model, pb.PrefbayesWarning, *RESULTS)]


def examples(name):
    return doctest.DocTestParser().get_examples(PUBLIC[name].__doc__ or "")


def documented(thing):
    """Read the names in a docstring's section on parameters."""
    section = re.search(r"^Parameters\n-+\n(.*?)(?=^\w+\n-+\n|\Z)", inspect.getdoc(thing), re.M | re.S)
    headings = re.findall(r"^([\w*][^:\n]*)", section[1], re.M) if section else []
    return set(re.findall(r"\w+", " ".join(headings)))


@pytest.fixture(scope="module")
def given():
    data = pb.load_data("certainty_equivalents")
    model = pb.RDU("ce ~ lottery(high, p, low)", data)
    return {"pb": pb, "np": np, "pd": pd, "data": data, "model": model, "fit": model.fit(seed=1)}


@pytest.mark.parametrize("name", PUBLIC)
def test_it_has_an_example(name):
    assert examples(name)


@pytest.mark.parametrize("name", WITH_ARGUMENTS)
def test_it_documents_just_its_parameters(name):
    assert documented(PUBLIC[name]) == inspect.signature(PUBLIC[name]).parameters.keys() - {"self"}


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLIC)
def test_its_example_runs(name, given, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_FORMS", dict(registry._FORMS))  # an example's forms end with it
    names = given | {"data": given["data"].copy()}
    assert examples(name)
    for example in examples(name):
        exec(compile(example.source, name, "exec"), names)
    plt.close("all")
