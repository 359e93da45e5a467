"""Where a compiled loop writes the events that it draws."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hawkesdl.compiled import small_part
from hawkesdl.errors import SimulationError
from hawkesdl.models.forward.interface import Events, Paths

BATCH = 1 << 16  # events, after which a loop returns, so that they are counted and Ctrl-C is heard
BROKEN, CROWDED = -1, -2  # what a loop returns in place of their number

_CAPACITY = 1 << 21  # leaves room for a crowded tick. Memory that is never written costs nothing


class Draws(NamedTuple):
    """rows: of the covariates ahead. picks: from the pool of outcomes. waiting_*: room for events still to come.

    outcomes: each event's in turn, where a step draws them itself.
    """

    paths: np.ndarray
    times: np.ndarray
    codes: np.ndarray
    rows: np.ndarray
    picks: np.ndarray
    waiting_times: np.ndarray
    waiting_codes: np.ndarray
    outcomes: np.ndarray


class _ThreadDraws(threading.local):
    """One for each thread, since fresh memory costs more than a short draw."""

    def __init__(self) -> None:
        columns = (np.empty(_CAPACITY, float if "times" in name else np.intp) for name in Draws._fields[:-1])
        self.draws = Draws._make([*columns, np.empty(4 * _CAPACITY)])


_OF_THREAD = _ThreadDraws()


def drawn(loop: Callable[..., int], paths: Paths, rng: np.random.Generator, *model: Any, pooled: bool = True) -> Events:
    """Run a loop that writes events into `Draws`, and returns their number. pooled: it only picks their outcomes."""
    draws = _OF_THREAD.draws
    count = loop(*model, paths, draws, rng)
    if count == BROKEN:
        raise SimulationError(
            "The model's intensity is not finite, or passed the bound under which its events were being drawn. "
            "The fit may be explosive, or a network of your own may have a spike too narrow for its probes: use fewer "
            "layers or a built-in learner. Otherwise, check the covariates for extreme values."
        )
    if count == CROWDED:
        raise SimulationError(f"The model explodes: it drew over {_CAPACITY - BATCH:,} events at once.")
    covariates = paths.ahead.values.take(draws.rows[:count], 0)
    outcomes = paths.pool.values.take(draws.picks[:count], 0)
    if not pooled:
        outcomes = draws.outcomes[: outcomes.size].reshape(outcomes.shape).copy()
    path_numbers, times, codes = (column[:count].copy() for column in (draws.paths, draws.times, draws.codes))
    return Events(path_numbers, times, codes, covariates, outcomes)


@small_part
def write_event(
    draws: Draws, place: int, paths: Paths, path: int, time: float, code: int, row: int, rng: np.random.Generator
) -> None:
    """Its outcomes are those of a random event of its class in the pool."""
    first, choices = paths.pool.edges[code], paths.pool.edges[code + 1] - paths.pool.edges[code]
    draws.picks[place] = first + int(rng.random() * choices) if choices > 1 else first
    draws.paths[place], draws.times[place], draws.codes[place], draws.rows[place] = path, time, code, row


@small_part
def exponential(rng: np.random.Generator) -> float:
    """numba would compile the method once for loops and once more for their parts."""
    return rng.standard_exponential()


@small_part
def pick(sizes: np.ndarray, uniform: float) -> int:
    left = 0.0
    for index in range(len(sizes)):
        left += sizes[index]
    left *= uniform
    passed = 0
    for index in range(len(sizes) - 1):
        left -= sizes[index]
        passed += left >= 0
    return passed
