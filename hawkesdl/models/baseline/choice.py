"""Which factors a baseline has. Each must stand out from the bursts that excitation alone would give.

- A cycle is a clear line in the spectrum, whose shape shows in both halves of the table.
- A common course shows in both halves of windows that share their times, as trials do.
- A trend, or a cycle seen only a few times, has little to repeat it. It must leave nothing slow unexplained.

All types share one baseline, but for those that another one, found in the same way, fits clearly better.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hawkesdl.errors import DataError
from hawkesdl.events.between.quadrature import spans
from hawkesdl.events.classes import Classes
from hawkesdl.events.clock import DAY
from hawkesdl.events.table import EventTable
from hawkesdl.models.baseline import shapes
from hawkesdl.models.baseline.factors import Baseline, Factor, phase_of
from hawkesdl.models.baseline.histogram import Cells, time_in_cells
from hawkesdl.models.baseline.local_clock import LocalClock, may_follow_clock
from hawkesdl.models.baseline.periods import CALENDAR, Spectrum
from hawkesdl.models.baseline.tally import BaselineTally
from hawkesdl.models.settings import ModelSettings

_MOST_FACTORS = 4
_FEWEST_EVENTS = 50
_MOST_TYPES = 100  # the commonest, which may each have a baseline
_MANY_CYCLES, _MANY_CALENDAR_CYCLES = 10, 3  # from which a line and its neighbours can be told apart
_CONVINCING = 5.0  # nats, beyond the price of the terms
_SLOW_BLOCKS, _FAST_BLOCKS = 24, 168
_MOST_WANDERING = 2.5  # the dispersion in slow blocks, over that in fast ones, that chance allows
_ATTRITION = 10  # a dispersion in slow blocks that is far beyond chance
_TREND_ORDERS = (0, 1, 2, 3, 4, 6)  # a trend is simple, and its steps have no more terms than this either
_GROWTH_ORDERS = (1, 2, 3)  # of a polynomial in the logarithm
_LAST_EVENTS = 30  # whose rate a common course keeps after its end, where few windows may be left to show it
_OPENING, _MANY_EVENTS = 0.1, 200  # a share of a course, and the events of a long window
_RESPONSE, _RESPONSE_IF_LONG = 2, 1.25  # the least ratio of rates in a response
_POWERS = (1, 0.7, 0.5, 0.3, 0.1)
_PHASES_CHECKED, _PHASE_PRECISION = 2000, 1e-6


@dataclass(frozen=True, eq=False)
class Proposal:
    """The baseline, were there no covariates and no excitation. A learner refits it beside its own parameters."""

    baseline: Baseline
    tally: BaselineTally

    def clearly_beats(self, other: Callable[[np.ndarray], np.ndarray]) -> bool:
        """other: a baseline, as a function of the times."""
        baseline = self.baseline.without_settling()
        gain = self.tally.gain_of(baseline.at) - self.tally.gain_of(other)
        return gain / max(_dispersions(self.tally.under(baseline))) > baseline.price(len(self.tally)) + _CONVINCING


@dataclass(frozen=True, eq=False)
class _Fit:
    """gain: in nats. evidence: see `FactorShape`. repeats: both halves of the table show it; None if they cannot."""

    factor: Factor
    gain: float
    evidence: float
    repeats: bool | None


def propose_baseline(
    events: EventTable, model: ModelSettings, states: bool, classes: Classes | None = None
) -> Proposal | None:
    """The baseline that `model` asks for, or None for a constant one. Only given `classes` may its types differ."""
    starts, ends = spans(events, states)
    if model.baseline == "constant" or not (ends > starts).any():
        return None
    times, cyclic = events.frame["time"].to_numpy(float), model.baseline == "periodic"
    if not (timed := times > np.repeat(starts, np.diff(events.window_edges()))).any():
        return None
    size = len(classes.types) if classes else 1
    types = classes.without_marks().codes(events.frame) if classes and size > 1 else np.zeros(len(times), np.int8)
    counted = slice(None) if timed.all() else timed
    cells = Cells.of(times[counted], starts, ends, events.observed.tick, finest=cyclic)
    spectrum, shared_times = Spectrum.of(cells), bool((starts[1:] < ends[:-1]).any())
    clock = LocalClock.of(events)
    sessions, unlike = not shared_times and _are_sessions(starts, ends, clock), None
    if model.baseline == "auto" and not (model.period or spectrum.clear.any()) and _is_attrition(events, states, types):
        return None
    may_repeat = model.period or shared_times or sessions
    if model.baseline == "auto" and not (may_repeat or spectrum.clear.any() or _drifts(cells)):
        unlike = _unlike_types(cells, times[counted], types[counted]) if size > 1 else []
        if not unlike:
            return None  # the usual case, found without a fit
    tally = BaselineTally.of(events, states, cells.grid, types, clock)

    find: Callable[[BaselineTally, Spectrum], Baseline]
    if model.baseline == "auto":
        find = partial(_search, period=model.period, shared_times=shared_times, sessions=sessions)
    elif period := model.period or (spectrum.strongest([], clock) if cyclic else DAY):
        find = lambda some, _: Baseline(factors=(_fit(some, period, cyclic).factor,))  # noqa: E731
    else:
        raise DataError("The event times show no period. Give it in seconds with --set model.period=P.")
    baseline = find(tally, spectrum)
    if unlike is None and size > 1:
        unlike = _unlike_types(tally.under(baseline).cells, tally.events.times, tally.types)
    if unlike:
        tallies = {code: tally.of_types(np.array([code])) for code in unlike}
        found = {code: find(some, Spectrum.of(some.cells)) for code, some in tallies.items()}
        baseline = _grouped(baseline, found, tally, size)
    return Proposal(baseline, tally) if baseline else None


def refit(baseline: Baseline, tally: BaselineTally) -> Baseline:
    """Each factor's shape anew, given the others. One that `tally` does not show comes out flat.

    A type whose baseline it does not tell from the shared one joins that.
    """
    if baseline.groups:
        groups = {code: baseline.groups[group] for code, group in enumerate(baseline.group_of_type) if group}
        groups = {code: refit(group, tally.of_types(np.array([code]))) for code, group in groups.items()}
        return _grouped(refit(baseline.groups[0], tally), groups, tally, len(baseline.group_of_type))
    factors = list(baseline.factors)
    for position, factor in enumerate(factors):
        rest = tally.under(Baseline(factors=tuple(factors)).without(position))
        factors[position] = refitted = _fit(rest, factor.period, factor.cyclic).factor
        if factor.is_response:
            factors[position] = (
                refitted.model_copy(update={"is_response": True}) if refitted.terms else _weakened(factor, rest)
            )
    if shaped := [position for position, factor in enumerate(factors) if factor.terms][1:]:
        # Factors of mean 1 need not have a product of mean 1.
        factors[shaped[0]] = factors[shaped[0]].scaled(1 / tally.mean_of(Baseline(factors=tuple(factors))))
    return Baseline(factors=tuple(factors))


def _weakened(response: Factor, tally: BaselineTally) -> Factor:
    """Its best power. The windows have shown it, though under strong excitation too little is needed to show again."""
    best = max(map(response.raised, _POWERS), key=lambda factor: tally.gain_of(factor.at))
    return best.scaled(1 / np.average(best.at(tally.nodes.times), weights=tally.nodes.weights))


def _are_sessions(starts: np.ndarray, ends: np.ndarray, clock: LocalClock | None) -> bool:
    """Whether the windows are the same hours of several days. The nights hide a day's line in the spectrum."""
    if clock is not None and _are_sessions(clock.reading(starts), clock.reading(ends), None):
        return True
    opening, closing = (bounds - DAY * np.floor(starts / DAY) for bounds in (starts, ends))
    return bool(len(starts) > 1 and opening.max() < closing.min() and closing.max() < DAY)


