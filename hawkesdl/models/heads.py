"""An estimator is a list of heads. A head says which events it counts, in which columns, and from which covariates."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hawkesdl.errors import ConfigError
from hawkesdl.events.classes import Classes
from hawkesdl.models.settings import ModelSettings


@dataclass(frozen=True)
class Head:
    """columns: for each class, the head's column that counts it, or -1 if the head ignores it.

    A ratio head has an output for each column but the first, whose log-ratio is 0. An intensity head has one for each.
    """

    name: str
    covariates: tuple[str, ...]
    columns: tuple[int, ...]
    labels: tuple[str, ...]
    intensity: bool = False

    @property
    def outputs(self) -> int:
        return len(self.labels) - (not self.intensity)

    @property
    def of_marks(self) -> bool:
        return self.name.startswith("mark")

    def rate_and_shares(self, outputs: np.ndarray) -> tuple[np.ndarray | float, np.ndarray]:
        """From one row's outputs to its factor in the total rate, and the chance of each of its columns."""
        logs = outputs if self.intensity else np.concatenate([np.zeros(1), outputs])
        sizes = np.exp(logs - logs.max())
        return np.exp(logs).sum() if self.intensity else 1.0, sizes / sizes.sum()


def classes_for(model: ModelSettings, classes: Classes) -> Classes:
    return classes.without_marks() if model.method == "ratio" else classes


def heads_for(model: ModelSettings, classes: Classes) -> list[Head]:
    """The log-probability of a class is the sum of the heads that count it. An intensity head comes first."""
    x = model.type_covariates or ()
    if model.method in ("one-step", "likelihood"):  # (4.8), Example 2.1
        both = tuple(dict.fromkeys(x + mark_covariates(model, classes)))
        return [Head("joint", both, tuple(range(len(classes))), classes.names, model.of_intensities)]
    labels = classes.without_marks().names  # (4.10), Example 2.3
    return [
        Head("type", x, tuple(classes.type_index.tolist()), labels, model.of_intensities),
        *_mark_heads(model, classes),
    ]


def mark_covariates(model: ModelSettings, classes: Classes) -> tuple[str, ...]:
    """The mark covariates that any type reads."""
    return tuple(dict.fromkeys(name for head in _mark_heads(model, classes) for name in head.covariates))


def _mark_heads(model: ModelSettings, classes: Classes) -> list[Head]:  # (4.12)
    heads = []
    for position, marks in enumerate(classes.marks or ()):
        if len(marks) > 1:
            own, label = classes.type_index == position, classes.types[position]
            columns = tuple(np.where(own, np.cumsum(own) - 1, -1).tolist())
            heads.append(Head(f"mark {label}", _covariates_of_type(model, label), columns, tuple(map(str, marks))))
    return heads


def _covariates_of_type(model: ModelSettings, label: object) -> tuple[str, ...]:
    if not isinstance(model.mark_covariates, Mapping):
        return model.mark_covariates or ()
    by_label = {str(key): names for key, names in model.mark_covariates.items()}
    if str(label) not in by_label:
        raise ConfigError(f"model.mark_covariates has no list for the type {label!r}. Add one; it may be empty.")
    return by_label[str(label)]
