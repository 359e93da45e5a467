"""A fitted Hawkes process over (type, mark) classes:

rate_i(t) = backgrounds[i] * background_baseline(t) + sum over earlier events, of class j at time s, of
            branchings[i][j] * decays[i][j] * exp(-decays[i][j] * (t - s))

On a clock, the rate at a stamp is the count expected in its tick, given the earlier ticks, divided by the tick.
"""

from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from hawkesdl.events.classes import Classes, Label
from hawkesdl.learners.hawkes import kernels
from hawkesdl.learners.hawkes.counts import BASELINE, KernelCounts
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.settings import Settings
from hawkesdl.wording import counted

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
    tick: float = Field(0, description="The step of the clock that it was fitted on, or 0.")
    unresolved: tuple[tuple[int, int], ...] = Field((), description="Each [i, j] that fades too fast for the clock.")
    background_baseline: Baseline = Field(Baseline(), description="The factor of mean 1 on the backgrounds.")

    @cached_property
    def classes(self) -> Classes:
        return Classes(self.types, self.marks)

    @cached_property
    def history(self) -> KernelCounts | None:
        read = [(source, self.decays[target][source]) for target, source in np.argwhere(self.branchings).tolist()]
        if not (read or self.background_baseline):
            return None
        return KernelCounts.of(self.classes, read or [(0, self.decays[0][0])], self.tick, self.background_baseline)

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
        """A row a parameter: `parameter`, `target`, `source`, `estimate` and `standard_error`.

        A decay that the clock cannot resolve has neither number, but a `note`.
        """
        names = self.classes.names
        decays = np.where(np.array(self.branchings) > 0, self.decays, np.nan)  # no effect, so no decay
        table = pd.DataFrame(
            {
                "parameter": ["background", *["branching"] * len(names), *["decay"] * len(names)] * len(names),
                "target": np.repeat(names, 1 + 2 * len(names)),
                "source": [None, *names, *names] * len(names),
                "estimate": np.column_stack([self.backgrounds, self.branchings, decays]).ravel(),
                "standard_error": np.array(self.standard_errors, float).ravel(),
            }
        )
        if self.unresolved:
            rows = [target * (1 + 2 * len(names)) + 1 + len(names) + source for target, source in self.unresolved]
            table["note"] = ""
            table.loc[rows, ["estimate", "note"]] = np.nan, f"unresolved: over {kernels.RESOLVED / self.tick:.3g}"
        return table

    @property
    def notices(self) -> list[str]:
        if not self.unresolved:
            return []
        return [
            f"The clock's step of {self.tick:.6g} s cannot resolve the decay of "
            f"{counted(len(self.unresolved), 'kernel')}: it is faster than {kernels.RESOLVED / self.tick:.3g} per "
            "second. The branching then rests on how many events share a tick. Finer times would show the decay."
        ]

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
        decays = {"fixed": 0, "shared": 1, "pair": size**2}[self.decay_structure]
        summary = {
            "parameters": size + size**2 + decays + self.background_baseline.terms,
            "decay_structure": self.decay_structure,
            "spectral_radius": self.spectral_radius,
            "training_log_likelihood": self.training_log_likelihood,
            "converged": self.converged,
        }
        if self.tick:
            summary["unresolved_decays"] = len(self.unresolved)
        return summary | self.background_baseline.summary()

    def baseline(self, times: np.ndarray) -> np.ndarray:
        """None multiplies the whole rate. That of the background is part of the intensities."""
        return np.ones(len(times))

    def log_intensities(self, states: pd.DataFrame) -> np.ndarray:
        firsts = np.searchsorted(self.classes.type_index, np.arange(len(self.types)))
        return np.log(np.add.reduceat(self._rates(states), firsts)).T

    def log_probabilities(self, states: pd.DataFrame) -> np.ndarray:
        rates = self._rates(states)
        return np.log(rates / rates.sum(0)).T

    def _rates(self, states: pd.DataFrame) -> np.ndarray:
        """(classes, rows)"""
        branchings, decays = np.array(self.branchings), np.array(self.decays)
        heights = kernels.next_tick(decays * self.tick)[0] / self.tick if self.tick else decays
        factor = states[BASELINE].to_numpy(float) if self.background_baseline else np.ones(len(states))
        rates = np.outer(self.backgrounds, factor)
        for i, j in np.argwhere(branchings).tolist():
            counts = states[KernelCounts.name(self.classes, j, self.decays[i][j])].to_numpy(float)
            rates[i] += branchings[i, j] * heights[i, j] * counts
        if not self.tick:
            return rates
        # Each of those events sets off children within its tick, and they their own.
        return np.linalg.inv(np.eye(len(rates)) - kernels.within_tick(branchings, decays * self.tick)) @ rates
