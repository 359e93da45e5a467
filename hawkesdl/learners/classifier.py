"""Any classifier with scikit-learn's `fit` and `predict_proba`, as a rival in `compare`. A run cannot hold one."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.classes import Classes
from hawkesdl.events.history import History
from hawkesdl.learners.specification import Specification, all_events
from hawkesdl.models.marked_types import mark_covariates
from hawkesdl.models.references import Frequencies


@dataclass(frozen=True, eq=False)
class ClassifierModel:
    """One classifier of the (type, mark) classes. It reads numbers as they are, and an indicator for each category."""

    classes: Classes
    type_covariates: tuple[str, ...]
    mark_covariates: tuple[str, ...]
    history: History | None
    classifier: Any
    medians: pd.Series
    frequencies: Frequencies

    def log_probabilities(self, states: pd.DataFrame) -> np.ndarray:
        inputs = as_numbers(states, self.type_covariates + self.mark_covariates)
        inputs = inputs.reindex(columns=self.medians.index, fill_value=0).fillna(self.medians)
        counts, probabilities = self.frequencies.counts, np.zeros((len(states), len(self.classes)))
        probabilities[:, counts > 0] = self.classifier.predict_proba(inputs.to_numpy())
        # One more event's worth of the frequencies keeps the loss finite where a forest says 0.
        return np.log((counts.sum() * probabilities + self.frequencies.shares) / (counts.sum() + 1))


def fit(source: Source[Any], specification: Specification) -> ClassifierModel:
    model, classes = specification.model, specification.classes
    if isinstance(model.learner, type):
        raise ConfigError(f"Give an instance of the classifier, such as {model.learner.__name__}(), not its class.")
    events = all_events(source, specification)
    of_types, of_marks = model.type_covariates or (), mark_covariates(model, classes)
    inputs = as_numbers(events.frame, of_types + of_marks).iloc[events.in_order_of_time(events.frame)]
    medians = inputs.median().fillna(0)
    labels = np.unique(classes.codes(events.frame), return_inverse=True)[1][inputs.index]
    classifier: Any = deepcopy(model.learner)
    classifier.fit(inputs.fillna(medians).to_numpy(), labels)
    history = events.history_among(of_types + of_marks)
    frequencies = Frequencies(classes, classes.counts(events.frame))
    return ClassifierModel(classes, of_types, of_marks, history, classifier, medians, frequencies)


def as_numbers(rows: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    columns = rows[list(dict.fromkeys(names))]
    return pd.get_dummies(columns).astype(float) if names else columns
