"""From a user's table, in a file or in memory, to a checked event table."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from hawkesdl.errors import ConfigError, DataError, suggestion
from hawkesdl.events.between.states import on_dates_of
from hawkesdl.events.observed.at_risk import AtRisk
from hawkesdl.events.observed.counting_process import RUNNING_COUNTS, running_counts, split_counting_process
from hawkesdl.events.observed.hindsight import HINDSIGHT, subjects_in_hindsight
from hawkesdl.events.observed.windows import assemble
from hawkesdl.events.reading.columns import LABELS, TIME_NAMES, check_column_map, covariate_of, named_columns
from hawkesdl.events.reading.files import read_table, reads_index
from hawkesdl.events.reading.formats import ArrowStream, to_series
from hawkesdl.events.reading.json_tables import events_of_sequences, holds_sequences
from hawkesdl.events.reading.labels import categories_of, kept_as_written, labels_of
from hawkesdl.events.reading.layout import folded
from hawkesdl.events.reading.numeric_times import SPREADSHEET
from hawkesdl.events.reading.row_events import STATUS_NAMES_TYPES, USUAL_NAMES, take_row_events, with_usual_names
from hawkesdl.events.reading.times import Spelling, Times, parse_times
from hawkesdl.events.reading.zones import start_of_day
from hawkesdl.events.settings import ReadSettings
from hawkesdl.events.table import DAYS_ZONE, RESERVED, ROW_EVENTS, ROW_START, EventTable, is_covariate
from hawkesdl.events.units import UNKNOWN
from hawkesdl.notices import notify

TableInput: TypeAlias = Path | str | pd.DataFrame | ArrowStream
_DEFAULTS = ReadSettings()
_KINDS = {"elapsed": "plain numbers", "local": "date-times without a zone", "utc": "Unix or zoned times"}


@dataclass(frozen=True)
class _Clock:
    """The events' clock, which the tables of states and windows must share."""

    kind: str
    origin: np.datetime64 | None

    @classmethod
    def of(cls, times: Times, settings: ReadSettings) -> "_Clock":
        if times.kind == "elapsed":
            return cls(times.kind, None)
        return cls(times.kind, np.datetime64(settings.origin, "D") if settings.origin else times.first_day)

    def seconds(self, times: Times, place: str) -> np.ndarray:
        if times.kind != self.kind:
            raise DataError(
                f"{place} has {_KINDS[times.kind]}, but the events have {_KINDS[self.kind]}. "
                "Write both the same way, or give the missing zone as table.time_zone."
            )
        return times.seconds(self.origin)


def read_events(
    source: TableInput,
    settings: ReadSettings = _DEFAULTS,
    states: TableInput | None = None,
    windows: TableInput | None = None,
    holdout: float | date | None = None,
) -> EventTable:
    """Read and check events, and put them in order. Rows with a status or a count may hold none.

    states: covariates over time. Each event takes those of the latest row strictly before it.
    windows: each window's `start`, `end` and covariates. By default `settings.windows`, or else they are inferred.
    holdout: that of a fit, whose held-out events have no say in the clock.
    """
    windows = settings.windows if windows is None else windows
    if settings.has_status and windows is not None:
        raise ConfigError("The rows of a table with a status give the time observed, so leave out table.windows.")
    table, place = _load(source, "The events", settings)
    check_column_map(table, place, settings)
    columns = _event_columns(table, place, settings)
    counts = take_row_events(columns, place, settings)
    times, seconds = _event_times(columns, place, settings)
    clock = _Clock.of(times, settings)
    frame = _frame(seconds, columns, place, settings)
    if "type" not in frame:
        frame.insert(1, "type", np.zeros(len(frame), np.int8))
    if "window" in kept_as_written(frame.filter(["window"])):
        settings = settings.model_copy(update={"labels": settings.labels | {"window": "text"}})
    state_rows = None if states is None else _read_states(states, settings, clock)
    if state_rows is not None and clock.origin is not None:
        state_rows = on_dates_of(frame, state_rows)
    at_risk, hindsight = None if windows is None else _read_windows(windows, settings, clock), dict[str, str]()
    counters = running_counts(frame, counts) if settings.has_status and counts is not None else []
    if settings.has_status:
        frame, at_risk, hindsight = split_counting_process(frame, counts, clock.origin is not None, place)
    _check_categorical([frame, state_rows, at_risk and at_risk.covariates], place, settings)
    _label_windows_alike([frame, state_rows, at_risk and at_risk.bounds], place)
    if settings.has_counts:
        frame[ROW_EVENTS] = counts
    zone = (settings.time_zone or _zone_of(columns["time"])) if clock.kind == "utc" else None
    holdout = start_of_day(holdout, zone) if isinstance(holdout, date) else holdout
    events = assemble(frame, state_rows, at_risk, place, settings, clock.origin, holdout)
    if hindsight := hindsight | subjects_in_hindsight(events):
        events.facts[HINDSIGHT] = hindsight
    if counters:
        events.facts[RUNNING_COUNTS] = counters
    if settings.has_status and "type" in columns and columns["type"].name == "status":
        events.facts[STATUS_NAMES_TYPES] = True
    if codes := [name for name in kept_as_written(events.frame) if name != "window"]:
        events.facts["labels_as_written"] = codes
    if clock.origin is not None:
        events.facts.update(time_origin=str(clock.origin), time_origin_in_utc=clock.kind == "utc")
    if zone not in (None, "UTC"):
        events.facts[DAYS_ZONE] = zone
    events.facts.update(times.facts)
    return events


