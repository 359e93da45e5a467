"""The figure of a fit's training."""

import pandas as pd
from matplotlib.figure import Figure

from hawkesdl.reporting.description import unshared_panels
from hawkesdl.reporting.style import COLOURS, Labels, key, styled

MOST_HEADS = 9
_LOSSES = {"training_loss": ("training", COLOURS[0]), "validation_loss": ("validation", COLOURS[1])}


@styled
def training_figure(curves: pd.DataFrame) -> Figure:
    heads = list(curves.groupby("head", sort=False))[:MOST_HEADS]
    losses = {column: look for column, look in _LOSSES.items() if curves[column].notna().any()}
    labels = Labels("Training", "", "Loss per event", [key(*look) for look in losses.values()])
    figure, panels = unshared_panels([f"Step ({name})" for name, _ in heads], labels, 0.23)
    for axes, (_, points) in zip(panels, heads, strict=True):
        for column, (_, colour) in losses.items():
            marker = "o" if len(points) < 20 else ""
            axes.plot(points["step"].to_numpy(), points[column].to_numpy(), color=colour, marker=marker, markersize=2)
        axes.locator_params(axis="x", integer=True)
    return figure
