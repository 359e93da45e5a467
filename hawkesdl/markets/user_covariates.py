"""Covariates that the user brings to an ingest: formulas of its columns, and further tables over time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.reading.columns import covariate_of
from hawkesdl.events.reading.files import read_table
from hawkesdl.events.reading.layout import folded
from hawkesdl.events.settings import OUTCOME_PREFIX
from hawkesdl.events.table import RESERVED, EventTable
from hawkesdl.formulas.language import parse
from hawkesdl.markets.days import instant
from hawkesdl.markets.feed import DAY_LENGTH, SECOND
from hawkesdl.markets.likeness import settings_of
from hawkesdl.markets.settings import DAY, ColumnMap
from hawkesdl.markets.tables import VendorTable

Events = TypeVar("Events", bound=EventTable)

# What one instrument tells of another: which way it leans, with no unit. Each is 0 where nothing has happened.
_SHARED = ("imbalance", "last_sign", "ofi_", "return_", "order_signs_")
_LABELS = ("time", "date", "window", "symbol")
_LEAST_HOLD = DAY_LENGTH // 2  # a table's last row holds this long, or for twice the longest gap between its rows


@dataclass(frozen=True, eq=False)
class FurtherStates:
    """Row k of `values` holds from just after `times[k]`: nanoseconds in UTC, or else on the exchange's clock.

    spans: the starts and ends of the times that it speaks for. remedy: what to do about a day outside them.
    tick: the step in seconds to which its times were cut, if they were.
    """

    place: str
    times: np.ndarray
    values: pd.DataFrame
    utc: bool
    spans: tuple[np.ndarray, np.ndarray]
    remedy: str
    tick: float = 0
    files: tuple[Path, ...] = ()

    @classmethod
    def of_table(cls, source: Path | pd.DataFrame, columns: ColumnMap) -> "FurtherStates":
        place = source if isinstance(source, Path) else Path("The states")
        frame = read_table(source, expected=["time"]) if isinstance(source, Path) else source.reset_index(drop=True)
        frame = frame.rename(columns=lambda name: key if (key := folded(name)) in _LABELS else name)
        date = next((name for name in ("window", "date") if name in frame), None)
        if "time" not in frame or frame.empty:
            raise DataError(f"{place} needs rows with a `time`: a date-time, or a time of day beside a `date`.")
        spelling = ColumnMap(date_order=columns.date_order)
        times, utc = VendorTable(place, frame).times("time", date, spelling)
        if not (times % DAY_LENGTH).any():
            raise DataError(
                f"{place} has dates alone, so a day's orders would read a value that may be known only at its close. "
                "Give each row the time at which it became known, such as 16:00, or 00:00:01 for the day's start."
            )
        if "symbol" in frame and frame["symbol"].nunique() > 1:
            raise DataError(f"{place} has rows of several symbols, which would be mixed. Give each its own columns.")
        given = frame.drop(columns=list(_LABELS), errors="ignore")
        values = pd.DataFrame({name: covariate_of(given[name], str(place), False, None) for name in given})
        order = np.argsort(times, kind="stable")
        end = times.max() + max(_LEAST_HOLD, 2 * np.diff(times[order]).max(initial=0))
        remedy = "If the values of its last row still hold, repeat them in a later one."
        return cls(str(place), times[order], values.take(order), utc, (np.array([0]), np.array([end])), remedy)

    @classmethod
    def of_ingest(cls, events: EventTable, place: str) -> "FurtherStates":
        """Its columns take the name of its symbol, and are 0 until a day's first quote and once its last is stale."""
        if (states := events.states) is None:
            raise DataError(f"{place} has no covariates between its orders. Ingest it with --set ingest.states=true.")
        zone, edges = _zone(events), events.window_edges(states)
        midnights = np.array(_midnights(events, zone))
        times = np.repeat(midnights, np.diff(edges)) + _nanoseconds(states["time"])
        starts, ends = (midnights + _nanoseconds(events.windows[bound]) for bound in ("start", "end"))
        resets = np.r_[0, np.minimum(midnights, starts)[1:]]
        age = min(settings_of(events.facts).max_quote_age, DAY)
        stale = np.maximum(ends, times[edges[1:] - 1]) + round(age * SECOND)
        stale[:-1] = np.minimum(stale[:-1], resets[1:])
        prefix, rows = folded(events.facts.get("symbol") or "other"), np.r_[edges[1:], edges[:-1]]
        shared = [name for name in states if name.startswith(_SHARED)]
        values = pd.DataFrame({f"{prefix}_{name}": np.insert(states[name].to_numpy(), rows, 0) for name in shared})
        remedy, times = "Ingest the same days and hours of both.", np.insert(times, rows, np.r_[stale, resets])
        return cls(place, times, values, zone is not None, (starts, ends), remedy, events.observed.tick)


