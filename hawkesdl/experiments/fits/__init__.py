"""The fit pipeline, and what a fit remembers of its events."""
