"""Bayesian estimation of decision models and regressions, from one formula."""

from typing import Any

from prefbayes.datasets import load_data
from prefbayes.inputs.price_lists import price_list_intervals
from prefbayes.messages import PrefbayesWarning
from prefbayes.models.decision import DecisionModel
from prefbayes.models.iv import IV
from prefbayes.models.parameter_regression import ParameterRegression
from prefbayes.models.presets import EU, RDU, Discounting, DualEU, ProspectTheory, QuasiHyperbolic
from prefbayes.models.regression import Regression
from prefbayes.results.fit import Fit
from prefbayes.sampling.classic import update_normal_mean
from prefbayes.studies.comparison import compare
from prefbayes.studies.loading import load
from prefbayes.studies.recovery import Recovery, recover
from prefbayes.studies.sweeps import Sweep, sweep
from prefbayes.theory.forms import ChoiceNoise, Discount, EquivalentNoise, Parameter, Utility, Weighting
from prefbayes.theory.registry import register
from prefbayes.theory.supports import POSITIVE, REAL, UNIT, Support

__all__ = [
    "EU",
    "IV",
    "POSITIVE",
    "RDU",
    "REAL",
    "UNIT",
    "ChoiceNoise",
    "DecisionModel",
    "Discount",
    "Discounting",
    "DualEU",
    "EquivalentNoise",
    "Fit",
    "Parameter",
    "ParameterRegression",
    "PrefbayesWarning",
    "Prior",
    "ProspectTheory",
    "QuasiHyperbolic",
    "Recovery",
    "Regression",
    "Support",
    "Sweep",
    "Utility",
    "Weighting",
    "compare",
    "load",
    "load_data",
    "price_list_intervals",
    "recover",
    "register",
    "sweep",
    "update_normal_mean",
]


def __getattr__(name: str) -> Any:
    """Import Bambi only when its `Prior` is asked for, since a decision model needs nothing else of it."""
    if name != "Prior":
        raise AttributeError(f"module 'prefbayes' has no attribute {name!r}")
    from bambi import Prior

    return Prior
