"""The loop of the likelihood: the sum over events of log rate, with its gradient and information.

For a target with background m, and terms with branching a, decay b and height h (see `shares`):

    rate(t) = m f(t) + sum over its terms of a h S(t)
    S(t)    = sum over the source's events at s < t, with weights w, of w exp(-b (t - s))

f is the baseline. On a clock, S is that of the tick before. The information is the sum of the outer products of the
slopes of log rate. It equals minus the Hessian in m and a, and its expectation does in the rest.
"""

import numpy as np

from hawkesdl.compiled import compiled
from hawkesdl.learners.hawkes.parameters import LayoutArrays
from hawkesdl.learners.hawkes.sample import EventArrays
from hawkesdl.learners.hawkes.ties import tied_log_rates

OLD, TINY = 100.0, 1e-100  # exp(-100) is below rounding, and the smallest numbers are slow to compute with
_BATCH = 80  # events. With a power of two, the rows of a batch would compete for the same lines of the cache.
_LARGE = 1e150  # rates are multiplied up to this, as a logarithm for each would take a third of the time


@compiled
def log_rates(
    events: EventArrays,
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
    target j start at `blocks[i, j]`. inverses: is filled with each event's 1 / rate, unless it is empty.
    """
    times, codes, edges, starts, ends, tick = events
    first_terms, _, term_decays, term_counts, decay_slots, first_slots, _, first_counts = arrays[:8]
    first_feeds, feed_counts, feed_decays = arrays[8:]
    size, outcomes, value, product = len(backgrounds), jumps.shape[1] - 1, 0.0, 1.0
    sums = np.zeros((2 + outcomes, first_counts[-1]))  # minus the slope of S in log b; S; its slopes in the exponents
    left, stamps, gradient = np.zeros_like(sums), np.zeros(len(decays)), np.zeros(first_slots[-1])
    slopes, scales, filled = np.zeros((first_slots[-1], _BATCH)), np.zeros((size, _BATCH)), np.zeros(size, np.uint32)
    ranks, present, means = np.full(size, -1), np.zeros(size, np.intp), np.zeros(size)

    def advance(decay: int, now: float) -> None:
        if now - stamps[decay] > tick / 2:
            age, stamps[decay] = decays[decay] * (now - stamps[decay]), now
            fading = np.exp(-age) if age < OLD else 0.0
            for count in range(first_counts[decay], first_counts[decay + 1]):
                kept = fading if sums[1, count] > TINY else 0.0
                sums[0, count] = kept * (sums[0, count] + age * sums[1, count])
                sums[1, count] *= kept
            for outcome in range(outcomes):
                for count in range(first_counts[decay], first_counts[decay + 1]):
                    sums[2 + outcome, count] *= fading if sums[1, count] else 0.0

    def add(row: int) -> None:
        jump = row if outcomes else 0
        for feed in range(first_feeds[codes[row]], first_feeds[codes[row] + 1]):
            advance(feed_decays[feed], times[row])
            sums[1, feed_counts[feed]] += jumps[jump, 0]
            for outcome in range(outcomes):
                sums[2 + outcome, feed_counts[feed]] += jumps[jump, 1 + outcome]

    def add_to_left(now: float, sign: float) -> None:
        for decay in range(len(decays)):
            advance(decay, now)
        for kind, count in np.ndindex(sums.shape):
            left[kind, count] += sign * sums[kind, count]

    def rate_of(row: int) -> float:
        """From the background and earlier times. Its slopes go into the next column of its class's batch."""
        target = codes[row]
        slot, column = first_slots[target], filled[target]
        slopes[slot, column] = baseline[row if len(baseline) > 1 else 0]
        rate = backgrounds[target] * slopes[slot, column]
        for effect in range(centred.shape[1]):
            slopes[first_slots[target + 1] - outcomes - centred.shape[1] + effect, column] = rate * centred[row, effect]
        for term in range(first_terms[target], first_terms[target + 1]):
            decay, count, slot = term_decays[term], term_counts[term], np.uint32(slot + 1)
            advance(decay, times[row] - tick)
            height, branching, total = heights[0, decay], branchings[term], sums[1, count]
            rate += branching * height * total
            slopes[slot, column] = height * total
            slopes[decay_slots[term], column] += branching * (heights[1, decay] * total - height * sums[0, count])
            for outcome in range(outcomes):
                last = first_slots[target + 1] - outcomes + outcome
                slopes[last, column] += branching * height * sums[2 + outcome, count]
        return rate

    def use_batch(target: int) -> None:
        slots = slice(first_slots[target], first_slots[target + 1])
        _add_batch(slopes[slots], scales[target], gradient[slots], information[blocks[target, target] :])
        filled[target] = 0

    for window in range(len(ends)):
        row, stop = edges[window], edges[window + 1]
        sums[:], stamps[:] = 0, min(times[row], starts[window]) if row < stop else starts[window]
        while row < stop and times[row] <= starts[window]:
            add(row)
            row += 1
        add_to_left(starts[window], -1.0)
        while row < stop:
            after = row + 1
            while after < stop and times[after] == times[row]:
                after += 1
            if after > row + 1 and len(within):
                classes = 0
                for tied in range(row, after):
                    if ranks[codes[tied]] < 0:
                        ranks[codes[tied]], present[classes], means[classes] = classes, codes[tied], rate_of(tied)
                        classes += 1
                tie = row, after, codes, jumps, present[:classes], ranks, means, slopes, filled
                value += tied_log_rates(tie, arrays, branchings, within, blocks, gradient, information, inverses)
            else:
                for tied in range(row, after):
                    target, rate = codes[tied], rate_of(tied)
                    product *= rate
                    if not 1 / _LARGE < product < _LARGE:
                        value, product = value + np.log(product), 1.0
                    scales[target, filled[target]] = 1 / rate
                    if len(inverses):
                        inverses[tied] = 1 / rate
                    filled[target] += 1
                    if filled[target] == _BATCH:
                        use_batch(target)
            for tied in range(row, after):
                add(tied)
            row = after
        add_to_left(ends[window], 1.0)
    for target in range(size):
        use_batch(target)
    return value + np.log(product), gradient, left


@compiled
def _add_batch(slopes: np.ndarray, scales: np.ndarray, gradient: np.ndarray, information: np.ndarray) -> None:
    """Use up the slopes of the rate at a batch of events. Sums along a batch compile to vector instructions."""
    for row in range(len(slopes)):
        total = 0.0
        for event in range(_BATCH):
            slopes[row, event] *= scales[event]
            total += slopes[row, event]
        gradient[row] += total
        for column in range(row + 1):
            product = 0.0
            for event in range(_BATCH):
                product += slopes[row, event] * slopes[column, event]
            information[row * len(slopes) + column] += product if column < row else product / 2
    slopes[:] = 0
