"""Simulated experiments that ship with prefbayes."""
