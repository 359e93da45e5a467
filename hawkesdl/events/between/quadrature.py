"""Nodes and weights for integrals over the time between events.

Time is cut wherever a covariate jumps, and each piece into strata that are equal on a clock G. A node is drawn
uniformly in G within its stratum, and weighs (the stratum's length in G) / G'(node). So a sum over nodes is an unbiased
estimate of any integral, wherever the events fall. G follows the hazard of the time since the last event.
"""

from dataclasses import dataclass, fields

import numpy as np

from hawkesdl.errors import DataError
from hawkesdl.events.between.peaks import peak_knots
from hawkesdl.events.between.states import STATE_LAG
from hawkesdl.events.clock import positive_gaps
from hawkesdl.events.decay import Past
from hawkesdl.events.history import History
from hawkesdl.events.table import EventTable

_PER_DOUBLING = 0.05  # of G, so that ages at which no event came have nodes too
_UNIFORM_SHARE = 0.2
_LEAST_RECURRENCES, _RECURRING_SHARE = 20, 0.02
_PEAK_STRATA, _PEAK_KNOTS = 1_000_000, (24, 400)  # in all; and the range of the most on one clock


@dataclass(frozen=True)
class Rule:
    """strata: for each event, roughly. most_states: up to this many changes of state are integrated exactly.

    paired: two antithetic nodes per stratum, and cuts at every event and knot of G, to integrate each gap accurately.
        Narrow peaks then get cuts too: in the time since the last event, in the time that windows share, and in the
        phase of any of the `periods`.
    """

    strata: float
    most_states: int
    paired: bool = False
    periods: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Nodes:
    """In the order of time. seen: how many events of the table come before. state: the row of `states` that holds."""

    times: np.ndarray
    weights: np.ndarray
    windows: np.ndarray
    seen: np.ndarray
    state: np.ndarray

    def __len__(self) -> int:
        return len(self.times)

    def take(self, part: slice | np.ndarray) -> "Nodes":
        return Nodes(*(getattr(self, field.name)[part] for field in fields(self)))


def place_nodes(
    events: EventTable, rule: Rule, rng: np.random.Generator, history: History | None, states: bool
) -> Nodes:
    """Cover the time in which the events were observed, for a function of `history` and `states`.

    On a coarse clock, a node moves to the next tick. It then sees just what an event in its tick would, so that no
    function can tell the times at which events are recorded from the others.
    """
    times, edges, tick = events.frame["time"].to_numpy(), events.window_edges(), events.observed.tick
    starts, ends = spans(events, states)
    changes = state_changes(events) if states else None
    cuts = [_cuts(events, rule, history is not None, changes)]
    if rule.paired:
        cuts += _cuts_at_peaks(events, starts, ends, rule.periods)
    cut_times, cut_windows = map(np.concatenate, zip(*cuts, strict=True))
    lows, highs, windows = _pieces(starts, ends, (cut_times, cut_windows))
    origins = lows
    if history is not None:
        before = Past.at_times(times, edges, np.nextafter(lows, np.inf), windows)
        origins = np.where(before.stop > before.first, before.latest(times, 0), starts[windows])
    if not len(lows):
        raise DataError("The events span no time, so they have no rate. Check 'time', and each window's start and end.")
    piece, ages, weights = _stratified(
        lows - origins, highs - origins, *_hazard_clock(events, history, rule), rule, rng
    )
    windows = windows[piece]
    at = np.clip(origins[piece] + ages, np.nextafter(lows, np.inf)[piece], highs[piece])
    seen = Past.at_times(times, edges, at, windows).stop
    if tick:
        anchor = np.where(seen > edges[windows], times[seen - 1], _anchors(events)[windows])
        ticks = np.ceil((at - anchor) / tick - 1e-6)
        at = anchor + tick * np.where(seen > edges[windows], ticks.clip(1), ticks)
    return Nodes(at, weights, windows, seen, _state_rows(changes, at - STATE_LAG * tick, windows))


