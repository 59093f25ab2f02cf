"""Bayesian estimation of decision models and regressions, from one formula."""
