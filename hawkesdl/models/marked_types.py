"""Which types have a mark to learn, and from which covariates. Importing this does not load torch."""

from collections.abc import Mapping

from hawkesdl.errors import ConfigError
from hawkesdl.events.classes import Classes, Label
from hawkesdl.models.settings import ModelSettings


def marked_types(model: ModelSettings, classes: Classes) -> dict[Label, tuple[str, ...]]:
    """Each type that has several marks, with the covariates that they are learned from."""
    pairs = zip(classes.types, classes.marks or (), strict=False)
    return {label: _covariates_of_type(model, label) for label, marks in pairs if len(marks) > 1}


def mark_covariates(model: ModelSettings, classes: Classes) -> tuple[str, ...]:
    """The mark covariates that any type reads."""
    return tuple(dict.fromkeys(name for names in marked_types(model, classes).values() for name in names))


def _covariates_of_type(model: ModelSettings, label: Label) -> tuple[str, ...]:
    if not isinstance(model.mark_covariates, Mapping):
        return model.mark_covariates or ()
    by_label = {str(key): names for key, names in model.mark_covariates.items()}
    if str(label) not in by_label:
        raise ConfigError(f"model.mark_covariates has no list for the type {label!r}. Add one; it may be empty.")
    return by_label[str(label)]
