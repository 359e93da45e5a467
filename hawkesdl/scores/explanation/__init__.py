"""What drives the events, by any model: the effects of covariates, the influence of events, and what each is worth."""
