"""A page as one HTML file that needs no other and no network. All text is escaped."""

import base64
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from hawkesdl.reporting.blocks import Page


def as_html(page: Page, byline: str, folder: Path) -> str:
    """`folder` holds the PNG file of each picture."""
    environment = Environment(
        loader=PackageLoader("hawkesdl.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["png"] = lambda name: base64.b64encode((folder / f"{name}.png").read_bytes()).decode()
    return environment.get_template("report.html").render(page=page, byline=byline)
