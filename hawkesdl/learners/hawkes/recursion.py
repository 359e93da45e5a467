"""The loop of the likelihood: the sum over events of log rate, with its gradient and information.

For a target with background m, and terms with branching a, decay b and height h (see `shares`):

    rate(t) = m f(t) + sum over its terms of a h S(t)
    S(t)    = sum over the source's events at s < t, with weights w, of w exp(-b (t - s))

f is the baseline. On a clock, S is that of the tick before. The information is the sum of the outer products of the
slopes of log rate. It equals minus the Hessian in m and a, and its expectation does in the rest.
"""

from typing import NamedTuple

import numpy as np

from hawkesdl.compiled import compiled_in_place, part, small_part, widened
from hawkesdl.learners.hawkes.parameters import LayoutArrays
from hawkesdl.learners.hawkes.sample import EventArrays, Sample
from hawkesdl.learners.hawkes.ties import Ties, tied_log_rates

OLD, TINY = 100.0, 1e-100  # exp(-100) is below rounding, and the smallest numbers are slow to compute with
_BATCH = 80  # events. With a power of two, the rows of a batch would compete for the same lines of the cache.
_LARGE = 1e150  # rates are multiplied up to this, as a logarithm for each would take a third of the time


class _Counts(NamedTuple):
    """sums: minus the slope of S in log b; S; and its slopes in the exponents. stamps: the time of each decay's."""

    sums: np.ndarray
    stamps: np.ndarray
    decays: np.ndarray
    first_counts: np.ndarray
    tick: float


class _Batches(NamedTuple):
    """Of each target: the slopes of its rate at its latest events, 1 / that rate, and the number of those events."""

    slopes: np.ndarray
    scales: np.ndarray
    filled: np.ndarray


def log_rates(
    sample: Sample,
    baseline: np.ndarray,
    centred: np.ndarray,
    jumps: np.ndarray,
    arrays: LayoutArrays,
    backgrounds: np.ndarray,
    branchings: np.ndarray,
    decays: np.ndarray,
    heights: np.ndarray,
    within: np.ndarray,
    blocks: np.ndarray,
    information: np.ndarray,
    inverses: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]:
    """The sum, its gradient by slot, and what the counts held at the windows' ends less at their starts.

    centred: (events, effects), the slopes of the log background in its effects.
    within: the rate that a child adds in its parent's tick, as `heights`; or no rows, if that is left out.
    information: is filled with a half, to which its transpose must be added. The rows of target i and the columns of
    target j start at `blocks[i, j]`. inverses: is filled with each event's 1 / rate.
    """
    size, slots, sums = (
        len(backgrounds),
        arrays.first_slots[-1],
        np.zeros((1 + jumps.shape[1], arrays.first_counts[-1])),
    )
    counts = _Counts(sums, np.zeros(len(decays)), decays, arrays.first_counts, sample.events.tick)
    batches = _Batches(np.zeros((slots, _BATCH)), np.zeros((size, _BATCH)), np.zeros(size, np.uint32))
    ties = Ties.of(within, arrays, jumps) if sample.shares_ticks else None  # with None, their code is not compiled
    gradient, left = np.zeros(slots), np.zeros_like(sums)
    rates = baseline, centred, backgrounds, branchings, heights
    outputs = gradient, blocks, information, inverses
    return _sum_events(sample.events, jumps, arrays, rates, counts, batches, ties, outputs, left), gradient, left


@compiled_in_place
def _sum_events(
    events: EventArrays,
    jumps: np.ndarray,
    arrays: LayoutArrays,
    rates: tuple[np.ndarray, ...],
    counts: _Counts,
    batches: _Batches,
    ties: Ties | None,
    outputs: tuple[np.ndarray, ...],
    left: np.ndarray,
) -> float:
    """Each step is called from one place only, since every call is compiled as a copy."""
    times, codes, edges = events.times, events.codes, events.edges
    gradient, blocks, information, inverses = outputs
    slopes, scales, filled = batches
    value, product = 0.0, 1.0
    for stretch in range(2 * len(events.ends)):  # each window's events up to its start, and then the timed ones
        window, timed = stretch // 2, stretch % 2
        stop, until = edges[window + 1], events.ends[window] if timed else events.starts[window]
        if not timed:
            row = edges[window]
            _clear(counts, min(times[row], until) if row < stop else until)
        while row < stop and (timed or times[row] <= until):
            after, classes = row + 1, 0
            while after < stop and times[after] == times[row]:
                after += 1
            for event in range(row, after if timed else row):
                target = widened(codes[event])
                if ties is not None and after > row + 1 and len(ties.within):
                    if ties.ranks[target] >= 0:
                        continue
                    ties.ranks[target], ties.present[classes], classes = classes, target, classes + 1
                rate = _rate_of(event, target, times[row], arrays, rates, counts, slopes, filled[target])
                if ties is not None and classes:
                    ties.rates[classes - 1] = rate
                    continue
                product *= rate
                if not 1 / _LARGE < product < _LARGE:
                    value, product = value + np.log(product), 1.0
                scales[target, filled[target]] = inverses[event] = 1 / rate
                filled[target] += 1
                if filled[target] == _BATCH:
                    _use_batch(batches, target, arrays.first_slots, gradient, information, blocks[target, target])
            if ties is not None and classes:
                tie = row, after, classes
                value += tied_log_rates(tie, ties, codes, jumps, arrays, rates[3], slopes, filled, outputs)
            for event in range(row, after):
                _add(counts, arrays, codes[event], times[row], jumps, event if jumps.shape[1] > 1 else 0)
            row = after
        _add_to_left(counts, until, 1.0 if timed else -1.0, left)
    for target in range(len(filled)):
        _use_batch(batches, target, arrays.first_slots, gradient, information, blocks[target, target])
    return value + np.log(product)


