"""One reader a vendor. Readers only parse: they turn files into feeds."""
