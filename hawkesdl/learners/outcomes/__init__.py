"""Heads of outcomes, which are fitted after any learner."""
