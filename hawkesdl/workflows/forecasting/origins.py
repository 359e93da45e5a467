"""Which past a forecast starts from, at which times, and where the covariates' future comes from."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hawkesdl.config.tree import Config
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.between.states import STATE_LAG
from hawkesdl.events.chunks.latest import latest
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.classes import Label
from hawkesdl.events.ordering import follow_one_another
from hawkesdl.events.table import HELD_OUT, SOURCES, EventTable
from hawkesdl.models.forward.given import GivenPath, held
from hawkesdl.models.forward.interface import Law
from hawkesdl.models.forward.observation import Observation
from hawkesdl.models.interface import covariates_of
from hawkesdl.notices import notify
from hawkesdl.seeds import stream
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.fits.fitted import Fit
from hawkesdl.workflows.fits.scoring_set import choose_scoring_set, with_model_columns
from hawkesdl.workflows.forecasting.dynamics import Dynamics
from hawkesdl.workflows.forecasting.given_states import GivenStates

MAX_ORIGINS = 1_000_000


@dataclass(frozen=True, eq=False)
class Origins:
    """The sorted origins in one window. path: the covariates' future, where the user gives it."""

    past: Observation
    times: np.ndarray
    path: Law | None = None


def observed_tables(
    fitted: Fit, config: Config, data: inputs.Data | None, states: inputs.Table | None
) -> list[EventTable]:
    """`data`, or else the events that the fit keeps. A window may be in several tables."""
    if data is None:
        memory, holdout = fitted.memory, None if fitted.holdout is None else fitted.holdout.context
        kept = [table for table in (memory.window_tails, memory.training, holdout) if table is not None]
        if kept:
            _check_kept(fitted, kept, config.forecast.at)
            return kept
        if fitted.config.data is None:
            raise DataError("This fit keeps none of its events. Give the past to forecast from with --data.")
        data, states = fitted.config.data, fitted.config.states
    config = _on_clock_of_fit(config)
    try:
        dataset = inputs.open_past(data, config, states)
    except DataError:
        if states is None:
            raise
        dataset = inputs.open_past(data, config)  # the states begin late, and `GivenStates` adds them
    fitted.check_unit(data, dataset.frame, config)
    fitted.domain.check_alike(dataset.facts)
    fitted.domain.check_can_continue(dataset.facts)
    if states is None:  # `GivenStates` speaks of those
        fitted.note_out_of_range(dataset.frame)
    return [with_model_columns(fitted, data, dataset)]


def backtest_table(fitted: Fit, config: Config, data: inputs.Data | None, states: inputs.Table | None) -> EventTable:
    """With windows that start after the last event that the model was trained on."""
    held_out = choose_scoring_set(fitted, _on_clock_of_fit(config), data, states, whole=True).held_out
    table = held_out.context
    fitted.domain.check_can_continue(table.facts)
    trained = np.delete(np.arange(len(table)), held_out.scored)
    starts = table.windows["start"].to_numpy(float).copy()
    np.maximum.at(starts, table.window_positions()[trained], table.frame["time"].to_numpy()[trained])
    return replace(table, windows=table.windows.assign(start=starts))


def stand_in_for_training(fitted: Fit, table: EventTable, config: Config) -> EventTable:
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


def observations(tables: list[EventTable], dynamics: Dynamics) -> list[Observation]:
    """Each window, from the table that has most of it."""
    pasts: dict[Label, Observation] = {}
    for table in tables:
        for past in Observation.each_of(table, dynamics.stepper.reads, dynamics.tick, dynamics.level):
            if SOURCES in table.facts:  # the held-out part of a pooled window repeats the earlier part
                window, subject = (str(label).removesuffix(HELD_OUT) for label in (past.window, past.subject))
                past = replace(past, window=window, subject=subject)
            if past.window not in pasts or len(past.events.times) >= len(pasts[past.window].events.times):
                pasts[past.window] = past
    return list(pasts.values())


def choose_origins(
    fitted: Fit, config: Config, pasts: list[Observation], dynamics: Dynamics, states: inputs.Table | None
) -> list[Origins]:
    settings = config.forecast
    if not (settings.every or settings.at):
        pasts = [past for past, resumed in zip(pasts, _next_spells(pasts), strict=True) if resumed == np.inf]
    if settings.every and (size := sum(past.end - past.start for past in pasts) / settings.every) > MAX_ORIGINS:
        raise ConfigError(f"--every {settings.every:g} gives {size:.3g} origins; the limit is {MAX_ORIGINS:,}.")
    joined = settings.every and dynamics.stepper.reads.covariates  # a backtest has its states with its events
    given = None if joined else GivenStates.of(states, fitted, config, dynamics)
    observed_until = np.array([_end_of_events(past, config) for past in pasts])
    if given is not None and "window" not in given.rows and _in_sequence(pasts):  # they run through the later windows
        observed_until[:] = observed_until.max()
    chosen = []
    for past, at, until in zip(pasts, times_by_window(pasts, np.unique(settings.at)), observed_until, strict=True):
        if settings.at and not len(at):
            continue
        first_origin = at[0] if settings.at else _end_of_events(past, config)
        path = _covariate_path(past, given, first_origin, until, config) if dynamics.stepper.reads.covariates else None
        if settings.every:
            times = _jittered(past, settings.every, config.seed)
        elif settings.at:
            times = at
        else:
            times = np.array([first_origin if isinstance(path, GivenPath) else past.end], float)
        if len(times):
            chosen.append(Origins(past if given is None else given.added_to(past), times, path))
    if given is not None and settings.covariates == "auto":
        _announce_reading(given, chosen)
    if settings.at and min(settings.at) < (first := min(past.first_time for past in pasts)):
        raise DataError(
            f"--at {min(settings.at):.10g} is before the events, which start at {first:.10g} s. Times are on "
            "their own clock. For an earlier past than the fit keeps, give it with --data."
        )
    if not chosen:
        raise DataError(
            "The held-out events span too little time to hold an origin, so there is nothing to backtest. Give a "
            "shorter --every, or more events with --data."
        )
    if any(window.times[-1] > window.past.end for window in chosen):
        notify("An origin lies after the end of its window. The forecast assumes that no event came in between.")
    return chosen


