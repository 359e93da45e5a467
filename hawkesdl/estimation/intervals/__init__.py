"""Pointwise intervals for fitted probabilities."""
