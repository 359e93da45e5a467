"""`rates`: a fitted model's intensities at any times, given the events before each."""

from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from hawkesdl.config.overrides import Overrides
from hawkesdl.errors import ConfigError
from hawkesdl.models.interface import IntensityModel
from hawkesdl.notices import notify
from hawkesdl.runs.store import Run
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.fits.fitted import Fit, choose_fit
from hawkesdl.workflows.forecasting.dynamics import Dynamics
from hawkesdl.workflows.forecasting.given_states import GivenStates
from hawkesdl.workflows.forecasting.instants import Times, config_on_clock
from hawkesdl.workflows.forecasting.origins import observations, observed_tables, times_by_window
from hawkesdl.workflows.forecasting.views import rates_at

MAX_ROWS = 10_000_000


def rates(
    fit: Fit | str | Path | Run | None = None,
    data: inputs.Data | None = None,
    *,
    at: Times | None = None,
    every: float | str | None = None,
    states: inputs.Table | None = None,
    overrides: Overrides = None,
) -> pd.DataFrame:
    """`window`, `time` and `rate_<type>`, in events per second: `at` these times, or `every` so many seconds."""
    if (at is None) == (every is None):
        raise ConfigError("Give the times of the rates either as `at`, or as an interval in seconds, `every`.")
    fitted = choose_fit(fit)
    config = config_on_clock(fitted, overrides, at=at, every=every)
    dynamics, model, step = Dynamics.of(fitted), cast(IntensityModel, fitted.model), config.forecast.every
    pasts, given = observations(observed_tables(fitted, config, data, states), dynamics), np.unique(config.forecast.at)
    if (given_states := GivenStates.of(states, fitted, config, dynamics)) is not None:
        pasts = [given_states.added_to(past) for past in pasts]
    size = sum((past.end - past.first_time) / step for past in pasts) if step else len(given) * len(pasts)
    if size > MAX_ROWS:
        raise ConfigError(f"That is {size:.3g} times in all; the limit is {MAX_ROWS:,}. Ask for fewer.")
    parts, by_window = [], list(zip(pasts, times_by_window(pasts, given), strict=True))
    if any((times > past.end).any() for past, times in by_window):
        notify("A time lies after the end of its window. Its rates assume that no event came in between.")
    for past, named_times in by_window:
        first = past.first_time
        times = first + step * np.arange((past.end - first) // step + 1) if step else named_times
        table = pd.DataFrame(rates_at(model, dynamics, past, times), columns=model.classes.types).add_prefix("rate_")
        parts.append(pd.DataFrame({"window": past.subject, "time": times}).join(table))
    return pd.concat(parts, ignore_index=True)
