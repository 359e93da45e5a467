"""A fit that treats buys and sells alike, so that the trend of its training days does not become a drift."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hawkesdl.markets.top.codes import twin_code
from hawkesdl.markets.top.loop import Books
from hawkesdl.markets.top.names import CLASSES, OUTCOMES, twin_of
from hawkesdl.markets.top.state import FEATURES, TWIN_SIGNS, replayed
from hawkesdl.models.forward.columns import Column
from hawkesdl.models.step import Answer, Event, Past, Step
from hawkesdl.models.tracing.traced import lookup


class _Pasts(NamedTuple):
    """mirrored: 1 if the `acting` past is that of the mirror image, and the `waiting` one that of the book itself."""

    acting: Past
    waiting: Past
    mirrored: np.ndarray


class MirroredStep(Step):
    """The model follows both the book and its mirror image, and the two take turns to give the next event.

    To average their rates would do as well, at twice the cost. A book has no ties, so it need not be strict.
    """

    def __init__(self, step: Step) -> None:
        self.step, self.baseline = step, step.baseline
        self.may_probe, self.shortest_scale = step.may_probe, step.shortest_scale
        reads = step.reads
        read, outcomes = [column.name for column in reads.covariates], [column.name for column in reads.outcomes]
        names = list(dict.fromkeys([*read, *map(twin_of, read)]))
        covariates = tuple(map(Column, names))
        self.reads = replace(reads, classes=CLASSES, covariates=covariates, outcomes=tuple(map(Column, OUTCOMES)))
        self._covariates, self._outcomes = _places(read, names), _places(outcomes, list(OUTCOMES))
        self._signs = TWIN_SIGNS[list(map(FEATURES.index, read))].astype(float)
        codes = reads.codes(pd.DataFrame(CLASSES.pairs, columns=["type", "mark"], dtype=object))
        self._codes = np.array([codes, codes[twin_code(np.arange(len(CLASSES)))]])

    def start(self) -> _Pasts:
        return _Pasts(self.step.start(), self.step.start(), np.zeros(1))

    def update(self, seen: _Pasts, whole: _Pasts, event: Event) -> _Pasts:
        acted = self.step.update(whole.acting, whole.acting, self._event(event, whole.mirrored))
        waited = self.step.update(whole.waiting, whole.waiting, self._event(event, 1 - whole.mirrored))
        return _Pasts(waited, acted, 1 - whole.mirrored)

    def read(self, past: _Pasts, time: np.ndarray, covariates: np.ndarray) -> Answer:
        answer = self.step.read(past.acting, time, self._covariates_in(covariates, past.mirrored))
        sizes = np.concatenate([answer.sizes, np.zeros(1)])  # the last stands for any class that the model lacks
        direct, twins = (sizes[codes] for codes in self._codes.clip(max=len(answer.sizes)))
        return Answer(answer.rate, np.where(past.mirrored > 0, twins, direct))

    def _covariates_in(self, covariates: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
        direct, twins = (covariates[places] for places in self._covariates)
        return np.where(mirrored > 0, twins * self._signs, direct)

    def _event(self, event: Event, mirrored: np.ndarray) -> Event:
        direct, twins = (event.outcomes[places] for places in self._outcomes)
        place: Any = event.code + len(CLASSES) * mirrored[0]
        return event._replace(
            code=lookup(self._codes.ravel(), place.astype(np.intp)),
            covariates=self._covariates_in(event.covariates, mirrored),
            outcomes=np.where(mirrored > 0, twins, direct),
        )


def mirror_half_of_the_pasts(states: np.ndarray, books: Books) -> None:
    """Of paths that all start alike. They keep their book, but remember the flow that led to it the other way round.

    A fit of a few days would carry the latest trend on for minutes, far more surely than a real market does.
    """
    paths = np.flatnonzero((books.rng.permutation(len(states)) + books.rng.integers(2)) % 2)
    states[paths, -1] = 1 - states[paths, -1]  # `_Pasts.mirrored`
    book = books.books[:1].copy()
    depths = book["depth"][:, :, None]
    book["means"] = depths + (book["means"] - depths)[:, ::-1]
    no_events = np.empty(0, np.intp), np.empty((0, len(OUTCOMES)))
    books.books[paths], books.covariates[paths], _ = replayed(books.opening, *no_events, books.law.tick, book)
    books.show(paths)


def _places(read: list[str], names: list[str]) -> np.ndarray:
    """Among `names`, of each column that is read, and then of its twin."""
    return np.array([list(map(names.index, read)), [names.index(twin_of(name)) for name in read]], np.intp)
