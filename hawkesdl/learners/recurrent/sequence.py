"""Events as the sequence that a recurrent network reads, and spans of the time between them.

Each element of the sequence is a step. A window opens with an empty step, which stands for "no event yet". Unless the
order of tied events may be read, they make one step, which does not depend on that order.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hawkesdl.events.decay import Past, decayed_counts
from hawkesdl.learners.recurrent.arrays import row_blocks
from hawkesdl.learners.recurrent.features import EventFeatures, StepRows
from hawkesdl.learners.recurrent.kernels import Kernels


@dataclass(frozen=True, eq=False)
class Spans:
    """Spans of time with no event inside. Span n ends `ages[n]` after the step `steps[n]`, and lasts `lengths[n]`."""

    steps: np.ndarray
    ages: np.ndarray
    lengths: np.ndarray

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, rows: slice | np.ndarray) -> "Spans":
        return Spans(self.steps[rows], self.ages[rows], self.lengths[rows])


@dataclass(frozen=True, eq=False)
class EventSequence:
    """The steps of all windows, end to end. Window w has the steps `edges[w]:edges[w + 1]`.

    event_edges: the same edges, in rows of the events.
    of_event: the step of each event. The remaining fields have a row for each step.
    depths: the number of earlier steps in its window.
    sizes: the number of its events.
    codes: its class, or -1 unless it has exactly one.
    values: the mean of its events' scaled outcomes and covariates.
    jumps: what it adds to the count of each source, as (steps, sources).
    counts: the decayed counts just after it, as (steps, sources, scales).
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
        """Group the events of `past`, which have these `codes` and `values`. If `strict`, a tie is one step."""
        borders = past.tie_edges if strict else np.arange(len(codes) + 1)
        starts, sizes = borders[:-1], np.diff(borders)
        openings = np.searchsorted(borders, past.edges)
        edges = openings + np.arange(len(openings))

        def opened(rows: np.ndarray, fill: float = 0) -> np.ndarray:
            """Insert the empty step that opens each window."""
            return np.insert(rows, openings[:-1], fill, axis=0)

        def summed(rows: np.ndarray) -> np.ndarray:
            """Add up the events of each step."""
            return np.add.reduceat(rows, starts) if len(starts) < len(rows) else rows

        indicators = np.append(features.sources, -1)[codes, None] == np.arange(features.class_sources)
        jumps = opened(summed(np.hstack([indicators, np.exp(values[:, features.weight_inputs])], dtype=np.float32)))
        one_class = summed(np.abs(codes - codes[starts].repeat(sizes))) == 0
        times, firsts = opened(past.times[starts]), edges[:-1].repeat(np.diff(edges))
        numbers, scales = np.arange(len(times)), features.kernels.scales.tolist()
        after = Past(times, edges, times, firsts, numbers + 1)
        counts = np.empty((*jumps.shape, len(scales)), np.float32)
        for source, added in enumerate(jumps.T):
            counts[:, source] = decayed_counts(after, np.where(added > 0, 0, -1), 1, scales, added, np.float32)[:, 0]
        return cls(
            edges=edges,
            event_edges=past.edges,
            of_event=numbers.repeat(opened(sizes)),
            times=times,
            depths=numbers - firsts,
            sizes=opened(sizes),
            codes=opened(np.where(one_class, codes[starts], -1), -1),
            values=opened(summed(values) / sizes[:, None].astype(np.float32)),
            jumps=jumps,
            counts=counts,
        )

    def __len__(self) -> int:
        return len(self.times)

    def spans(self, past: Past, kernels: Kernels, lengths: np.ndarray | None = None) -> Spans:
        """Return the spans that end at the queries of `past`. By default each is one tick long."""
        lengths = np.full(len(past.stop), kernels.tick) if lengths is None else lengths
        seen = past.stop > past.first
        openers = self.edges[np.searchsorted(self.event_edges[:-1], past.first)]
        steps = np.where(seen, self._step_before[past.stop], openers)
        ages = np.where(seen, past.query_times - self.times[steps], kernels.knots[-1] + lengths)
        return Spans(steps, ages, lengths)

    @cached_property
    def _step_before(self) -> np.ndarray:
        """For each row of the events, the step of the row before it."""
        return np.append(0, self.of_event)

    def counts_at(self, spans: Spans, kernels: Kernels) -> np.ndarray:
        """Return each source's counts, as (spans, sources, scales + 1). The last is by the delay kernel."""
        decayed = self.counts[spans.steps] * kernels.decays(spans.ages, spans.lengths)[:, None]
        return np.concatenate([decayed, self.delayed(spans, kernels)[..., None]], axis=2)

    def delayed(self, spans: Spans, kernels: Kernels) -> np.ndarray:
        """Sum each source's earlier events, weighted by the delay kernel, as (spans, sources)."""
        sums = np.zeros((len(spans), self.jumps.shape[1]), np.float32)
        for rows, earlier in self.lagged(spans, kernels.depth, kernels.delays[-1]):
            heights = kernels.delayed(earlier.ages, earlier.lengths).astype(np.float32)
            sums[rows] += heights[:, None] * self.jumps[earlier.steps]
        return sums

    def lagged(self, spans: Spans, depth: int, reach: float) -> list[tuple[np.ndarray, Spans]]:
        """Look back from the spans, by up to `depth` steps and no further in time than `reach`.

        For each lag, return the rows of `spans` that have such a step, and those spans as measured from it.
        """
        rows, found = np.arange(len(spans)), []
        for _ in range(depth):
            near = (self.depths[spans.steps] > 0) & (spans.ages - spans.lengths < reach)
            rows, spans = rows[near], spans[near]
            found.append((rows, spans))
            waits = self.times[spans.steps] - self.times[spans.steps - 1]
            spans = Spans(spans.steps - 1, spans.ages + waits, spans.lengths)
        return found

    def rows(self, steps: np.ndarray) -> StepRows:
        times, depths = self.times[steps], self.depths[steps]
        waits, elapsed = times - self.times[steps - 1], times - self.times[steps - (depths - 1).clip(0)]
        rest = self.sizes[steps], self.values[steps], self.jumps[steps], self.counts[steps]
        return StepRows(times, waits, elapsed, depths, *rest)

    def inputs(self, features: EventFeatures) -> np.ndarray:
        """Return what the encoders read, as (steps, inputs)."""
        steps = np.arange(len(self))
        return np.concatenate([features.inputs(self.rows(steps[block])) for block in row_blocks(len(self))])
