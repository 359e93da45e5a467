"""What a true process and a fitted model both answer, so that evaluation need not know which it holds."""

from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from hawkesdl.events.classes import Classes
from hawkesdl.events.history import History


class Predictor(Protocol):
    @property
    def classes(self) -> Classes: ...

    @property
    def type_covariates(self) -> tuple[str, ...]:
        """X: what the type depends on."""

    @property
    def mark_covariates(self) -> tuple[str, ...]:
        """Y: what any type's mark depends on."""

    @property
    def history(self) -> History | None:
        """The recipe of those covariates that are computed from earlier events."""

    def log_probabilities(self, states: pd.DataFrame) -> np.ndarray:
        """log p(type, mark | covariates) of (4.13), as float64 (rows, classes)."""


@runtime_checkable
class IntensityPredictor(Predictor, Protocol):
    """A predictor that also says when events come: rate_i(t) = baseline(t) * intensity_i(X_t)."""

    def log_intensities(self, states: pd.DataFrame) -> np.ndarray:
        """log intensity_i(X), as (rows, types)."""

    def baseline(self, times: np.ndarray) -> np.ndarray: ...


def covariates_of(predictor: Predictor) -> tuple[str, ...]:
    return tuple(dict.fromkeys(predictor.type_covariates + predictor.mark_covariates))
