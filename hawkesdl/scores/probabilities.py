"""Class probabilities for some rows, computed once and shared by every metric and figure."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.classes import Classes, Label
from hawkesdl.events.history import with_history
from hawkesdl.models.interface import Model


@dataclass(frozen=True, eq=False)
class Probabilities:
    classes: Classes
    logs: np.ndarray  # (rows, classes)

    @classmethod
    def of(cls, source: "Model | Probabilities", rows: pd.DataFrame) -> "Probabilities":
        """What a model says of `rows`, with any history covariates that they lack computed from them."""
        if isinstance(source, Probabilities):
            return source
        # Most of the work is on one class at a time, which is several times faster with its values side by side.
        return cls(source.classes, np.asfortranarray(source.log_probabilities(with_history(rows, source.history))))

    @cached_property
    def values(self) -> np.ndarray:
        return np.exp(self.logs)

    @cached_property
    def types(self) -> "Probabilities":
        """The probabilities of the types alone."""
        if self.classes.marks is None:
            return self
        by_type = [_log_sum(of_type) for of_type in np.split(self.logs.T, first_classes(self.classes)[1:])]
        return Probabilities(self.classes.without_marks(), np.array(by_type).T)

    @cached_property
    def log_marks(self) -> np.ndarray:
        """log p(mark | type), as (rows, classes). NaN where the type is impossible."""
        with np.errstate(invalid="ignore"):
            return self.logs - self.types.logs.T[self.classes.type_index].T

    def for_labels_of(self, rows: pd.DataFrame) -> "Probabilities":
        """Without the marks, if `rows` has none to check them against."""
        return self if "mark" in rows else self.types

    def on(self, classes: Classes) -> "Probabilities":
        """The same probabilities in the order of `classes`, and without marks if they have none."""
        source = self.types if classes.marks is None else self
        if source.classes == classes:
            return source
        if not same_classes(source.classes, classes):
            raise DataError(
                f"The model has the classes {', '.join(classes.names)}, but the process has "
                f"{', '.join(source.classes.names)}. Evaluate it on a simulation with the same classes."
            )
        return Probabilities(classes, source.logs[:, pd.Index(source.classes.names).get_indexer(classes.names)])


def _log_sum(logs: np.ndarray) -> np.ndarray:
    """Over the first axis, also where all of the terms are impossible."""
    largest = logs.max(0).clip(np.finfo(float).min)
    with np.errstate(divide="ignore"):
        return largest + np.log(np.exp(logs - largest).sum(0))


def same_classes(truth: Classes, fitted: Classes) -> bool:
    """Whether a fit, which may omit the marks, predicts the classes of a process."""
    return set((truth.without_marks() if fitted.marks is None else truth).names) == set(fitted.names)


def first_classes(classes: Classes) -> np.ndarray:
    """For each type, the position of its first class."""
    return np.searchsorted(classes.type_index, np.arange(len(classes.types)))


def class_label(label: Label, mark: Label | None = None) -> str:
    return f"type {label}" if mark is None else f"type {label}, mark {mark}"


def at_codes(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each row's value in the column of its own class, or NaN where its code is -1."""
    return np.where(
        codes >= 0, values.ravel("F").take(codes.astype(np.intp) * len(codes) + np.arange(len(codes))), np.nan
    )
