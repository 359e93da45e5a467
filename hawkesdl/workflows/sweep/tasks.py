"""What a worker is sent, and what it answers."""

from dataclasses import dataclass, field
from typing import Any

from hawkesdl.config.tree import Config


@dataclass(frozen=True, eq=False)
class Task:
    """config: the cell's, with the replicate's seed. most_events: cuts a given table short, to time a pilot fit."""

    cell: str
    replicate: int
    config: Config
    source: str | None
    most_events: int | None = None


@dataclass(frozen=True)
class Reply:
    """A fit's metrics, or why there are none. overhead: the seconds spent on samples and scores."""

    metrics: dict[str, Any] = field(default_factory=dict)
    overhead: float = 0.0
    error: str | None = None
