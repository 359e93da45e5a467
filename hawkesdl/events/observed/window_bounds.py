"""When each window was observed, where no table gives the bounds.

Opening a window at its first event never biases a rate, as the choice reads nothing later. Closing it at its last
event does, by about one event per window, unless the recording really stopped there. So the ends need evidence.
"""

from dataclasses import dataclass, replace

import numpy as np

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.clock import ON_TICK, positive_gaps
from hawkesdl.events.observed.cascades import die_out
from hawkesdl.events.observed.side_by_side import open_with_an_event
from hawkesdl.events.settings import ObservationSettings
from hawkesdl.events.table import MATERIAL_SHARE, EventTable
from hawkesdl.notices import notify

_LEAST_WINDOWS, _LEAST_GAPS = 10, 20  # fewer show no pattern, and bias a rate by less than its own error
_LONGEST_SILENCE = 2  # times the longest gap between events
_BURSTY_SILENCE = 10  # mean gaps: what bursts or a fading response can leave between the last event and the end
_NEGLIGIBLE_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class WindowBounds:
    """doubt: what the data leave open, if the readings give different rates."""

    starts: np.ndarray
    ends: np.ndarray
    doubt: str | None = None


@dataclass(frozen=True, eq=False)
class _Extents:
    """Of each window: its events' count, its first and last event, and its first and last event or state.

    A window with states alone has their end as its first and last event.
    """

    counts: np.ndarray
    firsts: np.ndarray
    lasts: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, events: EventTable) -> "_Extents":
        times, edges = events.frame["time"].to_numpy(), events.window_edges()
        starts, ends = (events.windows[name].to_numpy(float) for name in ("start", "end"))
        counts = np.diff(edges)
        firsts, lasts = (
            np.where(counts > 0, times.take(rows, mode="clip"), ends) for rows in (edges[:-1], edges[1:] - 1)
        )
        return cls(counts, firsts, lasts, starts, ends)


def infer_bounds(events: EventTable, settings: ObservationSettings) -> WindowBounds:
    """`events.windows` run from their first event or state to their last."""
    extents = _Extents.of(events)
    if events.states is None and settings.bounds_need_states:
        raise ConfigError("table.window_start or table.window_end names a state, but there are none. Add --states.")
    gaps = np.zeros(0)
    if events.states is not None or len(events.windows) >= _LEAST_WINDOWS:
        gaps = positive_gaps(events.frame["time"].to_numpy(), events.window_edges())
    silence = _LONGEST_SILENCE * gaps.max() if len(gaps) >= _LEAST_GAPS else np.inf
    early = {None: extents.firsts - extents.starts > silence, "first_event": True, "first_state": False}
    late = {None: extents.ends - extents.lasts > silence, "last_event": True}
    starts = np.where(early[settings.window_start], extents.firsts, extents.starts)
    ends = np.where(late.get(settings.window_end, False), extents.lasts, extents.ends)
    unstated = (starts - extents.starts) * (settings.window_start is None) + (extents.ends - ends) * (
        settings.window_end is None
    )
    if (share := unstated.sum() / ((extents.ends - extents.starts).sum() or 1)) > MATERIAL_SHARE:
        doubt = (
            f"The states begin long before the events or end long after them: {share:.0%} of their time. If events "
            "were not recorded then, use --set table.window_start=first_event --set table.window_end=last_event. If "
            "there were none, set those to first_state and last_state. Or give the bounds in table.windows."
        )
        return WindowBounds(starts, ends, doubt)
    if settings.window_end == "together":
        return WindowBounds(starts, np.full(len(ends), ends.max()))
    if settings.window_end is not None or np.count_nonzero(extents.counts) < _LEAST_WINDOWS:
        return WindowBounds(starts, ends)
    return _with_evident_ends(events, extents, WindowBounds(starts, ends), gaps)


def _with_evident_ends(events: EventTable, extents: _Extents, bounds: WindowBounds, gaps: np.ndarray) -> WindowBounds:
    """Windows end together if their last events come as close to the latest time as their gaps imply."""
    times, counts, end = events.frame["time"].to_numpy(), extents.counts, bounds.ends.max()
    several = counts > 1
    # After the first of n events at a constant rate, the others cut the remaining time into n equal parts on average.
    steady = ((end - extents.firsts)[several] / counts[several]).sum()
    # Bursts leave more: a random instant tends to fall in a long gap. Long gaps fit into a window less often.
    length = end - bounds.starts.min()
    weights = gaps / np.maximum(length - gaps, length / 2)
    bursty = several.sum() * (weights @ gaps) / (2 * weights.sum() or 1)
    silence = (end - bounds.ends)[several].sum() / (max(steady, bursty) or 1)
    stopped_by_count = np.bincount(counts).max() > 0.9 * len(counts) and several.mean() > 0.5
    if several.any() and silence < 1.1 + (0 if stopped_by_count else 2 / np.sqrt(several.sum())):
        return WindowBounds(bounds.starts, np.full(len(counts), end))

    busy_to_the_end = np.mean(times > end - length / 10) > 0.04
    lost = (end - bounds.ends).sum() / ((end - bounds.starts).sum() or 1)
    may_end_together = busy_to_the_end and silence < _BURSTY_SILENCE and lost > MATERIAL_SHARE
    bias = np.count_nonzero((bounds.ends == extents.lasts) & (counts > 0)) / len(times)
    # Published sequences open and close with an event. A window of one event was watched for a time instead.
    cut_at_events = open_with_an_event(times, events.window_edges()) and np.mean(counts == 1) <= _NEGLIGIBLE_SHARE
    harmless = bias <= MATERIAL_SHARE or cut_at_events
    if not stopped_by_count and (bounds.ends == extents.lasts).all() and die_out(events):
        doubt = (
            f"The events of the {len(counts):,} windows thin out before the last, as those of finished cascades do. If "
            "the windows were watched for longer, ending them there would give far too high a background rate. Say "
            "for how long with --set table.window_length=SECONDS, or table.window_end=together for as long as the "
            "longest, or give the bounds in table.windows. If each recording stopped with its last event, use --set "
            "table.window_end=last_event."
        )
        return WindowBounds(bounds.starts, bounds.ends, doubt)
    if stopped_by_count or (harmless and not may_end_together):
        return bounds
    doubt = (
        f"The events do not show where their {len(counts):,} windows end, and the rate depends on it by about "
        f"{max(bias, lost if may_end_together else 0):.0%}. Say so with --set table.window_length=SECONDS, "
        "table.window_end=last_event or table.window_end=together, or give the bounds in table.windows."
    )
    return WindowBounds(bounds.starts, bounds.ends, doubt)


