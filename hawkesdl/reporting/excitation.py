"""How events excite one another: the matrix of branching ratios, and the kernels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hawkesdl.reporting.style import COLOURS, Labels, panel_grid, plain_log_ticks, styled, titled

MOST_KERNELS = 16
_MOST_WRITTEN, _MOST_NAMED = 10, 50  # classes whose cells hold their numbers, and whose names fit along an axis
_LONGEST_NAME = 24
_Z = 1.96


@styled
def branching_figure(table: pd.DataFrame, names: Sequence[str]) -> Figure:
    """Draw a `SelfExciting.branching_table` over the classes `names`."""
    size, written = len(names), len(names) <= _MOST_WRITTEN
    rows, columns = (pd.Index(names).get_indexer(pd.Index(table[side])) for side in ("target", "source"))
    estimates, reaches = table["estimate"].to_numpy(), _Z * table["standard_error"].to_numpy()
    clear, matrix = ~(estimates < reaches), np.zeros((size, size))
    matrix[rows, columns] = estimates * clear
    note = ("With 95% intervals. " if written else "") + "A cell has no colour if its 95% interval includes 0."
    side = float(np.clip(0.6 * size, 2, 5.5))
    figure = titled("Branching ratios", note, max(side + 2, 4.5), side + 1.2)
    axes = figure.add_subplot(xlabel="Source", ylabel="Target")
    image = axes.imshow(matrix, cmap="Blues", vmin=0, vmax=estimates.max(), interpolation="none")
    figure.colorbar(image, aspect=25)
    if size > _MOST_NAMED:  # a cell alone would be too small to see
        axes.scatter(columns[clear], rows[clear], 5, image.to_rgba(estimates[clear]), marker="s", linewidths=0)
    if written:
        for row, column, estimate, reach in zip(rows, columns, estimates, reaches, strict=True):
            text = f"{estimate:.3f}" + (f"\n±{reach:.3f}" if np.isfinite(reach) else "")
            colour = "white" if matrix[row, column] > 0.6 * estimates.max() else "black"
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
    kernels = list(table.groupby(["target", "source"], sort=False))
    note = "The area under a curve is its branching ratio. Bands: pointwise 95% intervals."
    labels = Labels("Kernels", "Lag (s)", "Events triggered per decade of lag", note=note)
    titles = [f"{str(source)[:_LONGEST_NAME]} to {str(target)[:_LONGEST_NAME]}" for (target, source), _ in kernels]
    figure, panels = panel_grid(titles, int(np.ceil(np.sqrt(len(kernels)))), labels, 0.6)
    highest = np.log(10) * (table["lag"] * table["estimate"]).max()
    for axes, (_, points) in zip(panels, kernels, strict=True):
        lags = points["lag"].to_numpy()
        values, errors = (np.log(10) * lags * points[name].to_numpy() for name in ("estimate", "standard_error"))
        axes.plot(lags, values, color=COLOURS[0])
        axes.fill_between(lags, values - _Z * errors, values + _Z * errors, color=COLOURS[0], alpha=0.25, linewidth=0)
        axes.set(xscale="log", xlim=(lags[0], lags[-1]), ylim=(0, 1.4 * highest))
        plain_log_ticks(axes.xaxis)
        axes.locator_params(axis="x", subs=(1,), numticks=4 if len(kernels) > 4 else 8)
    return figure
