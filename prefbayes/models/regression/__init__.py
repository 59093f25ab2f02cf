"""Regressions from a formula."""
