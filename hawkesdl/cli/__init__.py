"""The command line: parse, call, print."""

from hawkesdl.cli.app import main

__all__ = ["main"]
