"""Marks that are settled only after their event, as a change of price is, must not tell when the next event comes."""

from typing import cast

from hawkesdl.errors import DataError
from hawkesdl.events.history import add_history
from hawkesdl.events.settings import HistorySettings
from hawkesdl.learners.registry import find_learner
from hawkesdl.models.settings import LearnerChoice, ModelSettings
from hawkesdl.workflows.data.dataset import Dataset

REASON = "These events' marks are known only after the event, so they can reveal when the next one comes."


def reads_marks_at_once(choice: LearnerChoice) -> bool:
    """Whether the learner reads earlier events itself, and not through history covariates."""
    learner = find_learner(choice)
    return learner.learns_history or learner.has_kernels


def check_learner(model: ModelSettings) -> None:
    if reads_marks_at_once(model.learner):
        raise DataError(
            f"{REASON} The {model.learner_name} learner would read it from the event's own time. Use --learner network "
            "or linear, which count earlier events by type alone, or a mark that is known at once."
        )


def with_history_by_type(dataset: Dataset, model: ModelSettings) -> tuple[Dataset, ModelSettings]:
    """Counts by type take the place of any by class, in the events and among the covariates that `model` names."""
    history = dataset.history
    if history is None or history.marks is None:
        return dataset, model
    kept = history.model_dump(include={"scales", "gap", "weights"})
    settings = HistorySettings(by="type", recent=max(history.lags, default=0), **kept)
    dataset = cast(Dataset, add_history(dataset, settings, first_lag=min(history.lags, default=1)))
    by_class, by_type = history.count_names, history.model_copy(update={"marks": None}).count_names

    def replaced(names: tuple[str, ...]) -> tuple[str, ...]:
        if set(by_class).isdisjoint(names):
            return names
        return (*(name for name in names if name not in by_class), *by_type)

    return dataset, model.with_covariates(replaced)
