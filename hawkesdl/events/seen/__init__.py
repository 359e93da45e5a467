"""Which events a model has seen, so that none of them is scored as held out."""
