"""Fit and load a learner's model together with the parts that all learners share."""

from pathlib import Path
from typing import Any

from hawkesdl.events.chunks.source import Source
from hawkesdl.events.table import EventTable
from hawkesdl.learners.registry import Learner
from hawkesdl.learners.specification import Specification
from hawkesdl.models.interface import FittedModel
from hawkesdl.models.joint import JointModel


def fit_joint(learner: Learner, events: EventTable | Source[Any], specification: Specification) -> JointModel:
    return JointModel(learner.fit(events, specification))


def load_joint(model: FittedModel, folder: Path) -> JointModel:
    """With the other parts that were saved beside `model`."""
    return JointModel(model)
