"""What a model answers one event at a time, and what moves its covariates meanwhile.

A path is one sequence of events. All that a model remembers of it is a state: one row of floats, of a fixed size.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from hawkesdl.events.between.states import STATE_LAG
from hawkesdl.events.classes import Classes
from hawkesdl.models.forward.columns import Column, as_floats


class Events(NamedTuple):
    """Of any paths, with each path's own in the order of time. codes: as `Reads.codes` gives them."""

    paths: np.ndarray
    times: np.ndarray
    codes: np.ndarray
    covariates: np.ndarray  # (events, covariates), as they stood just before
    outcomes: np.ndarray  # (events, outcomes)

    def take(self, rows: slice | np.ndarray) -> "Events":
        return Events(*(column[rows] for column in self))

    @classmethod
    def joined(cls, parts: "list[Events]") -> "Events":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Reads:
    """What a model reads of an event. covariates: those that are not computed from the past.

    remembers_covariates: an event's covariates also become part of the past.
    modelled: the outcomes that heads draw. Any others are copied from training events.
    """

    classes: Classes
    covariates: tuple[Column, ...] = ()
    outcomes: tuple[Column, ...] = ()
    remembers_covariates: bool = False
    modelled: tuple[str, ...] = ()

    def codes(self, events: pd.DataFrame) -> np.ndarray:
        """The class of each event. Past the classes come the types with an unknown mark, and -1 is an unknown type."""
        codes, types = self.classes.codes(events), self.classes.without_marks().codes(events)
        return np.where((codes < 0) & (types >= 0), len(self.classes) + types, codes).astype(np.intp)

    def codes_among(self, other: Classes) -> np.ndarray:
        """For each of those codes, with -1 last, its class among `other`, or -1."""
        pairs = [*self.classes.pairs, *self.classes.without_marks().pairs, (None, None)]
        return other.codes(pd.DataFrame(pairs, columns=["type", "mark"], dtype=object)).astype(np.intp)

    def labels(self, codes: np.ndarray) -> dict[str, pd.Series]:
        """The `type`, and any `mark`, of events of these classes."""
        names = ["type", "mark"] if self.classes.marks else ["type"]
        table = pd.DataFrame(self.classes.pairs, columns=["type", "mark"])
        return {name: table[name].array.take(codes) for name in names}

    def events(self, frame: pd.DataFrame) -> Events:
        """The rows of `frame`, as the events of path 0."""
        frame = frame.assign(
            **{column.name: np.nan for column in self.outcomes if column.optional and column.name not in frame}
        )
        covariates, outcomes = (as_floats(columns, frame) for columns in (self.covariates, self.outcomes))
        return Events(
            np.zeros(len(frame), np.intp), np.array(frame["time"], float), self.codes(frame), covariates, outcomes
        )


class Clock(NamedTuple):
    """Events are stamped `anchor` plus a whole number of ticks. With a tick of 0, time is continuous."""

    tick: float = 0.0
    anchor: float = 0.0

    @classmethod
    def near(cls, tick: float, anchor: float) -> "Clock":
        """A tick that floats this large can hardly count is as good as none."""
        return cls(float(tick) if tick > 1000 * np.spacing(abs(anchor)) else 0.0, float(anchor))

    def floor(self, times: np.ndarray | float) -> np.ndarray:
        """The latest stamp up to each time."""
        if not self.tick:
            return np.asarray(times, float)
        return self.anchor + self.tick * np.floor((np.asarray(times) - self.anchor) / self.tick + STATE_LAG)

    def reached(self, now: np.ndarray, stamps: np.ndarray) -> np.ndarray:
        """Compiled loops and NumPy may round one stamp differently."""
        return now + STATE_LAG * self.tick >= stamps

    def ceil(self, times: np.ndarray) -> np.ndarray:
        """The stamp that an event at each time gets."""
        return self.anchor + self.tick * np.ceil((times - self.anchor) / self.tick - 1e-9) if self.tick else times


class CovariatePaths(NamedTuple):
    """The covariates ahead. Path p has `values[rows[p]]` until `ends[rows[p]] + shifts[p]`, and then the next row's.

    It runs out before the row `stops[p]`.
    """

    values: np.ndarray
    ends: np.ndarray
    rows: np.ndarray
    stops: np.ndarray
    shifts: np.ndarray

    def end_of(self, paths: np.ndarray) -> np.ndarray:
        """When the present values of these paths stop holding."""
        return self.ends[self.rows[paths]] + self.shifts[paths]


class Pool(NamedTuple):
    """Outcomes to draw from: those of class c are the rows `edges[c]:edges[c + 1]` of `values`."""

    values: np.ndarray
    edges: np.ndarray

    @classmethod
    def of(cls, events: Events, classes: int) -> "Pool":
        """A class with no events draws from those of all classes."""
        by_class = [events.outcomes[events.codes == code] for code in range(classes)]
        parts = [values if len(values) else events.outcomes[-1000:] for values in by_class]
        return cls(np.concatenate(parts), np.cumsum([0, *map(len, parts)]))


class Paths(NamedTuple):
    """Paths on their way from `now` to `until`. singly: each stops after its next event, or that event's tick.

    provisional: they also leave that event out of their past, since the covariate process will settle its outcomes.
    levels: (paths, classes), the factor on each background. With no columns, the model has no level.
    excess: (1,), how many more stretches their thinning has lately taken than it would under a tight bound.
    """

    states: np.ndarray
    now: np.ndarray
    until: np.ndarray
    ahead: CovariatePaths
    pool: Pool
    clock: Clock
    singly: bool
    provisional: bool
    excess: np.ndarray
    levels: np.ndarray


class Stepper(Protocol):
    """A fitted model, one event at a time. It agrees with the model's answers for whole tables."""

    @property
    def reads(self) -> Reads: ...

    def start(self, paths: int) -> np.ndarray:
        """States with no past, as (paths, size)."""

    def update(self, states: np.ndarray, events: Events) -> None:
        """Add these events to the past of their paths."""

    def read(self, state: np.ndarray, time: float, covariates: np.ndarray, shares: np.ndarray) -> float:
        """Write each class's probability into `shares`. Return the total intensity, which a ratio model has as 1."""

    def draw(self, paths: Paths, rng: np.random.Generator) -> Events:
        """Move the paths on, and add the events that come to their past. Only a model of time can.

        A path may stop short, and stops where its covariates run out. Its `now` and its row say how far it came.
        """


class CovariateProcess(Protocol):
    """The future of the covariates on each path. reacts: it depends on the events that are drawn."""

    ahead: CovariatePaths
    reacts: bool

    def renew(self, paths: np.ndarray) -> None:
        """Lay out more covariates for these paths, whose rows have run out."""

    def react(self, events: Events) -> np.ndarray | None:
        """Change the covariates after these events. Any outcomes returned take the place of theirs."""


class Present(NamedTuple):
    """The latest values of the covariates at `time`, which were recorded at `since`. None if nothing is known.

    past: the window's events until then.
    states: the times and values of its states until then, and which of the covariates they hold.
    """

    time: float
    since: float
    values: np.ndarray | None
    past: Events | None = None
    states: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None


class Law(Protocol):
    """How covariates move."""

    def __call__(self, present: Present, paths: int, rng: np.random.Generator) -> CovariateProcess: ...
