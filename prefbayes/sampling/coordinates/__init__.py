"""Exact changes of coordinates that make a posterior easy to sample, and how to learn them."""
