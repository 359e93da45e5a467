"""What holds between events: states, covariates, and the nodes of integrals over time."""
