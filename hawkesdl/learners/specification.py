"""What a learner is asked to fit."""

from dataclasses import dataclass, field

from hawkesdl.events.classes import Classes
from hawkesdl.events.settings import Weighting
from hawkesdl.learners.settings import NetworkSettings, TrainingSettings
from hawkesdl.models.interface import FittedModel
from hawkesdl.models.settings import ModelSettings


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
    """

    classes: Classes
    model: ModelSettings
    network: NetworkSettings = field(default_factory=NetworkSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    seed: int = 0
    weights: dict[str, Weighting] = field(default_factory=dict)
    start: Start | None = None
