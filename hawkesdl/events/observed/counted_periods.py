"""A table with a count per period: how long a period is, which were observed, and the events in them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.between.held_covariates import changed, with_held_states
from hawkesdl.events.between.states import just_earlier
from hawkesdl.events.clock import BUSINESS_DAY, DAY, HOUR, WEEK, Weekdays, positive_gaps, simplest_step
from hawkesdl.events.observed.at_risk import AtRisk
from hawkesdl.events.observed.clock_search import CALENDAR_STEPS
from hawkesdl.events.settings import ObservationSettings
from hawkesdl.events.split import select
from hawkesdl.events.table import RESERVED, ROW_EVENTS, EventTable, is_covariate
from hawkesdl.notices import notify
from hawkesdl.wording import counted

_UNEVEN = 0.1  # of a period, as February is shorter than the mean month
_LEAST_WEEKS = 2  # without a Saturday or a Sunday, that show a table of business days
_ZEROS_PER_ONE = 10  # more periods without a row, for each that has one event, are no zeros that were left out


@dataclass(frozen=True, eq=False)
class _Periods:
    """Of rows in order. A period may have several, one for each type.

    opens_window, opens_period: whether each row is the first of one. firsts: each period's first row.
    skipped: how many periods without a row come before each, which is infinite if there is no clock.
    """

    rows: EventTable
    opens_window: np.ndarray
    opens_period: np.ndarray
    firsts: np.ndarray
    skipped: np.ndarray

    @classmethod
    def of(cls, rows: EventTable) -> "_Periods":
        times, tick = rows.frame["time"].to_numpy(), rows.observed.tick
        opens_window = np.diff(rows.window_positions(), prepend=-1) > 0
        opens_period = opens_window | (np.diff(times, prepend=-np.inf) > 0)
        firsts = np.flatnonzero(opens_period)
        steps = np.rint(np.diff(times[firsts], prepend=0) / tick) if tick else np.inf
        return cls(rows, opens_window, opens_period, firsts, np.where(opens_window[firsts], 0, steps - 1))

    def at_risk(self, as_zeros: bool) -> AtRisk:
        """as_zeros: each reaches back over the periods without a row."""
        frame, firsts = self.rows.frame.drop(columns=ROW_EVENTS), self.firsts
        ends = frame["time"].to_numpy()[firsts]
        follows = ~self.opens_window[firsts] & (as_zeros | (self.skipped == 0))
        starts = np.where(follows, np.roll(ends, 1), ends - self.rows.observed.tick)
        # Covariates that differ between a period's rows, or that periods without a row lack, are known only at events.
        within = ~self.opens_window if as_zeros else ~self.opens_period
        of_states = () if self.rows.states is None else self.rows.states.columns
        names = [name for name in frame if is_covariate(name) and name not in of_states]
        held = [name for name in names if not (changed(frame[name]) & within).any()]
        return AtRisk(frame.filter(["window"]), frame[held]).take(firsts).between(starts, ends)


def period_of(times: np.ndarray, edges: np.ndarray, origin: np.datetime64 | None) -> float | None:
    """The step from one row to the next, if most take the same."""
    gaps = positive_gaps(times, edges)
    if not len(gaps):
        return None
    step = float(np.quantile(gaps, 0.5, method="lower"))
    usual = gaps[np.abs(gaps / step - 1) <= _UNEVEN]
    if len(usual) <= len(gaps) / 2 or gaps.min() < (1 - _UNEVEN) * step:
        return None
    if origin is not None:
        if step == DAY and np.ptp(times) >= _LEAST_WEEKS * WEEK and Weekdays.since(origin).hold(times):
            return BUSINESS_DAY
        for month in CALENDAR_STEPS:
            if abs(step / month - 1) <= _UNEVEN and np.ptp(usual) > HOUR:
                return month
        if step % HOUR == 0:  # summer time changes a few days by an hour
            return step
    return simplest_step(usual.mean(), np.ptp(usual) / len(usual) + 4 * np.spacing(np.abs(times).max()))


def counted_events(
    rows: EventTable, given: AtRisk | None, settings: ObservationSettings, place: str
) -> tuple[EventTable, AtRisk | None]:
    """The events of rows that are in order and on their clock, and the time observed, `given` or told by them."""
    periods, counts = _Periods.of(rows), rows.frame[ROW_EVENTS].to_numpy()
    bounds_are_stated = given is not None or settings.sets_bounds
    _check_empty(np.isnan(counts), periods, bounds_are_stated, place)
    repeats = np.arange(len(rows)).repeat(np.nan_to_num(counts).astype(np.intp))
    events = replace(rows, frame=rows.frame.drop(columns=ROW_EVENTS).take(repeats).reset_index(drop=True))
    as_zeros = bool(periods.skipped.any()) and (bounds_are_stated or _missing_are_zeros(counts, periods, settings))
    if settings.repeated_rows is None and not as_zeros:
        _check_once(rows.frame, periods.opens_period, place)
    at_risk = periods.at_risk(as_zeros)
    if given is not None and not as_zeros:
        owners = rows.window_positions()[periods.firsts]
        events = with_held_states(events, owners, just_earlier(at_risk.ends, rows.observed.tick), at_risk.covariates)
    if bounds_are_stated or (as_zeros and (counts > 0).all()):  # without zeros, the rows tell no more than events do
        return events, given
    empty = np.isnan(counts[periods.firsts])
    if unobserved := int(empty.sum() + (0 if as_zeros else periods.skipped.sum())):
        notify(
            f"Taken as not observed, for lack of a count: {counted(unobserved, 'period')}. If a period without a row "
            "had no event, use --set table.missing_periods=zero."
        )
    at_risk = at_risk.take(np.flatnonzero(~empty))
    spans = at_risk.spans()
    if "window" in spans:  # all of a window's counts may be empty
        events = select(events, slice(None), events.windows[events.windows["window"].isin(spans["window"])])
    return replace(events, windows=events.windows.assign(start=spans["start"], end=spans["end"])), at_risk


def _check_empty(empty: np.ndarray, periods: _Periods, bounds_are_stated: bool, place: str) -> None:
    if empty.all():
        raise DataError(f"{place}: every count is empty. Give 0 for a period that was observed and had no event.")
    times = periods.rows.frame["time"].to_numpy()
    if (partly := (empty != np.roll(empty, 1)) & ~periods.opens_period).any():
        raise DataError(
            f"{place}: some counts at {times[partly.argmax()]} s are empty, and others are not. A period is observed "
            "for all types or for none, so fill them in or empty them all."
        )
    if bounds_are_stated and empty.any():
        raise DataError(
            f"{place}: the count at {times[empty.argmax()]} s is empty, but the settings give the time observed. Fill "
            "it in, or remove the row and leave a gap in table.windows."
        )


def _check_once(rows: pd.DataFrame, opens_period: np.ndarray, place: str) -> None:
    """Exports that overlap repeat a few periods. Where most have several rows of a type, two may be alike by chance."""
    if opens_period.all():
        return
    further = rows.duplicated(list(rows.filter(RESERVED))).to_numpy()
    if further.sum() < opens_period.sum() / 2 and (copies := rows.duplicated() & (rows[ROW_EVENTS] > 0)).any():
        raise DataError(
            f"{place}: the count at {rows['time'].iloc[copies.argmax()]} s is there twice, in identical rows. Use "
            "--set table.repeated_rows=drop if they are copies, or table.repeated_rows=keep to add them up."
        )


def _missing_are_zeros(counts: np.ndarray, periods: _Periods, settings: ObservationSettings) -> bool:
    """A table that writes its zeros lacks a period for another reason, and so does one whose counts are all large."""
    skipped = periods.skipped
    if not np.isfinite(skipped).all():  # there is no clock, and so no period
        return True
    if settings.missing_periods is not None:
        return settings.missing_periods == "zero"
    if np.mean(skipped > 0) > 0.5:
        return True
    ones = np.count_nonzero(np.add.reduceat(counts, periods.firsts) == 1)
    return bool(not (counts == 0).any() and skipped.sum() <= _ZEROS_PER_ONE * ones)
