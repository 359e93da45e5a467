"""Which learner a fit uses when none is named. It follows from what the fit reads, not from how much."""

from hawkesdl.config.tree import Config
from hawkesdl.events.between.features import measured
from hawkesdl.events.settings import HistorySettings
from hawkesdl.learners.registry import MIXTURE
from hawkesdl.learners.settings import NetworkSettings
from hawkesdl.models.settings import AUTO
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.specifying.problem import Problem, exogenous, reads_past, specify


def has_choice(dataset: Dataset, config: Config) -> bool:
    """Whether the learner is left open, and can be another than `network`."""
    return config.model.learner == AUTO and reads_past(dataset, config) and not tunes_network(config)


def specify_by_default(dataset: Dataset, config: Config, cut: int) -> Problem:
    """As `specify`, which takes `auto` for `network`. That stands unless the fit reads the past."""
    model = config.model
    if not has_choice(dataset, config):
        return specify(dataset, config, cut)
    if model.of_intensities and dataset.observed.late_marks:  # recurrent would read them too soon
        return specify(dataset, config, cut)
    recurrent = specify(dataset, config.changed({"model.learner": "recurrent"}), cut)
    if not suits_mixture(recurrent):
        return recurrent
    return specify(dataset, _with_delays_of(recurrent, config).changed({"model.learner": MIXTURE}), cut)


def suits_mixture(problem: Problem) -> bool:
    """Whether it has covariates for a network. To a rate, those that the events move are only a kind of past."""
    model, dataset = problem.specification.model, problem.dataset
    if model.of_intensities:
        return bool(exogenous(dataset, model.type_covariates or ()))
    return bool(measured(problem.covariates, dataset.history))


def _with_delays_of(problem: Problem, config: Config) -> Config:
    """So that they are searched for only once."""
    delays = problem.specification.delays
    found = {"model.delays": delays.seconds, "model.delay_step": delays.step} if delays else {"model.delays": False}
    return config.changed(found)


def tunes_network(config: Config) -> bool:
    """Whether a setting asks for something that only the network learner has."""
    training, shaping = config.training, {"scales", "by", "gap", "recent"}
    return (
        config.network != NetworkSettings()
        or config.history.model_dump(include=shaping) != HistorySettings().model_dump(include=shaping)
        or training.asks_for_descent
        or training.plan != "auto"
        or not training.merge
    )
