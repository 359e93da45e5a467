"""What a worker of a sweep is sent, and what it answers."""

from dataclasses import dataclass
from typing import Any

from hawkesdl.config.tree import Config
from hawkesdl.models.settings import LearnerChoice


@dataclass(frozen=True, eq=False)
class CellTask:
    """config: the cell's, with the replicate's seed. most_events: cuts a given table short, to time a pilot fit."""

    cell: str
    replicate: int
    config: Config
    source: str | None
    most_events: int | None = None

    @property
    def learner(self) -> LearnerChoice:
        return self.config.model.learner


@dataclass(frozen=True)
class CellResult:
    """A fit's metrics. overhead: the seconds spent on samples and scores."""

    metrics: dict[str, Any]
    overhead: float = 0.0
