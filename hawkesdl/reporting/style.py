"""The look that all figures share, and their files. Figures are plain objects: pyplot is never involved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from textwrap import wrap
from typing import Any, ParamSpec, TypeVar

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from hawkesdl.interrupts import uninterrupted

# Okabe and Ito's colours, which colour-blind readers can tell apart, with a darker yellow that shows on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8420")
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*")
GREY = "#555555"

FONT_SIZE = 8
CHARACTER_WIDTH = 0.066  # inches, a little over the mean at FONT_SIZE
LINE_HEIGHT = 0.18

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # users' labels are text, even with dollar signs
    "text.usetex": False,
    "font.size": FONT_SIZE,
    "axes.titlesize": FONT_SIZE,
    "axes.titley": 1.0,  # otherwise every title is placed by measuring its axes' ticks
    "axes.titlepad": 3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "savefig.dpi": 200,
    "savefig.bbox": "standard",
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def styled(draw: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Apply STYLE for the length of one call. Ctrl-C waits for its end, as FreeType's callbacks would abort on it."""

    @wraps(draw)
    def in_style(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with uninterrupted(), matplotlib.rc_context(STYLE):
            return draw(*arguments, **keywords)

    return in_style


@styled
def save(figure: Figure, folder: Path, name: str) -> None:
    """Write `name`.png and `name`.pdf. The same figure always gives the same bytes."""
    figure.savefig(folder / f"{name}.png", pil_kwargs={"compress_level": 3})
    figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})


def key(label: str, color: str = GREY, **line: Any) -> Line2D:
    """An entry of a legend."""
    return Line2D([], [], color=color, label=label, **line)


def fitting(text: str, inches: float) -> list[str]:
    """The lines of `text` at that width."""
    width = max(int(inches / CHARACTER_WIDTH), 8)
    return [line for given in text.splitlines() for line in wrap(given, width)]


@dataclass(frozen=True)
class Labels:
    """The text around a grid of panels."""

    title: str
    x: str
    y: str
    legend: Sequence[Line2D] = ()
    note: str = ""


def panel_grid(
    titles: Sequence[str], columns: int, labels: Labels, left: float = 0.62, aspect: float = 0.75
) -> tuple[Figure, list[Axes]]:
    """A figure with a panel for each title, `left` inches from its edge.

    Margins are worked out from the lengths of the labels: a layout engine would take longer than the drawing.
    """
    rows = -(-len(titles) // columns)
    width = 7.2 if columns > 1 or left > 1 else 5.0
    gap, right = 0.16, 0.15
    panel_width = (width - left - right - gap * (columns - 1)) / columns
    title_lines = [fitting(title, panel_width + gap) for title in titles]
    above = 0.08 + 0.14 * max(map(len, title_lines))

    longest = max((len(str(entry.get_label())) for entry in labels.legend), default=0)
    across = max(1, int(width / (longest * CHARACTER_WIDTH + 0.55)))
    legend_rows = -(-len(labels.legend) // across)
    note = fitting(labels.note, width * FONT_SIZE / (FONT_SIZE - 1))
    top = 0.36 + LINE_HEIGHT * legend_rows + above
    bottom = 0.48 + 0.14 * len(note)
    panel_height = panel_width * aspect
    height = top + bottom + rows * panel_height + (rows - 1) * above

    figure = Figure(figsize=(width, height))
    panels = []
    for index, lines in enumerate(title_lines):
        row, column = divmod(index, columns)
        x, y = left + column * (panel_width + gap), bottom + (rows - 1 - row) * (panel_height + above)
        axes = figure.add_axes((x / width, y / height, panel_width / width, panel_height / height))
        axes.set_title("\n".join(lines))
        axes.tick_params(labelleft=column == 0, labelbottom=index + columns >= len(titles))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4 if columns > 2 else 6, steps=[1, 2, 2.5, 5, 10]))
            axis.set_label_coords(0, 0)  # the panels have no labels of their own to make room for
        panels.append(axes)

    figure.text(0.5, 1 - 0.1 / height, labels.title, ha="center", va="top", size=FONT_SIZE + 2)
    figure.text((left + width - right) / 2 / width, (bottom - 0.38) / height, labels.x, ha="center")
    figure.text(0.08 / width, (bottom + height - top) / 2 / height, labels.y, va="center", rotation=90)
    figure.text(0.5, 0.05 / height, "\n".join(note), ha="center", va="bottom", size=FONT_SIZE - 1, color=GREY)
    if labels.legend:
        anchor, entries = (0.5, 1 - 0.24 / height), list(labels.legend)
        ncols = -(-len(entries) // legend_rows)
        figure.legend(handles=entries, loc="upper center", bbox_to_anchor=anchor, ncols=ncols, columnspacing=1.2)
    return figure, panels


def padded(low: float, high: float) -> tuple[float, float]:
    """Axis limits that leave a margin, also around a constant."""
    margin = 0.05 * (high - low) if high - low > 1e-9 else 0.05
    return low - margin, high + margin
