"""The grid of fits of a `sweep`: its cells, their cost and order, and their rows."""
