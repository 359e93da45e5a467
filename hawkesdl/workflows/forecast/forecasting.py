"""`forecast`: choose the origins, draw the paths, and in a backtest score them beside simpler models."""

from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from hawkesdl.config.overrides import Overrides, parse_overrides
from hawkesdl.config.tree import Config, write_config
from hawkesdl.errors import ConfigError, HawkesError
from hawkesdl.events.between.states import STATE_LAG
from hawkesdl.events.chunks.latest import latest
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.table import EventTable
from hawkesdl.learners.registry import find_learner
from hawkesdl.models.interface import IntensityModel, covariates_of, stepper_of
from hawkesdl.models.settings import ModelSettings
from hawkesdl.notices import notify
from hawkesdl.reporting.blocks import Page
from hawkesdl.runs import store
from hawkesdl.runs.recording import check_free, new_run
from hawkesdl.scores.backtest import calibration_table, score_table
from hawkesdl.workflows import inputs
from hawkesdl.workflows.dataset import Dataset
from hawkesdl.workflows.dynamics import Dynamics, check_knows_time
from hawkesdl.workflows.fitted import Fit, choose_fit
from hawkesdl.workflows.forecast.drawing import Drawing
from hawkesdl.workflows.forecast.instants import Times, config_on_clock
from hawkesdl.workflows.forecast.limits import check_size
from hawkesdl.workflows.forecast.origins import Origins, backtest_table, choose_origins, observations, observed_tables
from hawkesdl.workflows.forecast.tables import ALL, Counts, constant_forecast, forecast_tables
from hawkesdl.workflows.forecast.views import fan_table, fan_tally, recent_rates, shown_origin
from hawkesdl.workflows.pages.forecasts import forecast_page
from hawkesdl.workflows.results import Result
from hawkesdl.workflows.specify import specification_of

_SECTIONS = ("seed", "data", "states", "table", "evaluation", "forecast")
_HAWKES = ModelSettings(learner="hawkes", method="likelihood", type_covariates=(), mark_covariates=())


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Result):
    """What `forecast` returns."""

    @property
    def table(self) -> pd.DataFrame:
        """A row for each window, origin, horizon and type."""
        return self.tables["forecast"]

    def describe(self) -> Page:
        return forecast_page(self)


def forecast(
    fit: Fit | str | Path | store.Run | None = None,
    data: inputs.Data | None = None,
    *,
    horizon: Times | None = None,
    at: Times | None = None,
    every: float | str | timedelta | None = None,
    paths: int | None = None,
    keep_paths: bool | None = None,
    states: inputs.Table | None = None,
    seed: int | None = None,
    overrides: Overrides = None,
    out: store.Out | None = None,
) -> Forecast:
    """Forecast the counts over each `horizon` after the events of `data`, or after the fit's own. With `out`, save it.

    The keywords are the flags of `hawkesdl forecast`.
    """
    check_free(out)
    fitted = choose_fit(fit)
    check_knows_time(fitted)
    times = {"horizons": horizon, "at": at, "every": every}
    config = _settings(fitted, overrides, times | {"paths": paths, "keep_paths": keep_paths, "seed": seed})
    settings, data = config.forecast, config.data if data is None else data
    states = config.states if states is None else states
    sources = (
        [backtest_table(fitted, config, data, states)]
        if settings.every
        else observed_tables(fitted, config, data, states)
    )
    dynamics = Dynamics.of(fitted, None if fitted.memory.training else _stand_in(fitted, sources[-1], config))
    windows = choose_origins(fitted, config, observations(sources, dynamics), dynamics, states)
    result = _forecast(fitted, config, dynamics, windows, sources)
    if out is None:
        return result
    events = Dataset.of(sources[-1]) if data is not None else Dataset.of(sources[-1], run=None, inputs={})
    with new_run("forecast", "forecast", out) as draft:
        result.record(draft, settings.figures)
        write_config(inputs.naming_source(config, events, data, states), draft.folder, *_SECTIONS)
        parent = fitted.run and str(fitted.run.path)
        draft.record |= {
            "seeds": {"root": config.seed},
            "parent": parent,
            "inputs": events.inputs,
            "facts": events.facts,
        }
    return replace(result, run=store.open_run(draft.path))


def _settings(fitted: Fit, overrides: Overrides, flags: dict[str, Any]) -> Config:
    changes = parse_overrides(overrides)
    if unread := [key for key in changes if key.partition(".")[0] not in _SECTIONS]:
        raise ConfigError(f"--set {unread[0]} would change nothing: forecast reads only {', '.join(_SECTIONS)}.")
    config = config_on_clock(fitted, changes, **flags)
    if not config.forecast.horizons:
        raise ConfigError("Say how far ahead to forecast, in seconds: --horizon 60, or --horizon 1,10,60.")
    if config.forecast.at and config.forecast.every:
        raise ConfigError("--at and --every both choose the times to forecast from. Give only one.")
    return config


