"""The closed loop: the model draws an event's time and class, it changes the book, and the book sets the rates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from hawkesdl.compiled import Held, compiled, part
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.table import EventTable
from hawkesdl.markets.top.book_table import table_of
from hawkesdl.markets.top.codes import mark_of, side_of
from hawkesdl.markets.top.donors import Donors, draw
from hawkesdl.markets.top.guides import Guides
from hawkesdl.markets.top.names import CLASSES, MOVE, OUTCOMES, TYPES, outcomes_of
from hawkesdl.markets.top.state import COVARIATES, apply, read, replayed, write_outcomes
from hawkesdl.models.forward.columns import Column
from hawkesdl.models.forward.interface import CovariatePaths, Events, Paths, Pool, Present, Reads, Stepper

_REPLAYED = 5000  # of the latest events, which is far more than the state remembers


def check_reads(reads: Reads) -> None:
    if lacking := [name for name in TYPES if name not in reads.classes.types]:
        raise DataError(f"The fit's events have no {lacking[0]}, so it cannot simulate a book. Fit a longer record.")
    for column in (*reads.covariates, *reads.outcomes):
        if column.name not in (*COVARIATES, *OUTCOMES) or column.levels:
            raise ConfigError(f"A simulated book cannot supply {column.name!r}. Fit a model that does not read it.")


class BookStepper:
    """A model's Stepper, whose events have the codes and all the outcomes of the book, whichever it reads itself."""

    def __init__(self, inner: Stepper) -> None:
        reads = inner.reads
        check_reads(reads)
        self.inner, self.reads = inner, replace(reads, classes=CLASSES, outcomes=tuple(map(Column, OUTCOMES)))
        pairs = [*CLASSES.pairs, *CLASSES.without_marks().pairs, (None, None)]
        self._inner_codes = reads.codes(pd.DataFrame(pairs, columns=["type", "mark"], dtype=object))
        self._codes = reads.codes_among(CLASSES)[: len(reads.classes)]
        self._outcomes = np.array([OUTCOMES.index(column.name) for column in reads.outcomes], np.intp)
        self._pool = Pool(np.ones((1, len(reads.outcomes))), np.zeros(len(reads.classes) + 1, np.intp))

    def start(self, paths: int) -> np.ndarray:
        return self.inner.start(paths)

    def update(self, states: np.ndarray, events: Events) -> None:
        codes, outcomes = self._inner_codes[events.codes], events.outcomes.take(self._outcomes, 1)
        self.inner.update(states, events._replace(codes=codes, outcomes=outcomes))

    def read(self, state: np.ndarray, time: float, covariates: np.ndarray, shares: np.ndarray) -> float:
        """The shares are those of the model's own classes, which may lack a mark that never came."""
        return self.inner.read(state, time, covariates, shares)

    def draw(self, paths: Paths, rng: np.random.Generator) -> Events:
        """The outcomes are left to the books."""
        events = self.inner.draw(paths._replace(pool=self._pool), rng)
        return events._replace(codes=self._codes[events.codes])


@dataclass(frozen=True, eq=False)
class BookLaw:
    """A Law. covariates: the names of those that the model reads."""

    training: EventTable
    covariates: tuple[str, ...]
    tick: float
    donors: Donors

    @classmethod
    def of(cls, training: EventTable, stepper: Stepper) -> "BookLaw":
        if "tick_size" not in training.facts:
            raise DataError("The fit pools books with different tick sizes, so it cannot simulate. Fit one instrument.")
        tick = cast(float, training.facts["tick_size"])
        return cls(training, tuple(column.name for column in stepper.reads.covariates), tick, Donors.of(training, tick))

    @cached_property
    def opening(self) -> np.ndarray:
        """The book of a path with no past: the first of the latest training window."""
        edges = self.training.window_edges()
        return outcomes_of(self.training.frame.iloc[[edges[edges < edges[-1]][-1]]])[0]

    @cached_property
    def guides(self) -> Guides:
        return Guides.of(self.training, self.tick)

    def __call__(self, present: Present, paths: int, rng: np.random.Generator) -> "Books":
        codes, outcomes = np.zeros(1, np.intp), self.opening[None]
        past, has_past = present.past, present.past is not None
        if past is not None and len(past.times):
            codes, outcomes = past.codes[-_REPLAYED:], past.outcomes[-_REPLAYED:]
        book, covariates, _ = replayed(outcomes[0], codes[1:], outcomes[1:], self.tick)
        return Books(self, book.repeat(paths), covariates[-1:].repeat(paths, 0), outcomes[-1], rng, has_past)

    def table(self, events: Events, windows: pd.DataFrame, opening: np.ndarray | None = None) -> EventTable:
        """Each path's events as one of the `windows`, with the columns of an ingest."""
        order = np.argsort(events.paths, kind="stable")
        edges = np.searchsorted(events.paths[order], np.arange(len(windows) + 1))
        outcomes, opening = events.outcomes[order].round(9), self.opening if opening is None else opening
        return table_of(windows, edges, events.times[order], events.codes[order], outcomes, opening, self.tick)


class Books:
    """A covariate process: each path's book. opening: where all began. columns: the covariates that the model reads.

    has_past: the paths continue a real window.
    """

    reacts = True

    def __init__(
        self,
        law: BookLaw,
        books: np.ndarray,
        covariates: np.ndarray,
        opening: np.ndarray,
        rng: np.random.Generator,
        has_past: bool,
    ) -> None:
        self.law, self.books, self.covariates, self.opening, self.rng = law, books, covariates, opening, rng
        self.donors, self.has_past, rows = _hold(law.donors), has_past, np.arange(len(books))
        self.columns = np.array([COVARIATES.index(name) for name in law.covariates], np.intp)
        values = covariates.take(self.columns, 1).astype(float)
        self.ahead = CovariatePaths(values, np.full(len(books), np.inf), rows, rows + 1, np.zeros(len(books)))

    def renew(self, paths: np.ndarray) -> None:
        raise AssertionError("A book holds until the next event.")

    def react(self, events: Events) -> np.ndarray:
        """This also corrects each mark that the book rules out."""
        outcomes, uniforms = np.empty((len(events.times), len(OUTCOMES))), self.rng.random(len(events.times))
        _react(self.donors, self.books, self.covariates, events.paths, events.codes, uniforms, outcomes)
        self.show(events.paths)
        return outcomes

    def show(self, paths: np.ndarray) -> None:
        """Let the model see these books as they now stand."""
        self.ahead.values[paths] = self.covariates.take(paths, 0).take(self.columns, 1)


@part
def respond(donors: Donors, book: Any, covariates: np.ndarray, code: int, uniform: float, outcomes: np.ndarray) -> int:
    """Change the book by an event of this class, and write its outcomes. Returns its true code."""
    side = side_of(code)
    size, depth, queue = draw(donors, book, covariates, code, uniform)
    move = abs(depth - book.depth[side])
    apply(book, side, size, depth, queue)
    read(book, covariates)
    write_outcomes(book, move, outcomes)
    return code - mark_of(code) + (outcomes[MOVE] > 0)


@compiled
def _react(
    donors: Held[Donors],
    books: np.ndarray,
    covariates: np.ndarray,
    paths: np.ndarray,
    codes: np.ndarray,
    uniforms: np.ndarray,
    outcomes: np.ndarray,
) -> None:
    for row, path in enumerate(paths):
        codes[row] = respond(donors.value, books[path], covariates[path], codes[row], uniforms[row], outcomes[row])


@compiled
def _hold(value: Donors) -> Held[Donors]:
    return Held(value)
