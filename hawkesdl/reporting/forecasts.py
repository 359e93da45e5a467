"""The figures of forecasts, and of simulations from a fit."""

import pandas as pd
from matplotlib.figure import Figure

from hawkesdl.reporting.style import COLOURS, GREY, MARKERS, Labels, key, panel_grid, plain_log_ticks, styled
from hawkesdl.scores.realism import AUTOCORRELATION, DISPERSION, MEAN, WAITS
from hawkesdl.wording import time_unit

_WIDE_RANGE = 30  # of rates, above which their axis is logarithmic
_MOST_HORIZONS = 4
_FEW_POINTS = 12  # of a curve, which then get markers
_VIEWS = {"pit": ("Rank among paths", "Share of counts"), "chance": ("Chance of an event", "Observed frequency")}
_TRAITS = {
    MEAN: ("Mean count", "Length of a bin (s)"),
    DISPERSION: ("Variance / mean of the counts", "Length of a bin (s)"),
    WAITS: ("Wait between events (s)", "Share of waits that are shorter"),
    AUTOCORRELATION: ("Autocorrelation of the counts", "Lag (s)"),
}


@styled
def fan_figure(table: pd.DataFrame) -> Figure:
    unit, seconds = time_unit(table["ahead"].max())
    legend = [key("observed", "black"), key("expected", COLOURS[0])]
    legend += [key(label, COLOURS[0], linewidth=6, alpha=alpha) for label, alpha in (("50%", 0.4), ("90%", 0.2))]
    note = "Counts are negative before the origin. Bands: the central paths."
    labels = Labels("Events since the origin", f"Time after the origin ({unit})", "Count", legend, note)
    types = table["type"].unique()
    figure, panels = panel_grid(_titles(types), 3 if len(types) > 4 else min(len(types), 2), labels, 0.6, alike=False)
    for axes, (_, rows) in zip(panels, table.groupby("type", sort=False), strict=True):
        ahead = rows["ahead"].to_numpy() / seconds
        for low, high in (("q05", "q95"), ("q25", "q75")):
            axes.fill_between(ahead, rows[low], rows[high], color=COLOURS[0], alpha=0.2, linewidth=0)
        axes.plot(ahead, rows["expected"].to_numpy(), color=COLOURS[0])
        seen = rows["observed"].notna().to_numpy()
        axes.plot(ahead[seen], rows["observed"].to_numpy()[seen], color="black", drawstyle="steps-post")
        axes.axvline(0, color=GREY, linewidth=0.6, linestyle=":")
    return figure


@styled
def rates_figure(table: pd.DataFrame) -> Figure:
    unit, seconds = time_unit(table["time"].max() - table["time"].min())
    per = "second" if seconds == 1 else unit.removesuffix("s")
    labels = Labels("Fitted rates over the latest events", f"Time from the origin ({unit})", f"Events per {per}")
    figure, panels = panel_grid(_titles(table["type"].unique()), 1, labels, 0.22, wide=True)
    for axes, (_, rows) in zip(panels, table.groupby("type", sort=False), strict=True):
        times, rates = (rows["time"] - rows["time"].max()).to_numpy() / seconds, rows["rate"].to_numpy() * seconds
        axes.plot(times, rates, color=COLOURS[0], linewidth=0.8)
        axes.vlines(
            times[rows["event"].to_numpy()], 0, 0.07, "black", linewidth=0.5, transform=axes.get_xaxis_transform()
        )
        if rates.max() > _WIDE_RANGE * rates.min() > 0:
            axes.set(yscale="log", ylim=(rates.min() / 3, rates.max() * 1.5))
            plain_log_ticks(axes.yaxis)
        else:
            axes.set_ylim(0, 1.1 * rates.max() or 1)
    return figure


