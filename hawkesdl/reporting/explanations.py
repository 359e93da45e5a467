"""The figures of covariates: what each is worth, and its effects."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hawkesdl.reporting.curves import draw_band
from hawkesdl.reporting.description import unshared_panels
from hawkesdl.reporting.style import COLOURS, GREY, Labels, key, panel_grid, styled

_MOST_BARS, _LONGEST_NAME, _LONGEST_LEVEL = 20, 40, 14


@styled
def importance_figure(table: pd.DataFrame) -> Figure:
    """Draw an `importance_table`. A group of related covariates has a bar, and so does the best of its members."""
    bars = []
    for lead, members in table.groupby("group", sort=False):
        if len(members) > 1:
            together = members[["group_estimate", "group_lower", "group_upper"]].iloc[0]
            bars.append((f"{str(lead)[:_LONGEST_NAME]} + {len(members) - 1} related", COLOURS[0], *together))
        best = members.iloc[0]
        name = best["covariate"][:_LONGEST_NAME] + (", beside those" if len(members) > 1 else "")
        bars.append((name, COLOURS[5], *best[["estimate", "lower", "upper"]]))
    note = "Lines: 95% intervals." + (f" The first {_MOST_BARS} of {len(bars)} bars." if len(bars) > _MOST_BARS else "")
    names, colours, estimates, lower, upper = zip(*bars[:_MOST_BARS], strict=True)
    labels = Labels("Importance", "Held-out nats per event", "", note=note)
    figure, (axes,) = panel_grid([""], 1, labels, 0.02 + 0.028 * len(names), wide=True)
    places = np.arange(len(names))
    axes.barh(places, estimates, 0.6, color=colours)
    axes.hlines(places, lower, upper, color="black", linewidth=0.8)
    axes.axvline(0, color=GREY, linewidth=0.6)
    axes.use_sticky_edges = False
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.set_yticks(places, names)
    return figure


@styled
def effects_figure(table: pd.DataFrame, of_rates: bool) -> Figure:
    """Draw an `effect_table`, with a panel for each covariate and a colour for each of the first targets."""
    targets = table["target"].unique()
    colours = dict(zip(targets, COLOURS, strict=False))
    note = "Against the value at which the effect is 0, with pointwise 95% intervals."
    if len(targets) > len(colours):
        note += f" The first {len(colours)} of {len(targets)} targets."
    legend = [key(*pair) for pair in colours.items()] if len(colours) > 1 or not of_rates else []
    labels = Labels("Effects", "", f"Change in the log {'rate' if of_rates else 'ratio'}", legend, note)
    covariates = table[table["target"].isin(colours)].groupby("covariate", sort=False)
    figure, panels = unshared_panels([str(name)[:_LONGEST_NAME] for name, _ in covariates], labels, 0.2)
    for axes, (_, panel) in zip(panels, covariates, strict=True):
        axes.axhline(0, color=GREY, linewidth=0.6)
        if axes is not panels[0]:
            axes.sharey(panels[0])  # or no effect at all would look as large as the largest
        numbers, levels = pd.to_numeric(panel["value"], errors="coerce"), pd.Index(panel["value"].unique())
        discrete = bool(numbers.isna().any()) or len(levels) < 3
        if discrete:
            _name_levels(axes, levels)
        for index, (target, points) in enumerate(panel.dropna(subset="estimate").groupby("target", sort=False)):
            shift = 0.08 * (index - (panel["target"].nunique() - 1) / 2)  # so that the bars do not overlap
            x = levels.get_indexer(points["value"]) + shift if discrete else numbers[points.index].to_numpy()
            axes.plot(x, points["estimate"].to_numpy(), "o" if discrete else "-", color=colours[target])
            draw_band(axes, x, points, colours[target], discrete)
    return figure


def _name_levels(axes: Axes, levels: pd.Index) -> None:
    names = [f"{level:g}" if isinstance(level, float) else level[:_LONGEST_LEVEL] for level in levels]
    crowded = len(names) * max(map(len, names)) > 30
    axes.set_xticks(range(len(names)), names, rotation=90 if crowded else 0, size=5 if len(names) > 15 else 7)
    axes.set_xlim(-0.5, len(names) - 0.5)
