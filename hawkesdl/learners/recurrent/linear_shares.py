"""The linear model of which class comes. The share of class k is in proportion to

    backgrounds[k]  +  counts . effects[:, k]  +  recurrence_factors[k] * sum over e of recurrence[e] * recent[k, e]

`counts` holds each source's count by each kernel. `recent[k, e]` counts the events of class k itself, decayed over
`memories[e]` steps. That term needs no weight for each pair of classes, and so it serves hundreds of them.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from hawkesdl.events.decay import Past, decayed_counts
from hawkesdl.learners.recurrent.arrays import Array
from hawkesdl.learners.recurrent.features import EventFeatures
from hawkesdl.learners.recurrent.positive import fit_positive
from hawkesdl.learners.recurrent.recipe import LinearRecipe
from hawkesdl.learners.recurrent.sequence import EventSequence, Spans


@dataclass(frozen=True, eq=False)
class LinearShares:
    """The weights of the formula above."""

    backgrounds: Array
    effects: Array
    recurrence_factors: Annotated[Array, Field(alias="loyalties")]
    memories: Array
    recurrence: Array

    @classmethod
    def constant(cls, frequencies: np.ndarray, counts: int) -> "LinearShares":
        size = len(frequencies)
        return cls(frequencies, np.zeros((counts, size)), np.ones(size), np.ones(1), np.zeros(1))

    def offsets(self, sequence: EventSequence, codes: np.ndarray) -> np.ndarray:
        """Sum the terms that only change at events, as (steps, classes). `codes` are the classes of the events."""
        offsets = np.tile(self.backgrounds.astype(np.float32), (len(sequence), 1))
        if self.recurrence.any():
            past, weights = _in_steps(sequence, np.arange(len(sequence))), self.recurrence.astype(np.float32)
            for code, factor in enumerate(self.recurrence_factors):
                offsets[:, code] += factor * (_recent(past, codes == code, self.memories) @ weights)
        return offsets

    def logs(self, offsets: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the log of each class's share, from rows of `offsets` and of `EventSequence.counts_at`."""
        sizes = offsets + counts.reshape(len(counts), len(self.effects)) @ self.effects.astype(np.float32)
        return np.log(sizes / sizes.sum(1, keepdims=True))


def fit_linear_shares(
    sequence: EventSequence,
    spans: Spans,
    codes: np.ndarray,
    belongs: np.ndarray,
    features: EventFeatures,
    recipe: LinearRecipe,
    rng: np.random.Generator,
    event_weights: np.ndarray | None = None,
) -> LinearShares:
    """Fit the shares to the events at these `spans`, whose classes are `codes`.

    belongs: (sources, classes), 1 where all of a source's events are of that class.
    """
    rows = np.flatnonzero((rng.random(len(codes)) * len(codes) < recipe.sample) & (codes >= 0))
    spans, sampled, size = spans[rows], codes[rows], belongs.shape[1]
    each = np.ones(len(rows), np.float32) if event_weights is None else event_weights[rows]
    counts = sequence.counts_at(spans, features.kernels)
    sources, kernels = counts.shape[1:]
    of_classes = np.bincount(codes + 1, event_weights, size + 1)
    frequencies = (of_classes[1:] + 0.5) / (of_classes.sum() + size / 2)
    memories = np.array(recipe.memories)

    # First, with weights that all classes share: on every earlier event, and on those of the class itself.
    pool = (np.arange(sources) < features.class_sources).astype(np.float32)
    totals = np.column_stack([np.ones(len(rows), np.float32), pool @ counts])
    recent = np.empty((len(rows), len(memories)), np.float32)
    for code in np.unique(sampled):
        recent[sampled == code] = _recent(_in_steps(sequence, spans.steps[sampled == code]), codes == code, memories)
    numerators = [frequencies[sampled, None] * totals, np.einsum("ng,ngs->ns", belongs.T[sampled], counts), recent]
    denominators = [totals, belongs.sum(1) @ counts, _recent(_in_steps(sequence, spans.steps), codes >= 0, memories)]
    solution = fit_positive(
        np.hstack(numerators, dtype=np.float32), np.hstack(denominators, dtype=np.float32), recipe, each
    )
    weights = solution.weights
    if solution.score < each @ np.log(frequencies[sampled]) + recipe.entry_price:
        weights = np.eye(len(weights))[0]
    background, on_all, on_same, recurrence = np.split(weights, [1, 1 + kernels, 1 + 2 * kernels])
    effects = np.outer(np.outer(pool, on_all), frequencies) + np.kron(belongs, on_same[:, None])
    shared = LinearShares(background * frequencies, effects, np.ones(size), memories, recurrence)
    return _with_class_effects(shared, shared.offsets(sequence, codes)[spans.steps], counts, sampled, each, recipe)


def _with_class_effects(
    shared: LinearShares,
    offsets: np.ndarray,
    counts: np.ndarray,
    codes: np.ndarray,
    event_weights: np.ndarray,
    recipe: LinearRecipe,
) -> LinearShares:
    """Give each class weights of its own on the sources, where they gain more than their penalty.

    With the sum over the classes held fixed, a class's weights are those of a rate, and the shares gain at least as
    much as that rate does.
    """
    sources, kernels = counts.shape[1:]
    stride = 1 if sources * kernels <= recipe.most_features else 2
    read = np.arange(sources * kernels).reshape(sources, kernels)[:, ::-stride].ravel()
    counts = counts.reshape(len(counts), -1)
    starts = offsets + counts @ shared.effects.astype(np.float32)
    design = np.column_stack([np.ones(len(counts), np.float32), counts[:, read]])
    kept, added, sizes = np.ones(starts.shape[1]), np.zeros((design.shape[1], starts.shape[1])), starts
    candidates = np.flatnonzero(np.bincount(codes) >= recipe.least_class)
    for _ in range(recipe.class_rounds):
        inverse, chosen = event_weights / sizes.sum(1), []
        exposures, expected = inverse @ design, inverse @ starts
        for code in candidates:
            start, each = starts[codes == code, code], event_weights[codes == code]
            values = np.column_stack([start, design[codes == code]])
            solution = fit_positive(values, np.append(expected[code], exposures).astype(float), recipe, each)
            if solution.score > (each * np.log(start)).sum(dtype=float) - expected[code] + recipe.entry_price:
                kept[code], added[:, code] = solution.weights[0], solution.weights[1:]
                chosen.append(code)
        candidates, sizes = np.array(chosen), (starts * kept + design @ added).astype(np.float32)
    effects = shared.effects * kept
    effects[read] += added[1:]
    return replace(shared, backgrounds=shared.backgrounds * kept + added[0], effects=effects, recurrence_factors=kept)


def _in_steps(sequence: EventSequence, after: np.ndarray) -> Past:
    """Return the past just after each of the steps `after`, on a clock that counts steps."""
    seen = sequence.sizes.cumsum()
    first = seen[after - sequence.depths[after]]
    return Past(sequence.of_event.astype(float), sequence.event_edges, after.astype(float), first, seen[after])


def _recent(past: Past, counted: np.ndarray, memories: np.ndarray) -> np.ndarray:
    return decayed_counts(past, np.where(counted, 0, -1), 1, memories.tolist(), dtype=np.float32)[:, 0]
