"""The event table, its reader, what was observed, and history covariates."""
