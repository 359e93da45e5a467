"""The one compiled loop that draws events, by thinning (Ogata, 1981). A learner gives it five parts:

    prepare(model, work, past, covariates, time)            called whenever the past or the covariates have changed
    ceiling(model, work, past, start, end) -> bound, stop   bounds the total intensity from `start` to a `stop` <= end
    total(model, work, past, time) -> intensity
    split(model, work, past, time, shares, rng)             after `total`: sizes in proportion to each class's chance
    update(model, work, state, time, code, covariates, outcomes)

Given `rng`, a mixture may split by one of its parts, picked at random. On a clock it must not, as a tick has one split.
On a clock, each tick has a Poisson count at the intensity of its stamp, given the earlier ticks.
A state has two halves: the past before the latest event's time, and the whole past. Each starts with its last time.
"""

import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hawkesdl.compiled import part, small_part
from hawkesdl.errors import SimulationError
from hawkesdl.events.between.states import STATE_LAG
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.forward.interface import Clock, Events, Paths

Part = Callable[..., Any]

_BATCH = 1 << 16  # events, after which the loop returns, so that they are counted and Ctrl-C is heard
_CAPACITY = 1 << 21  # leaves room for a crowded tick. Memory that is never written costs nothing
_ROUNDING = 1.001  # of a bound in float32
_BROKEN, _CROWDED = -1, -2


class Factors(NamedTuple):
    """A baseline. shapes: (factors, 6), of period or 0, first phase, phases per second, size, stepped, and offset."""

    shapes: np.ndarray
    values: np.ndarray
    top: float

    @classmethod
    def of(cls, baseline: Baseline | None) -> "Factors":
        shapes, values, top = [], list[float](), 1.0
        for factor in baseline.factors if baseline else ():
            size, span = len(factor.values), factor.phases[-1] - factor.phases[0]
            shapes.append([factor.period or 0, factor.phases[0], (size - 1) / span, size, factor.stepped, len(values)])
            values += [*factor.padded, 0]
            top *= factor.padded.max()
        return cls(np.array(shapes, float).reshape(-1, 6), np.array(values, float), float(top))


class Log(NamedTuple):
    """Where the loop writes its events. rows: of the course. picks: from the pool of outcomes."""

    paths: np.ndarray
    times: np.ndarray
    codes: np.ndarray
    rows: np.ndarray
    picks: np.ndarray


class _Logs(threading.local):
    """One for each thread, since fresh memory costs more than a short draw."""

    def __init__(self) -> None:
        whole = np.empty((4, _CAPACITY), np.intp)
        self.log = Log(whole[0], np.empty(_CAPACITY), *whole[1:])


_LOGS = _Logs()


def drawn(loop: Callable[..., int], paths: Paths, rng: np.random.Generator, *model: Any) -> Events:
    """Run a learner's compiled call of `thin`."""
    log = _LOGS.log
    count = loop(*model, paths, log, rng)
    if count == _BROKEN:
        raise SimulationError(
            "The model's intensity is not finite, or passed the bound under which its events were being drawn. "
            "Check the covariates for extreme values, or fit another learner."
        )
    if count == _CROWDED:
        raise SimulationError(f"The model explodes: it drew over {_CAPACITY - _BATCH:,} events in one tick.")
    covariates, outcomes = paths.course.values.take(log.rows[:count], 0), paths.pool.values.take(log.picks[:count], 0)
    return Events(log.paths[:count].copy(), log.times[:count].copy(), log.codes[:count].copy(), covariates, outcomes)


def blank_states(paths: int, past: np.ndarray) -> np.ndarray:
    return np.tile(past, (paths, 2))


@small_part
def factor_at(factors: Factors, time: float) -> float:
    product = 1.0
    for index in range(len(factors.shapes)):
        shape = factors.shapes[index]
        phase = time - shape[0] * math.floor(time / shape[0]) if shape[0] else time
        place = min(max((phase - shape[1]) * shape[2] + 1, 0.0), shape[3] + 1)
        if shape[4]:
            place = np.rint(place)
        below = int(shape[5]) + int(place)
        product *= factors.values[below] + (place - int(place)) * (factors.values[below + 1] - factors.values[below])
    return product