@small_part
def _advance(counts: _Counts, decay: int | np.uint32, now: float) -> None:
    sums, stamps, decays, first_counts, tick = counts
    if now - stamps[decay] > tick / 2:
        age, stamps[decay] = decays[decay] * (now - stamps[decay]), now
        fading = np.exp(-age) if age < OLD else 0.0
        for count in range(first_counts[decay], first_counts[decay + 1]):
            kept = fading if sums[1, count] > TINY else 0.0
            sums[0, count] = kept * (sums[0, count] + age * sums[1, count])
            sums[1, count] *= kept
        for kind in range(2, len(sums)):
            for count in range(first_counts[decay], first_counts[decay + 1]):
                sums[kind, count] *= fading if sums[1, count] else 0.0


@small_part
def _clear(counts: _Counts, now: float) -> None:
    for decay in range(len(counts.stamps)):
        counts.stamps[decay] = now
    for kind in range(len(counts.sums)):
        for count in range(counts.sums.shape[1]):
            counts.sums[kind, count] = 0


@small_part
def _add(counts: _Counts, arrays: LayoutArrays, source: int, now: float, jumps: np.ndarray, jump: int) -> None:
    for feed in range(arrays.first_feeds[source], arrays.first_feeds[source + 1]):
        _advance(counts, arrays.feed_decays[feed], now)
        for kind in range(jumps.shape[1]):
            counts.sums[1 + kind, arrays.feed_counts[feed]] += jumps[jump, kind]


@small_part
def _add_to_left(counts: _Counts, now: float, sign: float, left: np.ndarray) -> None:
    for decay in range(len(counts.decays)):
        _advance(counts, np.uint32(decay), now)
    for kind in range(len(left)):
        for count in range(left.shape[1]):
            left[kind, count] += sign * counts.sums[kind, count]


@small_part
def _rate_of(
    event: int,
    target: int,
    now: float,
    arrays: LayoutArrays,
    rates: tuple[np.ndarray, ...],
    counts: _Counts,
    slopes: np.ndarray,
    column: int,
) -> float:
    """From the background and earlier times. Its slopes go into that column of its class's batch."""
    baseline, centred, backgrounds, branchings, heights = rates
    slot, sums, outcomes = arrays.first_slots[target], counts.sums, len(counts.sums) - 2
    first_exponent = arrays.first_slots[target + 1] - outcomes
    slopes[slot, column] = baseline[event if len(baseline) > 1 else 0]
    rate = backgrounds[target] * slopes[slot, column]
    for effect in range(centred.shape[1]):
        slopes[first_exponent - centred.shape[1] + effect, column] = rate * centred[event, effect]
    for term in range(arrays.first_terms[target], arrays.first_terms[target + 1]):
        decay, count, slot = arrays.term_decays[term], arrays.term_counts[term], np.uint32(slot + 1)
        _advance(counts, decay, now - counts.tick)
        height, branching, total = heights[0, decay], branchings[term], sums[1, count]
        rate += branching * height * total
        slopes[slot, column] = height * total
        slopes[arrays.decay_slots[term], column] += branching * (heights[1, decay] * total - height * sums[0, count])
        for outcome in range(outcomes):
            slopes[first_exponent + outcome, column] += branching * height * sums[2 + outcome, count]
    return rate


@part
def _use_batch(
    batches: _Batches, target: int, first_slots: np.ndarray, gradient: np.ndarray, information: np.ndarray, start: int
) -> None:
    """Use up the slopes of the rate at a batch of events. Sums along a batch compile to vector instructions."""
    slopes, scales, filled = batches
    first, stop = first_slots[target], first_slots[target + 1]
    for row in range(first, stop):
        total = 0.0
        for event in range(_BATCH):
            slopes[row, event] *= scales[target, event]
            total += slopes[row, event]
        gradient[row] += total
        for column in range(first, np.uint32(row + 1)):
            product = 0.0
            for event in range(_BATCH):
                product += slopes[row, event] * slopes[column, event]
            place = start + np.intp(row - first) * np.intp(stop - first) + np.intp(column - first)
            information[place] += product if column < row else product / 2
    for row in range(first, stop):
        for event in range(_BATCH):
            slopes[row, event] = 0
    filled[target] = 0
