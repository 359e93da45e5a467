"""How events act on one another: matrices of branching ratios or of influence, and how they spread over lags."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hawkesdl.reporting.style import COLOURS, GREY, Labels, padded, panel_grid, plain_log_ticks, styled, titled
from hawkesdl.wording import time_unit

MOST_KERNELS = 16
_MOST_WRITTEN, _MOST_NAMED = 10, 50  # classes whose cells hold their numbers, and whose names fit along an axis
_LONGEST_NAME = 24
_Z = 1.96


@styled
def branching_figure(table: pd.DataFrame, names: Sequence[str]) -> Figure:
    """Draw a `SelfExciting.branching_table` over the classes `names`."""
    return _matrix_figure("Branching ratios", table.assign(margin=_Z * table["standard_error"]), names)


@styled
def influence_figure(table: pd.DataFrame) -> Figure:
    """Draw the first of the `influence_tables`."""
    margins = table["upper"] - table["estimate"]
    return _matrix_figure("Influence", table.assign(margin=margins), table["source"].unique().tolist())


def _matrix_figure(title: str, table: pd.DataFrame, names: Sequence[str]) -> Figure:
    size, written = len(names), len(names) <= _MOST_WRITTEN
    rows, columns = (pd.Index(names).get_indexer(pd.Index(table[side])) for side in ("target", "source"))
    estimates, margins = table["estimate"].to_numpy(), table["margin"].to_numpy()
    clear, matrix = ~(np.abs(estimates) < margins), np.zeros((size, size))
    matrix[rows, columns] = estimates * clear
    note = ("With 95% intervals. " if written else "") + "A cell has no colour if its 95% interval includes 0."
    side, largest = float(np.clip(0.6 * size, 2, 5.5)), np.abs(matrix).max() or np.abs(estimates).max()
    figure = titled(title, note, max(side + 2, 4.5), side + 1.2)
    axes = figure.add_subplot(xlabel="Source", ylabel="Target")
    colours, lowest = ("RdBu", -largest) if (estimates < 0).any() else ("Blues", 0)
    image = axes.imshow(matrix, cmap=colours, vmin=lowest, vmax=largest, interpolation="none")
    figure.colorbar(image, aspect=25)
    if size > _MOST_NAMED:  # a cell alone would be too small to see
        axes.scatter(columns[clear], rows[clear], 5, image.to_rgba(estimates[clear]), marker="s", linewidths=0)
    if written:
        for row, column, estimate, margin in zip(rows, columns, estimates, margins, strict=True):
            text = f"{estimate:.3f}" + (f"\n±{margin:.3f}" if np.isfinite(margin) else "")
            colour = "white" if abs(matrix[row, column]) > 0.6 * largest else "black"
            axes.text(column, row, text, ha="center", va="center", size=7, color=colour)
    places = range(0, size, -(-size // _MOST_NAMED))
    labels = [names[place][:_LONGEST_NAME] for place in places]
    axes.set_xticks(places, labels, rotation=0 if written and max(map(len, labels)) < 8 else 90)
    axes.set_yticks(places, labels)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(True)
    return figure


@styled
def kernels_figure(table: pd.DataFrame) -> Figure:
    """Draw a `SelfExciting.kernel_table`. Per decade of lag, every time scale shows by its share of the events."""
    note = "The area under a curve is its branching ratio. Bands: pointwise 95% intervals."
    per_decade = table[["estimate", "standard_error"]].mul(np.log(10) * table["lag"], axis=0)
    values, margins = per_decade["estimate"], _Z * per_decade["standard_error"]
    curves = table.assign(estimate=values, lower=values - margins, upper=values + margins)
    labels = Labels("Kernels", "Lag (s)", "Events triggered per decade of lag", note=note)
    return _pairs_figure(curves, labels, (0, 1.4 * values.max()))


@styled
def lags_figure(table: pd.DataFrame) -> Figure:
    """Draw the second of the `influence_tables`."""
    unit, seconds = time_unit(table["lag"].median())
    table = table.assign(lag=table["lag"] / seconds)
    labels = Labels(
        "Influence by lag", f"Lag ({unit})", "Events added up to the lag", note="Bands: pointwise 95% intervals."
    )
    return _pairs_figure(table, labels, padded(min(0, table["lower"].min()), max(0, table["upper"].max())))


def _pairs_figure(table: pd.DataFrame, labels: Labels, limits: tuple[float, float]) -> Figure:
    pairs = list(table.groupby(["target", "source"], sort=False))
    titles = [f"{str(source)[:_LONGEST_NAME]} to {str(target)[:_LONGEST_NAME]}" for (target, source), _ in pairs]
    figure, panels = panel_grid(titles, int(np.ceil(np.sqrt(len(pairs)))), labels, 0.6)
    for axes, (_, points) in zip(panels, pairs, strict=True):
        lags, values, lower, upper = (points[name].to_numpy() for name in ("lag", "estimate", "lower", "upper"))
        if limits[0] < 0:
            axes.axhline(0, color=GREY, linewidth=0.6)
        axes.plot(lags, values, color=COLOURS[0])
        axes.fill_between(lags, lower, upper, color=COLOURS[0], alpha=0.25, linewidth=0)
        axes.set(xscale="log", xlim=(table["lag"].min(), table["lag"].max()), ylim=limits)
        plain_log_ticks(axes.xaxis)
        if table["lag"].max() > 100 * table["lag"].min():
            axes.locator_params(axis="x", subs=(1,), numticks=4 if len(pairs) > 4 else 8)
    return figure
