"""One file for each command: the Python functions that join the other packages. The packages here serve them."""
