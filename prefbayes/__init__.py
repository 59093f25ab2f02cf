"""Bayesian estimation of decision models and regressions, from one formula."""

from prefbayes.datasets import load_data
from prefbayes.models.iv import IV
from prefbayes.models.regression import Regression
from prefbayes.sampling.classic import update_normal_mean

__all__ = ["IV", "Regression", "load_data", "update_normal_mean"]
