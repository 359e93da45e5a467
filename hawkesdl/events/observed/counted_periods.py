"""A table with a count per period: how long a period is, which were observed, and the events in them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.between.held_covariates import changed
from hawkesdl.events.clock import BUSINESS_DAY, DAY, HOUR, WEEK, Weekdays, positive_gaps, simplest_step
from hawkesdl.events.observed.at_risk import AtRisk
from hawkesdl.events.observed.clock_search import CALENDAR_STEPS
from hawkesdl.events.settings import ObservationSettings
from hawkesdl.events.table import RESERVED, ROW_EVENTS, EventTable
from hawkesdl.notices import notify
from hawkesdl.wording import counted

_UNEVEN = 0.1  # of a period, as February is shorter than the mean month
_LEAST_WEEKS = 2  # without a Saturday or a Sunday, that show a table of business days
_ZEROS_PER_ONE = 10  # more periods without a row, for each that has one event, are no zeros that were left out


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


def counted_events(rows: EventTable, settings: ObservationSettings, place: str) -> tuple[EventTable, AtRisk | None]:
    """The events of rows that are in order and on their clock, and the periods observed if the rows tell them."""
    frame, tick = rows.frame.drop(columns=ROW_EVENTS), rows.observed.tick
    counts = rows.frame[ROW_EVENTS].to_numpy()
    repeats = np.arange(len(frame)).repeat(np.nan_to_num(counts).astype(np.intp))
    events = replace(rows, frame=frame.take(repeats).reset_index(drop=True))
    # A period may have several rows, one for each type.
    times, owners = frame["time"].to_numpy(), rows.window_positions()
    opens_window = np.diff(owners, prepend=-1) > 0
    opens_period = opens_window | (np.diff(times, prepend=-np.inf) > 0)
    firsts, empty = np.flatnonzero(opens_period), np.isnan(counts)
    if (partly := (empty != np.roll(empty, 1)) & ~opens_period).any():
        raise DataError(
            f"{place}: some counts at {times[partly.argmax()]} s are empty, and others are not. A period is observed "
            "for all types or for none, so fill them in or empty them all."
        )
    ends, previous = times[firsts], np.roll(times[firsts], 1)
    skipped = np.where(opens_window[firsts], 0, np.rint((ends - previous) / tick) - 1 if tick else np.inf)
    as_zeros = skipped.any() and _missing_are_zeros(counts, firsts, skipped, settings)
    if as_zeros and (counts > 0).all():
        return events, None
    if settings.repeated_rows is None and not as_zeros:
        _check_once(rows.frame, opens_period, place)
    follows = ~opens_window[firsts] & (as_zeros | (skipped == 0))
    bounds = frame.filter(["window"]).take(firsts).assign(start=np.where(follows, previous, ends - tick), end=ends)
    # Covariates that differ between a period's rows, or that periods without a row lack, are known only at the events.
    within = ~opens_window if as_zeros else ~opens_period
    of_states = () if rows.states is None else rows.states.columns
    names = [name for name in events.covariates if name not in of_states and not (changed(frame[name]) & within).any()]
    at_risk = AtRisk(bounds, frame[names].take(firsts)).take(np.flatnonzero(~empty[firsts]))
    if unobserved := int(empty[firsts].sum() + (0 if as_zeros else skipped.sum())):
        notify(
            f"Taken as not observed, for lack of a count: {counted(unobserved, 'period')}. If a period without a row "
            "had no event, use --set table.missing_periods=zero."
        )
    return events, at_risk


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


def _missing_are_zeros(
    counts: np.ndarray, firsts: np.ndarray, skipped: np.ndarray, settings: ObservationSettings
) -> bool:
    """A table that writes its zeros lacks a period for another reason, and so does one whose counts are all large."""
    if not np.isfinite(skipped).all():  # there is no clock, and so no period
        return True
    if settings.missing_periods is not None:
        return settings.missing_periods == "zero"
    if np.mean(skipped > 0) > 0.5:
        return True
    ones = np.count_nonzero(np.add.reduceat(counts, firsts) == 1)
    return bool(not (counts == 0).any() and skipped.sum() <= _ZEROS_PER_ONE * ones)
