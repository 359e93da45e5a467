"""Blocks as plain aligned text. Nothing in them is read as markup."""

from collections.abc import Iterable
from textwrap import fill

from hawkesdl.notices import printable
from hawkesdl.reporting.blocks import Block, Page, Table

_WIDTH = 80


def page_as_text(page: Page) -> str:
    """Its words and tables. The headlines only repeat them."""
    blocks = (block for section in page.sections for block in section.blocks)
    return as_text([f"{page.title}. {page.summary}", *page.warnings, *blocks])


def as_text(blocks: Iterable[Block]) -> str:
    shown = (block for block in blocks if isinstance(block, str | Table))
    return "\n\n".join(_paragraph(block) if isinstance(block, str) else _table(block) for block in shown)


def _paragraph(text: str) -> str:
    return fill(printable(text), _WIDTH, break_long_words=False, break_on_hyphens=False)


def _table(table: Table) -> str:
    """Rows are never wrapped or cut, so that paths can be copied."""
    rows = [[printable(name) for name in table.header], *table.rows] if table.header else table.rows
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligners = [str.rjust if right else str.ljust for right in table.numeric or [False] * len(widths)]
    lines = [
        "  ".join(align(text, width) for text, width, align in zip(row, widths, aligners, strict=True)).rstrip()
        for row in rows
    ]
    return "\n".join([*lines, _paragraph(table.caption)] if table.caption else lines)
