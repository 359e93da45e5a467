"""Where events crowd into a narrow peak on some clock, so that an integral of their rate needs knots there."""

import heapq
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

_PEAKED = 4  # times the rate of the whole stretch
_LEAST_EVENTS, _LEAST_PASSES = 25, 2
_PARTS = 8  # of a stretch within a peak


@dataclass(order=True)
class _Stretch:
    """The fullest sorts first. outer_rate: that of the stretch from which it was cut at the outset."""

    order: int
    low: float
    high: float
    rate: float
    outer_rate: float
    hides_peak: bool


def peak_knots(points: np.ndarray, lows: np.ndarray, highs: np.ndarray, borders: np.ndarray, most: int) -> np.ndarray:
    """About `most` knots at most, to add to the `borders`. Events came at `points`, and `lows` to `highs` was observed.

    A stretch is halved while it hides a peak, the fullest first. One that is passed only once spoils only one wait.
    """
    points, exposure = np.sort(points), _Exposure(lows, highs)
    places = exposure.up_to(points)
    run = max(_LEAST_EVENTS, int(len(points) ** 0.5 / 4))  # fewer events cannot move a test of all of them
    crowding = places[run:] - places[:-run]

    def stretch(low: float, high: float, outer_rate: float = 0) -> _Stretch:
        first, stop = np.searchsorted(points, [low, high], side="right")
        observed = np.ptp(exposure.up_to(np.array([low, high])))
        rate = (stop - first) / (observed or np.inf)
        testable = stop - first > run and observed > _LEAST_PASSES * (high - low)
        hides_peak = testable and _PEAKED * rate * crowding[first : stop - run].min() < run
        return _Stretch(first - stop, low, high, rate, outer_rate or rate, hides_peak)

    waiting, knots = sorted(stretch(low, high) for low, high in pairwise(borders)), list[float]()
    while waiting and len(knots) < most:
        part = heapq.heappop(waiting)
        if part.hides_peak:
            knots.append(middle := (part.low + part.high) / 2)
            heapq.heappush(waiting, stretch(part.low, middle, part.outer_rate))
            heapq.heappush(waiting, stretch(middle, part.high, part.outer_rate))
        elif part.rate > _PEAKED * part.outer_rate / 2:
            knots.extend(np.linspace(part.low, part.high, _PARTS + 1)[1:-1])
    return np.sort(knots)


class _Exposure:
    """The time that was observed below each value of a clock."""

    def __init__(self, lows: np.ndarray, highs: np.ndarray) -> None:
        values = np.append(lows, highs)
        order = np.argsort(values)
        self._values, open_spans = values[order], np.where(order < len(lows), 1, -1).cumsum()
        self._totals = np.append(0, (open_spans[:-1] * np.diff(self._values)).cumsum())

    def up_to(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self._values, self._totals)
