"""The ways to fit a model. `registry.py` lists them."""
