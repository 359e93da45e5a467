"""Local clocks, which skip an hour in spring and show one twice in autumn."""

from datetime import date, datetime

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError
from hawkesdl.events.reading.dates import DAY, SECOND
from hawkesdl.events.reading.numbers import cell_error, check_cells

_HOUR = 3600 * SECOND
# Europe, North America, Australia and New Zealand change in one of these hours, on a Sunday among these days (as mmdd).
_CHANGING_HOURS = (1, 2, 3)
_SPRING_DAYS = (*range(308, 315), *range(325, 332), *range(924, 1008))
_AUTUMN_DAYS = (*range(1025, 1108), *range(401, 408))
_TWICE, _NEVER = (1.5, 2.7), (-1.0, 1e-9)  # the ratios of counts that pass for double, and for none
_LEAST_EXCESS = 10  # times as often as in other hours
_BUSY_HOUR = 30  # with fewer events, twice the usual number is no surprise


def to_utc(
    clock: np.ndarray, zone: str, windows: pd.Series | None, values: pd.Series, place: str, section: str
) -> np.ndarray:
    """Nanoseconds on the `clock` of a zone, in UTC. The order of the rows tells the two passes of a repeated hour."""
    stamps = pd.DatetimeIndex(clock.view("M8[ns]"))
    try:
        instants = stamps.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").asi8.copy()
    except (KeyError, ValueError, OSError):
        raise ConfigError(f"{section}.time_zone is {zone!r}; a zone is a name such as Europe/Paris or UTC.") from None
    unsettled = instants == pd.NaT.value
    if not unsettled.any():
        return instants
    passes = [stamps.tz_localize(zone, ambiguous=np.full(len(clock), dst), nonexistent="NaT").asi8 for dst in (1, 0)]
    earlier, later = np.sort(passes, axis=0)
    problem = f"is in the hour that the clocks of {zone} skip. Check {section}.time_zone, or fix the row."
    check_cells(place, values, earlier != pd.NaT.value, problem)
    for rows in _stretches(windows, len(clock)):
        for direction in (1, -1):  # oldest or newest first
            along = rows[::direction]
            if unsettled[along].any() and (settled := _in_order(earlier[along], later[along])) is not None:
                instants[along], unsettled[along] = settled, False
    problem = (
        f"is in the hour that the clocks of {zone} repeat, and the order of the rows does not show which one. Give "
        f"the times with their offsets, or in UTC; or, if the clock never changed, set {section}.time_zone to UTC."
    )
    check_cells(place, values, ~unsettled, problem)
    return instants


def start_of_day(day: date, zone: str | None) -> datetime:
    """In UTC. Where midnight passes twice, the first counts."""
    try:
        return pd.Timestamp(day).tz_localize(zone or "UTC", True, "shift_forward").tz_convert(None).to_pydatetime()
    except (KeyError, ValueError, OSError):
        raise ConfigError(f"table.time_zone is {zone!r}; a zone is a name such as Europe/Paris or UTC.") from None


