"""A large source as the learners of heads read it: a sample for a first fit, and then each chunk as head data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from hawkesdl.events.between.features import at_events
from hawkesdl.events.chunks.samples import thinned
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.table import EventTable
from hawkesdl.learners.network.model import NetworkModel
from hawkesdl.learners.network.pipeline import ratio_data, report_of, subjects_of
from hawkesdl.learners.network.trained import TrainedHead
from hawkesdl.learners.specification import Specification
from hawkesdl.learners.training.bins import merge
from hawkesdl.learners.training.head_data import HeadData
from hawkesdl.learners.training.ramps import Ramp
from hawkesdl.models.heads import Head
from hawkesdl.models.interface import curve_table
from hawkesdl.models.rows import Rows, concatenate
from hawkesdl.seeds import derive

FitTable = Callable[[EventTable, Specification], NetworkModel]


@dataclass(frozen=True, eq=False)
class Chunks:
    """model: the first fit, whose scalings, ramps and baseline stay. sampled: the number of its events."""

    source: Source[Any]
    specification: Specification
    model: NetworkModel
    sampled: int

    @classmethod
    def after(cls, fit: FitTable, source: Source[Any], specification: Specification, share: float) -> "Chunks":
        """Ratios are first fitted to this `share` of a chunk, from every window. Intensities need whole windows."""
        if specification.model.of_intensities:
            sample, first = next(source.chunks(spread=True)), specification.surveying(source)
        else:
            sample, first = thinned(source, share), specification
        return cls(source, specification, fit(sample, first), len(sample))

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.sum([self.model.classes.counts(chunk.frame) for chunk in self.source.plain().chunks()], axis=0)

    def events_of(self, head: Head) -> int:
        return int(self._counts[np.array(head.columns) >= 0].sum())

    def read(self, heads: Sequence[Head]) -> Iterator[list[HeadData]]:
        """One pass. Each chunk is spread over all the windows, and is let go before the next is read."""
        first = self.model.functions[0].head  # an intensity decides how the events read their states
        read = [first, *heads] if first.intensity else heads
        source = self.source.reading([name for head in read for name in head.covariates])
        for number, windows in enumerate(source.parts(spread=True)):
            found = self._head_data(source.chunk(windows), heads, number)
            yield found
            found.clear()

    def finished(self, trained: list[TrainedHead], passes: int) -> NetworkModel:
        """The model of these heads, whose report counts all the events."""
        heads = [head.report | {"events": self.events_of(head.function.head)} for head in trained]
        reading = {"chunks": len(self.source.parts()), "passes": passes, "first_fit_events": self.sampled}
        return replace(
            self.model,
            functions=[head.function for head in trained],
            report=self.model.report | report_of(heads) | reading,
            curves=curve_table({head.function.head.name: head.course.curve for head in trained}),
        )

    def _head_data(self, events: EventTable, heads: Sequence[Head], number: int) -> list[HeadData]:
        model, found, offset = self.model, list[HeadData](), self.specification.offset_on(events)
        scalings, codes = {scaling.name: scaling for scaling in model.scalings}, model.classes.codes(events.frame)
        if (first := model.functions[0].head).intensity:
            events = replace(events, frame=at_events(events, first.covariates, model.history))
        if heads[0].intensity:
            from hawkesdl.learners.training.timeline import Timeline  # its baselines need SciPy

            seed = derive(self.specification.seed, "training", "chunk", number)
            timeline = Timeline.of(events, first, model.history, self.specification, seed, offset)
            data = timeline.observations(first, scalings, codes)
            found.append(data if model.factor is None else data.under(model.factor.by_type(timeline.times)))
        return found + ratio_data(list(heads[len(found) :]), model.scalings, events.frame, codes, subjects_of(events))


@dataclass(frozen=True)
class BinnedChunks(HeadData):
    """A head's data in every chunk, for a plan that merges its rows. Its fields are those of one chunk."""

    first: HeadData
    chunks: Chunks

    @classmethod
    def of(cls, head: Head, chunks: Chunks) -> "BinnedChunks":
        first = next(chunks.read([head]))[0]
        return cls(head, first.encoded, first.codes, first, chunks)

    @cached_property
    def events(self) -> int:
        return self.chunks.events_of(self.head)

    @property
    def in_memory(self) -> HeadData:
        return self.first

    def sample(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        return self.first.sample(most)

    def pieces(self, ramps: tuple[Ramp, ...]) -> Iterator[Rows]:
        for found in self.chunks.read([self.head]):
            yield from found[0].pieces(ramps)

    def rows(self, ramps: tuple[Ramp, ...] = (), width: float | None = None) -> Rows:
        if width is None:
            return super().rows(ramps)
        merged = (merge(piece, width) for piece in self.pieces(ramps))
        return reduce(lambda earlier, later: merge(concatenate([earlier, later]), width), merged)
