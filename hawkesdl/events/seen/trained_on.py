"""The fingerprints of all of a model's training events, in pieces that are read one at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.events.chunks.source import Source
from hawkesdl.events.classes import Classes
from hawkesdl.events.seen.fingerprints import Fingerprints, most_varied
from hawkesdl.events.split import window_dates

Days = tuple[int, int]  # the first and the last, since 1970

_EXCERPTS, _EXCERPT_EVENTS = 3, 128  # of each day: so many events show that they are a copy, even if shifted


@dataclass(frozen=True)
class FingerprintPiece:
    """days: those that its events span, if they come from a run that was read in chunks."""

    read: Callable[[], Fingerprints]
    days: Days | None = None

    def may_hold(self, days: Days | None) -> bool:
        """Other hours or another time zone can move an event to the next day."""
        return days is None or self.days is None or (self.days[0] <= days[1] + 1 and days[0] <= self.days[1] + 1)


@dataclass(frozen=True)
class TrainedOn:
    pieces: Sequence[FingerprintPiece]

    @classmethod
    def of(cls, source: Source[Any], types: Classes, covariates: tuple[str, ...]) -> "TrainedOn":
        if source.stored is None:
            return _held(Fingerprints.of(source.whole().frame, types, covariates))
        frame = source.plain(*covariates).chunk(source.parts()[0][:1]).frame
        varied = most_varied(frame, [name for name in covariates if name in frame])
        read = partial(_of_chunk, source.plain(*varied), types, varied)
        return cls([FingerprintPiece(partial(read, windows), _days(source, windows)) for windows in source.parts()])

    def followed_by(self, source: Source[Any], types: Classes, covariates: tuple[str, ...]) -> "TrainedOn":
        """Those of a model that went on to train on `source`."""
        if source.stored is None and len(self.pieces) == 1:
            return _held(self.pieces[0].read().followed_by(source.whole().frame, types))
        later = zip(self.of(source, types, covariates).pieces, self.seen_by_chunk(source, types), strict=True)
        return TrainedOn([*self.pieces, *(piece for piece, seen in later if not seen.all())])

    def seen(self, events: pd.DataFrame, types: Classes, between: bool = False, same_unit: bool = False) -> np.ndarray:
        """As `Fingerprints.seen`."""
        seen = np.zeros(len(events), bool)
        for piece in self.pieces:
            if not seen.all():
                seen |= piece.read().seen(events, types, between, same_unit)
        return seen

    def seen_by_chunk(
        self, source: Source[Any], types: Classes, between: bool = False, same_unit: bool = False
    ) -> list[np.ndarray]:
        """As `seen`, for each chunk."""
        if source.stored is None:
            return [self.seen(source.whole().frame, types, between, same_unit)]
        plain, suspects = source.plain(*self.pieces[-1].read().columns), self._suspects(source, types)
        return [
            suspect.seen(chunk.frame, types, between, same_unit)
            for suspect, chunk in zip(suspects, plain.chunks(), strict=True)
        ]

    def _suspects(self, source: Source[Any], types: Classes) -> list["TrainedOn"]:
        """For each chunk, the pieces of its dates, and those that hold an excerpt of it. All would take too long."""
        excerpts, suspects = _excerpts(source), [list[FingerprintPiece]() for _ in source.parts()]
        days = [_days(source, windows) for windows in source.parts()]
        for piece in self.pieces:
            near = {number for number, dates in enumerate(days) if piece.may_hold(dates)}
            if len(far := excerpts[~excerpts["chunk"].isin(near)]):
                near |= set(far["chunk"][piece.read().seen(far, types)])
            for number in near:
                suspects[number].append(piece)
        return [TrainedOn(pieces) for pieces in suspects]


def _excerpts(source: Source[Any]) -> pd.DataFrame:
    """A few runs of events from each window, with their `chunk`. The latest come first, so that none joins the next."""
    runs = []
    for number, chunk in enumerate(source.plain().chunks()):
        rows = chunk.frame.filter(["time", "type"]).assign(chunk=number)
        for first, stop in pairwise(np.unique(chunk.window_edges())):
            count = np.clip((stop - first) // _EXCERPT_EVENTS, 1, _EXCERPTS)
            starts = first + (stop - first - _EXCERPT_EVENTS) * (np.arange(count) + 0.5) // count
            runs += [rows[max(first, start) : stop][:_EXCERPT_EVENTS].copy() for start in starts.astype(int)]
    return pd.concat(sorted(runs, key=lambda run: -run["time"].iloc[0]), ignore_index=True)


def _of_chunk(source: Source[Any], types: Classes, covariates: tuple[str, ...], windows: np.ndarray) -> Fingerprints:
    return Fingerprints.of(source.chunk(windows).frame, types, covariates)


def _held(fingerprints: Fingerprints) -> TrainedOn:
    return TrainedOn([FingerprintPiece(partial(_same, fingerprints))])


def _same(fingerprints: Fingerprints) -> Fingerprints:
    return fingerprints  # unlike a lambda, this can be pickled with its fit


def _days(source: Source[Any], windows: np.ndarray) -> Days | None:
    dates = window_dates(source.table)
    return None if dates is None else (int(dates[windows].min().astype(int)), int(dates[windows].max().astype(int)))
