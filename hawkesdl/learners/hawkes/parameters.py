"""Which parameters a Hawkes process has, and where each of them stands in one vector."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

SLOWEST, FASTEST = 1e-11, 9e8  # decays that a history recipe can hold
MOST_DENSE = 50  # classes, up to which every pair has a kernel. Beyond, only the pairs that show an effect do.
_PAIRS_PER_MISTAKE = 10  # at least, among those that are chosen


class Parameters(NamedTuple):
    """The parameters, without units. A change in the unit of time only shifts the log decays.

    levels: each class's background, divided by its mean rate. branchings: (pairs, exponentials).
    effects: (classes, terms), on the logarithm of the background.
    """

    levels: np.ndarray
    branchings: np.ndarray
    log_decays: np.ndarray
    effects: np.ndarray
    exponents: np.ndarray

    def packed(self) -> np.ndarray:
        return np.concatenate([part.ravel() for part in self])


class LayoutArrays(NamedTuple):
    """A layout as the compiled loops read it. Group g of anything is `firsts[g]:firsts[g + 1]`.

    A term is one exponential of one pair. It reads a count: the decayed sum of one source's events at one decay.
    A target has a slot for each parameter of its rate: background, terms, their decays, effects and exponents.
    """

    first_terms: np.ndarray  # of each target
    term_sources: np.ndarray
    term_decays: np.ndarray
    term_counts: np.ndarray
    decay_slots: np.ndarray  # of each term
    first_slots: np.ndarray  # of each target
    slot_places: np.ndarray  # in the vector
    first_counts: np.ndarray  # of each decay
    first_feeds: np.ndarray  # of each source
    feed_counts: np.ndarray  # the counts that a source's events are added to
    feed_decays: np.ndarray


@dataclass(frozen=True, eq=False)
class ParameterLayout:
    """pairs: target * size + source, in order, for each pair of classes that has a kernel.

    The kernels share the decays of their `exponentials`. If `per_pair`, each has one exponential with its own decay.
    """

    size: int
    pairs: np.ndarray
    exponentials: int
    outcomes: int
    per_pair: bool = False
    effects: int = 0  # of each class

    @property
    def decays(self) -> int:
        return len(self.pairs) if self.per_pair else self.exponentials

    @property
    def pair_penalty(self) -> float:
        """The nats that a pair must gain to have a kernel. The more pairs have one, the less evidence it takes."""
        return float(np.log(self.size**2 / (1 + len(self.pairs) / _PAIRS_PER_MISTAKE))) if self.size > MOST_DENSE else 0

    def __len__(self) -> int:
        return self.size * (1 + self.effects) + len(self.pairs) * self.exponentials + self.decays + self.outcomes

    def unpacked(self, vector: np.ndarray) -> Parameters:
        """Views of `vector`."""
        size, shape = self.size, (len(self.pairs), self.exponentials)
        decays, exponents = size + shape[0] * shape[1], len(self) - self.outcomes
        effects = exponents - size * self.effects
        return Parameters(
            vector[:size],
            vector[size:decays].reshape(shape),
            vector[decays:effects],
            vector[effects:exponents].reshape(size, self.effects),
            vector[exponents:],
        )

    @cached_property
    def term_targets(self) -> np.ndarray:
        return (self.pairs // self.size).repeat(self.exponentials)

    @cached_property
    def arrays(self) -> LayoutArrays:
        size, total, targets, classes = self.size, len(self), self.term_targets, np.arange(self.size)
        sources, decays = (self.pairs % size).repeat(self.exponentials), np.arange(len(targets)) % max(self.decays, 1)
        counts, term_counts = np.unique(decays * size + sources, return_inverse=True)
        feeds = np.argsort(counts % size, kind="stable")
        places = self.unpacked(np.arange(total))
        decay_keys = targets * total + places.log_decays[decays]  # a slot's key is target * total + place
        keys = classes * (total + 1), targets * total + places.branchings.ravel(), decay_keys
        last_keys = classes[:, None] * total + np.hstack([places.effects, np.tile(places.exponents, (size, 1))])
        slots = np.unique(np.concatenate([*keys, last_keys.ravel()]))
        arrays = LayoutArrays(
            first_terms=_firsts(targets, size),
            term_sources=sources,
            term_decays=decays,
            term_counts=term_counts,
            decay_slots=np.searchsorted(slots, decay_keys),
            first_slots=_firsts(slots // total, size),
            slot_places=slots % total,
            first_counts=_firsts(counts // size, self.decays),
            first_feeds=_firsts(counts[feeds] % size, size),
            feed_counts=feeds,
            feed_decays=counts[feeds] // size,
        )
        return LayoutArrays(
            *(part.astype(np.uint32) for part in arrays)
        )  # an unsigned index needs no check of its sign


def _firsts(groups: np.ndarray, size: int) -> np.ndarray:
    return np.searchsorted(groups, np.arange(size + 1))
