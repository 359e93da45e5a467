"""The figures of events themselves, from the tables of `scores.description`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hawkesdl.reporting.style import COLOURS, GREY, Labels, key, panel_grid, plain_log_ticks, styled, wrapped
from hawkesdl.reporting.sweep_labels import value_label


@styled
def activity_figure(table: pd.DataFrame) -> Figure:
    colours = dict(zip(table["curve"].unique(), COLOURS, strict=False))
    legend = [key(curve, colour) for curve, colour in colours.items()]
    labels = Labels("Activity", "Seconds since the start of the window", "Events per second", legend)
    figure, (axes,) = panel_grid([""], 1, labels, aspect=0.5)
    for curve, points in table.groupby("curve", sort=False):
        axes.plot(points["time"].to_numpy(), points["rate"].to_numpy(), color=colours[curve])
    axes.set_ylim(0, 1.1 * table["rate"].max())
    return figure


@styled
def waits_figure(table: pd.DataFrame) -> Figure:
    legend = [key("observed", COLOURS[0]), key("Poisson process of the same rate", linestyle="--")]
    labels = Labels("Waits between events", "Seconds", "Share of waits this short or shorter", legend)
    figure, (axes,) = panel_grid([""], 1, labels, aspect=0.5)
    axes.semilogx(table["wait"].to_numpy(), table["observed"].to_numpy(), color=COLOURS[0])
    axes.plot(table["wait"].to_numpy(), table["poisson"].to_numpy(), color=GREY, linestyle="--")
    plain_log_ticks(axes.xaxis)
    return figure


@styled
def histograms_figure(table: pd.DataFrame) -> Figure:
    groups = table.groupby("covariate", sort=False)
    labels = Labels("Covariates at the events", "", "Share of events")
    figure, panels = unshared_panels([name for name, _ in groups], labels, 0.22)
    for axes, (_, bins) in zip(panels, groups, strict=True):
        x = bins["value"].to_numpy()
        step = np.ptp(x) / (len(x) - 1) if len(x) > 1 else 1
        axes.bar(x, bins["share"].to_numpy(), step * (0.6 if label_levels(axes, bins) else 0.9), color=COLOURS[0])
    return figure


def unshared_panels(names: Sequence[str], labels: Labels, aspect: float) -> tuple[Figure, list[Axes]]:
    """A panel for each of the quantities in `names`, along its x axis. `aspect` is a row's, at full width."""
    columns = 2 if len(names) == 4 else min(len(names), 3)
    figure, panels = panel_grid([""] * len(names), columns, labels, aspect * columns, alike=False)
    for axes, name in zip(panels, names, strict=True):
        axes.set_xlabel(wrapped(name, figure.get_figwidth() / columns - 0.4))
    return figure, panels


def label_levels(axes: Axes, points: pd.DataFrame) -> bool:
    """If the points are of a discrete covariate, name its levels on the axis, and say so."""
    levels = points.drop_duplicates("value")
    if (levels["level"] == "").all():
        return False
    labels = [value_label(level) for level in levels["level"]]
    slanted = len(labels) * max(map(len, labels)) > 26
    axes.set_xticks(levels["value"], labels, rotation=30 if slanted else 0, ha="right" if slanted else "center")
    axes.set_xlim(-0.6, len(labels) - 0.4)
    return True
