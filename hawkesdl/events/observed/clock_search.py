"""Find the clock behind times that were rounded, jittered, nudged apart, or mixed with finer ones.

Steps are proposed by the spectrum of the distances between times and by a list of round ones. The coarsest that the
times keep to wins. A cycle in the rate also gathers times at one phase, so each test says what tells it from a clock.
"""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np

from hawkesdl.events.clock import (
    BUSINESS_DAY,
    DAY,
    HOUR,
    Weekdays,
    exact_step,
    phases_of,
    positive_gaps,
    simplest_step,
    spread_ties,
)
from hawkesdl.events.split import DEFAULT_HOLDOUT

_YEAR = 365.2425 * DAY
CALENDAR_STEPS = (_YEAR / 12, _YEAR / 4, _YEAR)
_ROUND_STEPS = (*10.0 ** np.arange(-6, 4), 0.5, 5, 30, 60, 300, 600, 900, 1800, HOUR, DAY)
_BLOCKS, _BLOCK = 8, 1024  # the sample: so many runs of consecutive stamps, spread over the table
_BINS = 4096
_LEAST_COARSENING = 1.25  # a step closer to the written one would fit any times
_JITTER, _CALENDAR_JITTER = 0.125, 0.05  # of a tick. From an hour up, times that gather loosely are a daily routine
_FRAME_JITTER = 0.25  # of a tick, where the events of one tick share their stamp
_LEAST_HEAP = 0.1  # the share of events on a coarser clock from which a model could profit
_LEAST_NEIGHBOURS, _LEAST_TIES = 0.05, 0.002  # and it needs such shares of them to be adjacent, or tied, to see it
_LEAD, _CALENDAR_LEAD = 2.5, 10  # of that heap over the next largest
_BEAT, _SCHEDULE = 0.75, 0.55  # shares of events alone and at one interval. A Poisson process on a clock has up to 0.41
_EVIDENCE = 20  # nats against chance
_LEAST_WEEKDAYS = 40  # so many dates miss every weekend by chance once in a million tables


def training_rows(
    times: np.ndarray, edges: np.ndarray, origin: np.datetime64 | None, holdout: float | date | None
) -> np.ndarray:
    """The rows that are not held out, whether the windows are cut in their order or at one instant.

    If those are too few to show a clock, all rows.
    """
    if isinstance(holdout, date) and origin is not None:
        rows = np.flatnonzero(times < (np.datetime64(holdout) - origin) / np.timedelta64(1, "s"))
    else:
        share = 1 - (holdout if isinstance(holdout, int | float) else DEFAULT_HOLDOUT)
        rows = np.arange(int(share * len(times)))
        if len(edges) > 2 and len(rows):
            rows = rows[times[rows] <= np.quantile(times, share)]
    gaps = positive_gaps(times[rows], np.searchsorted(rows, edges))
    return rows if len(gaps) >= _LEAST_WEEKDAYS else np.arange(len(times))


def find_tick(times: np.ndarray, edges: np.ndarray, origin: np.datetime64 | None, training: np.ndarray) -> float:
    """The step of the coarsest clock that the `training` rows were read from, or 0."""
    # A training time may have been nudged past a tie in a held-out window, so all rows are needed to undo that.
    unnudged = _before_joint_nudges(times, edges)[training]
    tick = _coarsest_tick(times[training], unnudged, np.searchsorted(training, edges))
    many_days = tick == DAY and len(np.unique(times[training])) >= _LEAST_WEEKDAYS
    # A clock of business days has no tick for a later event on a weekend.
    return BUSINESS_DAY if many_days and origin is not None and Weekdays.since(origin).hold(times) else tick


