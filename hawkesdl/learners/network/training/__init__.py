"""The one trainer: its plans, its two optimisers, and the weighing of their networks."""
