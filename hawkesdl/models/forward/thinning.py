"""The one loop that draws the events of any step, by thinning (Ogata, 1981).

Time is cut into stretches, each with its own bound on the rate, and as long as keeps its candidates few.
On a clock, each tick has a Poisson count at the rate of its stamp, given the earlier ticks.
"""

import numpy as np

from hawkesdl.compiled import Held, compiled, small_part
from hawkesdl.events.between.states import STATE_LAG
from hawkesdl.models.forward.compiled_step import Machine, run
from hawkesdl.models.forward.draws import BATCH, BROKEN, CROWDED, Draws, pick, write_event
from hawkesdl.models.forward.interface import Clock, Paths

MOST_EXCESS = 5_000  # stretches, after which the loop returns

_ALLOWANCE = 100  # stretches for each event, and for each row of covariates
_GROWTH = 15  # the longest stretch that is probed, in ages of the latest event
_ROUNDING = 1.001  # of a bound in float32
_AIM, _TOO_LOOSE = 1.5, 6.0  # candidates in a stretch, which cost about as much as two more bounds
_NEGLIGIBLE = 1e-30  # in a state, where it would fade on into slow subnormal numbers


@compiled
def thin(held: Held[Machine], excess: np.ndarray, paths: Paths, draws: Draws, rng: np.random.Generator) -> int:
    """Returns how many events it wrote into `draws`. It counts in `excess` the stretches past its allowance."""
    machine, ahead, pool, clock, count = held.value, paths.ahead, paths.pool, paths.clock, 0
    memory, at = machine.program.memory, machine.layout
    state, shares = memory[at.state : at.state + paths.states.shape[1]], memory[at.shares : at.shares + at.classes]
    first_length = length = 0.0  # of the stretch just after an event, and of the next one
    for path in range(len(paths.now)):
        now, row, fresh = paths.now[path], ahead.rows[path], True
        if not now + STATE_LAG * clock.tick < paths.until[path] or count >= BATCH or excess[0] >= MOST_EXCESS:
            continue
        copy(paths.states[path], state)
        while now + STATE_LAG * clock.tick < paths.until[path] and count < BATCH and excess[0] < MOST_EXCESS:
            change = _floor(clock, ahead.ends[row] + ahead.shifts[path])
            if change <= now + STATE_LAG * clock.tick:
                if row + 1 == ahead.stops[path]:
                    break
                row, fresh = row + 1, True
                continue
            start = max(_floor(clock, now + clock.tick), np.nextafter(now, np.inf))
            reach = now + _GROWTH * (now - state[0] + at.probing_scale)
            end = max(start, min(change, paths.until[path], reach))
            if fresh:
                copy(ahead.values[row], memory[at.covariates :])
                run(machine, 0, at.after_prepare)
            excess[0] = max(excess[0] + 1 - _ALLOWANCE * fresh, 0.0)
            after_event = now - state[0] <= 0.5 * clock.tick
            bound, stop, length = _stretch(machine, clock, now, start, end, first_length if after_event else length)
            if after_event:
                first_length, length = length, 2 * length
            if not bound < np.inf:
                return BROKEN
            stop, earlier = max(_floor(clock, stop), start), count
            waited = 0.0  # apart from `now`, in which a short wait would be rounded away
            while count == earlier:
                waited += rng.standard_exponential() / bound
                if not waited <= stop - now:
                    now = stop
                    break
                time = max(min(_ceil(clock, now + waited), stop), start, np.nextafter(state[0], np.inf))
                memory[at.time] = time
                run(machine, at.after_bound, at.after_rate)
                rate = memory[at.rate]
                if not rate <= bound * _ROUNDING:
                    return BROKEN
                if rng.random() * bound >= rate:
                    continue
                run(machine, at.after_rate, at.after_shares)
                while count == earlier or (clock.tick and waited < time - now):  # with the rest of its tick
                    if count == len(draws.times):
                        return CROWDED
                    write_event(draws, count, paths, path, time, pick(shares, rng.random()), row, rng)
                    count += 1
                    if clock.tick:
                        waited += rng.standard_exponential() / rate
                now = time
            for event in range(earlier, count):
                outcomes = pool.values[draws.picks[event]]
                if at.uniform_count:
                    if (event + 1) * len(outcomes) > len(draws.outcomes):
                        return CROWDED
                    for index in range(at.uniform_count):
                        memory[at.uniforms + index] = rng.random()
                    drawn = draws.outcomes[event * len(outcomes) : (event + 1) * len(outcomes)]
                    write_outputs(machine, now, draws.codes[event], outcomes, drawn)
                    outcomes = drawn
                if not paths.provisional:
                    add_event(machine, now, draws.codes[event], outcomes, state)
            fresh = count > earlier
            if fresh and paths.singly:
                break
        if not paths.provisional:
            copy(state, paths.states[path])
        paths.now[path], ahead.rows[path] = now, row
    return count


