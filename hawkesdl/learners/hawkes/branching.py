"""Exact draws from a Hawkes process with no bound and no rates, by its branching structure (Hawkes and Oakes, 1974).

Background events come by themselves. Each event has a Poisson number of children, which wait in a heap for their time.
On a clock, events are drawn in continuous time and then stamped.
"""

import math
from typing import NamedTuple

import numpy as np

from hawkesdl.compiled import compiled, small_part
from hawkesdl.learners.hawkes.step import HawkesStep
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.forward.draws import BATCH, CROWDED, Draws, drawn, exponential, pick, write_event
from hawkesdl.models.forward.interface import Events, Paths, Pool
from hawkesdl.models.forward.stepper import TracedStepper

_FORGOTTEN = 50  # decay times, after which no sum can show an event


class _Process(NamedTuple):
    """Source j has the terms `edges[j]:edges[j + 1]`. counts: the place of each term's count among the past's.

    scales: what a source's weights are multiplied by. backgrounds: at the `tops` of each class's baseline.
    Class i has the `factors` from `first_factors[i]` up to `last_factors[i]`, and they index the `values`.
    """

    backgrounds: np.ndarray
    edges: np.ndarray
    targets: np.ndarray
    branchings: np.ndarray
    decays: np.ndarray
    counts: np.ndarray
    scales: np.ndarray
    factors: np.ndarray  # (factors, 6), of period or 0, first phase, phases per second, size, stepped, and offset
    values: np.ndarray
    first_factors: np.ndarray
    last_factors: np.ndarray
    tops: np.ndarray


class HawkesStepper(TracedStepper):
    def __init__(self, step: HawkesStep, unstamped: HawkesStep) -> None:
        super().__init__(step)
        self._unstamped, self._weights = TracedStepper(unstamped) if step.tick else self, step.weights
        terms, size = step.terms, len(step.backgrounds)
        order = np.argsort(terms.sources, kind="stable")
        parts = step.background_baseline.parts
        factors, values = _tabulated(step.background_baseline)
        borders = np.cumsum([0, *(len(part.factors) for part in parts)])
        tops = np.array([math.prod(factor.padded.max() for factor in part.factors) for part in parts], float)[
            step.parts
        ]
        self._process = _Process(
            backgrounds=step.backgrounds * tops,
            edges=np.searchsorted(terms.sources[order], np.arange(size + 1)),
            targets=terms.targets[order],
            branchings=terms.branchings[order],
            decays=terms.decays[order],
            counts=step.count_of_term[order],
            scales=np.exp(-np.array(step.weights.offsets)) if step.weights else np.ones(size),
            factors=factors,
            values=values,
            first_factors=borders[step.parts],
            last_factors=borders[step.parts + 1],
            tops=tops,
        )
        self._counts, self._reach = len(step.sources), _FORGOTTEN / terms.decays.min(initial=np.inf)
        self._weighed: tuple[Pool | None, np.ndarray] = None, np.empty(0)

    def draw(self, paths: Paths, rng: np.random.Generator) -> Events:
        counts = np.ascontiguousarray(paths.states[:, paths.states.shape[1] - self._counts :])
        levels = paths.levels if paths.levels.size else np.ones((len(counts), 1))
        events = drawn(
            _draw, paths, rng, self._process, levels * self._process.backgrounds, counts, self._weights_of(paths.pool)
        )
        if not paths.provisional:
            recent = events.times >= paths.now[events.paths] - self._reach
            self._unstamped.update(paths.states, events if recent.all() else events.take(recent))
        return events._replace(times=paths.clock.ceil(events.times))

    def _weights_of(self, pool: Pool) -> np.ndarray:
        known, weights = self._weighed
        if known is not pool:
            weights = np.exp(self._weights.log_product(pool.values.T)) if self._weights else np.ones(len(pool.values))
            self._weighed = pool, weights
        return weights


