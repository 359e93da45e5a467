"""A fitted Hawkes process over (type, mark) classes:

rate_i(t) = backgrounds[i] + sum over earlier events, of class j at time s, of
            branchings[i][j] * decays[i][j] * exp(-decays[i][j] * (t - s))
"""

from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from hawkesdl.events.classes import Classes, Label
from hawkesdl.events.table import EventTable
from hawkesdl.learners.hawkes.counts import KernelCounts
from hawkesdl.settings import Settings

_FILE = "hawkes.json"
Matrix = tuple[tuple[float, ...], ...]


class HawkesModel(Settings):
    """An IntensityModel."""

    types: tuple[Label, ...] = Field(description="The event types.")
    marks: tuple[tuple[Label, ...], ...] | None = Field(description="Each type's marks.")
    backgrounds: tuple[float, ...] = Field(description="Each class's rate with no history, per second.")
    branchings: Matrix = Field(description="[i][j]: events of class i that one event of class j triggers directly.")
    decays: Matrix = Field(description="[i][j]: how fast that effect fades, per second.")
    decay_structure: Literal["fixed", "shared", "pair"] = Field(description="Given, one for all, or one a pair.")
    standard_errors: tuple[tuple[float | None, ...], ...] = Field(
        description="For each class: of its background, branchings and decays. None for a parameter at a bound."
    )
    training_log_likelihood: float = Field(description="The maximum that the fit reached.")
    converged: bool = Field(description="False if the search stopped at its step limit.")

    @cached_property
    def classes(self) -> Classes:
        return Classes(self.types, self.marks)

    @cached_property
    def history(self) -> KernelCounts | None:
        return KernelCounts.of(self.classes, [(source, decay) for _, source, _, decay in self._kernels()])

    @property
    def type_covariates(self) -> tuple[str, ...]:
        return self.history.names if self.history else ()

    @property
    def mark_covariates(self) -> tuple[str, ...]:
        return self.type_covariates if self.marks else ()

    @property
    def spectral_radius(self) -> float:
        """Under 1 for a stationary process. The fit does not force it to be."""
        return float(np.abs(np.linalg.eigvals(self.branchings)).max())

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row a parameter: `parameter`, `target`, `source`, `estimate` and `standard_error`."""
        names = self.classes.names
        decays = np.where(np.array(self.branchings) > 0, self.decays, np.nan)  # no effect, so no decay
        return pd.DataFrame(
            {
                "parameter": ["background", *["branching"] * len(names), *["decay"] * len(names)] * len(names),
                "target": np.repeat(names, 1 + 2 * len(names)),
                "source": [None, *names, *names] * len(names),
                "estimate": np.column_stack([self.backgrounds, self.branchings, decays]).ravel(),
                "standard_error": np.array(self.standard_errors, float).ravel(),
            }
        )

    @property
    def curves(self) -> pd.DataFrame:
        """No rows: a Newton search has no training curve."""
        return pd.DataFrame(columns=["head", "step", "training_loss", "validation_loss"])

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(self.model_dump_json(indent=1), encoding="utf-8")
        self.coefficients.to_parquet(folder / "coefficients.parquet", index=False)

    @classmethod
    def load(cls, folder: Path) -> "HawkesModel":
        return cls.model_validate_json((folder / _FILE).read_bytes())

    def summary(self) -> dict[str, Any]:
        size = len(self.classes)
        return {
            "parameters": size + size**2 + {"fixed": 0, "shared": 1, "pair": size**2}[self.decay_structure],
            "decay_structure": self.decay_structure,
            "spectral_radius": self.spectral_radius,
            "training_log_likelihood": self.training_log_likelihood,
            "converged": self.converged,
        }

    def baseline(self, times: np.ndarray) -> np.ndarray:
        return np.ones(len(times))

    def log_intensities(self, states: pd.DataFrame) -> np.ndarray:
        firsts = np.searchsorted(self.classes.type_index, np.arange(len(self.types)))
        return np.log(np.add.reduceat(self._rates(states), firsts)).T

    def log_probabilities(self, states: pd.DataFrame) -> np.ndarray:
        rates = self._rates(states)
        return np.log(rates / rates.sum(0)).T

    def log_likelihood(self, events: EventTable) -> float:
        """Exact, with each window starting from an empty history."""
        from hawkesdl.learners.hawkes.likelihood import Likelihood  # numba, which predicting does not need

        likelihood = Likelihood.of(events, self.classes)
        parameters = np.column_stack([self.backgrounds / likelihood.mean_rates, self.branchings, np.log(self.decays)])
        return float(sum(likelihood.of_target(target, row)[0] for target, row in enumerate(parameters)))

    def _kernels(self) -> list[tuple[int, int, float, float]]:
        """(target, source, branching, decay) of each pair that has an effect."""
        pairs = np.argwhere(self.branchings).tolist()
        return [(i, j, self.branchings[i][j], self.decays[i][j]) for i, j in pairs]

    def _rates(self, states: pd.DataFrame) -> np.ndarray:
        """(classes, rows)"""
        rates = np.repeat(np.array(self.backgrounds)[:, None], len(states), 1)
        for target, source, branching, decay in self._kernels():
            rates[target] += branching * decay * states[KernelCounts.name(self.classes, source, decay)].to_numpy(float)
        return rates