def _coarsest_tick(times: np.ndarray, unnudged: np.ndarray, edges: np.ndarray) -> float:
    written, stamps = exact_step(times, edges), _Stamps.sample(unnudged, edges)
    if not len(stamps.gaps):
        return written
    for step in _ROUND_STEPS:
        sizes = spread_ties(times, edges, step)
        if len(sizes) > _EVIDENCE and np.ptp(stamps.gaps) > _JITTER * stamps.gaps.mean():  # a pulse is even too
            return float(step)
    proposed = {*CALENDAR_STEPS, *(_refined(stamps, *peak) for peak in _peaks(stamps, written))}
    finest, coarsest = max(_LEAST_COARSENING * written, np.quantile(stamps.gaps, 0.01) / 1000), np.ptp(times) / 4
    # A round step comes first among near equals.
    for step in sorted({*proposed, *_ROUND_STEPS}, key=lambda step: -step * (1.001 if step in _ROUND_STEPS else 1)):
        if not finest < step < coarsest:
            continue
        if (step in proposed and _keep_to(stamps, step, written)) or _heap_on(stamps, step, written):
            return float(step)
        if step in (1, 60) and _shaken_from(stamps, step):
            return float(step)
    if (period := _polling_period(stamps)) > 2 * written:
        return period
    return written


