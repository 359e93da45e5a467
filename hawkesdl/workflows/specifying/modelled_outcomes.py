"""Which outcomes a fit models, and when each is known. One that is known late must never join the past."""

from hawkesdl.config.tree import Config
from hawkesdl.errors import ConfigError, DataError, suggestion
from hawkesdl.events.amount_weights import moves_rates, weighting_for
from hawkesdl.events.covariate_choice import choose_covariates, is_size, mark_covariate_names
from hawkesdl.events.history import check_known_at_once
from hawkesdl.events.settings import OUTCOME_PREFIX
from hawkesdl.events.split import before
from hawkesdl.learners.registry import find_learner
from hawkesdl.markets.settings import horizons_of
from hawkesdl.models.settings import ModelSettings
from hawkesdl.workflows.data.dataset import Dataset


def with_modelled_outcomes(dataset: Dataset, config: Config) -> Config:
    """With `model.known_after` written out for each modelled outcome of which the data or the settings tell."""
    model = config.model
    present = [name for name in dataset.frame if name.startswith(OUTCOME_PREFIX)]
    modelled = model.modelled_outcomes
    for name in (*modelled, *model.known_after):
        _check_numeric(dataset, name, present)
    if repeated := [name for name in modelled if modelled.count(name) > 1]:
        raise ConfigError(f"{repeated[0]} is to be modelled twice. Name it once.")
    recorded = dataset.known_after
    for name, delay in model.known_after.items():
        if delay < recorded.get(name, 0):
            raise ConfigError(
                f"model.known_after.{name} is {delay:g}, but the data say that it is known only {recorded[name]:g} s "
                "after its event. Leave the setting out."
            )
    recorded = horizons_of(present) | recorded
    read = (*(model.outcomes or ()), *config.history.weights)
    check_known_at_once(read, recorded | model.known_after)
    # An amount of any other name may be a later return, or a loss that takes months to settle.
    assumed = {name: 0.0 for name in modelled if name in read or name not in model.amounts or is_size(name)}
    settled = assumed | {name: recorded[name] for name in modelled if name in recorded} | model.known_after
    return config if settled == model.known_after else config.changed({"model.known_after": settled})


def with_outcome_covariates(dataset: Dataset, model: ModelSettings) -> ModelSettings:
    """Heads read the learner's covariates. Beside kernels, they also take those that another learner would."""
    if model.outcome_covariates is None and (not find_learner(model.learner).has_kernels or not model.outcome_heads):
        return model
    marked = "mark" in dataset.frame
    try:
        of_types, of_marks = choose_covariates(
            dataset, model.outcome_covariates, model.outcome_covariates if marked else ()
        )
    except DataError as error:
        raise DataError(f"{error} For modelled outcomes, that list is model.outcome_covariates.") from None
    names = dict.fromkeys((*of_types, *mark_covariate_names(of_marks)))
    return model.model_copy(
        update={"outcome_covariates": tuple(name for name in names if name not in dataset.history_names)}
    )


def with_amounts_in_rates(dataset: Dataset, config: Config, cut: int) -> Config:
    """With `history.weights` for each amount that tells when later events come, unless the settings decide that."""
    model, learner = config.model, find_learner(config.model.learner)
    at_once = [name for name in model.amounts if model.is_known_at_once(name)]
    timed = model.of_intensities or learner.has_kernels
    settled = config.history.weights or config.history.enabled is False or model.outcomes is not None
    if not (at_once and timed) or settled:
        return config
    if model.type_covariates is not None and learner.reads_history_covariates and not config.history.enabled:
        return config
    training, weights = before(dataset, cut), {}
    moving = [name for name in at_once if moves_rates(training, name)]
    for name in moving:
        weighting = None if dataset.frame[name].hasnans else weighting_for(training.frame[name])
        if weighting or (learner.learns_history and not learner.reads_history_covariates):
            weights[name] = weighting or "value"  # such a learner reads any value, whatever its weighting
    if learner.learns_history and len(weights) < len(moving):  # a mixture's recurrent part can still read them
        from hawkesdl.learners.recurrent.features import outcomes_to_read  # no other learner pays for its imports

        config = config.changed({"model.outcomes": outcomes_to_read(training, None, moving)})
    return config.changed({"history.weights": weights}) if weights else config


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