def stopped_by_events(events: EventTable) -> bool:
    """Whether many windows end, each in its own time, at their last event."""
    extents = _Extents.of(events)
    return (
        len(np.unique(extents.ends)) > 1
        and len(extents.ends) >= _LEAST_WINDOWS
        and (extents.ends == extents.lasts).all()
    )


def bounds_of_length(events: EventTable, length: float, settings: ObservationSettings) -> WindowBounds:
    """Windows of one stated `length`. They start at 0, at multiples of it, or where `settings` say."""
    extents = _Extents.of(events)
    if settings.window_end is not None:
        raise ConfigError("table.window_length and table.window_end both say where windows end. Set only one.")
    if settings.window_start is not None:
        starts = extents.firsts if settings.window_start == "first_event" else extents.starts
    elif extents.starts.min() >= 0 and extents.lasts.max() <= length:
        starts = np.zeros(len(extents.counts))
    else:
        starts = length * np.floor(extents.starts / length)
    if len(longer := np.flatnonzero(extents.lasts > starts + length)):
        row = longer[0]
        label = events.windows["window"].iloc[row]
        raise DataError(
            f"Window {label} would run from {starts[row]:g} to {starts[row] + length:g} s, "
            f"but has an event at {extents.lasts[row]:g} s. Change table.window_length, set "
            "table.window_start=first_event, or give the bounds in table.windows."
        )
    return WindowBounds(starts, starts + length)


def allowing_for_silent_windows(events: EventTable, bounds: WindowBounds) -> WindowBounds:
    """A table has no row for a window without events. Where some may be missing, each opens at its first event."""
    extents = _Extents.of(events)
    singles, pairs = np.count_nonzero(extents.counts == 1), np.count_nonzero(extents.counts == 2)
    missing = singles * (singles - 1) / (2 * pairs + 2)  # Chao's estimate of the unseen
    if events.states is not None or missing <= _NEGLIGIBLE_SHARE * len(extents.counts):
        return bounds
    notify(
        f"About {missing:,.0f} windows may have had no event, and so no row. Each window therefore opens at its first "
        "event, which keeps rates unbiased. To use all of the time, list every window in table.windows."
    )
    return WindowBounds(extents.firsts, bounds.ends)


def allowing_for_small_cascades(events: EventTable, bounds: WindowBounds) -> WindowBounds:
    """Cascades are often kept only from some size on. Their events up to that size had to come, so they are only past.

    Opening at the n-th event biases nothing if the smaller cascades never existed, as the choice reads nothing later.
    """
    extents = _Extents.of(events)
    least, open_with_events = extents.counts.min(), (bounds.starts == extents.firsts).all()
    if least < 2 or not open_with_events or (bounds.ends == extents.lasts).all() or not die_out(events):
        return bounds
    notify(
        f"The windows look like cascades, and none has fewer than {least:,} events, so smaller ones seem to have been "
        f"left out. Each window's first {least:,} events are therefore only the past of the later ones, which keeps "
        "rates unbiased."
    )
    return replace(bounds, starts=events.frame["time"].to_numpy()[events.window_edges()[:-1] + least - 1])


def in_whole_ticks(events: EventTable, bounds: WindowBounds, stated: bool) -> WindowBounds:
    """Bounds on the clock, such that (start, end] holds every stamp that an event could have had.

    A `stated` window from 0 to 10 has the stamps 0 to 9 if times were rounded down, 1 to 10 if up, or 0 to 10 if its
    bounds are its first and last stamps. The events at the two ends tell which.
    """
    tick, extents, times = events.observed.tick, _Extents.of(events), events.frame["time"].to_numpy()
    if not tick:
        return bounds

    def on_clock(values: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        ticks = (values - anchors) / tick
        whole = np.floor(ticks + (0.5 if stated else 0) + 2 * ON_TICK)
        return np.where((np.abs(ticks - whole) < 2 * ON_TICK) & (whole != 0), values, anchors + whole * tick)

    starts = np.minimum(on_clock(bounds.starts, extents.firsts), extents.firsts)
    ends = np.maximum(on_clock(bounds.ends, extents.lasts), extents.lasts)
    if stated:
        windows = events.window_positions()
        at_start, at_end = (np.count_nonzero(times == edge[windows]) for edge in (starts, ends))
        per_tick = len(times) * tick / max(tick, (ends - starts).mean())  # over all of the windows
        openers = (starts == extents.firsts)[extents.counts > 0].all() and per_tick < len(starts)
        if at_start and not openers and not at_end:
            starts, ends = starts - tick, ends - tick
        elif at_start and not openers and at_start + at_end > 1.5 * per_tick:
            starts = starts - tick
    return WindowBounds(starts, ends, bounds.doubt)
