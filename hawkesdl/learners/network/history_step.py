"""The history covariates one event at a time, as `History.columns` gives them for whole tables."""

from typing import NamedTuple

import numpy as np

from hawkesdl.events.history_recipe import History, weighed
from hawkesdl.models.forward.interface import Reads
from hawkesdl.models.step import LONG_AGO, Event
from hawkesdl.models.tracing.traced import lookup


class Counts(NamedTuple):
    time: np.ndarray
    counts: np.ndarray  # (classes and weighted types, scales)
    lags: np.ndarray  # (depth, indicators), the latest first


class HistoryEncoder:
    def __init__(self, history: History, reads: Reads) -> None:
        self.history, self.decays = history, 1 / np.array(history.scales, float)
        self.classes, self.types = (
            reads.codes_among(history.classes),
            reads.codes_among(history.classes.without_marks()),
        )

    def start(self) -> Counts:
        history = self.history
        rows = len(history.classes) + len(history.types) * len(history.weights)
        lags = np.zeros((max(history.lags, default=0), len(history.types) - 1))
        return Counts(np.array([LONG_AGO]), np.zeros((rows, len(self.decays))), lags)

    def update(self, seen: Counts, whole: Counts, event: Event) -> Counts:
        history = self.history
        of_type = lookup(self.types, event.code) == np.arange(len(history.types))
        jumps = [lookup(self.classes, event.code) == np.arange(len(history.classes))]
        jumps += [of_type * weighed(*pair) for pair in zip(event.outcomes, history.weights.values(), strict=True)]
        counts = self._faded(whole, event.time) + np.concatenate(jumps)[:, None]
        indicators = (of_type[1:] - 1.0 * of_type[:1] if len(of_type) == 2 else of_type[1:])[None]
        if history.ordered_ties or not whole.lags.size:
            return Counts(event.time, counts, np.concatenate([indicators, whole.lags])[:-1])
        # Each lag that falls in the tie holds its mean, and the earlier ones come after.
        mean = whole.lags[:1] + (indicators - whole.lags[:1]) / (event.tied + 1)
        places = np.maximum(np.arange(len(whole.lags)) - event.tied, 0).astype(np.intp)
        return Counts(event.time, counts, lookup(np.concatenate([mean, seen.lags]), places))

    def read(self, past: Counts, time: np.ndarray) -> np.ndarray:
        """Rounded to float32 where a table is, which turns the smallest counts into 0."""
        history = self.history
        sizes = [self._faded(past, time).astype(np.float32).reshape(-1) + 1]
        if history.gap:
            sizes.append(np.minimum(time - past.time, 100 * max(history.scales)) + min(history.scales) / 100)
        logs = np.log(np.concatenate(sizes).astype(np.float32).astype(float)).astype(np.float32)
        return np.concatenate([logs, past.lags[np.array(history.lags, int) - 1].reshape(-1).astype(np.float32)])

    def _faded(self, past: Counts, time: np.ndarray) -> np.ndarray:
        return past.counts.clip(0) * np.exp((past.time - time) * self.decays)  # the clip tells a bound the sign
