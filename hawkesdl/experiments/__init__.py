"""Configs, run directories and the pipelines that join the other packages."""
