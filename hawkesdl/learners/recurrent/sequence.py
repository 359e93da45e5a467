"""Events as the steps of a recurrence. Each window opens with an empty step, which stands for "no event yet".

Unless the order of tied events may be read, they make one step, which does not depend on that order.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from hawkesdl.events.classes import Classes
from hawkesdl.events.decay import Past, decayed_counts
from hawkesdl.learners.recurrent.arrays import Array, parts
from hawkesdl.learners.recurrent.kernels import Kernels
from hawkesdl.learners.training.scaling import Scaling
from hawkesdl.models.baseline.factors import Baseline

_LEAST_SPREAD = 0.2  # so that an input that hardly varied in training cannot become huge later
_LEAST_SPREAD_OF_TOTALS = 0.01  # under inhibition, a slow count of all events matters though it hardly varies


class StepRows(NamedTuple):
    """Some rows of `Steps`. `waits` run from the previous step, and `elapsed` from the window's first event."""

    times: np.ndarray
    waits: np.ndarray
    elapsed: np.ndarray
    depths: np.ndarray
    sizes: np.ndarray
    values: np.ndarray
    jumps: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True, eq=False)
class EventFeatures:
    """What is read of an event once it has come.

    sources: for each of `classes`, which count it adds to. Rare classes share the last.
    scalings: of its covariates and outcomes. weighing: those of their inputs z that add exp(z) to a count of their own.
    settled: the most events that are told apart since a window's start.
    centres, spreads: of the encoder's inputs.
    """

    classes: Classes
    sources: Array
    scalings: list[Scaling]
    weighing: list[int]
    settled: int
    kernels: Kernels
    baseline: Baseline
    centres: Array = field(default_factory=lambda: np.zeros(1))
    spreads: Array = field(default_factory=lambda: np.ones(1))

    @property
    def class_sources(self) -> int:
        return int(self.sources.max()) + 1

    @property
    def counts(self) -> int:
        """How many of the encoder's inputs are counts: of each source and of all, at every other scale."""
        return (self.class_sources + len(self.weighing) + 1) * len(self.kernels.scales[::-2])

    def values(self, frame: pd.DataFrame) -> np.ndarray:
        """The scaled covariates and outcomes, as (events, inputs). An absent column counts as missing."""
        columns = frame.reindex(columns=[scaling.name for scaling in self.scalings])
        encoded = [scaling.encode(columns[scaling.name]) for scaling in self.scalings]
        return np.concatenate([np.empty((0, len(frame)), np.float32), *encoded]).T

    def inputs(self, steps: StepRows) -> np.ndarray:
        """What the encoder reads, as (steps, inputs)."""
        kernels, depths, sizes = self.kernels, steps.depths, steps.sizes.clip(1)
        counts, relative_scales = steps.counts[:, :, ::-2], kernels.scales[::-2] / kernels.mean_wait
        elapsed = steps.elapsed / kernels.mean_wait
        # What events before the window would add. Without it, a slow count tells little but the window's age.
        unseen = relative_scales * np.exp(-np.minimum(elapsed[:, None] / relative_scales, 30))
        columns = [
            kernels.describe(steps.waits) * (depths > 1)[:, None],
            steps.jumps[:, : self.class_sources] / sizes[:, None],
            steps.values,
            depths == 0,
            depths == 1,
            np.log(sizes),
            np.log1p(np.minimum(depths, self.settled)),
            np.log1p(np.minimum(elapsed, self.settled)),
            np.log(self.baseline.at(steps.times).clip(1e-3)) * (depths > 0),
            np.log1p(counts).reshape(len(depths), -1),
            np.log1p(counts[:, : self.class_sources].sum(1) + unseen),
        ]
        return ((np.column_stack(columns) - self.centres) / self.spreads).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Spans:
    """Stretches of time with no event inside. Each ends `ages` after one of the `steps`, and lasts `lengths`."""

    steps: np.ndarray
    ages: np.ndarray
    lengths: np.ndarray

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, rows: slice | np.ndarray) -> "Spans":
        return Spans(self.steps[rows], self.ages[rows], self.lengths[rows])


