"""The basis functions of time that a rate is made of: hats of the wait, exponential decays and a delay kernel.

Each is given as its mean over the ages (age - length, age]. That one form serves all needs: the integral is `length`
times it, the value on a clock is its mean over a tick, and the value at an instant is its mean over no length.
"""

from dataclasses import dataclass, field

import numpy as np

from hawkesdl.learners.recurrent.arrays import Array

WAIT_FEATURES = 3

INSTANT = 1e-8  # of an age: a length over which float64 still gives eight digits of a mean
LONG_WAIT = 8  # mean waits


@dataclass(frozen=True, eq=False)
class Kernels:
    """The parameters of the basis functions.

    scales: the time scales of the exponential decays.
    knots: the waits at which the hat functions peak, from 0. The last hat stays at 1 after its knot.
    delays, areas: the delay kernel is constant between the `delays`, and `areas` is its integral up to each.
    depth: the number of latest steps over which the delay kernel is summed. It is 0 if there is no such kernel.
    """

    tick: float
    mean_wait: float
    scales: Array
    knots: Array
    delays: Array = field(default_factory=lambda: np.zeros(1))
    areas: Array = field(default_factory=lambda: np.zeros(1))
    depth: int = 0

    def hats(self, ages: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return the mean of each hat function, as (rows, knots). Each row adds up to 1."""
        lows, highs = self._bounds(ages, lengths)
        knots, means = self.knots, np.zeros((len(ages), len(self.knots)))
        low, high = (np.clip(ends[:, None], knots[:-1], knots[1:]) for ends in (lows, highs))
        overlaps = high - low
        means[:, 1:] = overlaps * ((high + low) / 2 - knots[:-1]) / np.diff(knots)
        means[:, :-1] += overlaps - means[:, 1:]
        means[:, -1] += (highs - np.maximum(lows, knots[-1])).clip(0)
        return (means.clip(0) / (highs - lows)[:, None]).astype(np.float32)

    def decays(self, ages: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return the mean of exp(-age / scale), as (rows, scales)."""
        lows, highs = self._bounds(ages, lengths)
        starts, spans = ((values[:, None] / self.scales).astype(np.float32) for values in (lows, highs - lows))
        return np.exp(-np.minimum(starts, 30)) * -np.expm1(-spans) / spans  # further out lie slow subnormal numbers

    def delayed(self, ages: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return the mean of the delay kernel."""
        lows, highs = self._bounds(ages, lengths)
        return (np.interp(highs, self.delays, self.areas) - np.interp(lows, self.delays, self.areas)) / (highs - lows)

    def describe(self, waits: np.ndarray) -> np.ndarray:
        """Return what a network reads of each wait: its log, its place among the knots and its size, as (rows, 3)."""
        shortest, longest = self.knots[1] / 4, self.knots[-1] * 4
        logs, log_knots = np.log(waits.clip(shortest, longest)), np.log([shortest, *self.knots[1:], longest])
        places = np.interp(logs, log_knots, np.linspace(-2, 2, len(log_knots)))
        sizes = np.minimum(waits / self.mean_wait, LONG_WAIT) - 1
        return np.column_stack([(logs - log_knots.mean()) / log_knots.std(), places, sizes]).astype(np.float32)

    def _bounds(self, ages: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        highs = np.maximum(ages, INSTANT * self.knots[1])
        return (highs - np.maximum(lengths, INSTANT * highs)).clip(0), highs
