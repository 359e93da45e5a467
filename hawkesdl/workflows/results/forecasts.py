"""What `forecast` returns, and its page."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hawkesdl.reporting.blocks import Block, Headline, Page, Picture, Section, drawing, grid
from hawkesdl.scores.backtest import SCORES
from hawkesdl.wording import cell, counted, time_unit
from hawkesdl.workflows.results.result import Result

_MOST_ROWS = 40
_NAMES = {
    "horizon": "Horizon (s)",
    "type": "Type",
    "expected": "Expected",
    "probability": "Chance above 0",
    "q05": "5%",
    "q50": "Median",
    "q95": "95%",
    "observed": "Observed",
}
_SCORE_NAMES = dict(zip(SCORES, ("Log loss", "CRPS", "Inside 90%", "Expected / observed"), strict=True))
_FUTURES = {
    "given path": "The covariates follow the path that was given.",
    "known law": "The covariates follow the simulated process.",
    "learned law": "The covariates move as they did in the training states.",
    "closed loop": "Each event changes the covariates, which then set the rates.",
    "held still": "The covariates are held constant, which biases long horizons.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Result):
    """What `forecast` returns."""

    @property
    def table(self) -> pd.DataFrame:
        """A row for each window, origin, horizon and type."""
        return self.tables["forecast"]

    def describe(self) -> Page:
        return forecast_page(self)


def forecast_page(result: Forecast) -> Page:
    metrics, tables = result.metrics, result.tables
    origins = f"each of {metrics['origins']:,} origins" if metrics["origins"] > 1 else "one origin"
    summary = f"{counted(metrics['paths'], 'path')} from {origins}."
    summary = f"{summary} {_FUTURES.get(metrics['covariates'], '')}".strip()
    shown = {name: _at_shown(tables[name], metrics) for name in ("forecast", "totals", "next_events")}
    total = shown["totals"].groupby("series", sort=False).tail(1).iloc[0]
    headlines = [
        Headline("Expected events", cell(float(total["expected"])), f"within {_span(total['horizon'])}"),
        Headline("90% interval", f"{total['q05']:,} to {total['q95']:,}", "events of all types"),
        Headline("Median wait", _wait(shown["next_events"]["wait_q50"].iloc[0]), "for the next event"),
    ]
    caption = "Each rate is computed from the events before its time. The marks below are the events."
    rates = Picture("rates", drawing("forecasts.rates_figure", tables["rates"]), caption, tables["rates"])
    sections = [_ahead(shown, tables, metrics), Section("Rates before the origin", [rates])]
    for title, table, caption in result.domain.outlook_tables(tables):
        sections.insert(
            1, Section(title, [grid(_at_shown(table, metrics).drop(columns=["window", "origin"]), caption)])
        )
    for name in metrics.get("outcome_tables", ()):
        table = _at_shown(tables[name], metrics).drop(columns=["window", "origin"]).dropna(axis=1, how="all")
        sections.insert(1, Section(name.capitalize(), [_map(table) if name == "places" else grid(table)]))
    if "backtest" in tables:
        headlines = _backtest_headlines(tables["backtest"])
        sections.insert(0, _backtest(tables))
    return Page(
        "Backtest" if "backtest" in tables else "Forecast", summary, headlines, sections, result.domain.warnings()
    )


def _at_shown(table: pd.DataFrame, metrics: dict) -> pd.DataFrame:
    table = table[table["origin"] == metrics["shown_origin"]]
    return table[table["window"].astype(str) == metrics["shown_window"]]


def _ahead(shown: dict[str, pd.DataFrame], tables: dict[str, pd.DataFrame], metrics: dict) -> Section:
    place, fan = f"From {metrics['shown_origin']:.10g} s", tables["fan"]
    if metrics["time_origin"]:
        place += f" ({pd.Timestamp(metrics['time_origin']) + pd.Timedelta(seconds=round(metrics['shown_origin']))})"
    if tables["forecast"]["window"].nunique() > 1:
        place += f" in the window {metrics['shown_window']}"
    if metrics["origins"] > 1:
        place += "; forecast.parquet has every origin"
    parts = [shown["forecast"]] + [shown["totals"].rename(columns={"series": "type"})] * (
        shown["forecast"]["type"].nunique() > 1
    )
    table = pd.concat(parts).sort_values("horizon", kind="stable")[list(_NAMES)].dropna(axis=1, how="all")
    if len(table) > _MOST_ROWS:
        table = table[table["type"].isin(shown["totals"]["series"])] if len(parts) > 1 else table
    first = shown["next_events"].iloc[0]
    waits = ", ".join(_wait(first[f"wait_q{level}"]) for level in ("05", "50", "95"))
    blocks: list[Block] = [
        f"{place}:",
        grid(table.rename(columns=_NAMES)),
        f"The wait for the next event has these 5%, 50% and 95% quantiles: {waits}.",
        Picture("fan", drawing("forecasts.fan_figure", fan), "", fan),
    ]
    return Section("What comes next", blocks)


def _map(table: pd.DataFrame) -> Picture:
    cells = table[table["horizon"] == table["horizon"].max()]
    title = f"Expected events within {_span(cells['horizon'].iloc[0])}"
    cells = cells.drop(columns="horizon")
    return Picture("map", drawing("maps.map_figure", cells, title), "places.parquet has every horizon.", cells)


def _wait(seconds: float) -> str:
    return _span(seconds) if np.isfinite(seconds) else "beyond the horizon"


def _span(seconds: float) -> str:
    unit, size = time_unit(seconds)
    return f"{cell(float(seconds) / size)} {unit}"


def _backtest_headlines(scores: pd.DataFrame) -> list[Headline]:
    horizon = scores["horizon"].max()
    longest = scores[(scores["model"] == "model") & (scores["horizon"] == horizon)]
    return [
        Headline(_SCORE_NAMES[score], cell(float(value)), f"for a horizon of {_span(horizon)}")
        for score, value in zip(longest["score"], longest["value"], strict=True)
    ]


def _backtest(tables: dict[str, pd.DataFrame]) -> Section:
    scores, calibration = tables["backtest"], tables["calibration"]
    of_rival = (scores["model"] != "model") & scores["score"].isin(["log_loss", "crps"])
    values, margins = (
        scores["value"].mask(of_rival, scores["excess"]),
        scores["margin"].mask(of_rival, scores["excess_margin"]),
    )
    texts = [
        (f"{value:+.4g}" if rival else cell(value)) + ("" if np.isnan(margin) else f" ± {margin:.2g}")
        for value, margin, rival in zip(values, margins, of_rival, strict=True)
    ]
    table = scores.assign(text=texts).groupby(["horizon", "model"], sort=False)["text"].agg(list)
    rows = pd.DataFrame(
        [(*key, *cells) for key, cells in table.items()], columns=["Horizon (s)", "Model", *_SCORE_NAMES.values()]
    )
    note = (
        "Means over origins and types, with 95% intervals from blocks of time. The log loss is that of the chance of "
        "at least one event. A rival's log loss and CRPS are its excess over the model's, so a positive one is worse."
        " A trailing forecast follows each type's recent rate, with a memory and noise tuned on the training events."
    )
    caption = "Where each observed count ranks among its paths, and how often an event came when given each chance."
    picture = Picture("calibration", drawing("forecasts.calibration_figure", calibration), caption, calibration)
    return Section("How the forecasts did", [grid(rows, note), picture])
