"""Events, states and windows, each already cleaned, put together as one ordered table that says what was observed."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.between.held_covariates import with_held_states, with_subject_covariates
from hawkesdl.events.between.states import doubt_about_states, just_earlier, with_states
from hawkesdl.events.clock import BUSINESS_DAY, ON_TICK, Grid, Stamping, Weekdays, correction
from hawkesdl.events.observed.at_risk import AtRisk, in_spells
from hawkesdl.events.observed.clock_search import find_tick, training_rows
from hawkesdl.events.observed.counted_periods import counted_events, period_of
from hawkesdl.events.observed.repeats import without_repeats
from hawkesdl.events.observed.restarts import RESTARTING, restarting_columns
from hawkesdl.events.observed.side_by_side import share_a_calendar
from hawkesdl.events.observed.window_bounds import (
    WindowBounds,
    allowing_for_silent_windows,
    allowing_for_small_cascades,
    bounds_of_length,
    in_whole_ticks,
    infer_bounds,
    stopped_by_events,
)
from hawkesdl.events.ordering import Order, feed_order, follow_one_another, mixed_order, window_codes, window_order
from hawkesdl.events.settings import ObservationSettings, ReadSettings
from hawkesdl.events.table import COHORT, EventTable, Observed
from hawkesdl.notices import notify

_LEAST_SUBJECTS = 10


def assemble(
    frame: pd.DataFrame,
    states: pd.DataFrame | None,
    at_risk: AtRisk | None,
    place: str,
    settings: ReadSettings,
    origin: np.datetime64 | None,
    holdout: float | date | None,
) -> EventTable:
    """at_risk: when the windows were observed, if that is given.

    origin: the day whose midnight is time 0, if the times were dates or Unix times.
    """
    given, events = at_risk, _in_order(frame, states, at_risk, place, settings)
    times, edges = events.frame["time"].to_numpy(), events.window_edges()
    training = training_rows(times, edges, origin, holdout)
    tick = _tick(times, edges, origin, training, settings)
    events = _joined(replace(events, observed=Observed(tick=tick)), settings, place)
    clock = correction(times, edges, tick, origin, training)
    as_written, events = events, _on_clock(events, clock)
    if events.states is not None and settings.states_at_stamp == "before":
        events = replace(events, states=_earlier(events.states, tick))
    if at_risk is not None:
        at_risk = _like(at_risk, events, clock)
    if settings.has_counts:
        events, at_risk = counted_events(events, at_risk, settings, place)
    shared = _shared_calendar(events if settings.has_counts else as_written, settings, origin is not None)
    if at_risk is not None:
        events = in_spells(events, at_risk)
    bounds = _bounds(events, at_risk is not None, settings)
    bounds = allowing_for_small_cascades(events, bounds) if len(events) else bounds
    events = replace(events, windows=events.windows.assign(start=bounds.starts, end=bounds.ends))
    observed = Observed(
        tick=tick,
        stamping=Stamping.of(clock),
        ordered_ties=bool(settings.ordered_ties),
        shared_calendar=shared,
        stopped_by_events=at_risk is None and stopped_by_events(events),
        doubt_about_bounds=bounds.doubt,
        doubt_about_states=None if settings.states_at_stamp else doubt_about_states(events),
    )
    events = replace(events, observed=observed, facts=events.facts | {"windows_inferred": at_risk is None})
    if at_risk is not None and not at_risk.covariates.empty:
        # A period's covariates, like a day's weather, are not known until it has nearly passed.
        changes = just_earlier(at_risk.ends, tick) if settings.has_counts and given is None else at_risk.starts
        events = with_held_states(events, at_risk.open_spells.cumsum() - 1, changes, at_risk.covariates)
    return with_subject_covariates(events, settings.subject_covariates)


def _tick(
    times: np.ndarray, edges: np.ndarray, origin: np.datetime64 | None, training: np.ndarray, settings: ReadSettings
) -> float:
    if settings.tick is not None or not len(times):
        return settings.tick or 0
    period = period_of(times, edges, origin) if settings.has_counts else None
    return period or find_tick(times, edges, origin, training)


def _like(at_risk: AtRisk, events: EventTable, clock: Grid | Weekdays | None) -> AtRisk:
    """In the order of the events' windows, on their clock, and without the covariates that their states give."""
    if events.states is not None and (twice := [name for name in at_risk.covariates if name in events.states]):
        notify(f"The states and the time at risk both give {', '.join(map(repr, twice))}. The states' values are used.")
        at_risk = replace(at_risk, covariates=at_risk.covariates.drop(columns=twice))
    if "window" not in events.frame:
        at_risk = replace(at_risk, bounds=at_risk.bounds.drop(columns="window", errors="ignore"))
    if (owners := _positions(at_risk.bounds, events.windows)) is not None:
        at_risk = at_risk.take(np.argsort(owners, kind="stable"))
    if clock is None:
        return at_risk
    owners = events.window_positions(at_risk.bounds)
    return at_risk.between(clock.move(at_risk.starts, owners), clock.move(at_risk.ends, owners))