def _is_attrition(events: EventTable, states: bool, types: np.ndarray) -> bool:
    """Whether the mean rate changes only as busier or quieter windows close, and no type's changes within a window."""
    (starts, ends), owners = spans(events, states), events.window_positions()
    times, lengths = events.frame["time"].to_numpy(float), (ends - starts).clip(1e-300)
    inside = (times > starts[owners]) & (times < ends[owners])  # an event that closes its window is no sample of it
    together = len(starts) > 1 and np.median(starts - starts.min()) < np.median(lengths) / 2
    if not together or inside.sum() < _FEWEST_EVENTS:
        return False
    borders = np.unique(
        [starts.min(), *np.quantile(times[inside], np.linspace(0, 1, _SLOW_BLOCKS + 1)[1:-1]), ends.max()]
    )

    def dispersion(rows: np.ndarray, by_window: bool = True) -> float:
        rates = np.bincount(owners[rows], minlength=len(starts)) / lengths if by_window else None
        expected = time_in_cells(starts, ends, borders, rates)
        return _pearson(np.histogram(times[rows], borders)[0], expected * (rows.sum() / expected.sum()))

    common = np.flatnonzero(np.bincount(types + 1)[1:] >= _FEWEST_EVENTS)[:_MOST_TYPES]
    if dispersion(inside, by_window=False) < _ATTRITION or dispersion(inside) > _MOST_WANDERING:
        return False
    return all(dispersion(rows) < _MOST_WANDERING for code in common if (rows := inside & (types == code)).any())


