"""The mixture of `network` and `recurrent`: the default for a fit that reads both covariates and the past."""
