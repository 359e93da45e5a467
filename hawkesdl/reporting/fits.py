"""The figures that explain a fit: its training, which covariates matter, and how."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hawkesdl.reporting.curves import draw_band
from hawkesdl.reporting.description import label_levels, unshared_panels
from hawkesdl.reporting.style import COLOURS, GREY, Labels, key, padded, panel_grid, styled

MOST_HEADS, MOST_GROUPS = 9, 15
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


@styled
def importance_figure(table: pd.DataFrame) -> Figure:
    """Draw a `scores.importance.importance_table`."""
    groups = table.drop_duplicates("lead")
    note = "Bars: two standard errors."
    if len(groups) > MOST_GROUPS:
        note += f" The first {MOST_GROUPS} of {len(groups)} groups."
    names = [
        _group_label(lead, len(members) - 1) for lead, members in zip(groups["lead"], groups["covariates"], strict=True)
    ]
    names, targets = names[:MOST_GROUPS], table.groupby("target", sort=False)
    labels = Labels("Permutation importance", "Rise in held-out log loss (nats per event)", "", note=note)
    aspect = (0.03 + 0.03 * len(names)) * len(targets)
    figure, panels = panel_grid([name for name, _ in targets], len(targets), labels, aspect, wide=True)
    reach = 2 * table["rise_standard_error"]
    limits = padded(min(0, (table["rise"] - reach).min()), max(1e-4, (table["rise"] + reach).max()))
    for axes, (_, bars) in zip(panels, targets, strict=True):
        bars, places = bars.head(MOST_GROUPS), np.arange(len(names))
        errors = {"xerr": 2 * bars["rise_standard_error"].to_numpy(), "error_kw": {"linewidth": 0.7}}
        axes.barh(places, bars["rise"].to_numpy(), 0.6, color=COLOURS[5], **errors)
        axes.axvline(0, color=GREY, linewidth=0.6)
        axes.set(xlim=limits, ylim=(len(names) - 0.4, -0.6))
        axes.set_yticks(places, names)
    return figure


@styled
def responses_figure(table: pd.DataFrame) -> Figure:
    """Draw a `scores.responses.response_table`."""
    colours = dict(zip(table["curve"].unique(), COLOURS, strict=False))
    groups = table.groupby("covariate", sort=False)
    titles = [_group_label(name, points["followers"].iloc[0]) for name, points in groups]
    legend = [key(*pair) for pair in colours.items()]
    figure, panels = unshared_panels(
        titles, Labels("Probabilities along each covariate", "", "Probability", legend), 0.28
    )
    highest = table["upper" if "upper" in table else "fitted"].max()
    for axes, (_, panel) in zip(panels, groups, strict=True):
        discrete = label_levels(axes, panel)
        axes.set_ylim(0, 1.05 * highest)
        for index, (curve, points) in enumerate(panel.groupby("curve", sort=False)):
            shift = 0.05 * (index - (len(colours) - 1) / 2) if discrete else 0  # so that the bars do not overlap
            x = points["value"].to_numpy() + shift
            look = {"marker": "o", "linewidth": 0.5} if discrete else {}
            axes.plot(x, points["fitted"].to_numpy(), color=colours[curve], **look)  # type: ignore[arg-type]
            draw_band(axes, x, points, colours[curve], discrete)
    return figure


def _group_label(lead: str, others: int) -> str:
    name = lead if len(lead) <= 40 else f"{lead[:37]}..."
    return f"{name} + {others} related" if others else name