def _in_order(
    frame: pd.DataFrame,
    states: pd.DataFrame | None,
    at_risk: AtRisk | None,
    place: str,
    settings: ReadSettings,
) -> EventTable:
    """A window for each subject. Without `at_risk`, each runs for now from its first event or state to its last."""
    given = None if at_risk is None else at_risk.spans()
    if given is not None and settings.sets_bounds:
        raise ConfigError(
            f"{'The rows give' if settings.has_status else 'table.windows gives'} the bounds, so leave out "
            "table.window_length, window_start and window_end."
        )
    for role, table in (("states", states), ("windows", given)):
        if table is not None and ("window" in table) != ("window" in frame) and (role == "states" or len(table) > 1):
            raise DataError(f"{place} and its {role} must both have a 'window' column, or neither. Add or remove it.")
    windows = _spans(frame if states is None else pd.concat([_placed(frame), _placed(states)]))
    if given is not None:
        windows = _checked(
            given if "window" in given and "window" in frame else given.assign(window=windows["window"][0]), frame
        )
    order = window_order(windows["window"].tolist(), windows["start"].to_numpy(), windows["end"].to_numpy())
    facts: dict[str, object] = {}
    if at_risk is not None and _is_cohort(windows, at_risk, settings):
        facts[COHORT] = True
        order = mixed_order(windows["window"], at_risk.first_covariates(), order)
    windows = windows.take(order).reset_index(drop=True)
    written = frame
    frame, rows, came = _ordered(frame, windows)
    restarting = restarting_columns(written) if came == "unsorted" else []
    if (kept := without_repeats(frame, rows, place, settings.repeated_rows)) is not None:
        frame = frame[kept].reset_index(drop=True)
    if states is not None:
        if "window" in states:
            states = states[states["window"].isin(windows["window"])].reset_index(drop=True)
        states = _ordered(states, windows)[0]
    facts |= {"row_order": came} | ({RESTARTING: restarting} if restarting else {})
    return EventTable(frame, windows, states, facts=facts)


def _is_cohort(windows: pd.DataFrame, at_risk: AtRisk, settings: ReadSettings) -> bool:
    """Days follow one another, and trials come with nothing but their bounds."""
    described = settings.has_status or not at_risk.covariates.empty
    in_turn = follow_one_another(windows["start"].to_numpy(), windows["end"].to_numpy())
    return described and len(windows) >= _LEAST_SUBJECTS and not in_turn


def _shared_calendar(events: EventTable, settings: ReadSettings, dated: bool) -> bool:
    if settings.shared_calendar is not None:
        return settings.shared_calendar and len(events.windows) > 1
    if settings.has_status and not dated:  # a cohort counts time from each subject's entry or birth
        return False
    if shared := len(events) > 0 and share_a_calendar(events, dated, settings.columns.get("window", "")):
        notify(
            "The windows run in parallel on one calendar, so all are split at one time. If each has a clock of its "
            "own, use --set table.shared_calendar=false."
        )
    elif shared is None:
        notify(
            "The windows overlap and have no dates, so they are taken for trials and held out whole. If they run in "
            "parallel on one calendar, that would train on the future: use --set table.shared_calendar=true."
        )
    return bool(shared)


