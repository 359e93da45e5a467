"""The language of the formulas that users write in a config."""