def _tabulated(baseline: Baseline) -> tuple[np.ndarray, np.ndarray]:
    factors, values = [], list[float]()
    for factor in baseline.all_factors:
        size, span = len(factor.values), factor.phases[-1] - factor.phases[0]
        factors.append([factor.period or 0, factor.phases[0], (size - 1) / span, size, factor.stepped, len(values)])
        values += [*factor.padded, 0]
    return np.array(factors, float).reshape(-1, 6), np.array(values, float)


@compiled
def _draw(
    process: _Process,
    backgrounds: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    paths: Paths,
    draws: Draws,
    rng: np.random.Generator,
) -> int:
    """Children that are still waiting when a path stops are dropped. They have no memory, and are drawn anew."""
    times, codes, count = draws.waiting_times, draws.waiting_codes, 0
    for path in range(len(paths.now)):
        now, until, waiting = paths.now[path], paths.until[path], 0
        if now >= until or count >= BATCH:
            continue
        gap, age = exponential(rng), max(now - paths.states[path, 0], 0.0)
        for term in range(len(process.decays)):
            weight = counts[path, process.counts[term]] * math.exp(-age * process.decays[term])
            gap, waiting = _add_children(process, term, weight, gap, now, draws, waiting, rng)
        total = 0.0
        for rate in backgrounds[path]:
            total += rate
        background = now + exponential(rng) / total
        while count < BATCH:
            if waiting == len(times):
                return CROWDED
            if waiting and times[0] < background:
                time, code, waiting = times[0], codes[0], waiting - 1
                _sift_down(times, codes, waiting)
            else:
                time, code = background, pick(backgrounds[path], rng.random())
                background = time + exponential(rng) / total
                thinned = len(process.factors) and time <= until
                if thinned and rng.random() * process.tops[code] >= _baseline_at(process, code, time):
                    continue
            if time > until:
                now = until
                break
            now = max(time, np.nextafter(now, np.inf))  # a wait may be too short for a float to show
            write_event(draws, count, paths, path, now, code, paths.ahead.rows[path], rng)
            weight, count = process.scales[code] * weights[draws.picks[count]], count + 1
            if paths.singly:
                break
            for term in range(process.edges[code], process.edges[code + 1]):
                gap, waiting = _add_children(process, term, weight, gap, now, draws, waiting, rng)
        paths.now[path] = now
    return count


@small_part
def _add_children(
    process: _Process,
    term: int,
    weight: float,
    gap: float,
    now: float,
    draws: Draws,
    waiting: int,
    rng: np.random.Generator,
) -> tuple[float, int]:
    """The expected children of all terms lie end to end, and each `gap` to the next actual one is exponential."""
    times, codes = draws.waiting_times, draws.waiting_codes
    gap -= weight * process.branchings[term]
    while gap < 0 and waiting < len(times):
        time, place = now + exponential(rng) / process.decays[term], waiting
        while place and times[(place - 1) // 2] > time:
            parent = (place - 1) // 2
            times[place], codes[place], place = times[parent], codes[parent], parent
        times[place], codes[place] = time, process.targets[term]
        gap, waiting = gap + exponential(rng), waiting + 1
    return gap, waiting


@small_part
def _sift_down(times: np.ndarray, codes: np.ndarray, size: int) -> None:
    """Fill the top of a heap, which has just lost it, with the entry past its new `size`."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1 + (times[2 * place + 2] < times[2 * place + 1])
        if times[size] <= times[child]:
            break
        times[place], codes[place], place = times[child], codes[child], child
    times[place], codes[place] = times[size], codes[size]


@small_part
def _baseline_at(process: _Process, code: int, time: float) -> float:
    product = 1.0
    for index in range(process.first_factors[code], process.last_factors[code]):
        factor = process.factors[index]
        period, first, density, size, stepped, offset = factor[0], factor[1], factor[2], factor[3], factor[4], factor[5]
        phase = time - period * math.floor(time / period) if period else time
        place = min(max((phase - first) * density + 1, 0.0), size + 1)
        place = np.rint(place) if stepped else place
        below, above = process.values[int(offset + place)], process.values[int(offset + place) + 1]
        product *= below + (place - int(place)) * (above - below)
    return product
