"""Samplers: NUTS through nutpie, Gibbs and Metropolis."""
