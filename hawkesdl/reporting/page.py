"""A page of sections, as one HTML file that needs no other and no network. All text is escaped."""

import base64
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined


@dataclass(frozen=True)
class Headline:
    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Table:
    """numeric: for each column, whether it aligns to the right. A table without a `header` lists facts."""

    rows: list[list[str]]
    header: list[str] = field(default_factory=list)
    numeric: list[bool] = field(default_factory=list)
    caption: str = ""


@dataclass(frozen=True, eq=False)
class Picture:
    """A matplotlib figure, the name of its files, and the table that it draws."""

    name: str
    figure: Any
    caption: str = ""
    table: pd.DataFrame | None = None


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Folded:
    """Shown on a click."""

    summary: str
    block: Table | Code


Block = str | Table | Picture | Code | Folded


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]


@dataclass(frozen=True)
class Page:
    """warnings: what a reader must know before any number."""

    title: str
    summary: str
    headlines: list[Headline]
    sections: list[Section]
    warnings: list[str] = field(default_factory=list)

    @property
    def pictures(self) -> list[Picture]:
        return [block for section in self.sections for block in section.blocks if isinstance(block, Picture)]


def render(page: Page, byline: str, folder: Path) -> str:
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