@dataclass(frozen=True, eq=False)
class _Stamps:
    """Different times in order, with the events at each. blocks: runs of one window with no stamp left out."""

    times: np.ndarray
    counts: np.ndarray
    windows: np.ndarray
    blocks: np.ndarray

    @classmethod
    def sample(cls, times: np.ndarray, edges: np.ndarray) -> "_Stamps":
        gaps = np.diff(times, prepend=-np.inf)
        gaps[edges[edges < len(times)]] = np.inf
        rows = np.append(np.flatnonzero(gaps > _nudge(gaps)), len(times))
        chosen = np.arange(min(len(rows) - 1, _BLOCKS * _BLOCK))
        runs = chosen // _BLOCK
        chosen += runs * ((len(rows) - 1 - len(chosen)) // (_BLOCKS - 1))
        windows = np.searchsorted(edges, rows[chosen], side="right")
        blocks = np.unique(windows + runs, return_inverse=True)[1]
        return cls(times[rows[chosen]], rows[chosen + 1] - rows[chosen], windows, blocks)

    def take(self, chosen: np.ndarray) -> "_Stamps":
        return _Stamps(self.times[chosen], self.counts[chosen], self.windows[chosen], self.blocks[chosen])

    @cached_property
    def gaps(self) -> np.ndarray:
        return np.diff(self.times)[np.diff(self.blocks) == 0]

    @cached_property
    def distances(self) -> np.ndarray:
        """In ascending order, between stamps of one window that are 1, 2, 3, 4, 7, 10, ... apart."""
        lags = np.rint(1.6 ** np.arange(np.log(len(self.times)) / np.log(1.6))).astype(int)
        pairs = [(self.times[lag:] - self.times[:-lag])[self.windows[lag:] == self.windows[:-lag]] for lag in lags]
        return np.sort(np.concatenate(pairs))

    def beat(self, step: float, share: float = _BEAT) -> bool:
        """Whether the events come one at a time and at one interval, as a pulse or a stimulus does."""
        ticks = np.rint(self.gaps / step)
        return _commonest(ticks[ticks > 0]) > share * (len(ticks) + (self.counts - 1).sum())


def _nudge(gaps: np.ndarray) -> float:
    """Just over the step by which ties were moved apart, or 0: it recurs, in short runs of many lengths."""
    limit = 1.3 * gaps.min()
    firsts = np.flatnonzero(gaps > limit) if np.count_nonzero(gaps <= limit) > len(gaps) / 2 else ()
    if not limit or len(firsts) < 2:
        return 0.0
    lengths = np.diff(firsts)
    short = 2 * limit * lengths.mean() < np.median(gaps[firsts])
    return float(limit) if short and _commonest(lengths) < len(lengths) / 2 else 0.0


def _before_joint_nudges(times: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Where the ties of all windows together were moved apart, as a unique index demands, each tie's first time."""
    if len(edges) <= 2 or not (np.diff(times) < 0).any():
        return times
    pooled = np.sort(times)
    gaps = np.diff(pooled, prepend=-np.inf)
    firsts = pooled[gaps > nudge] if (nudge := _nudge(gaps)) else None
    return times if firsts is None else firsts[np.searchsorted(firsts, times, side="right") - 1]


def _peaks(stamps: _Stamps, written: float) -> list[tuple[float, float]]:
    """The frequencies f at which the sum of cos(2 pi f distance) stands out, each with the distances' scale."""
    peaks, distances = [], stamps.distances
    taper = np.cos(np.pi / 2 * np.arange(_BINS) / _BINS) ** 2  # a sharp cut would add peaks of its own
    for reach in np.quantile(stamps.gaps, [0.05, 0.5, 0.95]) * [1, 4, 16]:
        bins = np.rint(distances[: np.searchsorted(distances, 2 * reach)] * (_BINS / 2 / reach)).astype(int)
        weights = np.bincount(bins, minlength=_BINS)[:_BINS] * taper
        spectrum = np.fft.rfft(weights, 4 * _BINS).real[:_BINS] / np.sqrt(weights @ taper)
        frequencies = np.arange(_BINS) / (8 * reach)
        heights = spectrum - spectrum[np.arange(_BINS) // 2].clip(0)  # over the trough that a clock has at f / 2
        summits = (spectrum > np.roll(spectrum, 1)) & (spectrum >= np.roll(spectrum, -1))
        heights[~summits | (frequencies * written * _LEAST_COARSENING > 1)] = 0
        peaks += [(frequency, reach) for frequency in frequencies[heights > max(3.5, heights.max() / 4)][:3]]
    return peaks


def _refined(stamps: _Stamps, frequency: float, reach: float) -> float:
    """The step near 1 / `frequency`, made exact on ever longer distances for as long as they stay in phase."""
    low, high = 0.5 / frequency, 1.5 * reach
    while low < stamps.distances[-1]:
        band = stamps.distances[slice(*np.searchsorted(stamps.distances, [low, high], side="right"))]
        band = band[:: 1 + len(band) // 2000]
        low, high = high, 3 * high
        if len(band) < 16:
            continue
        turns = np.exp(2j * np.pi * frequency * band)
        if abs(turns.sum()) < 3 * len(band) ** 0.5:
            break
        frequency -= np.angle(band @ turns) / (2 * np.pi) * band.sum() / (band @ band)
        reach = band[-1]
    return simplest_step(1 / frequency, 0.03 / frequency**2 / reach)  # a drift of 3% of a tick over that distance


def _keep_to(stamps: _Stamps, step: float, written: float) -> bool:
    """Whether nearly all stamps are as near a tick as their rounding or a little jitter explains."""
    stamps = stamps.take(np.bincount(stamps.blocks)[stamps.blocks] > 1)
    ticks, apart = stamps.times / step, np.rint(stamps.gaps / step)
    if stamps.beat(step) or not apart.any():
        return False
    ticks -= phases_of(ticks, stamps.blocks, stamps.blocks[-1] + 1)[stamps.blocks]
    spread, rounding = np.quantile(np.abs(ticks - np.rint(ticks)), 0.95), written / step / 2
    # Jitter leaves few stamps per tick, where opening hours or a session leave many.
    jitter = _CALENDAR_JITTER if written < DAY and step >= HOUR else _JITTER
    allowed = float(jitter * np.count_nonzero(apart) / len(apart))
    shared = np.count_nonzero((np.diff(np.rint(ticks)) == 0) & (np.diff(stamps.blocks) == 0))
    if shared <= 2 + 0.03 * np.count_nonzero(apart == 1):  # rounding leaves one stamp per tick
        tied = np.count_nonzero(stamps.counts > 1) > _EVIDENCE  # as events that were stamped with one frame's time are
        allowed = max(allowed, rounding + 0.02, _FRAME_JITTER if tied else 0)
    return spread <= allowed and -np.count_nonzero(apart) * np.log(2 * max(spread, rounding, 1e-9)) > _EVIDENCE


def _shaken_from(stamps: _Stamps, step: float) -> bool:
    """Whether random amounts were added to whole steps to break their ties, so that half of each step stays empty."""
    ticks = stamps.times / step
    low, high = np.quantile(ticks - np.rint(ticks), [0.002, 0.998])
    if high - low > 0.5 or low > 0.01 or high < -0.01 or stamps.take(np.abs(ticks - np.rint(ticks)) < 1e-6).beat(step):
        return False
    filled, counts = np.unique(np.rint(ticks), return_counts=True)
    pulse = stamps.beat(step) and _commonest(counts) > 0.9 * len(counts)
    trials = counts.mean() > 2 and not (np.diff(filled) == 1).any()  # a busy clock fills neighbouring ticks
    return len(counts) > _EVIDENCE and not pulse and not trials


def _polling_period(stamps: _Stamps) -> float:
    """The mean period of a loop that drifts as it sleeps and stamps whatever came meanwhile, or 0.

    The more events share a stamp, the fewer turns of the loop are empty. Batches that come at random fail this test.
    """
    single_turns = stamps.gaps[stamps.gaps < 1.5 * np.quantile(stamps.gaps, 0.02)]
    filled = 1 - stamps.counts.mean() ** -2.0  # close to the share of ticks in which a Poisson process has an event
    if filled < 0.1 or stamps.counts.sum() - len(stamps.counts) < _EVIDENCE or len(stamps.gaps) < 3:
        return 0.0
    varied = _commonest(stamps.counts) < 0.9 * len(stamps.counts)
    return float(single_turns.mean()) if varied and len(single_turns) > 0.8 * filled * len(stamps.gaps) else 0.0


def _heap_on(stamps: _Stamps, step: float, written: float) -> bool:
    """Whether a fair share of the stamps are exact multiples of `step`, as those from a coarser source are."""
    width = max(written / step, 1e-3 if step < HOUR else 1e-5)
    if width > _JITTER and abs(1 / width - round(1 / width)) > 1e-6:  # a tick would then cover two stamps
        return False
    for anchor in {0.0, stamps.times[stamps.counts.argmax()]}:
        ticks = (stamps.times - anchor) / step
        heap = _heap(ticks, stamps.counts, width, _LEAD if step < HOUR else _CALENDAR_LEAD)
        # Cues at a few set times of every trial are no clock.
        if heap is None or _variety(ticks[heap], stamps.counts[heap]) < 5 or stamps.take(heap).beat(step):
            continue
        others = stamps.counts[~heap] - 1  # chance ties a scheduled event twice as often as these
        by_chance = 2 * np.count_nonzero(heap) * others.sum() / max(1, len(others))
        ties = (stamps.counts[heap] - 1).sum() - by_chance - 3 * np.sqrt(by_chance)
        tied = ties >= _LEAST_TIES * stamps.counts.sum() and not stamps.take(heap).beat(step, _SCHEDULE)
        if tied or np.mean(heap[1:] & heap[:-1]) >= _LEAST_NEIGHBOURS:
            return True
    return False


def _heap(ticks: np.ndarray, weights: np.ndarray, width: float, lead: float) -> np.ndarray | None:
    """Which `ticks` are whole to within half of `width`, if they are many, and far more than at any other fraction."""
    heap = np.abs(ticks - np.rint(ticks)) <= width / 2
    if weights @ heap < _LEAST_HEAP * weights.sum() or np.count_nonzero(heap) < _EVIDENCE:
        return None
    # Rounding can spread a rival heap over two slots.
    others = np.convolve(np.bincount(np.rint(ticks % 1 / width).astype(int), weights * ~heap), [1, 1])
    beyond_chance = np.count_nonzero(heap) - width * len(ticks) > 5 * np.sqrt(width * len(ticks))
    return heap if weights @ heap >= lead * others.max() and beyond_chance else None


def _variety(ticks: np.ndarray, weights: np.ndarray) -> float:
    """How many equally common values would be as varied as the whole numbers nearest to `ticks`."""
    totals = np.bincount(np.unique(np.rint(ticks), return_inverse=True)[1], weights)
    return float(totals.sum() ** 2 / (totals @ totals))


def _commonest(values: np.ndarray) -> int:
    return int(np.unique(values, return_counts=True)[1].max(initial=0))
