"""A fitted model, one event at a time. This one definition is traced, and gives the stream, the sampler and the graph.

So a step is plain NumPy code on a single event, which may call torch modules. It never branches on an array's values,
and never writes into an array.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.forward.columns import Column
from hawkesdl.models.forward.interface import Reads
from hawkesdl.models.tracing.nested import flattened, leaves, refilled

LONG_AGO = -1e20  # the time of the latest event, before there is one. Unlike -inf, it can be multiplied by 0

Past = Any  # a tuple of arrays, or of such tuples, whose shapes never change


class DrawnLevels(np.ndarray):
    """Marks the part of a past in which a sampler writes each path's level for each class."""


class Event(NamedTuple):
    """tied: how many events came before it at its time, and are hidden from it."""

    time: np.ndarray  # (1,)
    code: np.ndarray  # (), as `Reads.codes` gives it
    covariates: np.ndarray  # (covariates,)
    outcomes: np.ndarray  # (outcomes,)
    tied: np.ndarray = np.zeros(1)


class Answer(NamedTuple):
    """rate: of all classes, before the baseline, or 1 in a ratio model. sizes: in proportion to each class's chance."""

    rate: np.ndarray  # (1,)
    sizes: np.ndarray  # (classes,)

    @property
    def shares(self) -> np.ndarray:
        return self.sizes / self.sizes.sum()


class State(NamedTuple):
    """latest: the time of the latest event. tied: how many came then. seen: the past that they saw, if strict."""

    latest: np.ndarray
    tied: np.ndarray
    seen: Past
    whole: Past


class Step(ABC):
    """A learner defines `read` and, if its model has a past, `start` and `update`.

    strict: events at one time do not see one another. baseline: it multiplies the rate.
    blurred: the covariates whose values float32 is too coarse for.
    may_probe: its rate is smooth enough to be probed, should the derived bound prove too loose.
    shortest_scale: a time too short for the rate to change much, even just after an event. It spaces those probes.
    outputs: the names of what `summarise` gives. uniforms: how many `draw` takes. Both serve heads of outcomes.
    """

    reads: Reads
    strict: bool = False
    baseline: Baseline = Baseline()
    blurred: tuple[str, ...] = ()
    may_probe: bool = False
    shortest_scale: float = 0
    outputs: tuple[str, ...] = ()
    uniforms: int = 0

    def start(self) -> Past:
        """The past before any event."""
        return ()

    def update(self, seen: Past, whole: Past, event: Event) -> Past:
        """The whole past after the event. `seen` lacks the events that are hidden from it, which `whole` has."""
        return ()

    @abstractmethod
    def read(self, past: Past, time: np.ndarray, covariates: np.ndarray) -> Answer:
        """What the model expects at `time`, which is (1,)."""

    def summarise(self, past: Past, event: Event) -> np.ndarray:
        """What it expects of the event's outcomes, which it must not read. The class may be unknown."""
        return np.empty(0)

    def draw(self, past: Past, event: Event, uniforms: np.ndarray) -> np.ndarray:
        """The event's outcomes, from independent numbers between 0 and 1."""
        return event.outcomes

    @cached_property
    def first_state(self) -> State:
        past = self.start()
        return State(np.array([LONG_AGO]), np.zeros(1), past if self.strict else (), past)

    def visible(self, state: State, time: np.ndarray) -> Past:
        """The past that an event at `time` sees."""
        if not self.strict:
            return state.whole
        return refilled(state.whole, np.where(time > state.latest, flattened(state.whole), flattened(state.seen)))

    def advanced(self, state: State, event: Event, may_tie: bool = True) -> State:
        """The state after the event."""
        seen, tied = state.whole, np.zeros(1)
        if self.strict and may_tie:
            seen, tied = self.visible(state, event.time), np.where(event.time > state.latest, 0, state.tied)
        whole = self.update(seen, state.whole, event._replace(tied=tied))
        if [part.size for part in leaves(whole)] != [part.size for part in leaves(state.whole)]:
            raise ValueError("A step's `update` must return arrays of the sizes that its `start` gives.")
        return State(event.time, tied + 1, seen if self.strict else (), whole)


class JoinedSteps(Step):
    """Steps that follow the same events, each with its own past. The first has the classes and the baseline."""

    def __init__(self, parts: Sequence[Step]) -> None:
        self.parts, first = parts, parts[0]
        covariates, self._covariates = _joined([part.reads.covariates for part in parts])
        outcomes, self._outcomes = _joined([part.reads.outcomes for part in parts])
        self.reads = replace(first.reads, covariates=covariates, outcomes=outcomes)
        self.strict = any(part.strict for part in parts)
        self.blurred = tuple(dict.fromkeys(name for part in parts for name in part.blurred))
        self.baseline, self.may_probe, self.shortest_scale = first.baseline, first.may_probe, first.shortest_scale

    def start(self) -> Past:
        return tuple(part.start() for part in self.parts)

    def update(self, seen: Past, whole: Past, event: Event) -> Past:
        return tuple(part.update(seen[n], whole[n], self._as_read(event, n)) for n, part in enumerate(self.parts))

    def read_part(self, index: int, past: Past, time: np.ndarray, covariates: np.ndarray) -> Answer:
        return self.parts[index].read(past[index], time, covariates[self._covariates[index]])

    def _as_read(self, event: Event, index: int) -> Event:
        return event._replace(
            covariates=event.covariates[self._covariates[index]], outcomes=event.outcomes[self._outcomes[index]]
        )


def _joined(lists: list[tuple[Column, ...]]) -> tuple[tuple[Column, ...], list[np.ndarray]]:
    """Each column once, as it first comes, and where each list's columns lie among those."""
    columns = dict[str, Column]()
    for column in chain(*lists):
        columns.setdefault(column.name, column)
    names = list(columns)
    return tuple(columns.values()), [np.array([names.index(c.name) for c in some], np.intp) for some in lists]
