"""Where events come from: simulations, vendor files, tables and runs."""