@styled
def calibration_figure(table: pd.DataFrame) -> Figure:
    horizons, models = table["horizon"].unique(), list(table["model"].unique())
    horizons = horizons[:: -(-len(horizons) // _MOST_HORIZONS)]
    legend = [key(model, COLOURS[index], marker=MARKERS[index]) for index, model in enumerate(models)]
    views = [(view, horizon) for view in _VIEWS for horizon in horizons]
    titles = [f"Horizon of {horizon:,g} s" for _, horizon in views]
    note = "Calibrated forecasts follow the dashed lines, up to sampling noise."
    labels = Labels("Calibration of the forecasts", "", "", legend, note)
    figure, panels = panel_grid(titles, max(len(horizons), 2), labels, alike=False)
    for axes, (view, horizon) in zip(panels, views, strict=True):
        points = table[(table["view"] == view) & (table["horizon"] == horizon)]
        for index, model in enumerate(models):
            rows = points[points["model"] == model]
            axes.plot(rows["at"].to_numpy(), rows["share"].to_numpy(), color=COLOURS[index], marker=MARKERS[index])
        ideal = ([0, 1], [0.1, 0.1]) if view == "pit" else ([0, points["at"].max()],) * 2
        axes.plot(*ideal, color=GREY, linewidth=0.6, linestyle="--")
        axes.set_ylim(0, max(0.2 * (view == "pit"), axes.get_ylim()[1]))
        axes.set_xlabel(_VIEWS[view][0])
        if horizon == horizons[0]:
            axes.set_ylabel(_VIEWS[view][1])
    return figure


@styled
def realism_figure(table: pd.DataFrame) -> Figure:
    """Draw a `scores.realism.side_by_side` table."""
    traits, sources = [trait for trait in _TRAITS if (table["trait"] == trait).any()], ("training", "simulated")
    legend = [key(source, COLOURS[index], marker=MARKERS[index]) for index, source in enumerate(sources)]
    labels = Labels("Simulated events beside the training ones", "", "", legend)
    figure, panels = panel_grid([_TRAITS[trait][0] for trait in traits], 2, labels, 0.65, alike=False)
    for axes, trait in zip(panels, traits, strict=True):
        points = table[table["trait"] == trait]
        for index, source in enumerate(sources):
            axes.plot(points["at"].to_numpy(), points[source].to_numpy(), color=COLOURS[index], marker=MARKERS[index])
        axes.set_xlabel(_TRAITS[trait][1])
        if trait in (MEAN, DISPERSION):
            axes.set_xscale("log")
            plain_log_ticks(axes.xaxis)
        if trait != AUTOCORRELATION:
            low, high = points[list(sources)].min(axis=None), points[list(sources)].max(axis=None)
            axes.set(yscale="log", ylim=(max(low, 1e-9 * high) / 2, 2 * high))
            plain_log_ticks(axes.yaxis)
    return figure


@styled
def traits_figure(table: pd.DataFrame) -> Figure:
    """A panel for each `trait` and `label`: its `training` and `simulated` values `at` points of its `axis`."""
    groups, sources = table.groupby(["trait", "label"], sort=False), ("training", "simulated")
    legend = [key(source, COLOURS[index]) for index, source in enumerate(sources)]
    titles = [label or trait for trait, label in groups.groups]
    figure, panels = panel_grid(titles, 4, Labels("More traits, simulated and real", "", "", legend), 1.05, alike=False)
    for axes, (_, rows) in zip(panels, groups, strict=True):
        for index, source in enumerate(sources):
            marker = MARKERS[index] if len(rows) <= _FEW_POINTS else None
            axes.plot(rows["at"].to_numpy(), rows[source].to_numpy(), color=COLOURS[index], marker=marker)
        axes.set_xlabel(rows["axis"].iloc[0])
        if len(rows) <= _FEW_POINTS:
            axes.update_datalim([(rows["at"].iloc[0], 0)])  # or a gap of a few percent would fill the panel
        if len(rows) <= _FEW_POINTS and rows["at"].max() > _WIDE_RANGE * rows["at"].min():
            axes.set_xscale("log")
            axes.set_xticks(rows["at"], [f"{at:g}" for at in rows["at"]])
            axes.minorticks_off()
    return figure


def _titles(types: pd.Series) -> list[str]:
    return [f"Type {label}" if len(types) > 1 else "" for label in types]
