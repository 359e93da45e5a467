"""The config tree, and how files, packaged names and overrides become one."""
