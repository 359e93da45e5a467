"""Fit or open whichever model a config names, importing only what that one needs."""

from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from hawkesdl.events.classes import Classes
from hawkesdl.events.table import EventTable
from hawkesdl.experiments.configuration.config import Config
from hawkesdl.seeds import derive

if TYPE_CHECKING:
    from hawkesdl.estimation.hawkes.model import HawkesModel
    from hawkesdl.estimation.model import Model

Learned: TypeAlias = "Model | HawkesModel"


def learner_module(config: Config) -> str:
    """The slow import of `learn`, for a caller that has something to do meanwhile."""
    return "hawkesdl.estimation.hawkes.fitting" if config.model.learner == "hawkes" else "hawkesdl.estimation.fitting"


def learn(events: EventTable, config: Config, classes: Classes) -> Learned:
    if config.model.learner == "hawkes":
        from hawkesdl.estimation.hawkes.fitting import fit_hawkes

        return fit_hawkes(events, classes, config.model.decay)

    from hawkesdl.estimation.fitting import fit_model

    return fit_model(events, config.model, config.network, config.training, derive(config.seed, "training"), classes)


def load_learned(folder: Path, config: Config) -> Learned:
    if config.model.learner == "hawkes":
        from hawkesdl.estimation.hawkes.model import HawkesModel

        return HawkesModel.load(folder)

    from hawkesdl.estimation.model import Model

    return Model.load(folder, config.training.device)
