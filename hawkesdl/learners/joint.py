"""Fit and load a learner's model together with the parts that all learners share."""

from pathlib import Path
from typing import Any

from hawkesdl.events.chunks.source import Source
from hawkesdl.events.table import EventTable
from hawkesdl.learners.outcomes.kinds import fit_heads, load_heads
from hawkesdl.learners.registry import Learner
from hawkesdl.learners.specification import Specification
from hawkesdl.models.interface import FittedModel
from hawkesdl.models.joint import JointModel


def fit_joint(learner: Learner, events: EventTable | Source[Any], specification: Specification) -> JointModel:
    model = learner.fit(events, specification)
    return JointModel(model, heads=fit_heads(model, events, specification))


def load_joint(model: FittedModel, folder: Path) -> JointModel:
    """With the other parts that were saved beside `model`."""
    return JointModel(model, heads=tuple(load_heads(model, folder)))
