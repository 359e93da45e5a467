"""Heads, networks and their trainer."""
