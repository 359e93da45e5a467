"""Find a copy of events among others, though its times were rounded, shifted or scaled, or some added or merged."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from hawkesdl.events.units import UNITS

_LANDMARKS = 64
_BLOCKS = 16
_LEAST_LEAD = 20  # landmarks matched, beyond the best that chance does
_MOST_SHIFTS = 2000
_STEPS = 10.0 ** np.arange(0, -14, -1)
_LENGTHS = np.array([*UNITS.values(), *(days * UNITS["d"] for days in (7, 365.25))], float)
_USUAL_SCALES = np.unique(_LENGTHS[:, None] / _LENGTHS)


@dataclass(frozen=True, eq=False)
class _Original:
    """Events with their windows laid end to end on one `clock`, and their `gaps` in ascending order."""

    clock: np.ndarray
    edges: np.ndarray
    by_type: dict[int, np.ndarray]
    gaps: np.ndarray
    after_gap: np.ndarray
    tolerance: float

    @classmethod
    def of(cls, times: np.ndarray, codes: np.ndarray, tolerance: float) -> "_Original":
        gaps = np.diff(times)
        clock = times - times[0] + np.r_[0, np.cumsum(np.where(gaps < 0, -2 * gaps, 0))]
        by_type = {code: np.r_[clock[codes == code], np.inf] for code in np.unique(codes).tolist()}
        order = np.argsort(gaps)
        return cls(clock, _edges(times), by_type, gaps[order], order + 1, tolerance)

    def holds(self, times: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Whether there is an event of each type at each time on the clock. The first axis is that of `codes`."""
        found = np.zeros(times.shape, bool)
        for code in self.by_type.keys() & set(np.unique(codes).tolist()):
            known, asked = self.by_type[code], times[codes == code]
            found[codes == code] = known[np.searchsorted(known, asked - self.tolerance)] <= asked + self.tolerance
        return found

    def window_at(self, time: float) -> tuple[float, float]:
        """The span on the clock of the window that holds an event at `time`."""
        window = np.searchsorted(self.edges, np.searchsorted(self.clock, time + self.tolerance))
        return self.clock[self.edges[window - 1]] - self.tolerance, self.clock[self.edges[window] - 1] + self.tolerance

    def shift_of(self, times: np.ndarray, codes: np.ndarray) -> float | None:
        """What takes a block of events to the same events on the clock, if they are there.

        Events after long gaps are landmarks, which rounding and merging leave in place. Each equal of the longest gap
        proposes a shift. The landmarks played backwards show how well unrelated events do on such a clock.
        """
        gaps = np.diff(times)
        rows = np.argsort(-gaps)[:_LANDMARKS] + 1
        low, high = np.searchsorted(self.gaps, gaps.max() + np.array([-1, 1]) * self.tolerance)
        if not 0 < high - low <= _MOST_SHIFTS:
            return None
        shifts, marks = self.clock[self.after_gap[low:high]] - times[rows[0]], times[rows, None]
        hits = self.holds(marks + shifts, codes[rows]).sum(axis=0)
        chance = self.holds(marks.min() + marks.max() - marks + shifts, codes[rows]).sum(axis=0).max()
        lead = max(_LEAST_LEAD, 2 / 3 * (len(rows) - chance))
        return float(shifts[hits.argmax()]) if hits.max() - chance >= lead else None


def copied(
    times: np.ndarray,
    codes: np.ndarray,
    original_times: np.ndarray,
    original_codes: np.ndarray,
    between: bool,
    scale: float,
) -> np.ndarray:
    """Which events are copies of original ones or, with `between`, lie between two copies. `codes` are the types.

    scale: what the `times` have been multiplied by since they were written.
    """
    original = _Original.of(original_times, original_codes, 1.2 * max(_step(times, scale), _step(original_times, 1)))
    found = np.zeros(len(times), bool)
    for first, stop in pairwise(_edges(times)):
        size = max(2 * _LANDMARKS, min(stop - first, len(original_times)) // _BLOCKS)
        for start in range(first, stop - _LEAST_LEAD, size):
            block = slice(start, min(start + size, stop))
            if found[block].any() or (shift := original.shift_of(times[block], codes[block])) is None:
                continue
            shifted = times[first:stop] + shift
            low, high = original.window_at(times[start + 1 + np.diff(times[block]).argmax()] + shift)
            rows = first + np.flatnonzero(
                original.holds(shifted, codes[first:stop]) & (low <= shifted) & (shifted <= high)
            )
            found[slice(rows.min(initial=stop), rows.max(initial=0) + 1) if between else rows] = True
    return found


def scale_between(
    times: np.ndarray, rows: np.ndarray, original_times: np.ndarray, original_rows: np.ndarray
) -> float | None:
    """The factor, other than 1, that takes most stretches of `times` to the original ones that they are paired with.

    rows, original_rows: those of each stretch, as (pairs, events).
    """
    gaps, original_gaps = np.abs(np.diff(times[rows])), np.abs(np.diff(original_times[original_rows]))
    with np.errstate(divide="ignore", invalid="ignore"):
        scales = original_gaps.sum(axis=1) / gaps.sum(axis=1)
        alike = np.abs(scales[:, None] * gaps - original_gaps).sum(axis=1) < 0.1 * original_gaps.sum(axis=1)
    if not alike.any():
        return None
    alike &= np.isclose(scales, np.quantile(scales[alike], 0.5, method="lower"), rtol=0.02, atol=0)
    rows, original_rows = rows[alike].ravel(), original_rows[alike].ravel()
    # Least squares is exact enough to place a whole table of rounded times. Each window may have its own shift.
    pairs = pd.DataFrame({"copy": times[rows], "original": original_times[original_rows]})
    windows = np.searchsorted(_edges(times), rows, side="right")
    copy, original = (pairs - pairs.groupby([windows, original_rows - rows]).transform("mean")).to_numpy().T
    if not copy.any() or np.isclose(scale := float(copy @ original / (copy @ copy)), 1, rtol=1e-3):
        return None
    return usual_scale(1, scale, tolerance=1e-4) or scale


def usual_scale(span: float, original_span: float, tolerance: float = 0.1) -> float | None:
    """The ratio of two different units of time that takes `span` to about the original one, if any does."""
    misses = np.abs(_USUAL_SCALES * span - original_span)
    scale = float(_USUAL_SCALES[misses.argmin()])
    return scale if scale != 1 and misses.min() < tolerance * original_span else None


def _edges(times: np.ndarray) -> np.ndarray:
    """The rows where the clock starts again, and the end."""
    return np.r_[0, np.flatnonzero(np.diff(times) < 0) + 1, len(times)]


def _step(times: np.ndarray, scale: float) -> float:
    """The decimal place that the times were rounded to before they were scaled. It is at least a microsecond."""
    places = scale * _STEPS[scale * _STEPS > 2e-6]
    steps = times[:: 1 + len(times) // 1000, None] / places
    return float(places[(np.abs(steps - steps.round()) * places < 4e-7).all(axis=0)].max(initial=1e-6))
