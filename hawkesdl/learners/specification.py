"""What a learner is asked to fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.events.between.delays import Delays
from hawkesdl.events.between.quadrature import Nodes
from hawkesdl.events.chunks.samples import thinned
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.classes import Classes
from hawkesdl.events.settings import Weighting
from hawkesdl.events.table import EventTable
from hawkesdl.learners.settings import NetworkSettings, TrainingSettings
from hawkesdl.models.interface import FittedModel
from hawkesdl.models.settings import ModelSettings
from hawkesdl.notices import notify

_SURVEY_SHARE = 0.2  # of a chunk: as many values as a scaling reads

Offset = Callable[[Nodes], np.ndarray]  # on one table
MirrorImage = Callable[[pd.DataFrame, Sequence[str]], pd.DataFrame | None]


@dataclass(frozen=True)
class Start:
    """An earlier model of the same heads. seen: the share of the new events, the earliest, that it was trained on."""

    model: FittedModel
    seen: float


@dataclass(frozen=True)
class Specification:
    """classes: those to predict, which may include some that the training events lack.
    model: with its method and covariates settled.
    weights: `history.weights`, for a learner that reads earlier events itself.
    start: given only to a learner that `resumes`.
    survey: events from every chunk of a large source, where a fit is given only one chunk.
    offset: a known positive factor on the rates at some nodes of a table, as (nodes, 1) or (nodes, types). It may read
    their `times`, `windows` and `seen`. The fit is of baseline * offset * intensity, and its model lacks the offset.
    offset_errors: by term, the standard error and degrees of freedom of each effect on which the offset rests.
    mirror_image: as `Domain.mirror_image`.
    """

    classes: Classes
    model: ModelSettings
    network: NetworkSettings = field(default_factory=NetworkSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    seed: int = 0
    weights: dict[str, Weighting] = field(default_factory=dict)
    start: Start | None = None
    survey: pd.DataFrame | None = None
    offset: Callable[[EventTable, Nodes], np.ndarray] | None = None
    offset_errors: dict[str, tuple[float, float]] = field(default_factory=dict)
    mirror_image: MirrorImage | None = None

    def offset_on(self, events: EventTable) -> Offset | None:
        return partial(self.offset, events) if self.offset and self.model.of_intensities else None

    @property
    def delays(self) -> Delays | None:
        """The recipe of the delayed covariates, which the events already have."""
        seconds, step = self.model.delays, self.model.delay_step
        return Delays.of(seconds, step) if isinstance(seconds, dict) and seconds and step else None

    def surveying(self, source: Source[Any]) -> "Specification":
        return replace(self, survey=thinned(source, _SURVEY_SHARE).frame)

    def with_survey(self, column: pd.Series) -> pd.Series:
        """What to learn a scaling from, so that it covers the values of other days too."""
        if self.survey is None or column.name not in self.survey:
            return column
        return pd.concat([column, self.survey[column.name]], ignore_index=True)


def all_events(source: Source[Any], specification: Specification) -> EventTable:
    """The source as one table, for a learner that cannot read chunks."""
    if source.is_large:
        notify(f"The {specification.model.learner_name} learner needs all {len(source):,} training events in memory.")
    return source.whole()