def whole_pieces(events: EventTable, states: bool, longest: float | None = None) -> tuple[Nodes, np.ndarray]:
    """A node at the end of each stretch in which no event comes and no state changes, weighing its length.

    They serve a model that integrates over each stretch itself. longest: about the most seconds in one.
    Also the share of each that was observed, which is less than 1 for a last tick that an event cut short.
    """
    (starts, stops), tick = spans(events, states), events.observed.tick
    ends = events.windows["end"].to_numpy(float)
    changes = state_changes(events) if states else None
    times, owners = _cuts(events, Rule(0, len(changes[0]) if changes else 0), True, changes)
    if longest is not None:
        window, number = _spread(((ends - starts) // longest).astype(np.intp))
        times = np.append(times, tick_before(events, starts[window] + longest * (number + 1), window))
        owners = np.append(owners, window)
    cut_short = np.flatnonzero(stops < ends)
    cuts = np.append(times, ends[cut_short] - tick), np.append(owners, cut_short)
    lows, highs, windows = _pieces(starts, ends, cuts)
    seen = Past.at_times(events.frame["time"].to_numpy(), events.window_edges(), highs, windows).stop
    nodes = Nodes(highs, highs - lows, windows, seen, _state_rows(changes, highs - STATE_LAG * tick, windows))
    return nodes, (np.minimum(highs, stops[windows]) - lows) / (highs - lows)


def nodes_at(events: EventTable, times: np.ndarray, windows: np.ndarray) -> Nodes:
    """Each sees the strictly earlier events and states, even where states were sampled."""
    seen = Past.at_times(events.frame["time"].to_numpy(float), events.window_edges(), times, windows).stop
    states = events.states
    changes = None if states is None else (states["time"].to_numpy(), events.window_edges(states))
    rows = _state_rows(changes, times, windows).clip(max=len(changes[0]) - 1 if changes else 0)
    return Nodes(times, np.ones(len(times)), windows, seen, rows)


def nodes_at_events(events: EventTable) -> Nodes:
    """Each sees the events of earlier times."""
    times, windows = events.frame["time"].to_numpy(float), events.window_positions()
    seen = Past.at_events(times, events.window_edges(), strict=True).stop
    changes = None if events.states is None or not len(events.states) else state_changes(events)
    rows = _state_rows(changes, times - STATE_LAG * events.observed.tick, windows)
    return Nodes(times, np.ones(len(times)), windows, seen, rows.clip(max=len(changes[0]) - 1 if changes else 0))


def _state_rows(changes: tuple[np.ndarray, np.ndarray] | None, times: np.ndarray, windows: np.ndarray) -> np.ndarray:
    if changes is None:
        return np.zeros(len(times), np.intp)
    past = Past.at_times(*changes, times, windows)
    return np.maximum(past.stop - 1, past.first)


def spans(events: EventTable, states: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each window is observed over (start, end]: with `states`, only once they are known."""
    starts, ends = np.array(events.windows["start"], float), events.observed_ends.copy()
    if states:
        changes, rows = state_changes(events)
        known_from = np.where(np.diff(rows) > 0, np.append(changes, np.inf)[rows[:-1]], np.inf)
        starts = np.clip(tick_before(events, known_from.clip(starts, ends), np.arange(len(starts))), starts, ends)
    return starts, ends


def state_changes(events: EventTable) -> tuple[np.ndarray, np.ndarray]:
    """When each row of `states` starts to hold, and the windows' edges among them.

    A sampled state stands for the times that are nearest to it. The values at events are never used for the time
    around them, since events favour high intensities.
    """
    assert events.states is not None
    times, edges = events.states["time"].to_numpy(), events.window_edges(events.states)
    if events.states_sampled:
        times = (times + np.roll(times, 1)) / 2
        filled = np.diff(edges) > 0
        times[edges[:-1][filled]] = events.windows["start"].to_numpy(float)[filled]
    return times, edges


def recurring_gaps(events: EventTable) -> np.ndarray:
    """The exact gaps, the commonest first, that each lie before a fair share of the events."""
    times = events.frame["time"].to_numpy()
    step, gaps = (
        events.observed.tick or 8 * np.spacing(np.abs(times).max()),
        positive_gaps(times, events.window_edges()),
    )
    steps, counts = np.unique(np.round(gaps / step), return_counts=True)
    common = np.flatnonzero((counts >= max(_LEAST_RECURRENCES, _RECURRING_SHARE * len(gaps))) & (steps > 0))
    return step * steps[common[np.argsort(-counts[common])]]


def _cuts(
    events: EventTable, rule: Rule, with_history: bool, changes: tuple[np.ndarray, np.ndarray] | None
) -> tuple[np.ndarray, np.ndarray]:
    """The times at which a covariate jumps, and the window of each."""
    times, windows = events.frame["time"].to_numpy(), events.window_positions()
    at_events = slice(None if rule.paired or with_history else 0)
    if changes is None:
        return times[at_events], windows[at_events]
    jumps, owners = changes[0], events.window_positions(events.states)
    if len(jumps) > rule.most_states:  # not every state can have a node, but the one in which an event came must
        following = Past.at_times(*changes, times - STATE_LAG * events.observed.tick, windows).stop
        kept = np.union1d(following - 1, following).clip(0, len(jumps) - 1)
        jumps, owners = jumps[kept], owners[kept]
    return np.append(times[at_events], tick_before(events, jumps, owners)), np.append(windows[at_events], owners)


def _cuts_at_peaks(
    events: EventTable, starts: np.ndarray, ends: np.ndarray, periods: tuple[float, ...]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Times and windows, as `_cuts` gives them."""
    times, cuts = events.frame["time"].to_numpy(), []
    times = _within_ticks(times[times > starts[events.window_positions()]], events.observed.tick)
    if len(starts) > 1:
        knots = peak_knots(times, starts, ends, np.array([starts.min(), ends.max()]), _most_knots(len(starts)))
        first = np.searchsorted(knots, starts)
        window, offset = _spread((np.searchsorted(knots, ends) - first).clip(0))
        cuts.append((knots[first[window] + offset], window))
    for period in periods:
        first, sizes = starts // period, (ends // period - starts // period + 1).astype(np.intp)
        if sizes.sum() * _PEAK_KNOTS[0] > _PEAK_STRATA:
            continue
        window, offset = _spread(sizes)
        zeros = period * (first[window] + offset)
        lows, highs = ((bounds[window] - zeros).clip(0, period) for bounds in (starts, ends))
        knots = peak_knots(times % period, lows, highs, np.array([0, period]), _most_knots(len(zeros)))
        knots = np.append(knots, 0) if len(knots) else knots  # a peak may lie across the end of the cycle
        cuts.append((np.add.outer(zeros, knots).ravel(), window.repeat(len(knots))))
    return cuts


def _most_knots(passes: int) -> int:
    return int(np.clip(_PEAK_STRATA // passes, *_PEAK_KNOTS))


def _within_ticks(values: np.ndarray, tick: float) -> np.ndarray:
    """Spread over the tick before each, so that a coarse clock does not itself look like peaks."""
    return values - tick * np.random.default_rng(0).random(len(values)) if tick else values


def _pieces(
    starts: np.ndarray, ends: np.ndarray, cuts: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The start, the end and the window of each stretch between two cuts, in order."""
    each, (times, windows) = np.arange(len(starts)), cuts
    inner = (times > starts[windows]) & (times < ends[windows])
    # Complex numbers sort by window and then time. A stable sort merges runs that are in order already.
    keys = np.sort(np.concatenate([each + 1j * starts, (windows + 1j * times)[inner], each + 1j * ends]), kind="stable")
    kept = (np.diff(keys.real) == 0) & (np.diff(keys.imag) > 0)
    return keys.imag[:-1][kept], keys.imag[1:][kept], keys.real[1:][kept].astype(np.intp)


def _anchors(events: EventTable) -> np.ndarray:
    """For each window, a time that is on its clock."""
    edges, starts = events.window_edges(), events.windows["start"].to_numpy(float)
    return np.where(np.diff(edges) > 0, np.append(events.frame["time"].to_numpy(), 0)[edges[:-1]], starts)


def tick_before(events: EventTable, times: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """For states that change at `times`, the last tick that does not see the change."""
    if not (tick := events.observed.tick):
        return times
    anchors = _anchors(events)[windows]
    ticks = (times - anchors) / tick
    whole = np.floor(ticks + STATE_LAG)
    return np.where(np.abs(ticks - whole) < STATE_LAG, times, anchors + tick * whole)


def _hazard_clock(events: EventTable, history: History | None, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    """The knots of G: ages since the last event, and about how many events are expected by each."""
    times, (starts, ends) = events.frame["time"].to_numpy(), spans(events, False)
    windows, tick = events.window_positions(), events.observed.tick
    longest = float(max((ends - starts).max(), (ends[windows] - times).max()))
    rate = np.count_nonzero(times >= starts[windows]) / events.duration
    if history is None:
        return np.array([0, longest]), np.array([0, longest * rate])
    ratio, gaps = 4 if rule.paired else 2, positive_gaps(times, events.window_edges())
    shortest = max(min(history.scales) / (100 if history.gap else 10), tick * (1 + 1e-6))
    ages = np.append(0, shortest * ratio ** np.arange(max(1.0, 2 + np.log(longest / shortest) / np.log(ratio))))
    if tick:  # a gap that keeps recurring has its tick as a stratum, or a spike there would slip between nodes
        recurring = recurring_gaps(events)
        ages = np.union1d(ages, recurring[recurring > 4.5 * tick, None] + tick * np.array([-0.99, 0.01]))
    if rule.paired and len(gaps):
        points = _within_ticks(gaps, tick)
        ages = np.union1d(ages, peak_knots(points, np.zeros(len(gaps)), points, ages, _most_knots(len(gaps))))
    widths = np.diff(ages)
    bins = np.searchsorted(ages, gaps) - 1
    ended = np.bincount(bins, minlength=len(widths))
    at_risk = (len(gaps) - ended.cumsum()) * widths + np.bincount(bins, gaps - ages[bins], len(widths))
    steps = ended * widths / (at_risk + widths) + _PER_DOUBLING * np.log2(ratio) + _UNIFORM_SHARE * rate * widths
    return ages, np.append(0, steps.cumsum())


def _stratified(
    lows: np.ndarray, highs: np.ndarray, ages: np.ndarray, clock: np.ndarray, rule: Rule, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The piece, the age and the weight of each node."""
    owner = np.arange(len(lows))
    if rule.paired:  # G is then straight within each stratum, so that the weights add up to its length
        first = np.searchsorted(ages, lows, side="right")
        owner, offset = _spread((np.searchsorted(ages, highs) - first + 1).clip(1))
        knot = first[owner] + offset
        lows, highs = np.maximum(lows[owner], ages[knot - 1]), np.minimum(highs[owner], ages[knot])
    starts = np.interp(lows, ages, clock)
    lengths = np.interp(highs, ages, clock) - starts
    counts = np.ceil(lengths * rule.strata).astype(np.intp).clip(1)
    piece, stratum = _spread(counts)
    within = rng.random(len(piece))
    steps = (lengths / counts)[piece]
    points = starts[piece] + steps * (stratum + within)
    if rule.paired:
        points = np.column_stack([points, points + steps * (1 - 2 * within)]).ravel()
        piece, steps = piece.repeat(2), steps.repeat(2) / 2
    knot = np.searchsorted(clock[1:-1], points)
    slopes = (np.diff(ages) / np.diff(clock))[knot]
    return owner[piece], ages[knot] + (points - clock[knot]) * slopes, steps * slopes


def _spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For `counts[g]` items in group g: each item's group, and its position within it."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (counts.cumsum() - counts)[group]
