"""Bayesian estimation of decision models and regressions, from one formula."""

from prefbayes.datasets import load_data

__all__ = ["load_data"]
