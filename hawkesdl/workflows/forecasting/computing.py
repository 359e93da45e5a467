"""The metrics and tables of a forecast from its origins, and in a backtest those of simpler models beside it."""

import io
from contextlib import redirect_stderr
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from hawkesdl.config.tree import Config
from hawkesdl.errors import ConfigError, HawkesError
from hawkesdl.events.between.states import STATE_LAG
from hawkesdl.events.table import EventTable
from hawkesdl.learners.joint import fit_joint
from hawkesdl.learners.registry import find_learner
from hawkesdl.models.interface import IntensityModel
from hawkesdl.models.settings import ModelSettings
from hawkesdl.notices import notify
from hawkesdl.scores.backtest import calibration_table, score_table
from hawkesdl.scores.trailing import trailing_forecast
from hawkesdl.workflows.fits.fitted import Fit
from hawkesdl.workflows.forecasting.drawing import Drawing, check_size
from hawkesdl.workflows.forecasting.dynamics import Dynamics
from hawkesdl.workflows.forecasting.forecast_tables import ALL, CountSeries, forecast_tables, negative_binomial_forecast
from hawkesdl.workflows.forecasting.origins import Origins, observations
from hawkesdl.workflows.forecasting.outcome_outlook import OutcomeOutlook, table_name
from hawkesdl.workflows.forecasting.views import fan_table, fan_tally, recent_rates, shown_origin
from hawkesdl.workflows.specifying.problem import specification_of

_HAWKES = ModelSettings(learner="hawkes", method="likelihood", type_covariates=(), mark_covariates=())


def compute_forecast(
    fitted: Fit, config: Config, dynamics: Dynamics, windows: list[Origins], sources: list[EventTable]
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    settings, types = config.forecast, fitted.model.classes.types
    horizons, origins = np.unique(settings.horizons), sum(len(window.times) for window in windows)
    drawing = Drawing(dynamics, horizons, settings.paths, config.seed, settings.next_events, settings.keep_paths)
    heads = () if dynamics.loop else fitted.joint.heads
    drawing = replace(drawing, outcome_sums=sum(head.tally_size(settings) for head in heads))
    check_size(drawing, origins)
    dynamics.warn_if_explosive()
    if horizons[0] < dynamics.tick * (1 - STATE_LAG):
        notify(f"Events are stamped every {dynamics.tick:g} s, so a shorter horizon counts a whole tick or none.")
    sums = {ALL: [1] * len(types)} | fitted.domain.signed_sums(types)
    if dynamics.loop and any(window.path for window in windows):
        raise ConfigError("This fit's events determine its covariates, so these cannot be given or held constant.")
    shown = shown_origin(windows, horizons[-1])
    fan = fan_tally(drawing, shown)
    outlook = dynamics.loop.outlook(dynamics.law, horizons) if dynamics.loop else None
    if heads:
        outlook = OutcomeOutlook(heads, dynamics.stepper.reads, horizons, settings)
    if stray := sorted(settings.above.keys() - {head.label for head in heads}):
        raise ConfigError(f"forecast.above names {stray[0]!r}, which this fit does not draw. Leave it out.")
    watching = replace(drawing, outlook=outlook, fan=fan)
    tables = forecast_tables(watching, windows, CountSeries(dynamics.stepper.reads, horizons, sums, config.seed))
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
        "shown_window": str(shown.past.subject),
        "shown_origin": float(shown.times[0]),
        "time_origin": fitted.origin["facts"].get("time_origin"),
        **fitted.domain.flags(),
    }
    if heads:
        metrics["outcome_tables"] = list(dict.fromkeys(map(table_name, heads)))
    if settings.every and tables["forecast"]["observed"].notna().any():
        forecasts = {"model": tables["forecast"]} | _rivals(fitted, config, drawing, windows, sources)
        scores = score_table(forecasts, sources[0].observed.shared_calendar)
        tables |= {"backtest": scores, "calibration": calibration_table(forecasts)}
        metrics["backtest"] = tables["backtest"].to_dict("records")
    elif settings.every:
        notify("No forecast is scored, since the shortest horizon is longer than the held-out period.")
    return metrics, tables


def _rivals(
    fitted: Fit, config: Config, drawing: Drawing, windows: list[Origins], sources: list[EventTable]
) -> dict[str, pd.DataFrame]:
    """A constant rate, a trailing rate and a Hawkes process, all of the training events."""
    dynamics, classes = drawing.dynamics, fitted.model.classes
    rivals = _simple_rivals(fitted, drawing, windows)
    if not (config.forecast.rivals and dynamics.training) or fitted.config.model.learner == _HAWKES.learner:
        return rivals
    if dynamics.training.observed.late_marks:  # the last one before an origin would tell of the time after it
        classes = classes.without_marks()
    try:
        specification = replace(specification_of(classes, _HAWKES, config), weights={})
        with redirect_stderr(io.StringIO()):  # its notices would pass for those of the user's fit
            joint = fit_joint(find_learner(_HAWKES.learner), dynamics.training, specification)
        stepper = joint.stepper(drawing=True)
        of_hawkes = replace(dynamics, stepper=stepper, loop=None, spectral_radius=0, level=joint.level)
        rival = replace(drawing, dynamics=of_hawkes, ranks=0, keep=False)
        pasts = {past.window: past for past in observations(sources, rival.dynamics)}
        origins = [Origins(pasts[window.past.window], window.times) for window in windows]
        counts = CountSeries(stepper.reads, drawing.horizons, {}, config.seed)
        rivals["hawkes"] = forecast_tables(rival, origins, counts)["forecast"]
    except HawkesError as error:
        notify(f"The Hawkes process is left out of the backtest. {error}")
    return rivals


def _simple_rivals(fitted: Fit, drawing: Drawing, windows: list[Origins]) -> dict[str, pd.DataFrame]:
    dynamics, horizons, origins = drawing.dynamics, drawing.horizons, [window.times for window in windows]
    counts = CountSeries(dynamics.stepper.reads, horizons, {}, drawing.seed)
    rates = np.bincount(fitted.model.classes.type_index, fitted.constant_rates.rates)
    means = np.tile(np.outer(horizons, rates), (sum(map(len, origins)), 1, 1))
    moments = {"constant": (means, means)}
    if dynamics.training and dynamics.training.duration > 0:
        training, pasts = observations([dynamics.training], dynamics), [window.past for window in windows]
        moments["trailing"] = trailing_forecast(training, pasts, origins, horizons, counts.type_of_code, len(rates))
    return {name: negative_binomial_forecast(*pair, windows, counts, drawing.paths) for name, pair in moments.items()}