def _unlike_types(cells: Cells, times: np.ndarray, types: np.ndarray) -> list[int]:
    """The types whose events stray from those that the `cells` expect, by a test that needs no fit."""
    counts = np.bincount(types + 1)[1:]
    common = [code for code in np.argsort(-counts)[:_MOST_TYPES].tolist() if counts[code] >= _FEWEST_EVENTS]
    each = ((code, cells.of_some(times.compress(types == code))) for code in sorted(common))
    return [code for code, some in each if _drifts(some) or Spectrum.of(some).clear.any()]


def _grouped(shared: Baseline, candidates: dict[int, Baseline], tally: BaselineTally, size: int) -> Baseline:
    """Give types their `candidates`, the clearest cases first, as what the rest share changes when they leave."""
    tallies = {code: tally.of_types(np.array([code])) for code in candidates}
    gains = {code: some.gain_of(candidates[code].at) for code, some in tallies.items()}
    dispersions = {code: max(_dispersions(some.under(candidates[code]))) for code, some in tallies.items()}

    def evidence(code: int) -> float:
        """Less the price of its terms, and of picking one type out of all."""
        gain = (gains[code] - tallies[code].gain_of(shared.at)) / dispersions[code]
        return float(gain - candidates[code].terms * np.log(len(tallies[code])) / 2 - np.log(size))

    apart = list[int]()
    while waiting := {code: evidence(code) for code in candidates if code not in apart}:
        if (best := max(waiting.values())) <= _CONVINCING:
            break
        apart += [code for code, nats in waiting.items() if nats > max(_CONVINCING, best / 2)]
        rest = tally.of_types(np.setdiff1d(np.arange(size), apart))
        shared = refit(shared, rest) if len(rest) else shared.flat_where(lambda _: True)
    if not apart:
        return shared
    apart.sort()
    group_of_type = tuple(1 + apart.index(code) if code in apart else 0 for code in range(size))
    totals = [rest.events.total, *(tallies[code].events.total for code in apart)]
    groups, shares = (shared, *(candidates[code] for code in apart)), tuple(total / sum(totals) for total in totals)
    return Baseline(groups=groups, group_of_type=group_of_type, group_shares=shares)


def _search(
    tally: BaselineTally, spectrum: Spectrum, period: float | None, shared_times: bool, sessions: bool
) -> Baseline:
    baseline, rest = Baseline(), tally
    if sessions and not period and len(tally) >= _FEWEST_EVENTS:
        fit = _fit(tally, DAY, False)
        if fit.evidence > _CONVINCING and fit.repeats:
            baseline = Baseline(factors=(fit.factor,))
            rest = tally.under(baseline)
            spectrum = Spectrum.of(rest.cells)
    while len(tally) >= _FEWEST_EVENTS and len(baseline.factors) < _MOST_FACTORS:
        factor = _next_factor(rest, spectrum, baseline, period, shared_times)
        if factor is None:
            break
        baseline = Baseline(factors=(*baseline.factors, factor))
        if len(baseline.factors) > 1:
            baseline = refit(baseline, tally)
        rest = tally.under(baseline)
        spectrum = Spectrum.of(rest.cells)
    return baseline.pruned()


