"""Exact simulation of marked point processes."""