def _joined(events: EventTable, settings: ObservationSettings, place: str) -> EventTable:
    """With each event's covariates from the states, by the times as they were written."""
    if events.states is None:
        return events
    states = _earlier(events.states, events.observed.tick) if settings.states_at_stamp == "before" else events.states
    return replace(events, frame=with_states(events, states, place))


def _earlier(states: pd.DataFrame, tick: float) -> pd.DataFrame:
    return states.assign(time=just_earlier(states["time"].to_numpy(), tick))


def _on_clock(events: EventTable, clock: Grid | Weekdays | None) -> EventTable:
    """Events, states and bounds all move by one rule, so that no state comes before an event that it followed."""
    if clock is None:
        return events

    def moved(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(time=clock.move(rows["time"].to_numpy(), events.window_positions(rows)))

    frame, tick, each = moved(events.frame), events.observed.tick, np.arange(len(events.windows))
    if (furthest := (frame["time"] - events.frame["time"]).abs().max()) > ON_TICK * tick:
        name = "business days" if tick == BUSINESS_DAY else f"{tick:.7g} s"
        notify(
            f"The events are on a clock of {name}. Times were moved onto its ticks, by up to {furthest:.3g} s; "
            "--set table.tick=0 leaves them as written."
        )
    bounds = {name: clock.move(events.windows[name].to_numpy(float), each) for name in ("start", "end")}
    states = None if events.states is None else moved(events.states)
    return replace(events, frame=frame, states=states, windows=events.windows.assign(**bounds))


def _bounds(events: EventTable, given: bool, settings: ObservationSettings) -> WindowBounds:
    if given:
        bounds = WindowBounds(*(events.windows[name].to_numpy(float) for name in ("start", "end")))
        return in_whole_ticks(events, bounds, stated=True) if len(events) else bounds
    if settings.window_length is None:
        return in_whole_ticks(events, infer_bounds(events, settings), stated=False)
    bounds = in_whole_ticks(events, bounds_of_length(events, settings.window_length, settings), stated=True)
    return bounds if settings.window_start else allowing_for_silent_windows(events, bounds)


def _placed(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[[name for name in ("window", "time") if name in rows]]


def _spans(rows: pd.DataFrame) -> pd.DataFrame:
    """The first and last time of each window."""
    if "window" not in rows:
        times = rows["time"].to_numpy()
        return pd.DataFrame({"window": [0], "start": [times.min(initial=np.inf)], "end": [times.max(initial=-np.inf)]})
    spans = rows.groupby("window", sort=False)["time"].agg(start="min", end="max").reset_index()
    if len({type(label) for label in spans["window"].tolist()}) > 1:
        raise DataError("The events and the states label their windows differently: by numbers and by text. Use one.")
    return spans.assign(window=spans["window"].tolist())


def _checked(given: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    windows = given.assign(window=given["window"].tolist())[["window", "start", "end"]]
    spans = (
        _spans(frame)
        .astype({"window": object})
        .merge(windows.astype({"window": object}), how="left", on="window", suffixes=("_seen", ""))
    )
    if len(lacking := spans.loc[spans["start"].isna(), "window"].tolist()):
        raise DataError(f"The events have a window {lacking[0]!r} that the table of windows lacks. Add its row.")
    outside = spans[(spans["start_seen"] < spans["start"]) | (spans["end_seen"] > spans["end"])]
    for label, first, last, start, end in outside.itertuples(index=False):
        raise DataError(
            f"Window {label!r} runs from {start} to {end} s, but its events from {first} to {last} s. "
            "Widen the window, or remove the events outside it."
        )
    return windows


def _positions(rows: pd.DataFrame, windows: pd.DataFrame) -> np.ndarray | None:
    codes, labels = window_codes(rows)
    return None if codes is None else pd.Index(windows["window"]).get_indexer(labels)[codes]


def _ordered(rows: pd.DataFrame, windows: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray | None, Order]:
    """The rows in order, where each came from if they moved, and how they came."""
    order, _, came = feed_order(rows["time"].to_numpy(), _positions(rows, windows), len(windows))
    return rows if order is None else rows.take(order).reset_index(drop=True), order, came
