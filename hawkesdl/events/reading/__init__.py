"""From files and objects, as people save them, to clean columns and times."""
