"""Heads that are networks or linear functions, and their trainer."""