def times_by_window(pasts: list[Observation], times: np.ndarray) -> list[np.ndarray]:
    """A time is in every window that has begun or, if the windows follow one another, in the latest of those."""
    starts, stops = np.array([past.first_time for past in pasts]), _next_spells(pasts)
    if _in_sequence(pasts):
        stops = np.append(np.sort(starts), np.inf)[np.searchsorted(np.sort(starts), starts, side="right")]
    return [times[(start <= times) & (times < stop)] for start, stop in zip(starts, stops, strict=True)]


def _jittered(past: Observation, every: float, seed: int) -> np.ndarray:
    """A random instant in each stretch of `every` seconds, since round times are busier than others."""
    size = int(np.ceil((past.end - past.start) / every))
    places = np.arange(size) + stream(seed, "forecast", "origins", str(past.window)).random(size)
    times = np.unique(past.start + past.on_ticks(every * places))
    return times[times < past.end - STATE_LAG * past.tick]


def _next_spells(pasts: list[Observation]) -> np.ndarray:
    """When each one's subject was observed again after a gap, or infinity."""
    starts = pd.Series([past.first_time for past in pasts]).sort_values(kind="stable")
    subjects = pd.Series([str(past.subject) for past in pasts])
    return starts.groupby(subjects).shift(-1, fill_value=np.inf).sort_index().to_numpy()


def _in_sequence(pasts: list[Observation]) -> bool:
    return len(pasts) > 1 and follow_one_another(*np.array([(past.first_time, past.end) for past in pasts]).T)


def _covariate_path(
    past: Observation, given: GivenStates | None, first_origin: float, observed_until: float, config: Config
) -> Law | None:
    """The one way by which anything after an origin reaches its forecast. None leaves the covariates to their law."""
    asked = config.forecast.covariates
    if asked == "held":
        return held
    if given is not None:
        is_scenario = asked == "given" or (asked == "auto" and given.are_scenario(past, first_origin, observed_until))
        return given.path(past) if is_scenario else None
    if asked != "given":
        return None
    if not (len(past.changes) and past.between.all()):
        raise DataError("forecast.covariates=given needs every covariate over time. Give them with --states.")
    return GivenPath(past.changes, past.values)


def _announce_reading(given: GivenStates, windows: list[Origins]) -> None:
    if any(window.path is not None for window in windows):
        notify(
            "--states is read as a scenario, so its rows after the origin are used. If they were not known in "
            "advance, use --set forecast.covariates=modelled."
        )
    if any(window.path is None and given.go_on_after(window.past, window.times[0]) for window in windows):
        notify(
            "--states is read as a record, so its rows after an origin are not used. If they were known in advance, "
            "use --set forecast.covariates=given."
        )


def _end_of_events(past: Observation, config: Config) -> float:
    """A window is read as lasting until its last state, but states that tell of the future were not observed."""
    stated = past.bounds_given or config.table.windows or config.table.window_length
    by_states = len(past.changes) and past.changes[-1] >= past.end - past.tick
    return float(past.events.times[-1]) if by_states and len(past.events.times) and not stated else past.end


def _on_clock_of_fit(config: Config) -> Config:
    """A clock that was found in these events would rest on those after the origin too."""
    return config.changed({"table.tick": config.table.tick or 0})


def _check_kept(fitted: Fit, kept: list[EventTable], at: tuple[float, ...]) -> None:
    """A fit keeps only the last events of its earlier windows, and an older fit none."""
    if (windows := fitted.memory.windows) is None:
        return
    kept_from = pd.concat(table.windows for table in kept).groupby("window")["start"].min().reindex(windows["window"])
    if fitted.holdout is not None:  # it has its windows from their start
        kept_from[kept_from.index.isin(fitted.holdout.context.windows["window"])] = -np.inf
    starts, stops = windows["start"].to_numpy(float), np.fmin(kept_from.to_numpy(float), windows["end"].to_numpy(float))
    for time in at:
        if (lost := (starts <= time) & (time < stops)).any():
            raise DataError(
                f"--at {time:.10g} is before the events that the fit keeps of the window "
                f"{windows['window'].iloc[lost.argmax()]}. Give its events with --data."
            )
    if missing := int(kept_from.isna().sum()):
        notify(
            f"This fit keeps no events of {missing:,} of its {len(windows):,} training windows, so those are left out. "
            "Give them with --data, or fit again."
        )
