"""Exponentially decayed counts of earlier events, at the events themselves or at any other times."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

_CHUNK = 1 << 14  # queries at a time, so that the work stays in the processor's cache


@dataclass(frozen=True, eq=False)
class Past:
    """Which events each query may see: query q, at `query_times[q]`, sees the rows `first[q]:stop[q]`.

    `times` are ordered within each window, and window w holds the rows `edges[w]:edges[w + 1]`.
    """

    times: np.ndarray
    edges: np.ndarray
    query_times: np.ndarray
    first: np.ndarray
    stop: np.ndarray

    @classmethod
    def at_events(cls, times: np.ndarray, edges: np.ndarray, strict: bool = False) -> "Past":
        """Each event sees the earlier rows of its window or, if `strict`, only those at earlier times."""
        first, stop = np.repeat(edges[:-1], np.diff(edges)), np.arange(len(times))
        if strict:
            stop[1:][times[1:] == times[:-1]] = 0
            stop = np.maximum(np.maximum.accumulate(stop), first)
        return cls(times, edges, times, first, stop)

    @classmethod
    def at_times(
        cls, times: np.ndarray, edges: np.ndarray, query_times: np.ndarray, query_windows: np.ndarray | None = None
    ) -> "Past":
        """Each query, in any order, sees the strictly earlier events of its window (given by position)."""
        if len(edges) == 2:
            stop = np.searchsorted(times, query_times)
            return cls(times, edges, query_times, np.zeros_like(stop), stop)
        if query_windows is None:
            raise ValueError("Queries on a table of several windows need the position of each one's window.")
        windows = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        # Complex numbers sort by their real part and then their imaginary one: by window, then time.
        stop = np.searchsorted(windows + 1j * times, query_windows + 1j * query_times)
        return cls(times, edges, query_times, edges[query_windows], stop)

    @cached_property
    def tie_edges(self) -> np.ndarray:
        """The rows `tie_edges[g]:tie_edges[g + 1]` are the events of one window at one time."""
        borders = np.r_[True, self.times[1:] != self.times[:-1], True][: len(self.times) + 1]
        borders[self.edges] = True
        return np.flatnonzero(borders)

    def latest(self, values: np.ndarray, absent: float, lag: int = 1) -> np.ndarray:
        """For each query, the value of the `lag`-th latest event that it sees."""
        rows = self.stop - lag
        rows[rows < self.first] = -1
        return np.append(values, np.array(absent, values.dtype))[rows]


def decayed_counts(
    past: Past,
    codes: np.ndarray,
    size: int,
    scales: Sequence[float],
    weights: np.ndarray | None = None,
    dtype: type[np.floating] = np.float64,
) -> np.ndarray:
    """count[q, c, s] = sum of w_j * exp(-(t_q - t_j) / scale_s) over the events j of class c that query q sees.

    codes: each event's class, from 0 to `size` - 1; others are not counted. weights: w_j, by default 1.
    Each `count[:, c, s]` is contiguous. It is rounded to `dtype` only once, so one event at a time gives the same bits.
    """
    rates = -1 / np.asarray(scales, float)[:, None]
    # Flooring the exponent changes nothing that a sum can show, and avoids slow subnormal numbers.
    floor = float(np.log(np.finfo(dtype).tiny)) / 2
    counts = np.empty((size, len(rates), len(past.stop)), dtype)
    order = np.argsort(codes, kind="stable")
    borders = np.searchsorted(codes[order], np.arange(size + 1))
    least, most = (past.stop.min(), past.stop.max()) if len(past.stop) else (0, 0)
    for code in range(size):
        members = order[borders[code] : borders[code + 1]]
        # Position 0 stands for "no member yet"; member m is at position m, with the count just after it.
        rows, times = np.append(-1, members), np.append(0.0, past.times[members])
        jumps = np.append(0.0, np.ones(len(members)) if weights is None else weights[members])
        gaps, restarts = np.diff(times, prepend=0.0).clip(0), np.searchsorted(members, past.edges) + 1
        after = np.empty((len(rates), len(times)))
        for index, rate in enumerate(rates):
            decays = np.exp(np.maximum(gaps * rate, floor))
            decays[restarts[restarts < len(times)]] = 0
            after[index] = linear_recursion(decays, jumps)
        # How many members come before each row from `least` to `most`.
        rank = np.arange(len(rows)).repeat(np.diff(np.append(rows + 1, most + 1).clip(least, most + 1)))
        for low in range(0, len(past.stop), _CHUNK):
            chunk = slice(low, low + _CHUNK)
            latest = rank[past.stop[chunk] - least]
            latest[rows[latest] < past.first[chunk]] = 0
            exponents = (past.query_times[chunk] - times[latest]).clip(0) * rates
            np.exp(np.maximum(exponents, floor, out=exponents), out=exponents)
            np.multiply(exponents, after.take(latest, axis=1), out=counts[code, :, chunk])
    return counts.transpose(2, 0, 1)


def linear_recursion(decays: np.ndarray, jumps: np.ndarray) -> np.ndarray:
    """x_0 = jump_0 and x_i = decay_i * x_(i-1) + jump_i, in linear time with no Python loop over i.

    Two steps make one step of the same form, so the odd terms solve a problem of half the size.
    """
    if len(jumps) < 2:
        return jumps
    values = np.empty(len(jumps))
    values[0] = jumps[0]
    values[1::2] = linear_recursion(decays[1::2] * decays[:-1:2], jumps[1::2] + decays[1::2] * jumps[:-1:2])
    values[2::2] = jumps[2::2] + decays[2::2] * values[1:-1:2]
    return values
