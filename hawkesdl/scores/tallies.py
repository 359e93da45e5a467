"""How a score takes in the events one piece at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

import pandas as pd

from hawkesdl.scores.trial import Trial

Piece = TypeVar("Piece", bound=Trial, contravariant=True)


@dataclass(frozen=True)
class Measurements:
    metrics: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)


class Tally(Protocol[Piece]):
    def add(self, piece: Piece) -> None: ...

    def measurements(self, whole: Piece) -> Measurements: ...


class Summed(Generic[Piece]):
    """A score of every event. The `totals` of the pieces are added up by name, and then given to `report`."""

    def __init__(
        self, totals: Callable[[Piece], Mapping[str, Any]], report: Callable[[Piece, dict[str, Any]], Measurements]
    ) -> None:
        self._totals, self._report, self._sums = totals, report, dict[str, Any]()

    def add(self, piece: Piece) -> None:
        for name, total in self._totals(piece).items():
            self._sums[name] = self._sums[name] + total if name in self._sums else total

    def measurements(self, whole: Piece) -> Measurements:
        return self._report(whole, self._sums)


class Sampled(Generic[Piece]):
    """A score of the first piece alone, which is an even sample of the events."""

    def __init__(self, measure: Callable[[Piece], Measurements]) -> None:
        self._measure = measure
        self._found: Measurements | None = None

    def add(self, piece: Piece) -> None:
        self._found = self._found or self._measure(piece)

    def measurements(self, whole: Piece) -> Measurements:
        return self._found or Measurements()
