"""What an intensity model reads, where the user has not said."""

from hawkesdl.errors import ConfigError
from hawkesdl.events.between import check_known_between, unknown_between
from hawkesdl.experiments.configuration.config import Config
from hawkesdl.experiments.data.datasets import Dataset
from hawkesdl.experiments.notices import notify


def for_hawkes(config: Config) -> Config:
    if config.model.baseline != "constant":
        raise ConfigError("The classical Hawkes process has a constant baseline. Use --method mixed to learn one.")
    if config.model.type_covariates or config.model.mark_covariates:
        notify("The classical Hawkes process reads earlier events alone, so the covariates named are not used.")
    return config.changed({"model.type_covariates": (), "model.mark_covariates": ()})


def for_intensities(dataset: Dataset, config: Config) -> Config:
    """Events with no covariates get history. A bare table's columns must all be known between events."""
    model = config.model
    if model.period is not None and model.baseline == "constant":
        notify("model.period has no effect on a constant baseline. Add --set model.baseline=periodic.")
    if model.type_covariates is not None:
        return config
    if dataset.type_covariates is None:
        check_known_between(dataset, dataset.covariates, dataset.history)
    if config.history.enabled is None and not dataset.covariates:
        return config.changed({"history.enabled": True})
    return config


def known_between(dataset: Dataset, names: tuple[str, ...]) -> tuple[str, ...]:
    """Those of `names` that an intensity can read, saying which it cannot."""
    if unknown := unknown_between(dataset, names, dataset.history):
        notify(f"The intensity models leave out {', '.join(unknown)}: known only at the events, without --states.")
    return tuple(name for name in names if name not in unknown)
