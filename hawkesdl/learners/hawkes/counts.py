"""The history recipe of a Hawkes model: the decayed counts that its kernels read, and its baseline."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from pydantic import Field

from hawkesdl.events.classes import Classes
from hawkesdl.events.decay import Past, decayed_counts
from hawkesdl.events.history import HISTORY_PREFIX, History
from hawkesdl.learners.hawkes.weights import Weights
from hawkesdl.models.baseline.factors import Baseline

_BASELINE = f"{HISTORY_PREFIX}baseline"


class KernelCounts(History):
    """Each class is counted only at the decays that some kernel reads."""

    decays: tuple[tuple[float, ...], ...] = Field(description="For each class, the decays at which it is counted.")
    tick: float = Field(description="On a clock, the counts are those at the tick before.")
    baseline: Baseline = Field(description="It is a column too, as the rest of the rate does not follow it.")
    event_weights: Weights | None = Field(description="What each event counts for, if not 1.")

    @classmethod
    def of(
        cls,
        classes: Classes,
        counts: Sequence[tuple[int, float]],
        tick: float,
        baseline: Baseline | None = None,
        weights: Weights | None = None,
        wait: float = 1,
    ) -> "KernelCounts":
        """counts: each one's class and decay. wait: the time scale, if there are none."""
        decays = [set[float]() for _ in range(len(classes))]
        for code, decay in counts:
            decays[code].add(float(decay))
        return cls(
            types=classes.types,
            marks=classes.marks,
            scales=sorted({1 / float(decay) for _, decay in counts}) or [wait],
            decays=[sorted(of_class) for of_class in decays],
            log=False,
            strict=True,
            tick=tick,
            baseline=baseline or Baseline(),
            weights={power.outcome: power.weighting for power in weights.powers} if weights else {},
            event_weights=weights,
        )

    def name_of(self, code: int, decay: float) -> str:
        return f"{HISTORY_PREFIX}kernel_{self._labels[code]}_decay_{float(decay)!r}"

    @cached_property
    def _labels(self) -> tuple[str, ...]:
        return tuple(self.classes.names)

    @property
    def names(self) -> tuple[str, ...]:
        names = (self.name_of(code, decay) for code, decays in enumerate(self.decays) for decay in decays)
        return (*names, *self.baseline_names)

    @property
    def baseline_names(self) -> tuple[str, ...]:
        """One for each of the baseline's parts."""
        if self.baseline.groups:
            return tuple(f"{_BASELINE}_{group}" for group in range(len(self.baseline.groups)))
        return (_BASELINE,) if self.baseline else ()

    def columns(self, frame: pd.DataFrame, past: Past) -> pd.DataFrame:
        codes, columns = self.classes.codes(frame), dict[str, np.ndarray]()
        weights = self.event_weights.at(frame, codes) if self.event_weights else None
        before = replace(past, query_times=past.query_times - self.tick)
        for decays in set(self.decays) - {()}:
            alike = [code for code, of_class in enumerate(self.decays) if of_class == decays]
            places = np.full(len(self.decays) + 1, -1, np.int16)  # the last is for an unknown class
            places[alike] = range(len(alike))
            counts = decayed_counts(before, places[codes], len(alike), [1 / decay for decay in decays], weights)
            for place, code in enumerate(alike):
                columns |= {self.name_of(code, decay): counts[:, place, k] for k, decay in enumerate(decays)}
        if self.baseline:
            columns |= zip(
                self.baseline_names, (part.at(past.query_times) for part in self.baseline.parts), strict=True
            )
        return pd.DataFrame({name: columns[name] for name in self.names}, copy=False)
