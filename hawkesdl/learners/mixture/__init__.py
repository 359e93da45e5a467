"""The mixture of `network` and `recurrent`: the default for ratios that depend on covariates and on the past."""