def read_rows(source: TableInput, settings: ReadSettings = _DEFAULTS, of_windows: Collection[str] = ()) -> pd.DataFrame:
    """Rows to predict: cleaned as events are, but left in their own order, and with no column or label required.

    Rows that have a status or a count get the column `ROW_EVENTS` in its place, and any start is `ROW_START`.
    of_windows: covariates that the table of windows supplies, if the rows lack them.
    """
    table, place = _load(source, "The rows", settings)
    columns = _event_columns(table, place, settings)
    counts = take_row_events(columns, place, settings)
    times, seconds = _event_times(columns, place, settings) if "time" in columns else (None, {})
    rows = _frame(seconds, columns, place, settings, required=("window",)).reindex(table.index)
    if times is not None and settings.windows and (lacking := [name for name in of_windows if name not in rows]):
        at_risk = _read_windows(settings.windows, settings, _Clock.of(times, settings))
        rows = rows.join(at_risk.covariates_at(rows).filter(lacking))
    if counts is None:
        return rows
    return rows.rename(columns={"start": ROW_START} if "start" in seconds else {}).assign(**{ROW_EVENTS: counts})


def _event_columns(table: pd.DataFrame, place: str, settings: ReadSettings) -> dict[str, pd.Series]:
    settings = with_usual_names(table, settings)
    roles = [name for name in ("start", "status", "count") if name in settings.columns]
    return named_columns(table, place, settings, (*RESERVED, *roles))


def _event_times(
    columns: dict[str, pd.Series], place: str, settings: ReadSettings
) -> tuple[Times, dict[str, np.ndarray]]:
    """The times as they were written, and the seconds of each row's `time` and of any `start`."""
    with_dates = dict(columns)
    times = _times(columns, "time", place, settings)
    clock = _Clock.of(times, settings)
    seconds = {"time": clock.seconds(times, place)}
    if settings.has_status and "start" in columns:
        # The starts are written as the stops are, though they may not show it themselves.
        spelling = times.facts | ({"time_unit": "s"} if times.facts.get("time_unit") == UNKNOWN else {})
        starts = _times(with_dates, "start", place, settings.model_copy(update=spelling))
        seconds["start"] = clock.seconds(starts, place)
    return times, seconds


def _zone_of(times: pd.Series) -> str | None:
    """Arrow has a name for the zones of every library."""
    return pa.timestamp("s", times.dt.tz).tz if times.dtype.kind == "M" else None


def _check_categorical(tables: list[pd.DataFrame | None], place: str, settings: ReadSettings) -> None:
    known = [name for table in tables if table is not None for name in table]
    if unknown := [name for name in settings.categorical if name not in (*known, *settings.columns)]:
        raise ConfigError(
            f"table.categorical names {unknown[0]!r}, which {place} lacks. {suggestion(unknown[0], known)}"
        )


def _label_windows_alike(tables: list[pd.DataFrame | None], place: str) -> None:
    """Where only the states or the bounds have a window such as 07, the others' 10 and 11 are text as well."""
    labelled = [table for table in tables if table is not None and "window" in table]
    if any(kept_as_written(table[["window"]]) for table in labelled):
        for table in labelled:
            table["window"] = categories_of(table["window"], place, True, "text")


