"""The version, which hatch reads too."""

__version__ = "0.3.0"
