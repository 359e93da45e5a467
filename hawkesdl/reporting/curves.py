"""The paper's Figures 1-5: fitted curves on the true ones."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hawkesdl.reporting.style import COLOURS, Labels, key, padded, panel_grid, styled

MAX_TICKS = 6


@styled
def curves_figure(table: pd.DataFrame, title: str, level: float | None = None) -> Figure:
    """Draw one of the tables of `scores.curves.curve_tables`. `level` is that of its intervals, if any."""
    first = table.iloc[0]
    colours = dict(zip(table["curve"].unique(), COLOURS, strict=False))
    discrete = not pd.api.types.is_numeric_dtype(table["value"])
    places, states = pd.factorize(table["value"])
    table = table.assign(x=places if discrete else table["value"])
    fitted: dict[str, Any] = {"marker": "o", "linewidth": 0.6} if discrete else {"linewidth": 0.8}
    true: dict[str, Any] = {"linestyle": (0, (1, 1.6)), "linewidth": 1.6} | (
        {"marker": "x", "markersize": 6} if discrete else {}
    )

    legend = [key(curve, colour) for curve, colour in colours.items()] + [key("fitted", **fitted), key("true", **true)]
    bands = f" Bands: pointwise {100 * level:g}% intervals." if level and "lower" in table else ""
    labels = Labels(title, first["covariate"], first["quantity"], legend, (first["note"] + bands).strip())
    groups = table.groupby("panel", sort=False)
    figure, panels = panel_grid([name for name, _ in groups], table["panel_column"].max() + 1, labels)
    heights = table.filter(["fitted", "true", "lower", "upper"])
    limits = {
        "xlim": padded(table["x"].min(), table["x"].max()),
        "ylim": padded(heights.min().min(), heights.max().max()),
    }
    for axes, (_, panel) in zip(panels, groups, strict=True):
        axes.set(**limits)
        if discrete:
            step = -(-len(states) // MAX_TICKS)
            axes.set_xticks(range(0, len(states), step), states[::step])
            axes.set_xlim(-0.5, len(states) - 0.5)
        for curve, points in panel.groupby("curve", sort=False):
            x = points["x"].to_numpy()
            axes.plot(x, points["fitted"].to_numpy(), color=colours[curve], **fitted)
            axes.plot(x, points["true"].to_numpy(), color=colours[curve], **true)
            draw_band(axes, x, points, colours[curve], discrete)
    return figure


def draw_band(axes: Axes, x: np.ndarray, points: pd.DataFrame, colour: str, discrete: bool) -> None:
    """The intervals of `points`, if they have any: a band, or a bar at each level of a discrete covariate."""
    if "lower" not in points:
        return
    lower, upper = points["lower"].to_numpy(), points["upper"].to_numpy()
    if discrete:
        axes.vlines(x, lower, upper, color=colour, alpha=0.4, linewidth=2.5)
    else:
        axes.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0)
