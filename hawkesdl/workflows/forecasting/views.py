"""A closer look at one origin: the fan of its counts, and the model's rates over the events before it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hawkesdl.events.between.quadrature import nodes_at
from hawkesdl.events.between.states import STATE_LAG
from hawkesdl.models.forward.interface import Reads
from hawkesdl.models.forward.observation import Observation
from hawkesdl.models.interface import IntensityModel
from hawkesdl.workflows.forecasting.drawing import Drawing, PathCounts
from hawkesdl.workflows.forecasting.dynamics import Dynamics
from hawkesdl.workflows.forecasting.forecast_tables import CountSeries
from hawkesdl.workflows.forecasting.origins import Origins

_FAN_POINTS, _MOST_TYPES = 50, 6
_FAN_LEVELS = {"q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95}
_SHOWN_EVENTS, _RATE_POINTS = 100, 500


def shown_origin(windows: list[Origins], horizon: float) -> Origins:
    """The last origin whose whole horizon was observed, or else the last of all."""
    for window in reversed(windows):
        if len(covered := window.times[window.times + horizon <= window.past.end]):
            return replace(window, times=covered[-1:])
    return replace(windows[-1], times=windows[-1].times[-1:])


def fan_tally(drawing: Drawing, shown: Origins) -> PathCounts:
    ahead = drawing.horizons[-1] * np.arange(1, _FAN_POINTS + 1) / _FAN_POINTS
    types = drawing.dynamics.stepper.reads.classes.types
    return PathCounts(shown.past, float(shown.times[0]), ahead, drawing.paths, len(types))


def fan_table(fan: PathCounts, reads: Reads) -> pd.DataFrame:
    """Counts since the origin, for the commonest types: observed, which are negative before it, and forecast."""
    past, origin, ahead, drawn = fan.past, fan.origin, fan.horizons, fan.counts()
    behind = np.linspace(max(-2 * ahead[-1], past.first_time - origin), 0, 4 * _FAN_POINTS)
    earlier = CountSeries(reads, behind - behind[0], {}, 0).observed(replace(past, end=np.inf), origin + behind[0])
    observed = np.vstack([earlier - earlier[-1], CountSeries(reads, ahead, {}, 0).observed(past, origin)])
    parts = []
    for code in np.sort(np.argsort(-drawn[:, -1].sum(0), kind="stable")[:_MOST_TYPES]):
        counts = np.column_stack([np.zeros(len(drawn)), drawn[:, :, code]])
        quantiles = np.quantile(counts, list(_FAN_LEVELS.values()), axis=0, method="inverted_cdf")
        forecast = pd.DataFrame({"expected": counts.mean(0), **dict(zip(_FAN_LEVELS, quantiles, strict=True))})
        table = pd.DataFrame({"type": str(reads.classes.types[code]), "ahead": np.append(behind, ahead)})
        parts.append(table.assign(observed=observed[:, code]).join(forecast.set_axis(forecast.index + len(behind) - 1)))
    return pd.concat(parts, ignore_index=True)


def rates_at(model: IntensityModel, dynamics: Dynamics, past: Observation, times: np.ndarray) -> np.ndarray:
    """Events per second at sorted times, from strictly earlier events and states, as (times, types)."""
    times = past.clock(np.inf).ceil(times)
    # After a state that came just earlier than its stamp, and before the events with that stamp count as seen.
    stepper, earlier = dynamics.stepper, np.nextafter(times - 1.5 * STATE_LAG * past.tick, -np.inf)
    rates, unknown = np.empty((len(times), len(model.classes))), np.full(len(stepper.reads.covariates), np.nan)
    for shares, time, before, state in zip(rates, times, earlier, past.replayed(stepper, earlier), strict=True):
        values = (present := past.present(before)).values if len(unknown) else None
        if values is not None and dynamics.delayed:
            values[dynamics.delayed.delayed] = dynamics.delayed.at(present, before)
        shares *= stepper.read(state, time, unknown if values is None else values, shares)
    firsts = np.unique(model.classes.type_index, return_index=True)[1]
    rates = np.add.reduceat(rates, firsts, axis=1) * model.baseline(times)[:, None]
    if past.level is None:
        return rates
    nodes = nodes_at(past.level.events, np.nextafter(earlier, np.inf), np.full(len(times), past.position))
    return rates * past.level.on_types(rates, replace(nodes, times=times))


def recent_rates(model: IntensityModel, dynamics: Dynamics, shown: Origins) -> pd.DataFrame:
    """The commonest types' rates over the last events before the origin. `event` marks the times of that type's own."""
    past, origin, reads = shown.past, float(shown.times[0]), dynamics.stepper.reads
    events = past.events.take(slice(max(0, past.seen(origin) - _SHOWN_EVENTS), past.seen(origin)))
    grid = np.linspace(events.times[0] if len(events.times) else past.start, origin, _RATE_POINTS)
    times = np.unique([*grid, *events.times, *np.minimum(events.times + (grid[1] - grid[0]) / 10, origin)])
    rates, types = (
        rates_at(model, dynamics, past, times),
        reads.codes_among(reads.classes.without_marks())[events.codes],
    )
    parts = [
        pd.DataFrame({"type": str(model.classes.types[code]), "time": times, "rate": rates[:, code]}).assign(
            event=np.isin(times, events.times[types == code])
        )
        for code in np.sort(np.argsort(-rates.sum(0), kind="stable")[:_MOST_TYPES])
    ]
    return pd.concat(parts, ignore_index=True)
