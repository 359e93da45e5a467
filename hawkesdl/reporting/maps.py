"""A forecast's map."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from hawkesdl.events.covariate_choice import words_of
from hawkesdl.events.settings import OUTCOME_PREFIX
from hawkesdl.reporting.style import COLOURS, Labels, key, panel_grid, plain_log_ticks, styled
from hawkesdl.wording import cell


@styled
def map_figure(table: pd.DataFrame, title: str) -> Figure:
    """Draw the rows of a forecast's `places` for one origin and horizon. The first two columns are the place."""
    cells, beyond, names = table.iloc[:-1], table.iloc[-1], list(table.columns[:2])
    across, up = names[::-1] if words_of(names[0]) & {"lat", "latitude"} else names
    # Cells come in order, so a longitude below the first lies past the date line.
    cells = cells.assign(**{name: cells[name] + 360 * (cells[name] < cells[name].iloc[0]) for name in names})
    grid = cells.pivot(index=up, columns=across, values="expected")
    seen = cells[cells["observed"] > 0] if "observed" in cells else cells[:0]
    look: dict[str, Any] = {"marker": "o", "linestyle": "", "markerfacecolor": "none", "color": COLOURS[1]}
    note = f"No path has an event in a blank cell. {cell(float(beyond['expected']))} events are expected off the map."
    legend = [key("a cell in which events came", **look)] if len(seen) else []
    labels = Labels(title, across.removeprefix(OUTCOME_PREFIX), up.removeprefix(OUTCOME_PREFIX), legend, note)
    shape = float(np.clip(len(grid) / len(grid.columns), 0.2, 2))
    figure, (axes,) = panel_grid([""], 1, labels, aspect=0.85 * shape)
    expected = grid.where(grid > 0).stack().dropna()
    scale = LogNorm(expected.min(), max(expected.max(), 10 * expected.min())) if len(expected) else LogNorm(0.001, 1)
    mesh = axes.pcolormesh(grid.columns, grid.index, grid.where(grid > 0), norm=scale, cmap="YlGnBu", rasterized=True)
    axes.plot(seen[across], seen[up], **look)
    axes.set_box_aspect(shape)
    if cells[across].max() > table[across].max():
        west = -180 if table[across].min() < 0 else 0
        axes.xaxis.set_major_formatter(lambda value, _: f"{(value - west) % 360 + west:g}")
    plain_log_ticks(figure.colorbar(mesh, ax=axes, label="Expected events in a cell").ax.yaxis)
    return figure
