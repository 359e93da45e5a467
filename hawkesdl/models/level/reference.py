"""The Hawkes process that says which part of a rate is background, and so follows the level.

For the Hawkes learner it is the model itself. Any other learner has a plain one fitted beside it, to its types or to
all events as one. A level that multiplied the excitation too would make a busy day explode.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from hawkesdl.events.between.features import at_nodes, nodes_at_once
from hawkesdl.events.between.quadrature import Nodes
from hawkesdl.events.classes import Classes
from hawkesdl.events.table import EventTable
from hawkesdl.models.forward.columns import Column
from hawkesdl.models.interface import IntensityModel
from hawkesdl.models.step import Past, Step

POOLED = Classes(("all events",), None)
_GAUSS = ((0.1127016653792583, 5 / 18), (0.5, 8 / 18), (0.8872983346207417, 5 / 18))  # places in a gap, and weights


class ReferenceStep(Step):
    @abstractmethod
    def background(self, past: Past, time: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """The part of each class's rate that no earlier event adds."""


class Reference(IntensityModel, Protocol):
    def class_rates(self, states: pd.DataFrame) -> np.ndarray:
        """As (classes, rows)."""

    def background_rates(self, states: pd.DataFrame) -> np.ndarray:
        """The part of those that no earlier event adds."""

    def expected_backgrounds(self, starts: Any, ends: Any, groups: np.ndarray) -> Any:
        """The background events in each gap, as (gaps, groups), where `groups` has each class's. It can be traced."""

    def step(self, columns: tuple[Column, ...] | None = None) -> ReferenceStep:
        """columns: the covariates that it will be given, if not just its own."""

    def save(self, folder: Path) -> None: ...


def as_read_by(classes: Classes, events: EventTable) -> EventTable:
    return replace(events, frame=events.frame.assign(type=POOLED.types[0])) if classes == POOLED else events


def rates_at(reference: Reference, events: EventTable, nodes: Nodes) -> tuple[np.ndarray, np.ndarray]:
    """The whole rates and their backgrounds, each as (nodes, classes)."""
    columns = at_nodes(as_read_by(reference.classes, events), nodes, reference.type_covariates, reference.history)
    return reference.class_rates(columns).T, reference.background_rates(columns).T


def integrated(rates: Callable[[Any], Any], starts: Any, ends: Any, tick: float) -> Any:
    """Of the (gaps, classes) `rates` over gaps without events, from a few times in each. It can be traced."""
    gaps, total = np.maximum(ends - starts, 0), 0
    for place, weight in _GAUSS:
        ahead = tick * np.ceil(place * gaps / tick - 0.01) if tick else place * gaps
        total = total + weight * rates(np.minimum(starts + ahead, ends))
    return total * gaps[:, None]


def background_shares(reference: Reference, events: EventTable, nodes: Nodes, codes: np.ndarray) -> np.ndarray:
    """Of the rate of the class `codes[n]` at node n."""
    shares, size = np.empty(len(nodes)), nodes_at_once(events, len(reference.classes), len(reference.type_covariates))
    for start in range(0, len(nodes), size):
        part = slice(start, start + size)
        whole, backgrounds = rates_at(reference, events, nodes.take(part))
        cells = np.arange(len(whole)), codes[part]
        shares[part] = backgrounds[cells] / whole[cells]
    return shares
