"""What a true process, a fitted model and a simple baseline all answer, so that no score need know which it holds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from hawkesdl.events.classes import Classes
from hawkesdl.events.history import History
from hawkesdl.models.forward.interface import Stepper
from hawkesdl.models.step import Step


class Model(Protocol):
    """Says which event comes next."""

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
class IntensityModel(Model, Protocol):
    """Also says when events come: rate_i(t) = baseline(t) * intensity_i(X_t)."""

    def log_intensities(self, states: pd.DataFrame) -> np.ndarray:
        """log intensity_i(X), as (rows, types)."""

    def baseline(self, times: np.ndarray) -> np.ndarray: ...


@runtime_checkable
class SelfExciting(Protocol):
    """Its rates add up the effects of earlier events. Tables have `target`, `source`, `estimate`, `standard_error`."""

    tells_background: bool

    def branching_table(self) -> pd.DataFrame:
        """How many events of one class an event of another triggers directly. Pairs with no effect have no row."""

    def kernel_table(self, most: int) -> pd.DataFrame:
        """The rate that an event adds at each `lag`, for the `most` pairs with the largest branching ratios."""


@runtime_checkable
class KnowsOutcomes(Protocol):
    """A truth that drew some outcomes too."""

    def outcome_log_densities(self, columns: Sequence[str], events: pd.DataFrame) -> np.ndarray | None:
        """Of these columns together, at each event. None if it has no law for them."""


@runtime_checkable
class DirectlyDrawn(Protocol):
    """Its law gives a quicker way to draw events than thinning."""

    def stepper(self) -> Stepper | None:
        """None if this fit has parts that the quicker way cannot draw."""


class FittedModel(Model, Protocol):
    """What a learner returns."""

    @property
    def curves(self) -> pd.DataFrame:
        """A `curve_table`, which may have no rows."""

    @property
    def coefficients(self) -> pd.DataFrame | None:
        """Estimates and standard errors, for a parametric model."""

    def summary(self) -> dict[str, Any]:
        """JSON facts about the training, which join the fit's metrics."""

    def save(self, folder: Path) -> None: ...

    def step(self) -> Step:
        """The same model, one event at a time: for streams, forecasts, simulations and export."""


def curve_table(curves: Mapping[str, list[tuple[int, float, float]]]) -> pd.DataFrame:
    """The training curves, from each head's points."""
    points = [(head, *point) for head, curve in curves.items() for point in curve]
    return pd.DataFrame(points, columns=["head", "step", "training_loss", "validation_loss"])


def explosion_notices(spectral_radius: float) -> list[str]:
    """What to tell the user of a model whose branching ratios have this spectral radius, if anything."""
    if spectral_radius < 1:
        return []
    return [
        f"The Hawkes fit is explosive: the spectral radius of its branching ratios is {spectral_radius:.3g}, so its "
        "rate grows without bound, and only short forecasts mean anything. A trend in the events' rate can cause this."
    ]


def covariates_of(model: Model) -> tuple[str, ...]:
    return tuple(dict.fromkeys(model.type_covariates + model.mark_covariates))