@small_part
def _stretch(
    machine: Machine, clock: Clock, now: float, start: float, end: float, length: float
) -> tuple[float, float, float]:
    """A bound from `start` to a stop, that stop, and a better `length` for next time. With 0, the rate sets it.

    The shortest stretch is one tick, or one step of a float, on which the bound is the rate itself.
    """
    tick, memory, at = clock.tick, machine.program.memory, machine.layout
    shortest = tick if tick else start - now
    while True:
        beyond = max(length - shortest, 0.0)
        stop = min(end, start + (tick * np.floor(beyond / tick) if tick else beyond))
        memory[at.time], memory[at.end] = start, stop
        run(machine, at.after_prepare, at.after_bound)
        bound, span = abs(memory[at.bound]), stop - start + shortest  # -0.0 would give a wait of -inf
        if not length and bound < np.inf:
            length = max(_AIM / bound, 1e-300)
            continue
        candidates = bound * span if bound < np.inf else np.inf
        if stop < end or candidates > _AIM:
            length = span * min(max(np.sqrt(_AIM / candidates), 0.125), 4.0)
            length = max(length, 2 * shortest if candidates < _AIM else 0.0, 1e-300)
        if candidates <= _TOO_LOOSE or stop - start <= 2e-300:
            return bound, stop, length


@small_part
def add_event(machine: Machine, time: float, code: int, outcomes: np.ndarray, state: np.ndarray) -> None:
    """Write into `state` the one that follows that in memory. The event's covariates are in memory too."""
    memory, at = machine.program.memory, machine.layout
    memory[at.time], memory[at.code] = time, code if code >= 0 else at.unknown_code
    copy(outcomes, memory[at.outcomes :])
    run(machine, at.after_shares, at.after_update)
    following = memory[at.next_state :]
    for index in range(len(state)):
        state[index] = 0.0 if abs(following[index]) < _NEGLIGIBLE else following[index]


@small_part
def write_outputs(machine: Machine, time: float, code: int, outcomes: np.ndarray, target: np.ndarray) -> None:
    """Those of an event whose state and covariates are in memory."""
    memory, at = machine.program.memory, machine.layout
    memory[at.time], memory[at.code] = time, code if code >= 0 else at.unknown_code
    copy(outcomes, memory[at.outcomes :])
    run(machine, at.after_update, at.after_outputs)
    copy(memory[at.outputs : at.outputs + len(target)], target)


@small_part
def copy(values: np.ndarray, target: np.ndarray) -> None:
    for index in range(len(values)):
        target[index] = values[index]


@small_part
def _floor(clock: Clock, time: float) -> float:
    return clock.anchor + clock.tick * np.floor((time - clock.anchor) / clock.tick + STATE_LAG) if clock.tick else time


@small_part
def _ceil(clock: Clock, time: float) -> float:
    return clock.anchor + clock.tick * np.ceil((time - clock.anchor) / clock.tick) if clock.tick else time