@small_part
def past_at(state: np.ndarray, time: float, strict: bool) -> int:
    """Where the half of `state` that a query at `time` may see begins."""
    half = len(state) // 2
    return 0 if strict and time <= state[half] else half


@small_part
def keep_earlier(state: np.ndarray) -> None:
    """Copy the whole past into the first half, before an event at a new time joins it."""
    earlier, whole = state[: len(state) // 2], state[len(state) // 2 :]
    for index in range(len(earlier)):
        earlier[index] = whole[index]


@part
def normalise(shares: np.ndarray) -> float:
    total = 0.0
    for index in range(len(shares)):
        total += shares[index]
    for index in range(len(shares)):
        shares[index] /= total
    return total


@small_part
def thin(
    prepare: Part,
    ceiling: Part,
    total: Part,
    split: Part,
    update: Part,
    model: Any,
    work: Any,
    factors: Factors,
    paths: Paths,
    log: Log,
    rng: np.random.Generator,
    shares: np.ndarray,
) -> int:
    """Returns how many events it wrote into `log`."""
    course, pool, clock, count = paths.course, paths.pool, paths.clock, 0
    for path in range(len(paths.now)):
        state, now, row, fresh = paths.states[path], paths.now[path], course.rows[path], True
        past = state[len(state) // 2 :]
        while now + STATE_LAG * clock.tick < paths.until[path] and count < _BATCH:
            change = _floor(clock, course.ends[row] + course.shifts[path])
            if change <= now + STATE_LAG * clock.tick:
                if row + 1 == course.stops[path]:
                    break
                row, fresh = row + 1, True
                continue
            start, earlier = _floor(clock, now + clock.tick), count
            if fresh:
                prepare(model, work, past, course.values[row], start)
            bound, stop = ceiling(model, work, past, start, max(start, min(change, paths.until[path])))
            if not bound < np.inf:
                return _BROKEN
            stop = max(_floor(clock, stop), start, np.nextafter(now, np.inf))
            while count == earlier:
                now += rng.standard_exponential() / (bound * factors.top)
                if not now <= stop:
                    now = stop
                    break
                time = min(max(_ceil(clock, now), start), stop)
                if time <= past[0]:  # a wait too short for a float to show
                    now = time = np.nextafter(past[0], np.inf)
                factor, level = factor_at(factors, time), rng.random() * bound * factors.top
                if level >= bound * factor:
                    continue
                intensity = total(model, work, past, time)
                if not intensity <= bound * _ROUNDING:
                    return _BROKEN
                if level >= intensity * factor:
                    continue
                split(model, work, past, time, shares, rng)
                while count == earlier or now < time:  # with the rest of its tick
                    if count == len(log.times):
                        return _CROWDED
                    code = _pick(shares, rng.random())
                    pick, choices = pool.edges[code], pool.edges[code + 1] - pool.edges[code]
                    log.picks[count] = pick + int(rng.random() * choices) if choices > 1 else pick
                    log.paths[count], log.times[count], log.codes[count], log.rows[count] = path, time, code, row
                    count += 1
                    if clock.tick:
                        now += rng.standard_exponential() / (intensity * factor)
                now = time
            for event in range(earlier, earlier if paths.provisional else count):
                update(model, work, state, now, log.codes[event], course.values[row], pool.values[log.picks[event]])
            fresh = count > earlier
            if fresh and paths.singly:
                break
        paths.now[path], course.rows[path] = now, row
    return count


@small_part
def _floor(clock: Clock, time: float) -> float:
    return clock.anchor + clock.tick * np.floor((time - clock.anchor) / clock.tick + STATE_LAG) if clock.tick else time


@small_part
def _ceil(clock: Clock, time: float) -> float:
    return clock.anchor + clock.tick * np.ceil((time - clock.anchor) / clock.tick) if clock.tick else time


@small_part
def _pick(sizes: np.ndarray, uniform: float) -> int:
    left = 0.0
    for index in range(len(sizes)):
        left += sizes[index]
    left *= uniform
    passed = 0
    for index in range(len(sizes) - 1):
        left -= sizes[index]
        passed += left >= 0
    return passed
