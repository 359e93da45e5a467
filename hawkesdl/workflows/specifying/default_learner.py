"""Which learner a fit uses when none is named. It follows from what the fit reads, not from how much."""

from hawkesdl.config.tree import Config
from hawkesdl.events.settings import HistorySettings
from hawkesdl.learners.settings import NetworkSettings
from hawkesdl.models.settings import AUTO
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.specifying.problem import Problem, reads_past, specify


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
    # A network's rate would add little to recurrent's, and make simulations several times slower.
    if model.of_intensities or not recurrent.covariates:
        return recurrent
    return specify(dataset, config.changed({"model.learner": "mixture"}), cut)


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
