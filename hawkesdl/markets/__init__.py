"""Vendor files to market orders."""
