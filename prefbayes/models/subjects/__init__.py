"""Regressions on subjects' parameters."""
