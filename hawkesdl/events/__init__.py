"""The event table, its reader, history covariates, and the protocols that models answer."""
