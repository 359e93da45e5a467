"""Figures 8 to 10: a metric over two keys of a grid, with one colour scale for every panel."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from hawkesdl.reporting.style import plain_log_ticks, styled, titled
from hawkesdl.reporting.sweep_labels import EXPECTED_RISK, METRICS, parts, replicate_note, value_label

_CELL_WIDTH, _CELL_HEIGHT = 0.46, 0.32  # inches


@styled
def heatmap_figure(summary: pd.DataFrame, metric: str, axes: Sequence[str], panels: Sequence[str]) -> Figure:
    """`axes` are the keys of the rows and the columns, or of the columns alone. Cells without a fit stay blank."""
    groups, values = list(parts(summary, panels)), summary[metric].replace(np.inf, np.nan)
    low, high = values.min(), values.max()
    logarithmic = low > 0 and high > 4 * low
    norm = LogNorm(low, high) if logarithmic else Normalize(low, high)
    # Enough digits to tell the cells apart, as log losses differ only far behind the point.
    spread = min(abs(low), high - low) or abs(high) or 1
    digits = int(np.clip(1 - np.floor(np.log10(spread)), 0, 5)) if np.isfinite(spread) else 0
    uneven = summary["replicates"].nunique() > 1

    across, count = min(len(groups), 2), [1, *(summary[key].nunique() for key in axes)][-2:]
    down = -(-len(groups) // across)
    width = max(across * (count[1] * _CELL_WIDTH + 0.7) + 1, 5.5)
    note = replicate_note(summary)
    if uneven:
        note += " n is the number in each cell."
    if metric == "expected_risk":
        note += f"\n{EXPECTED_RISK}"
    figure = titled(METRICS[metric], note, width, down * (max(count[0] * _CELL_HEIGHT, 1) + 0.7) + 0.8)
    drawn = []
    for index, (title, cells) in enumerate(groups):
        panel = figure.add_subplot(down, across, index + 1, title=title, facecolor="#f0f0f0")
        means, counts = (_matrix(cells, column, axes) for column in (metric, "replicates"))
        mesh = panel.pcolormesh(np.ma.masked_invalid(means.to_numpy(float)), norm=norm, cmap="viridis")
        for (row, column), mean in np.ndenumerate(means.to_numpy(float)):
            if not np.isnan(mean):
                text = f"{mean:.{digits}f}" + (f"\nn={counts.iat[row, column]}" if uneven else "")
                colour = "white" if np.isfinite(mean) and norm(mean) < 0.6 else "black"
                panel.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=6, c=colour, in_layout=False)
        _label(panel, means, axes)
        drawn.append(panel)
    bar = figure.colorbar(mesh, ax=drawn, aspect=25, pad=0.02)
    if logarithmic:
        plain_log_ticks(bar.ax.yaxis)
    return figure


def _matrix(cells: pd.DataFrame, column: str, axes: Sequence[str]) -> pd.DataFrame:
    if len(axes) == 1:
        return cells.set_index(axes[0])[[column]].sort_index().T.set_axis([""])
    return cells.pivot(index=axes[0], columns=axes[1], values=column)


def _label(panel: Axes, means: pd.DataFrame, axes: Sequence[str]) -> None:
    labels = [value_label(value) for value in means.columns]
    rotation, side = (30, "right") if max(map(len, labels)) > 8 else (0, "center")
    panel.set_xticks(np.arange(len(labels)) + 0.5, labels, rotation=rotation, ha=side)
    panel.set_yticks(np.arange(len(means)) + 0.5, [value_label(value) for value in means.index])
    panel.set(xlabel=axes[-1], ylabel=axes[0] if len(axes) > 1 else "")
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
