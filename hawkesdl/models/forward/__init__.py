"""Running a model forward, one event at a time: the sampler, the future of the covariates, and the stream."""
