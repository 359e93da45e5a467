"""`forecast`: choose the origins, draw the paths, and in a backtest score them beside simpler models."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from hawkesdl.config.overrides import Overrides, parse_overrides
from hawkesdl.config.tree import Config, write_config
from hawkesdl.errors import ConfigError
from hawkesdl.runs import store
from hawkesdl.runs.recording import check_free, new_run
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.fits.fitted import Fit, choose_fit
from hawkesdl.workflows.forecasting.computing import compute_forecast
from hawkesdl.workflows.forecasting.dynamics import Dynamics, check_knows_time
from hawkesdl.workflows.forecasting.instants import Times, config_on_clock
from hawkesdl.workflows.forecasting.origins import (
    backtest_table,
    choose_origins,
    observations,
    observed_tables,
    stand_in_for_training,
)
from hawkesdl.workflows.results.forecasts import Forecast

_SECTIONS = ("seed", "data", "states", "table", "evaluation", "forecast")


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
    dynamics = Dynamics.of(
        fitted, None if fitted.memory.training else stand_in_for_training(fitted, sources[-1], config)
    )
    windows = choose_origins(fitted, config, observations(sources, dynamics), dynamics, states)
    metrics, tables = compute_forecast(fitted, config, dynamics, windows, sources)
    result = Forecast(metrics, tables)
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
