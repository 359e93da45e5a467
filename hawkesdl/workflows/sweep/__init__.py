"""`sweep`: a grid of fits, on this machine or on a cluster."""
