"""The default learner: each head is an ensemble of small networks and a linear fit."""

from pathlib import Path

from hawkesdl.events.table import EventTable
from hawkesdl.learners.network.ensemble import Ensemble
from hawkesdl.learners.network.head_data import HeadData
from hawkesdl.learners.network.model import NetworkModel
from hawkesdl.learners.network.pipeline import fit_heads
from hawkesdl.learners.network.recipe import RECIPE
from hawkesdl.learners.network.training.plans import Planner
from hawkesdl.learners.network.training.trainer import TrainedHead, train_ensembles
from hawkesdl.learners.network.workers import Workers, choose_device
from hawkesdl.learners.specification import Specification
from hawkesdl.models.settings import ModelSettings


def fit(events: EventTable, specification: Specification) -> NetworkModel:
    planner = Planner(specification, RECIPE, choose_device(specification.training.device))

    def train(heads: list[HeadData], team: Workers) -> list[TrainedHead]:
        return train_ensembles(heads, planner, team)

    return fit_heads(events, specification, train, RECIPE)


def load(folder: Path, model: ModelSettings, device: str) -> NetworkModel:
    return NetworkModel.load(folder, device, Ensemble.restore)
