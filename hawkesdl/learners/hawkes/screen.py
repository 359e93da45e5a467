"""What one more term would gain, for every pair of classes at each of some decays, from one pass over the events.

A term with branching a multiplies the rate at each of the target's events by 1 + a u, and expects a C more events.
Treat the values of u as n equal ones, with the same sum G and sum of squares. The term then gains n log(1 + a u) - a C,
which at its best is n (log(G / C) - 1 + C / G).
"""

from dataclasses import dataclass

import numpy as np

from hawkesdl.compiled import compiled_in_place, part
from hawkesdl.learners.hawkes import shares
from hawkesdl.learners.hawkes.estimate import Estimate
from hawkesdl.learners.hawkes.recursion import OLD, TINY
from hawkesdl.learners.hawkes.sample import EventArrays


@dataclass(frozen=True, eq=False)
class Screen:
    """The gain of one more term. Each array is (pairs, decays), with the pairs in the order of a `ParameterLayout`.

    events, lifts: n and u above. gains, branchings: the gain at the best a, and that a.
    ratios: G / C, which is under 1 if fewer events follow the source than the estimate expects.
    distinct: the share of the information on a that remains when the background is fitted too.
    """

    events: np.ndarray
    lifts: np.ndarray
    distinct: np.ndarray
    gains: np.ndarray
    branchings: np.ndarray
    ratios: np.ndarray

    @classmethod
    def of(cls, estimate: Estimate, log_decays: np.ndarray) -> "Screen":
        """Screen these decays around `estimate`. On a clock, only children in later ticks count."""
        sample, size, decays = estimate.sample, estimate.sample.size, np.exp(log_decays)
        jumps, (heights, _, later) = sample.jumps(estimate.at.exponents), shares.of(decays, sample.events.tick)
        backgrounds = estimate.inverses * sample.background_factors(estimate.at.effects)  # the background's u
        moments, (counts, left) = np.zeros((size, len(decays), 3, size)), np.zeros((2, len(decays), size))
        _add_moments(sample.events, jumps, estimate.inverses, backgrounds, decays, counts, moments, left)
        sums, squares, crossed = (moments[:, :, kind].transpose(0, 2, 1).reshape(size**2, -1) for kind in range(3))
        costs = np.tile(later[0] * (sample.totals(jumps)[0] - left).T / heights[0], (size, 1))
        of_background = np.bincount(sample.events.codes, backgrounds**2, size).repeat(size)[:, None]
        seen = (squares > 0) & (costs > 0)
        with np.errstate(all="ignore"):
            events, lifts = np.where(seen, sums**2 / squares, 0), np.where(seen, squares / sums * heights[0], 1)
            distinct = np.where(seen, 1 - crossed**2 / (squares * of_background), 1).clip(0.01)
            followed = np.where(costs > 0, sums / costs, 1)
        ratios = np.where(seen, followed, 1).clip(1)
        gains = events * (np.log(ratios) - 1 + 1 / ratios) / distinct / sample.dispersion
        return cls(events, lifts, distinct, gains, (ratios - 1) / lifts, followed)

    def losses(self, pairs: np.ndarray, branchings: np.ndarray) -> np.ndarray:
        """What those pairs would lose without their `branchings`, which were fitted at these decays."""
        share = (branchings * self.lifts[pairs]).sum(1).clip(max=1 - 1e-9)
        main = pairs, branchings.argmax(1)
        return self.events[main] * (-np.log1p(-share) - share) * self.distinct[main]


@compiled_in_place
def _add_moments(
    events: EventArrays,
    jumps: np.ndarray,
    inverses: np.ndarray,
    backgrounds: np.ndarray,
    decays: np.ndarray,
    counts: np.ndarray,
    moments: np.ndarray,
    left: np.ndarray,
) -> None:
    """moments: by target, decay, kind and source, the sums of x, x^2 and x * background; x is a count over the rate.

    left: what the counts held at the windows' ends, less at their starts.
    """
    times, codes, edges, starts, ends, tick = events
    for stretch in range(2 * len(ends)):  # each window's events up to its start, and then the timed ones
        window, timed = stretch // 2, stretch % 2
        stop, until = edges[window + 1], ends[window] if timed else starts[window]
        if not timed:
            row, stamp = edges[window], -np.inf  # all that the counts hold is then old
        while row < stop and (timed or times[row] <= until):
            first, stamp = row, _advance(counts, decays, stamp, times[row] - tick if timed else times[row], tick)
            while row < stop and times[row] == times[first]:
                target, inverse, background = codes[row], inverses[row], backgrounds[row]
                for k in range(len(decays) if timed else 0):
                    for source in range(counts.shape[1]):
                        x = counts[k, source] * inverse
                        moments[target, k, 0, source] += x
                        moments[target, k, 1, source] += x * x
                        moments[target, k, 2, source] += x * background
                row += 1
            stamp = _advance(counts, decays, stamp, times[first], tick)
            for tied in range(first, row):
                for k in range(len(decays)):
                    counts[k, codes[tied]] += jumps[tied if len(jumps) > 1 else 0, 0]
        stamp = _advance(counts, decays, stamp, until, tick)
        for k in range(len(decays)):
            for source in range(counts.shape[1]):
                left[k, source] += counts[k, source] if timed else -counts[k, source]


@part
def _advance(counts: np.ndarray, decays: np.ndarray, stamp: float, now: float, tick: float) -> float:
    """Bring the counts from the time `stamp` to `now`, and give their time."""
    if now - stamp <= tick / 2:
        return stamp
    for k in range(len(decays)):
        age = decays[k] * (now - stamp)
        fading = np.exp(-age) if age < OLD else 0.0
        for source in range(counts.shape[1]):
            counts[k, source] *= fading if counts[k, source] > TINY else 0.0
    return now
