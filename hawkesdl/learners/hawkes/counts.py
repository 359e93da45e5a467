"""The history recipe of a Hawkes model: the decayed counts that its kernels read, and its baseline."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from pydantic import Field

from hawkesdl.events.classes import Classes
from hawkesdl.events.decay import Past, decayed_counts
from hawkesdl.events.history import HISTORY_PREFIX, History
from hawkesdl.models.baseline.factors import Baseline

BASELINE = f"{HISTORY_PREFIX}baseline"


class KernelCounts(History):
    """Every class at every decay would be classes^3 columns, of which classes^2 are used."""

    decays: tuple[tuple[float, ...], ...] = Field(description="For each class, the decays at which it is counted.")
    tick: float = Field(description="On a clock, the counts are those at the tick before.")
    baseline: Baseline = Field(description="It is a column too, as the rest of the rate does not follow it.")

    @classmethod
    def of(
        cls, classes: Classes, kernels: Sequence[tuple[int, float]], tick: float, baseline: Baseline
    ) -> "KernelCounts":
        """From the source class and the decay of each kernel."""
        decays = tuple(tuple(sorted({d for source, d in kernels if source == code})) for code in range(len(classes)))
        scales = tuple(sorted({1 / decay for _, decay in kernels}))
        return cls(
            types=classes.types,
            marks=classes.marks,
            scales=scales,
            decays=decays,
            log=False,
            strict=True,
            tick=tick,
            baseline=baseline,
        )

    @staticmethod
    def name(classes: Classes, source: int, decay: float) -> str:
        return f"{HISTORY_PREFIX}kernel_{classes.names[source]}_decay_{decay!r}"

    @property
    def names(self) -> tuple[str, ...]:
        classes = self.classes
        names = tuple(self.name(classes, code, decay) for code, decays in enumerate(self.decays) for decay in decays)
        return (*names, BASELINE) if self.baseline else names

    def columns(self, frame: pd.DataFrame, past: Past) -> pd.DataFrame:
        codes, columns = self.classes.codes(frame), list[np.ndarray]()
        before = replace(past, query_times=past.query_times - self.tick)
        for code, decays in enumerate(self.decays):
            if decays:
                columns += list(decayed_counts(before, codes - code, 1, [1 / decay for decay in decays])[:, 0].T)
        if self.baseline:
            columns.append(self.baseline.at(past.query_times))
        return pd.DataFrame(dict(zip(self.names, columns, strict=True)), copy=False)
