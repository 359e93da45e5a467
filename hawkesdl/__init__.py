"""Deep learning of point processes."""
