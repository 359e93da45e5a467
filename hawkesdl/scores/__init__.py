"""Scores of a model on events, and against a known truth."""
