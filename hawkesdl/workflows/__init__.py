"""One file for each command: the Python functions that join the other packages."""
