"""Run directories: writing them safely, opening and listing them."""