def _next_factor(
    rest: BaselineTally, spectrum: Spectrum, baseline: Baseline, given: float | None, shared_times: bool
) -> Factor | None:
    """rest: the tally under `baseline`, with its `spectrum`. given: the only period to try, if any."""

    def cycle(period: float | None) -> _Fit | None:
        if period is None or np.isclose(period, baseline.periods, rtol=1e-4).any() or _is_clock(rest, period):
            return None
        fit = _fit(rest, period, True)
        return fit if fit.evidence > _CONVINCING and fit.repeats else None

    period = given or spectrum.strongest(baseline.periods, rest.clock)
    often = period and spectrum.cells.length / period >= (_MANY_CALENDAR_CYCLES if period in CALENDAR else _MANY_CYCLES)
    strongest = cycle(period)
    if strongest and (given or often):
        return strongest.factor
    has_course = any(factor.period is None for factor in baseline.factors)
    course = _course(rest) if not has_course and (shared_times or _drifts(spectrum.cells)) else None
    if course and course.repeats:
        return course.factor
    if slow := [fit for fit in (strongest, course) if fit and _explains_slow_changes(fit, rest)]:
        return max(slow, key=lambda fit: fit.gain - fit.factor.terms * np.log(len(rest)) / 2).factor
    if not period or given or often:
        return None
    faster = cycle(spectrum.strongest(baseline.periods, rest.clock, _MANY_CYCLES))
    return faster.factor if faster else None


def _course(tally: BaselineTally) -> _Fit | None:
    fit = _fit(tally, None, False)
    simple = fit.repeats is None and fit.factor.terms <= max(_TREND_ORDERS)
    return fit if fit.evidence > _CONVINCING and (fit.repeats or simple) else None


def _is_clock(tally: BaselineTally, period: float) -> bool:
    """Times that fall on exactly the same phase, cycle after cycle, were rounded."""
    if tally.tick:
        return False  # the nodes are then on the clock too
    times = np.unique(tally.events.times[:_PHASES_CHECKED])
    return len(np.unique(np.rint(phase_of(times, period) / (period * _PHASE_PRECISION)))) < 0.9 * len(times)


def _explains_slow_changes(fit: _Fit, tally: BaselineTally) -> bool:
    """A rate that wanders at every scale, as under long memory, can pass for a trend but leaves more of the same."""
    slow, fast = _dispersions(tally.under(Baseline(factors=(fit.factor,))))
    price = fit.factor.terms * np.log(len(tally)) / 2
    return bool(slow < _MOST_WANDERING * fast and fit.gain / max(slow, fast) > price + 3 * _CONVINCING)


def _fit(tally: BaselineTally, period: float | None, cyclic: bool) -> _Fit:
    """A cycle of the calendar follows any local clock, unless it clearly keeps to UTC, as the sun does."""
    fit = _fit_as_timed(tally, period, cyclic)
    if tally.clock is None or not may_follow_clock(period):
        return fit
    local = _fit_as_timed(tally.on(tally.clock), period, cyclic)
    if fit.evidence > local.evidence + _CONVINCING:
        return fit
    return replace(local, factor=local.factor.model_copy(update={"clock": tally.clock}))


