"""Which models `compare` ranks, and how each fold is fitted and scored."""
