"""What a place's network reads: the event's class and covariates, and a fixed number of earlier events.

Those are the latest ones, and then ever fewer of the older ones, each of which stands for those that were dropped.
"""

from typing import Any, NamedTuple

import numpy as np

from hawkesdl.learners.outcomes.place.surface import Surface
from hawkesdl.learners.training.scaling import Scaling, as_row, blurred, scaled
from hawkesdl.models.forward.interface import Reads
from hawkesdl.models.outcomes import Encoder
from hawkesdl.models.step import Event, Past
from hawkesdl.models.tracing.nested import flattened, refilled
from hawkesdl.models.tracing.traced import lookup
from hawkesdl.settings import Settings

_MOST_TYPES = 4  # of an earlier event, that have an input
_SHORTEST = 1e-4  # of the typical wait
_PACE_RANKS = np.array([0, 3, 15])  # of the events whose ages tell how busy it is
_MOST_SPREADS = 6


class PlaceFeatures(Settings):
    """classes: the positions of those that have an input. scalings: of the covariates. centers, spreads: of both.

    tiers: how many earlier events each keeps, and one in how many. There are none if the past is not read.
    sizes: the scalings of earlier events' other outcomes. wait, length: typical ones, between successive events.
    """

    types: tuple[int, ...] = ()
    classes: tuple[int, ...] = ()
    scalings: tuple[Scaling, ...] = ()
    centers: tuple[float, ...] = ()
    spreads: tuple[float, ...] = ()
    tiers: tuple[tuple[int, int], ...] = ()
    sizes: tuple[Scaling, ...] = ()
    wait: float = 1
    length: float = 1

    @property
    def strides(self) -> np.ndarray:
        return np.array([stride for slots, stride in self.tiers for _ in range(slots)], float)


class Kept(NamedTuple):
    """Each is (..., slots), with the latest event first."""

    places: np.ndarray
    times: np.ndarray
    numbers: np.ndarray  # among the events with a place, from 1 on. An empty slot has 0
    types: np.ndarray
    traits: np.ndarray  # inputs that never change: how near it came to earlier events, and its sizes


class PlaceEncoder(Encoder):
    """`reads.outcomes` are the place, and then the sizes."""

    def __init__(self, features: PlaceFeatures, surface: Surface, reads: Reads, strict: bool) -> None:
        self.features, self.surface, self.reads, self.strict = features, surface, reads, strict
        self.blurred = blurred(features.scalings)
        self._types, self._classes = reads.codes_among(reads.classes.without_marks()), reads.codes_among(reads.classes)

    def start(self) -> Past:
        slots, traits = len(self.features.strides), 2 + sum(len(scaling.inputs) for scaling in self.features.sizes)
        return Kept._make(map(np.zeros, [(2, slots), slots, slots, slots, (traits, slots)])) if slots else ()

    def update(self, seen: Past, whole: Past, event: Event) -> Past:
        if not self.features.tiers:
            return ()
        enters = np.isnan(event.outcomes[:2]).sum() == 0
        coming, first, tiers = self._as_kept(whole, event), 0, []
        table = flattened(whole).reshape(len(coming), -1)
        for slots, stride in self.features.tiers:
            tier, number = table[:, first : first + slots], coming[3]
            enters = enters & (number % stride == 0)
            tiers.append(np.where(enters, np.concatenate([coming[:, None], tier[:, :-1]], 1), tier))
            coming, first = tier[:, -1], first + slots
        return refilled(whole, np.concatenate(tiers, 1).reshape(-1))

    def present(self, event: Event) -> Any:
        """The class and the covariates. What is not known is NaN."""
        features, parts = self.features, []
        for codes, chosen in ((self._types, features.types), (self._classes, features.classes)):
            label = lookup(codes, event.code)
            parts.append(np.where(label < 0, np.nan, label == np.array(chosen)))
        parts.append(as_row(scaled(features.scalings, self.reads.covariates, event.covariates).values())[0])
        return np.concatenate(parts).astype(float)

    def standardised(self, present: Any) -> Any:
        """What is not known counts as average."""
        scores = (present - np.array(self.features.centers)) / np.array(self.features.spreads)
        return np.where(np.isnan(present), 0, scores.clip(-_MOST_SPREADS, _MOST_SPREADS))

    def pace(self, kept: Kept, event: Event) -> Any:
        return self._log_ages(kept, event)[_PACE_RANKS]

    def earlier(self, kept: Kept, event: Event) -> Any:
        """The inputs of each slot, as (slots, inputs)."""
        ranks = np.log((kept.numbers[0] - kept.numbers).clip(0) + 1) / 2 - 1.5
        from_latest = self._log_lengths(self.surface.squared_distances(kept.places[:, 0], kept.places))
        inputs = [self._log_ages(kept, event), ranks, from_latest, *kept.traits]
        if types := self.features.types:
            label = lookup(self._types, event.code)
            inputs.append(np.where(label < 0, 1 / len(types), kept.types == label))
            inputs += [kept.types == position for position in types[:_MOST_TYPES]]
        return np.stack(inputs, 1).astype(float)

    def log_priors(self, kept: Kept) -> Any:
        """Of each slot's weight, before the network adds to it."""
        ranks = (kept.numbers[0] - kept.numbers).clip(0) + 1
        return np.where(kept.numbers > 0, np.log(self.features.strides / ranks) - 2, -200)

    def _as_kept(self, kept: Kept, event: Event) -> Any:
        place = self.surface.offsets(event.outcomes[:2])
        squares = np.where(kept.numbers > 0, self.surface.squared_distances(place, kept.places), np.inf)
        nearest = [self._log_lengths(-(-part).max(keepdims=True)) for part in (squares[:8], squares)]
        sizes = as_row(scaled(self.features.sizes, self.reads.outcomes, event.outcomes).values())[0]
        label = lookup(self._types, event.code)[None]
        return np.concatenate([place, event.time, kept.numbers[:1] + 1, label, *nearest, sizes]).astype(float)

    def _log_ages(self, kept: Kept, event: Event) -> Any:
        ages = (event.time - kept.times).clip(0) / self.features.wait
        return np.where(kept.numbers > 0, (np.log(ages + _SHORTEST) / 3).clip(-4, 4), 2)

    def _log_lengths(self, squares: Any) -> Any:
        return (np.log(squares / self.features.length**2 + 1e-6) / 4).clip(-4, 2)
