"""The event table, its reader, what was observed, splits in time, and history covariates."""