def _stand_in(fitted: Fit, table: EventTable, config: Config) -> EventTable:
    """For a fit that keeps no training events: those of the first window, up to its first origin."""
    settings, first = config.forecast, table.windows.iloc[0]
    origin = first["start"] if settings.every else min(settings.at, default=first["end"])
    cut = int(np.searchsorted(table.frame["time"].to_numpy()[: table.window_edges()[1]], origin, side="right"))
    table = replace(
        table, windows=table.windows.assign(start=table.windows["start"].clip(upper=table.frame["time"].min()))
    )
    return (
        latest(Source.of(table).before(cut), covariates_of(fitted.model))
        if cut
        else replace(table, frame=table.frame[:0])
    )


def _forecast(
    fitted: Fit, config: Config, dynamics: Dynamics, windows: list[Origins], sources: list[EventTable]
) -> Forecast:
    settings, types = config.forecast, fitted.model.classes.types
    horizons, origins = np.unique(settings.horizons), sum(len(own.times) for own in windows)
    drawing = Drawing(dynamics, horizons, settings.paths, config.seed, settings.next_events, settings.keep_paths)
    check_size(drawing, origins)
    dynamics.warn_if_explosive()
    if horizons[0] < dynamics.tick * (1 - STATE_LAG):
        notify(f"Events are stamped every {dynamics.tick:g} s, so a shorter horizon counts a whole tick or none.")
    sums = {ALL: [1] * len(types)} | fitted.domain.signed_sums(types)
    if dynamics.loop and any(own.path for own in windows):
        raise ConfigError("This fit's events determine its covariates, so these cannot be given or held constant.")
    shown = shown_origin(windows, horizons[-1])
    fan = fan_tally(drawing, shown)
    outlook = dynamics.loop.outlook(dynamics.law, horizons) if dynamics.loop else None
    watching = replace(drawing, outlook=outlook, fan=fan)
    tables = forecast_tables(watching, windows, Counts(dynamics.stepper.reads, horizons, sums, config.seed))
    tables["fan"] = fan_table(fan, dynamics.stepper.reads)
    tables["rates"] = recent_rates(cast(IntensityModel, fitted.model), dynamics, shown)
    stated = "held still" if settings.covariates == "held" else "given path"
    metrics: dict[str, Any] = {
        "method": fitted.config.model.method,
        "learner": fitted.config.model.learner_name,
        "origins": origins,
        "horizons": horizons.tolist(),
        "paths": settings.paths,
        "covariates": dynamics.law_name if shown.path is None else stated,
        "shown_window": str(shown.past.window),
        "shown_origin": float(shown.times[0]),
        "time_origin": fitted.origin["facts"].get("time_origin"),
        **fitted.domain.flags(),
    }
    if settings.every and tables["forecast"]["observed"].notna().any():
        forecasts = {"model": tables["forecast"]} | _rivals(fitted, config, drawing, windows, sources)
        tables |= {"backtest": score_table(forecasts), "calibration": calibration_table(forecasts)}
        metrics["backtest"] = tables["backtest"].to_dict("records")
    elif settings.every:
        notify("No forecast is scored, since the shortest horizon is longer than the held-out period.")
    return Forecast(metrics, tables)


def _rivals(
    fitted: Fit, config: Config, drawing: Drawing, windows: list[Origins], sources: list[EventTable]
) -> dict[str, pd.DataFrame]:
    """A constant rate and a Hawkes process, both of the training events."""
    dynamics, classes = drawing.dynamics, fitted.model.classes
    counts = Counts(dynamics.stepper.reads, drawing.horizons, {}, config.seed)
    rates = np.bincount(classes.type_index, fitted.constant_rates.rates)
    rivals = {"constant": constant_forecast(rates, windows, counts, drawing.paths)}
    if not (config.forecast.rivals and dynamics.training) or fitted.config.model.learner == _HAWKES.learner:
        return rivals
    if dynamics.training.observed.late_marks:  # the last one before an origin would tell of the time after it
        classes = classes.without_marks()
    try:
        specification = replace(specification_of(classes, _HAWKES, config), weights={})
        stepper = stepper_of(find_learner(_HAWKES.learner).fit(dynamics.training, specification))
        rival = replace(
            drawing, dynamics=replace(dynamics, stepper=stepper, loop=None, spectral_radius=0), ranks=0, keep=False
        )
        pasts = {past.window: past for past in observations(sources, rival.dynamics)}
        origins = [Origins(pasts[window.past.window], window.times) for window in windows]
        counts = Counts(stepper.reads, drawing.horizons, {}, config.seed)
        rivals["hawkes"] = forecast_tables(rival, origins, counts)["forecast"]
    except HawkesError as error:
        notify(f"The Hawkes process is left out of the backtest. {error}")
    return rivals