def _fit_as_timed(tally: BaselineTally, period: float | None, cyclic: bool) -> _Fit:
    axis = tally.axis(period, cyclic)
    came, due = tally.events.halves(axis), tally.nodes.halves(axis)
    came *= due.sum(0) > 0
    if not came.any():  # the nodes are too sparse to say anything of these events
        came = due * (len(tally) / due.sum())
    due *= came.sum() / due.sum()
    counts, expected, replicated = came.sum(0), due.sum(0), _overlap(due)
    if replicated or period is not None:
        dispersion = _disagreement(came, due) if replicated else _roughness(*tally.cells.blocks(_FAST_BLOCKS))
        smooth = [shapes.smooth_shape(counts, expected, dispersion, shapes.fourier if cyclic else shapes.cosines)]
        if not cyclic and axis.size > _SLOW_BLOCKS:
            smooth.append(shapes.smooth_shape(counts, expected, dispersion, shapes.ends, (0, 1)))
            smooth.append(shapes.smooth_shape(counts, expected, dispersion, shapes.polynomials, (1, 2)))
        stepped = shapes.stepped_shape(counts, expected, dispersion)
    else:  # a burst must not be a step of its own
        dispersion = _roughness(*tally.cells.blocks(2 * _SLOW_BLOCKS))
        smooth = [shapes.smooth_shape(counts, expected, dispersion, shapes.polynomials, _TREND_ORDERS)]
        stepped = shapes.stepped_shape(counts, expected, dispersion, max(1, axis.size // _SLOW_BLOCKS))
    if period is None and axis.size > _SLOW_BLOCKS:
        smooth.append(shapes.smooth_shape(counts, expected, dispersion, shapes.polynomials, _GROWTH_ORDERS, logs=True))
    shape = max([*smooth, stepped] if stepped.terms else smooth, key=lambda shape: shape.evidence)
    values = shape.values / np.average(shape.values, weights=expected > 0 if period else expected)
    last = slice(-1 - int(np.searchsorted(counts[::-1].cumsum(), _LAST_EVENTS)), None)
    factor = Factor(
        period=period,
        phases=axis.centres.tolist(),
        values=values.tolist(),
        cyclic=cyclic,
        terms=shape.terms,
        stepped=shape.stepped,
        is_response=replicated
        and period is None
        and _is_response(values, tally.observed.sums(axis) / axis.width, len(tally)),
        after=np.average(values[last], weights=expected[last]) if replicated and period is None else None,
    )
    repeats = min(shapes.gain(*half, shape.values) for half in zip(came, due, strict=True)) > 0 if replicated else None
    return _Fit(factor, shapes.gain(counts, expected, shape.values), shape.evidence, repeats)


def _is_response(values: np.ndarray, open_windows: np.ndarray, events: int) -> bool:
    """Whether a common course is unlike the settling of windows that start with no past.

    While most are open, and after the opening of short ones, it comes and goes or changes mostly in the second half.
    """
    usual = np.quantile(open_windows, 0.75, weights=open_windows, method="inverted_cdf")
    logs = np.log(values[open_windows > usual / 2])  # the few that stay open longest may do so for being slow
    long = events > _MANY_EVENTS * open_windows.max()  # so that the first few events have no bearing on the shape
    logs = logs if long else logs[int(_OPENING * len(logs)) :]
    peak = logs - np.maximum(np.minimum.accumulate(logs), np.minimum.accumulate(logs[::-1])[::-1])
    dip = np.minimum(np.maximum.accumulate(logs), np.maximum.accumulate(logs[::-1])[::-1]) - logs
    late = np.ptp(logs[len(logs) // 2 :]) - 2 * np.ptp(logs[: 1 + len(logs) // 2])
    return bool(max(peak.max(), dip.max(), late) > np.log(_RESPONSE_IF_LONG if long else _RESPONSE))


def _drifts(cells: Cells) -> bool:
    """Whether the counts vary more over the whole time than from each block to the next."""
    blocks = cells.blocks(_SLOW_BLOCKS)
    return _pearson(*blocks) > 2 * _roughness(*blocks)


def _dispersions(tally: BaselineTally) -> list[float]:
    """In slow blocks, and in fast ones."""
    return [_pearson(*tally.cells.blocks(size)) for size in (_SLOW_BLOCKS, _FAST_BLOCKS)]


def _overlap(due: np.ndarray) -> bool:
    """Whether the two halves of the table were observed in much the same bins."""
    totals = due.sum(1, keepdims=True)
    return bool(totals.all() and (due / totals).min(0).sum() > 0.5)


def _disagreement(came: np.ndarray, due: np.ndarray) -> float:
    """The dispersion that the two halves show at the same phases, whatever the shape."""
    due, dispersions = due * (came.sum(1) / due.sum(1))[:, None], [1.0]
    for size in _SLOW_BLOCKS // 2, 2 * _SLOW_BLOCKS:
        firsts = np.unique(np.arange(size) * came.shape[1] // size)
        counts, expected = np.add.reduceat(came, firsts, 1), np.add.reduceat(due, firsts, 1)
        share, total = expected[0] / expected.sum(0).clip(1e-300), counts.sum(0)
        dispersions.append(np.sum((counts[0] - share * total) ** 2) / (1 + total @ (share * (1 - share))))
    return float(max(dispersions))


def _pearson(counts: np.ndarray, expected: np.ndarray) -> float:
    """The variance of the counts about those expected, over a Poisson law's, and at least 1."""
    return max(1.0, float(np.sum((counts - expected) ** 2) / expected.sum()))


def _roughness(counts: np.ndarray, expected: np.ndarray) -> float:
    """The dispersion that neighbouring blocks show. The two largest changes are left out, as they may be steps."""
    shares, totals = expected[1:] / (expected[1:] + expected[:-1]), counts[1:] + counts[:-1]
    squares = np.sort((counts[1:] - shares * totals) ** 2 / (1 + totals * shares * (1 - shares)))[:-2]
    return max(1.0, float(squares.mean())) if len(squares) else 1.0