def with_further_states(events: Events, further: FurtherStates) -> Events:
    """Each order takes the row that is strictly before it, and the states gain a row at each change."""
    zone = _zone(events)
    if further.utc and not zone:
        raise DataError(f"{further.place} is in UTC, but the orders are in no known zone. Set ingest.time_zone.")
    _check_new(events, list(further.values), f"{further.place} has the column")
    at_orders, states = [], []
    orders, state_edges = events.window_edges(), None if events.states is None else events.window_edges(events.states)
    # On a coarser clock than the orders', a row may have come at any time within its tick.
    times = further.times + round(max(further.tick - events.observed.tick, 0) * SECOND)
    for window, midnight in enumerate(_midnights(events, zone if further.utc else None)):
        day, start, end = events.windows.iloc[window][["window", "start", "end"]]
        starts, ends, seconds = ((instants - midnight) / SECOND for instants in (*further.spans, times))
        if not ((starts <= end) & (start <= ends)).any():
            raise DataError(f"{further.place} does not cover the orders of {day}. {further.remedy}")
        at_orders.append(np.searchsorted(seconds, events.frame["time"][orders[window] : orders[window + 1]]) - 1)
        if events.states is not None and state_edges is not None:
            rows = events.states[state_edges[window] : state_edges[window + 1]]
            states.append(_merged(rows, seconds, further.values, end))
    taken = np.concatenate(at_orders)
    if (taken < 0).any():
        first = events.frame.iloc[taken.argmin()]
        raise DataError(
            f"{further.place}: no row comes strictly before the order at {first['time']} s of {first['window']}. Add "
            "an earlier row, or start ingest.hours later."
        )
    frame = pd.concat([events.frame, further.values.take(taken).set_axis(events.frame.index)], axis=1)
    joined = replace(events, frame=frame, states=pd.concat(states, ignore_index=True) if states else None)
    return _listing(joined, tuple(further.values))


def with_formulas(events: Events, formulas: Mapping[str, str]) -> Events:
    """A formula reads covariates and earlier formulas, never an order's own outcome."""
    for name, text in formulas.items():
        _check_new(events, [name], "ingest.formulas names")
        numbers = [known for known in events.covariates if events.frame[known].dtype.kind in "iuf"]
        compute, used = parse(text, f"ingest.formulas.{name}", dict.fromkeys(numbers))
        tables = {"frame": events.frame}
        if events.states is not None and used <= set(events.states):
            tables["states"] = events.states
        for key, rows in tables.items():
            with np.errstate(all="ignore"):
                values = np.broadcast_to(compute({known: rows[known].to_numpy(float) for known in used}), len(rows))
            if not np.isfinite(values).all():
                row = rows.iloc[np.isfinite(values).argmin()]
                raise DataError(
                    f"ingest.formulas.{name} is not finite at {row['time']} s of {row['window']}, where "
                    f"{', '.join(f'{known} = {row[known]:g}' for known in sorted(used))}. Guard it, as with max(x, 1)."
                )
            events = replace(events, **{key: pd.concat([rows, pd.Series(values, rows.index, name=name)], axis=1)})
        events = _listing(events, (name,))
    return events


def _merged(states: pd.DataFrame, seconds: np.ndarray, values: pd.DataFrame, end: float) -> pd.DataFrame:
    state_times = states["time"].to_numpy()
    times = np.union1d(state_times, seconds[(seconds > state_times[0]) & (seconds < end)])
    times = times[times >= seconds[0]]
    parts = (
        rows.take(np.searchsorted(stamps, times, "right") - 1)
        for rows, stamps in ((states, state_times), (values, seconds))
    )
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1).assign(time=times)


def _nanoseconds(seconds: pd.Series) -> np.ndarray:
    return np.rint(seconds.to_numpy() * SECOND).astype(np.int64)


def _zone(events: EventTable) -> str | None:
    zone = events.facts.get("time_zone")
    return zone if isinstance(zone, str) else None


def _midnights(events: EventTable, zone: str | None) -> list[int]:
    return [instant(pd.Timestamp(day), zone or "UTC") for day in events.windows["window"]]


def _check_new(events: EventTable, names: list[str], subject: str) -> None:
    for name in names:
        if name in events.frame or name in RESERVED or name.startswith(OUTCOME_PREFIX):
            raise ConfigError(f"{subject} {name!r}, which the orders have already, or is a reserved name. Rename it.")


def _listing(events: Events, names: tuple[str, ...]) -> Events:
    of_types, of_marks = events.type_covariates or (), events.mark_covariates or ()
    return replace(events, type_covariates=(*of_types, *names), mark_covariates=(*of_marks, *names))
