"""Which outcomes a fit models, and when each is known. One that is known late must never join the past."""

from typing import cast

from hawkesdl.config.tree import Config
from hawkesdl.errors import ConfigError, DataError, suggestion
from hawkesdl.events.covariate_choice import is_size
from hawkesdl.events.settings import OUTCOME_PREFIX
from hawkesdl.events.table import KNOWN_AFTER
from hawkesdl.workflows.data.dataset import Dataset


def with_modelled_outcomes(dataset: Dataset, config: Config) -> Config:
    """With `model.known_after` written out for each modelled outcome of which the data or the settings tell."""
    model = config.model
    present = [name for name in dataset.frame if name.startswith(OUTCOME_PREFIX)]
    modelled = [name for _, names in model.outcome_heads for name in names]
    for name in (*modelled, *model.known_after):
        _check_numeric(dataset, name, present)
    if repeated := [name for name in modelled if modelled.count(name) > 1]:
        raise ConfigError(f"{repeated[0]} is to be modelled twice. Name it once.")
    known_after = cast(dict[str, float], dataset.facts.get(KNOWN_AFTER, {})) | model.known_after
    read = (*(model.outcomes or ()), *config.history.weights)
    for name in read:
        if known_after.get(name):
            raise ConfigError(
                f"{name} is known only {known_after[name]:g} s after its event, so a model that reads it as the past "
                "would see the future. Take it out of model.outcomes and history.weights."
            )
    at_once = [name for name in modelled if name in read or name not in model.amounts or is_size(name)]
    settled = dict.fromkeys(at_once, 0.0) | {name: known_after[name] for name in modelled if name in known_after}
    settled |= model.known_after
    return config if settled == model.known_after else config.changed({"model.known_after": settled})


def _check_numeric(dataset: Dataset, name: str, present: list[str]) -> None:
    if name in dataset.covariates:
        raise ConfigError(
            f"{name!r} is a covariate, and only an {OUTCOME_PREFIX}* column can be modelled. If it describes the event "
            f"itself, rename it with --set table.columns.{OUTCOME_PREFIX}{name}={name}, and give that name."
        )
    if name not in present:
        raise ConfigError(f"The events have no outcome {name!r}. {suggestion(name, present)}".strip())
    if dataset.frame[name].dtype.kind not in "iuf":
        raise DataError(f"{name!r} holds labels, so it cannot be modelled as a number. Make it the `mark`.")
