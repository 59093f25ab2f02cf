"""Utility, weighting, discounting and noise: pure PyTensor functions with their parameters."""