@dataclass(frozen=True, eq=False)
class EventSequence:
    """Window w has the steps `edges[w]:edges[w + 1]`.

    event_edges: the same for its events. of_event: each event's step.
    depths: how many steps of its window come before each. sizes: its events.
    codes: its class, or -1 unless it has just one. values: the mean of its events' covariates and outcomes.
    jumps: (steps, sources), what it adds to each count. counts: (steps, sources, scales), just after it.
    """

    edges: np.ndarray
    event_edges: np.ndarray
    of_event: np.ndarray
    times: np.ndarray
    depths: np.ndarray
    sizes: np.ndarray
    codes: np.ndarray
    values: np.ndarray
    jumps: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(
        cls, features: EventFeatures, past: Past, codes: np.ndarray, values: np.ndarray, strict: bool
    ) -> "EventSequence":
        """`codes` and `values` are those of the events of `past`."""
        borders = past.tie_edges if strict else np.arange(len(codes) + 1)
        starts, sizes = borders[:-1], np.diff(borders)
        openings = np.searchsorted(borders, past.edges)
        edges = openings + np.arange(len(openings))

        def opened(rows: np.ndarray, fill: float = 0) -> np.ndarray:
            return np.insert(rows, openings[:-1], fill, axis=0)

        def summed(rows: np.ndarray) -> np.ndarray:
            return np.add.reduceat(rows, starts) if len(starts) < len(rows) else rows

        indicators = np.append(features.sources, -1)[codes, None] == np.arange(features.class_sources)
        jumps = opened(summed(np.hstack([indicators, np.exp(values[:, features.weighing])], dtype=np.float32)))
        alike = summed(np.abs(codes - codes[starts].repeat(sizes))) == 0
        times, firsts = opened(past.times[starts]), edges[:-1].repeat(np.diff(edges))
        numbers, scales = np.arange(len(times)), features.kernels.scales.tolist()
        after = Past(times, edges, times, firsts, numbers + 1)
        counts = np.empty((*jumps.shape, len(scales)), np.float32)
        for source, own in enumerate(jumps.T):
            counts[:, source] = decayed_counts(after, np.where(own > 0, 0, -1), 1, scales, own, np.float32)[:, 0]
        return cls(
            edges=edges,
            event_edges=past.edges,
            of_event=numbers.repeat(opened(sizes)),
            times=times,
            depths=numbers - firsts,
            sizes=opened(sizes),
            codes=opened(np.where(alike, codes[starts], -1), -1),
            values=opened(summed(values) / sizes[:, None].astype(np.float32)),
            jumps=jumps,
            counts=counts,
        )

    def __len__(self) -> int:
        return len(self.times)

    def spans(self, past: Past, kernels: Kernels, lengths: np.ndarray | None = None) -> Spans:
        """The moments that end at the queries of `past`. By default each is one tick long."""
        lengths = np.full(len(past.stop), kernels.tick) if lengths is None else lengths
        seen = past.stop > past.first
        openers = self.edges[np.searchsorted(self.event_edges[:-1], past.first)]
        steps = np.where(seen, self._latest[past.stop], openers)
        ages = np.where(seen, past.query_times - self.times[steps], kernels.knots[-1] + lengths)
        return Spans(steps, ages, lengths)

    @cached_property
    def _latest(self) -> np.ndarray:
        return np.append(0, self.of_event)

    def counts_at(self, spans: Spans, kernels: Kernels) -> np.ndarray:
        """Each source's decayed counts, as (moments, sources, scales + 1). The last uses the delay kernel."""
        decayed = self.counts[spans.steps] * kernels.decays(spans.ages, spans.lengths)[:, None]
        return np.concatenate([decayed, self.delayed(spans, kernels)[..., None]], axis=2)

    def delayed(self, spans: Spans, kernels: Kernels) -> np.ndarray:
        """Each source's earlier events, weighted by the delay kernel, as (moments, sources)."""
        sums = np.zeros((len(spans), self.jumps.shape[1]), np.float32)
        for rows, earlier in self.lagged(spans, kernels.depth, kernels.delays[-1]):
            heights = kernels.delayed(earlier.ages, earlier.lengths).astype(np.float32)
            sums[rows] += heights[:, None] * self.jumps[earlier.steps]
        return sums

    def lagged(self, spans: Spans, depth: int, reach: float) -> list[tuple[np.ndarray, Spans]]:
        """For each of the latest `depth` steps, the rows of `moments` that it reaches, and their ages from it."""
        rows, found = np.arange(len(spans)), []
        for _ in range(depth):
            near = (self.depths[spans.steps] > 0) & (spans.ages - spans.lengths < reach)
            rows, spans = rows[near], spans[near]
            found.append((rows, spans))
            waits = self.times[spans.steps] - self.times[spans.steps - 1]
            spans = Spans(spans.steps - 1, spans.ages + waits, spans.lengths)
        return found

    def inputs(self, features: EventFeatures, steps: np.ndarray) -> np.ndarray:
        """What the encoder reads at these steps, as (steps, inputs)."""
        times, depths = self.times[steps], self.depths[steps]
        waits, elapsed = times - self.times[steps - 1], times - self.times[steps - (depths - 1).clip(0)]
        rest = self.sizes[steps], self.values[steps], self.jumps[steps], self.counts[steps]
        return features.inputs(StepRows(times, waits, elapsed, depths, *rest))

    def all_inputs(self, features: EventFeatures) -> np.ndarray:
        numbers = np.arange(len(self))
        return np.concatenate([self.inputs(features, numbers[part]) for part in parts(len(self))])

    def standardised(self, features: EventFeatures, rng: np.random.Generator) -> EventFeatures:
        """`reading`, with centres and spreads that give the inputs about unit size."""
        sample = self.inputs(features, rng.integers(len(self), size=10_000)).astype(float)
        least = np.full(sample.shape[1], _LEAST_SPREAD)
        least[-len(features.kernels.scales[::-2]) :] = _LEAST_SPREAD_OF_TOTALS
        return replace(features, centres=sample.mean(0), spreads=sample.std(0).clip(least))
