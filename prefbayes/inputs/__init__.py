"""Formulas, covariate designs and checks on the user's table."""