def _read_states(source: TableInput, settings: ReadSettings, clock: _Clock) -> pd.DataFrame:
    table, place = _load(source, "The states", settings)
    columns = named_columns(table, place, settings)
    if facts := [name for name in columns if name not in ("time", "window") and not is_covariate(name)]:
        raise DataError(f"{place}: {facts[0]!r} describes an event, but states hold only covariates. Remove it.")
    return _frame({"time": clock.seconds(_times(columns, "time", place, settings), place)}, columns, place, settings)


def _read_windows(source: TableInput, settings: ReadSettings, clock: _Clock) -> AtRisk:
    table, place = _load(source, "The windows", settings, ("start", "end"))
    columns = named_columns(table, place, settings, ("window", "start", "end"))
    bounds = {name: clock.seconds(_times(dict(columns), name, place, settings), place) for name in ("start", "end")}
    unread = [name for name in columns if name != "window" and not is_covariate(folded(name))]
    if unread:
        notify(f"These columns of the windows are not read, as their names describe events: {', '.join(unread)}.")
    dates = [name for name in columns if folded(name) == "date"]
    rows = _frame(bounds, {name: columns[name] for name in columns if name not in unread + dates}, place, settings)
    placed = rows.filter(["window", *bounds])
    return AtRisk.checked(placed, rows.drop(columns=list(placed)), place)


def _load(
    source: TableInput, role: str, settings: ReadSettings, bounds: tuple[str, ...] = ()
) -> tuple[pd.DataFrame, str]:
    """The raw table, and what a message calls it."""
    if not isinstance(source, Path | str | pd.DataFrame):
        arrow = pa.table(source)
        source = pd.concat(map(to_series, arrow.columns), axis=1, keys=arrow.column_names)
    if isinstance(source, pd.DataFrame):
        wanted = {*RESERVED, *map(folded, settings.columns.values())} - set(map(folded, source.columns))
        if "time" in wanted:
            wanted |= set(TIME_NAMES)
        named = [name for name in source.index.names if name is not None and name not in source]
        level = source.index.get_level_values
        levels = [name for name in named if folded(name) in wanted or reads_index(level(name), name, role)]
        table, place = source.reset_index(levels).reset_index(drop=True), role
        if holds_sequences(table):
            table = events_of_sequences(table)
        if "time" in wanted and not levels and isinstance(source.index, pd.DatetimeIndex):
            table[""] = source.index
    else:
        names = [*TIME_NAMES, "time", *bounds]
        if settings.has_status:
            names += [*USUAL_NAMES["start"], *USUAL_NAMES["time"]]
        verbatim = [*LABELS, *settings.categorical, *(name for name, how in settings.labels.items() if how == "text")]
        if settings.time_format not in (None, SPREADSHEET):
            verbatim += names
        text = [settings.columns.get(name, name) for name in verbatim]
        expected = [*RESERVED, *names, *settings.columns.values()]
        table, place = read_table(source, text=text, expected=expected, decimal=settings.decimal), str(source)
    if not len(table):
        raise DataError(f"{place}: there are no rows. A table needs at least one.")
    return table, place


def _times(columns: dict[str, pd.Series], name: str, place: str, settings: ReadSettings) -> Times:
    """Parse a column of times. Times of day use up the table's `date` column, if it has one."""
    if name not in columns:
        raise DataError(
            f"{place}: there is no column {name!r}, only {', '.join(map(repr, list(columns)[:12]))}. "
            f"Rename one, or name it with --set table.columns.{name}=NAME.{_status_remedy(columns)}"
        )

    date = next((other for other in columns if folded(other) == "date"), "")
    spelling = Spelling(settings.time_unit, settings.time_format, settings.date_order, settings.time_zone)
    times = parse_times(columns[name], place, spelling, columns.get(date), columns.get("window"))
    if times.took_dates:
        del columns[date]
    return times


def _status_remedy(columns: dict[str, pd.Series]) -> str:
    found = [name for name in columns if folded(name) in USUAL_NAMES["status"]]
    return f" If each row is a time at risk, use --set table.columns.status={found[0]}." if found else ""


def _frame(
    seconds: dict[str, np.ndarray],
    columns: dict[str, pd.Series],
    place: str,
    settings: ReadSettings,
    required: tuple[str, ...] = LABELS,
) -> pd.DataFrame:
    cleaned: dict[str, object] = dict(seconds)
    for name, values in columns.items():
        listed, reading = name in settings.categorical, settings.labels.get(name)
        if name in LABELS:
            cleaned[name] = labels_of(values, place, name in required, listed, reading)
        elif name not in seconds:
            cleaned[name] = covariate_of(values, place, listed, settings.decimal, reading)
    return pd.DataFrame(cleaned, copy=False)
