"""How a result describes itself: a page of sections of blocks, which the terminal and a report both render."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from hawkesdl.wording import cell, flattened

if TYPE_CHECKING:  # commands that only list things need no pandas
    import pandas as pd

MOST_ROWS = 200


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
    """The name of a figure's files, and the table that it draws. The terminal never asks for the figure."""

    name: str
    draw: Callable[[], Any]
    caption: str = ""
    table: "pd.DataFrame | None" = None

    @cached_property
    def figure(self) -> Any:
        return self.draw()


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Folded:
    """Shown on a click, and not in the terminal."""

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


def facts(values: Mapping[str, object]) -> Table:
    """The names in `values` are the product's own, and read better with spaces. Lists of records are left out."""
    shown = ((name, value) for name, value in flattened(values) if value is not None and not _are_records(value))
    return Table([[name.replace("_", " "), cell(value)] for name, value in shown])


def grid(frame: "pd.DataFrame", caption: str = "") -> Table:
    """Columns of numbers align to the right, and so do those already written out, which start with a digit."""
    shown = frame.head(MOST_ROWS)
    rows = [list(map(cell, row)) for row in shown.astype(object).where(shown.notna(), None).itertuples(index=False)]
    numeric = [all(text.lstrip("-+")[:1] in "0123456789" for text in column) for column in zip(*rows, strict=True)]
    if len(frame) > MOST_ROWS:
        caption = f"The first {MOST_ROWS} of {len(frame):,} rows. {caption}"
    return Table(rows, list(map(str, frame)), [False, *numeric[1:]] if rows else [False] * frame.shape[1], caption)


def drawing(function: str, *arguments: Any) -> Callable[[], Any]:
    """A `Picture.draw` that calls `module.function` of this package, so that matplotlib loads only if it is needed."""
    return lambda: resolve_name(f"{__package__}.{function}")(*arguments)


def _are_records(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)
