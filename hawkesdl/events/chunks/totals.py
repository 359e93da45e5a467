"""What a fit records of its training events, added up over their chunks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.events.between.features import timed_rows
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.classes import Classes


@dataclass(frozen=True, eq=False)
class TrainingTotals:
    """counts: by the name of the class. timed: the events that do not merely open a window."""

    windows: pd.DataFrame
    duration: float
    counts: dict[str, int]
    timed: int

    @classmethod
    def of(cls, source: Source[Any], classes: Classes) -> "TrainingTotals":
        windows, duration, counts, timed = [], 0.0, np.zeros(len(classes), int), 0
        for chunk in source.plain().chunks():
            windows.append(chunk.windows)
            duration += chunk.duration
            counts += classes.counts(chunk.frame)
            timed += len(timed_rows(chunk, False))
        by_name = dict(zip(classes.names, counts.tolist(), strict=True))
        return cls(pd.concat(windows, ignore_index=True), duration, by_name, timed)
