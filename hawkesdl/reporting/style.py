"""The look that all figures share, and their files. Figures are plain objects: pyplot is never involved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from textwrap import fill
from typing import Any, ParamSpec, TypeVar

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from hawkesdl.interrupts import uninterrupted

# Okabe and Ito's colours, which colour-blind readers can tell apart, with a darker yellow that shows on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8420")
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*")
GREY = "#555555"

FONT_SIZE = 8
CHARACTER_WIDTH = 0.066  # inches, a little over the mean at FONT_SIZE
WIDE, NARROW = 7.2, 5.0  # inches
_FEW_DECADES = 300  # a logarithmic axis with a smaller range also has ticks at 2 and 5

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
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,  # so that `save` can turn the engine off
    "figure.constrained_layout.h_pad": 0.06,
    "figure.constrained_layout.w_pad": 0.08,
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
    engine = figure.get_layout_engine()
    if engine is not None:  # once for both files, and without the trial drawing that `savefig` would add
        engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(folder / f"{name}.png", pil_kwargs={"compress_level": 3})
    figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
    figure.set_layout_engine(engine)


def key(label: str, color: str = GREY, **line: Any) -> Line2D:
    """An entry of a legend."""
    return Line2D([], [], color=color, label=label, **line)


def wrapped(text: str, inches: float) -> str:
    """By a count of characters. Matplotlib wraps only at the figure's edge, and measures every word to do so."""
    return "\n".join(fill(line, max(int(inches / CHARACTER_WIDTH), 8)) for line in text.splitlines())


@dataclass(frozen=True)
class Labels:
    """The text around a grid of panels."""

    title: str
    x: str
    y: str
    legend: Sequence[Line2D] = ()
    note: str = ""


def panel_grid(
    titles: Sequence[str], columns: int, labels: Labels, aspect: float = 0.75, *, wide: bool = False, alike: bool = True
) -> tuple[Figure, list[Axes]]:
    """A figure with a panel for each title. If they are `alike` in scale, only the outer ones label their ticks."""
    rows, width = -(-len(titles) // columns), WIDE if wide or columns > 1 else NARROW
    longest = max((len(str(entry.get_label())) for entry in labels.legend), default=0)
    legend_rows = -(-len(labels.legend) // max(1, int(width / (longest * CHARACTER_WIDTH + 0.55))))
    panel_width = (width - 0.8) / columns
    figure = titled(labels.title, labels.note, width, 1.05 + 0.18 * legend_rows + rows * (aspect * panel_width + 0.18))
    body = figure.add_subfigure(figure.add_gridspec()[0])  # its margins hold the legend and the axes' labels
    panels = [body.add_subplot(rows, columns, index + 1) for index in range(len(titles))]
    for index, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        axes.set_title(wrapped(title, panel_width))
        axes.spines[:].set_in_layout(False)  # measuring one would place every tick again
        if alike:
            axes.tick_params(labelleft=index % columns == 0, labelbottom=index + columns >= len(titles))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4 if columns > 2 else 6, steps=[1, 2, 2.5, 5, 10]))
            if alike and len(panels) > 1:
                axis.set_label_coords(0, 0)  # as would finding the place of a label that it does not have
    if len(panels) == 1:
        panels[0].set(xlabel=labels.x, ylabel=labels.y)
    else:
        for text, write in ((labels.x, body.supxlabel), (labels.y, body.supylabel)):
            write(text, size="medium")
    if labels.legend:
        ncols = -(-len(labels.legend) // legend_rows)
        body.legend(handles=labels.legend, loc="outside upper center", ncols=ncols, columnspacing=1.2, borderaxespad=0)
    return figure, panels


def titled(title: str, note: str, width: float, height: float) -> Figure:
    """An empty figure, in inches, that matplotlib lays out between its title and its note."""
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(title, size=FONT_SIZE + 2)
    if note:
        figure.supxlabel(wrapped(note, width * FONT_SIZE / (FONT_SIZE - 1)), size=FONT_SIZE - 1, color=GREY)
    return figure


def plain_log_ticks(axis: Axis) -> None:
    """Matplotlib labels a logarithmic axis in TeX, which STYLE would print as typed. Call this once it has its data."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < _FEW_DECADES * low else (1,), numticks=8))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def padded(low: float, high: float) -> tuple[float, float]:
    """Axis limits that leave a margin, also around a constant."""
    margin = 0.05 * (high - low) if high - low > 1e-9 else 0.05
    return low - margin, high + margin
