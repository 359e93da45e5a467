"""Fit and load a learner's model together with the parts that all learners share."""

from pathlib import Path
from typing import Any

from hawkesdl.cores import one_blas_thread
from hawkesdl.events.between.delays import Delays
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.table import EventTable
from hawkesdl.learners.levels import fit_with_level, load_level
from hawkesdl.learners.outcomes.kinds import fit_heads, load_heads
from hawkesdl.learners.registry import Learner
from hawkesdl.learners.specification import Specification
from hawkesdl.models.interface import FittedModel
from hawkesdl.models.joint import JointModel


@one_blas_thread()
def fit_joint(learner: Learner, events: EventTable | Source[Any], specification: Specification) -> JointModel:
    source = events if isinstance(events, Source) else Source.of(events)
    model, level = fit_with_level(learner, source, specification)
    return JointModel(model, level, fit_heads(model, events, specification), delays=specification.delays)


def load_joint(model: FittedModel, folder: Path) -> JointModel:
    """With the other parts that were saved beside `model`."""
    return JointModel(
        model, load_level(model, folder), tuple(load_heads(model, folder)), delays=Delays.saved_in(folder)
    )
