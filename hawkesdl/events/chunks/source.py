"""Events as chunks of whole windows, so that memory follows a chunk. A table in memory is a single chunk."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import Generic, Self

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events import split
from hawkesdl.events.chunks.row_groups import RowGroups
from hawkesdl.events.classes import Classes
from hawkesdl.events.split import Events, HeldOut
from hawkesdl.events.table import OUTCOME_PREFIX, RESERVED

CHUNK_VALUES = 2**24  # about 80 MB, and some times more while a learner works on them
# The values that an event counts as. Narrow ones cost more than their columns, and a chunk needs enough to learn from.
_WIDTHS = (64, 256)
_WHOLE_CHUNKS = 4  # so many are still read at once, since a learner does best with all of its events at hand
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, eq=False)
class StoredWindows:
    """Events on disk. Window w holds events `edges[w]:edges[w + 1]`, and a chunk has about `chunk_events`."""

    events: RowGroups
    states: RowGroups | None
    edges: np.ndarray
    chunk_events: int

    @classmethod
    def of(cls, events: RowGroups, states: RowGroups | None, windows: int) -> Self:
        sizes = np.bincount(events.owners[events.sizes > 0], events.sizes[events.sizes > 0], windows).astype(int)
        values = sum(len(file.columns) * file.sizes.sum() for file in (events, states) if file is not None)
        width = np.clip(values / max(1, sizes.sum()), *_WIDTHS)
        return cls(events, states, np.append(0, sizes.cumsum()), max(1, int(CHUNK_VALUES / width)))


@dataclass(frozen=True, eq=False)
class Source(Generic[Events]):
    """The events of a table from the cut `first` to the cut `stop`. One that is stored can be sent to a worker.

    table: the events or, if they are `stored`, all but their rows.
    columns: those to read, or None for all. steps: what is done to each chunk once it is read.
    """

    table: Events
    first: int
    stop: int
    stored: StoredWindows | None = None
    columns: tuple[str, ...] | None = None
    steps: tuple[Callable[[Events], Events], ...] = ()

    @classmethod
    def of(cls, table: Events) -> "Source[Events]":
        return cls(table, 0, len(table))

    def __len__(self) -> int:
        return self.stop - self.first

    @property
    def is_large(self) -> bool:
        """Whether the events are on disk, and too many to read at once."""
        return self.stored is not None and len(self) > _WHOLE_CHUNKS * self.stored.chunk_events

    def between(self, first: int, stop: int | None = None) -> Self:
        """Cuts count from the start of the table."""
        return replace(self, first=first, stop=self.stop if stop is None else stop)

    def before(self, cut: int) -> Self:
        return self.between(0, cut)

    def changed(self, step: Callable[[Events], Events]) -> Self:
        """With `step` done to each chunk. It must keep the events, and treat each window on its own."""
        if self.stored is None:
            return replace(self, table=step(self.table))
        return replace(self, steps=(*self.steps, step))

    def reading(self, covariates: Collection[str]) -> Self:
        """Without the other covariates, unless one of these has to be computed from them."""
        if self.stored is None or not set(covariates) <= set(present := self.stored.events.columns):
            return self
        return replace(self, columns=(*RESERVED, *covariates, *(n for n in present if n.startswith(OUTCOME_PREFIX))))

    def plain(self, *covariates: str) -> Self:
        """Times, labels and any of these `covariates`, just as they are stored. They are quick to read."""
        stored = self.stored and replace(self.stored, states=None)
        return replace(self, stored=stored, columns=(*RESERVED, *covariates), steps=())

    def without_states(self) -> Self:
        """For a model that reads the events alone."""
        stored = self.stored and replace(self.stored, states=None)
        return replace(self, table=replace(self.table, states=None), stored=stored)

    def finer(self) -> Self:
        """In chunks of half the size, for work that holds several at a time."""
        stored = self.stored and replace(self.stored, chunk_events=max(1, self.stored.chunk_events // 2))
        return replace(self, stored=stored)

    def undivided(self) -> Self:
        """In one chunk."""
        return replace(self, stored=self.stored and replace(self.stored, chunk_events=self.stop))

    def whole(self) -> Events:
        """All the chunks as one."""
        return self.chunk(self._windows())

    def chunks(self, spread: bool = False) -> Iterator[Events]:
        return map(self.chunk, self.parts(spread))

    def held_out(self, spread: bool = False) -> Iterator[HeldOut]:
        """The chunks, as events to score."""
        return map(self.held_out_chunk, self.parts(spread))

    def parts(self, spread: bool = False) -> list[np.ndarray]:
        """The windows of each chunk, as positions. They are consecutive or, with `spread`, from all over the span."""
        # A pass reads spread chunks, so that a model does not favour the last days that it read.
        windows = self._windows()
        if self.stored is None:
            return [windows]
        if spread:  # unlike every nth window, these fall in step with no week
            windows = windows[np.argsort((windows - windows[0]) * _GOLDEN_RATIO % 1)]
        sizes = np.diff(self.stored.edges.clip(self.first, self.stop))[windows]
        chunks = (sizes.cumsum() - sizes) * -(-len(self) // self.stored.chunk_events) // len(self)
        return [np.sort(windows[chunks == chunk]) for chunk in np.unique(chunks[sizes > 0])]

    def chunk(self, windows: np.ndarray) -> Events:
        """These windows from their start, and up to the cut `stop`."""
        events, _, stop = self._read(windows)
        return split.before(events, stop)

    def held_out_chunk(self, windows: np.ndarray) -> HeldOut:
        events, first, stop = self._read(windows)
        return HeldOut.after(events, first) if stop == len(events) else HeldOut.between(events, first, stop)

    def held_out_whole(self) -> HeldOut:
        return self.held_out_chunk(self._windows())

    def picked(self, chosen: np.ndarray) -> list[Callable[[], HeldOut]]:
        """What reads each spread chunk of the events that the mask `chosen` picks, of which there is at least one."""
        span, edges = self.between(int(chosen.argmax()), len(chosen) - int(chosen[::-1].argmax())), self._edges
        masks = [(part, np.concatenate([chosen[edges[w] : edges[w + 1]] for w in part])) for part in span.parts(True)]
        return [partial(self._picked_in, windows, mask) for windows, mask in masks if mask.any()]

    def classes(self) -> Classes:
        pairs = [pair for chunk in self.plain().chunks() for pair in Classes.of(chunk.frame).pairs]
        return Classes.of(pd.DataFrame(pairs, columns=["type", "mark"]).dropna(axis=1))

    def cut_at(self, share: float) -> int:
        """As `split.cut_at`, among the events before `stop`."""
        cut, edges = round(share * self.stop), self._edges
        window = min(int(np.searchsorted(edges, cut, "right")) - 1, len(edges) - 2)
        events = self.plain().chunk(np.array([window]))
        return int(edges[window]) + split.cut_at(events, (cut - edges[window]) / max(1, len(events)))

    def training_cut(self, holdout: float | date) -> int:
        """The cut that holds out the last share `holdout` of the events, or those from that date on."""
        if isinstance(holdout, date):  # stored windows are in order of date
            cut = sum(split.cut_on(chunk, holdout) for chunk in self.plain().chunks())
        else:
            cut = self.cut_at(1 - holdout)
        if holdout and not 0 < cut < len(self):
            raise DataError(
                f"A holdout of {holdout} leaves {cut:,} of {len(self):,} events to fit and {len(self) - cut:,} to "
                "test (events at one time stay together). Change --holdout, or bring more events."
            )
        return cut

    @property
    def _edges(self) -> np.ndarray:
        """Of the windows that can be read apart. A table in memory counts as one."""
        return np.array([0, len(self.table)]) if self.stored is None else self.stored.edges

    def _windows(self) -> np.ndarray:
        low = max(0, int(np.searchsorted(self._edges[:-1], self.first, "right")) - 1)
        return np.arange(low, max(low + 1, int(np.searchsorted(self._edges, self.stop))))

    def _picked_in(self, windows: np.ndarray, chosen: np.ndarray) -> HeldOut:
        return HeldOut.of(self.chunk(windows), chosen)

    def _read(self, windows: np.ndarray) -> tuple[Events, int, int]:
        """Whole windows, and the two cuts among their events."""
        events, edges = self.table, self._edges
        if (stored := self.stored) is not None:
            frame, states = (file and file.read(windows, self.columns) for file in (stored.events, stored.states))
            bounds = events.windows.iloc[windows].reset_index(drop=True)
            events = replace(events, frame=frame, states=states, windows=bounds)
        for step in self.steps:
            events = step(events)
        first, beyond = self.first - edges[windows[0]], edges[windows[-1] + 1] - self.stop
        return events, int(max(0, first)), len(events) - int(max(0, beyond))
