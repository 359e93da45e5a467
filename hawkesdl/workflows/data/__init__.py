"""Which events a command reads, and where they came from."""
