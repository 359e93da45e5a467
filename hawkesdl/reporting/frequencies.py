"""Fitted probabilities against empirical frequencies: the calibration plot and breakdowns by covariate."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hawkesdl.models.breakdown import Breakdown
from hawkesdl.reporting.style import COLOURS, GREY, MARKERS, Labels, key, padded, panel_grid, styled

BARS = "Bars: one binomial standard error."


@styled
def calibration_figure(table: pd.DataFrame, title: str) -> Figure:
    """Draw a `scores.calibration.calibration_table`."""
    occurrences = (table["events"] * table["empirical"]).groupby(table["class"], sort=False).sum()
    shown = table[table["class"].isin(occurrences.nlargest(len(COLOURS)).index)]
    groups = shown.groupby("class", sort=False)
    note = f"Each point is a tenth of the events. {BARS}"
    if len(groups) < len(occurrences):
        note += f" The {len(groups)} commonest of {len(occurrences)} classes."
    legend = [key(name, **_look(index)) for index, (name, _) in enumerate(groups)]
    labels = Labels(title, "Fitted probability", "Empirical frequency", legend, note)
    figure, (axes,) = panel_grid([""], 1, labels, aspect=0.9)
    limits = padded(0, max(shown["fitted"].max(), (shown["empirical"] + shown["standard_error"]).max()))
    axes.set(xlim=limits, ylim=limits)
    axes.plot(limits, limits, color=GREY, linewidth=0.6, linestyle="--")
    for index, (_, points) in enumerate(groups):
        _empirical(axes, points["fitted"].to_numpy(), points, index, "-")
    return figure


@styled
def breakdown_figure(table: pd.DataFrame, title: str, view: Breakdown) -> Figure:
    """Draw a `scores.calibration.breakdown_table`: a column for each class, and a row for each panel."""
    classes, curves = table["class"].unique(), table[view.curve].unique()
    places = [(panel, name) for panel in sorted(table[view.panel].unique()) for name in classes]
    legend = [key(f"{view.curve} {curve}", **_look(index)) for index, curve in enumerate(curves)]
    legend += [key("fitted", linewidth=1.5), key("empirical", linestyle=":", marker="o", markerfacecolor="white")]
    note = f"Points are bins of events; fitted is the model's mean over the same events. {BARS}"
    labels = Labels(title, view.along.capitalize(), "Probability", legend, note)
    titles = [f"{name}\n{view.panel_titles[panel]}" for panel, name in places]
    figure, panels = panel_grid(titles, len(classes), labels, aspect=1)
    highest = min(1, max(table["fitted"].max(), (table["empirical"] + table["standard_error"]).max()))
    across = padded(table[view.along].min(), table[view.along].max())
    for axes, (panel, name) in zip(panels, places, strict=True):
        axes.set(xlim=across, ylim=padded(0, highest))
        for index, curve in enumerate(curves):
            points = table[(table[view.panel] == panel) & (table["class"] == name) & (table[view.curve] == curve)]
            x = points[view.along].to_numpy()
            axes.plot(x, points["fitted"].to_numpy(), color=COLOURS[index], linewidth=1.5)
            _empirical(axes, x, points, index, ":")
    return figure


def _empirical(axes: Axes, x: np.ndarray, points: pd.DataFrame, index: int, linestyle: str) -> None:
    share, error = points["empirical"].to_numpy(), points["standard_error"].to_numpy()
    axes.vlines(x, np.maximum(share - error, 0), np.minimum(share + error, 1), color=COLOURS[index], linewidth=0.5)
    axes.plot(x, share, linestyle=linestyle, linewidth=0.8, **_look(index))


def _look(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index], "marker": MARKERS[index], "markerfacecolor": "white"}


@styled
def ranks_figure(table: pd.DataFrame, title: str) -> Figure:
    """Draw the calibration table of `scores.outcomes`: a histogram for each outcome."""
    groups = table.groupby("outcome", sort=False)
    note = "The band holds 95% of the bars of a calibrated model."
    labels = Labels(title, "Rank of the value in its distribution", "Share of the events", [], note)
    figure, panels = panel_grid([str(name) for name, _ in groups], min(len(groups), 3), labels, aspect=0.7, alike=False)
    for axes, (_, bars) in zip(panels, groups, strict=True):
        width = 1 / len(bars)
        margin = 1.96 * np.sqrt(width * (1 - width) / bars["events"].iloc[0])
        axes.set(xlim=(0, 1), ylim=(0, 1.1 * max(bars["share"].max(), width + margin)))
        axes.bar(bars["rank"], bars["share"], 0.9 * width, color=COLOURS[0])
        axes.axhspan(max(0, width - margin), width + margin, color=GREY, alpha=0.3, linewidth=0)
    return figure