def check_no_clock_change(clock: np.ndarray, unit: int, values: pd.Series, place: str, section: str) -> None:
    """Refuse times of no known zone in which an autumn hour passes twice, or a spring hour is missing."""
    hour = _HOUR // unit
    first, last = (max(int(end) // (24 * hour), 0) for end in (clock.min(), clock.max()))
    days = np.arange(first, last + 1).astype("M8[D]")
    sundays = days[np.is_busday(days, weekmask="Sun")].tolist()
    autumn, spring = (_changing_hours(sundays, season) for season in (_AUTUMN_DAYS, _SPRING_DAYS))
    if not len(autumn) + len(spring):
        return
    hours = clock // hour
    remedy = f"Set {section}.time_zone to the clock's zone, such as Europe/Paris, or to UTC if it never changes."
    if len(autumn) and len(twice := np.append(_restarted(clock, hours, autumn), _unusual(hours, autumn, _TWICE))):
        problem = f"is in an hour that seems to pass twice, as it does when the clocks go back. {remedy}"
        raise cell_error(place, values, int((hours == twice.min()).argmax()), problem)
    if len(spring) and len(skipped := _unusual(hours, spring, _NEVER)):
        problem = f"follows an empty hour in a busy night, like the one that the clocks skip in spring. {remedy}"
        raise cell_error(place, values, int((hours == skipped.min() + 1).argmax()), problem)


def _changing_hours(sundays: list[date], season: tuple[int, ...]) -> np.ndarray:
    nights = np.array([day for day in sundays if 100 * day.month + day.day in season], "M8[h]").astype(np.int64)
    return np.add.outer(nights, _CHANGING_HOURS).ravel()


def _restarted(clock: np.ndarray, hours: np.ndarray, suspects: np.ndarray) -> np.ndarray:
    """The `suspects` in which the rows step back much further than in any other hour, as logs do a little."""
    steps = np.diff(clock)
    turns = np.flatnonzero(min(steps < 0, steps > 0, key=np.count_nonzero) & (hours[1:] == hours[:-1]))
    sizes, suspect = np.abs(steps[turns]), np.isin(hours[turns], suspects)
    in_order = 4 * min(np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)) <= len(clock) + 4
    return hours[turns][suspect & in_order & (sizes > 2 * sizes[~suspect].max(initial=0))]


def _unusual(hours: np.ndarray, suspects: np.ndarray, ratio: tuple[float, float]) -> np.ndarray:
    """The `suspects` with this `ratio` to their neighbours' events, unless bursts or nightly jobs do that to others."""
    counts = np.bincount(hours - hours.min())
    fewer, more = np.minimum(counts[:-2], counts[2:]), np.maximum(counts[:-2], counts[2:])
    in_ratio = (fewer >= _BUSY_HOUR) & (ratio[0] * more < counts[1:-1]) & (counts[1:-1] < ratio[1] * fewer)
    unusual = np.flatnonzero(in_ratio) + hours.min() + 1
    found = np.intersect1d(unusual, suspects)
    by_chance = (len(unusual) - len(found)) * len(suspects) / len(counts)
    busy = np.flatnonzero(fewer >= _BUSY_HOUR)
    ratios = pd.Series(2 * counts[busy + 1] / (fewer + more)[busy], index=busy + hours.min() + 1)
    found = found[[not _is_routine(hour, ratios) for hour in found]]
    return found if len(found) > _LEAST_EXCESS * by_chance else found[:0]


def _is_routine(hour: int, ratios: pd.Series) -> bool:
    """Whether the hour stands out on other days or in other weeks. ratios: of hours' counts to their neighbours'."""
    others = ratios.drop(hour)
    usual = (others[(others.index - hour) % period == 0].median() for period in (24, 7 * 24))
    return any(ratio > _TWICE[0] if ratios[hour] else ratio == 0 for ratio in usual)


def _stretches(windows: pd.Series | None, rows: int) -> list[np.ndarray]:
    """The sets of rows that may be in order of time: all of them, and those of each window."""
    return [np.arange(rows), *([] if windows is None else windows.groupby(windows.to_numpy()).indices.values())]


def _in_order(earlier: np.ndarray, later: np.ndarray) -> np.ndarray | None:
    """The one choice between each row's two instants that leaves the rows in order. None if there is not just one."""
    repeated, chosen = np.flatnonzero(earlier != later), earlier.copy()
    for night in np.split(repeated, np.flatnonzero(np.abs(np.diff(earlier[repeated])) > DAY) + 1):
        steps_back = np.flatnonzero(np.diff(earlier[night]) < 0)
        around = earlier[max(night[0] - 1, 0) : night[-1] + 2]
        if np.array_equal(np.diff(around), [_HOUR, 0, 2 * _HOUR]):  # a row for each hour
            steps_back = np.zeros(1, np.intp)
        if len(steps_back) != 1:
            return None
        second_pass = night[steps_back[0] + 1 :]
        chosen[second_pass] = later[second_pass]
    # Without other rows, a step back may as well be a step forward in a file that has the newest first.
    return chosen if len(repeated) < len(chosen) and (np.diff(chosen) >= 0).all() else None
