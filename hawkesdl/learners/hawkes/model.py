"""A fitted Hawkes process as a model: its rates on a table, its step, its summary and its file."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.learners.hawkes import shares, summaries
from hawkesdl.learners.hawkes.counts import KernelCounts
from hawkesdl.learners.hawkes.parameters import MOST_DENSE
from hawkesdl.learners.hawkes.process import HawkesProcess
from hawkesdl.learners.hawkes.step import HawkesStep
from hawkesdl.learners.old_formats import upgraded_hawkes
from hawkesdl.learners.training.scaling import Scaling, encode
from hawkesdl.models.forward.columns import Column
from hawkesdl.models.forward.interface import Stepper
from hawkesdl.models.interface import curve_table, explosion_notices
from hawkesdl.wording import counted

_FILE = "hawkes.json"
_MATERIAL = 0.1  # a difference between two spectral radii


class HawkesModel(HawkesProcess):
    """It implements `IntensityModel`, `SelfExciting` and the level's `Reference`."""

    @cached_property
    def history(self) -> KernelCounts | None:
        if not (self.kernels or self.background_baseline or self.inhibitions):
            return None
        counts = [*zip(self.terms.sources, self.terms.decays, strict=True)]
        counts += [(inhibition.source, inhibition.decay) for inhibition in self.inhibitions]
        wait = 1 / sum(self.backgrounds)
        return KernelCounts.of(self.classes, counts, self.tick, self.background_baseline, self.weights, wait)

    @property
    def type_covariates(self) -> tuple[str, ...]:
        return (*(self.drivers.covariates if self.drivers else ()), *(self.history.names if self.history else ()))

    @property
    def scalings(self) -> tuple[Scaling, ...]:
        return self.drivers.scalings if self.drivers else ()

    @property
    def mark_covariates(self) -> tuple[str, ...]:
        return self.type_covariates if self.marks else ()

    @property
    def coefficients(self) -> pd.DataFrame:
        return summaries.coefficients(self)

    def branching_table(self) -> pd.DataFrame:
        return summaries.branchings(self)

    def kernel_table(self, most: int) -> pd.DataFrame:
        return summaries.kernel_curves(self, most)

    @property
    def curves(self) -> pd.DataFrame:
        """No rows: a Newton search has no training curve."""
        return curve_table({})

    @property
    def notices(self) -> list[str]:
        notices = explosion_notices(self.spectral_radius)
        if self.too_fast:
            notices.append(
                f"The times cannot resolve the decay of {counted(len(self.too_fast), 'kernel')}: it is faster than "
                f"{self.fastest_resolved:.3g} per second. The branching ratio then rests on how many events come "
                "almost together. Finer times, in seconds, would show the decay."
            )
        if self.too_slow:
            notices.append(
                f"The windows are too short to resolve the decay of {counted(len(self.too_slow), 'kernel')}: it is "
                f"slower than {self.slowest_resolved:.3g} per second, so the branching ratio is only a lower bound."
            )
        if (rival := self.rival_spectral_radius) is not None and abs(rival - self.spectral_radius) > _MATERIAL:
            notices.append(
                "The events cannot tell slow excitation from a background that differs or moves. The spectral radius "
                f"is {self.spectral_radius:.2g} by one reading and {rival:.2g} by the other, and the errors span both."
            )
        return notices

    def step(self, columns: tuple[Column, ...] | None = None, stamped: bool = True) -> HawkesStep:
        """columns: the covariates that it will be given, if not just its own."""
        on_clock = (self.tick, self.cascade) if self.tick and stamped else ()
        if columns is None:
            columns = tuple(scaling.column for scaling in self.scalings)
        parts = np.array(self.backgrounds), self.background_baseline, self.terms, self.weights, self.drivers
        return HawkesStep(self.classes, *parts, columns, *on_clock)

    def stepper(self) -> Stepper | None:
        from hawkesdl.learners.hawkes.branching import HawkesStepper  # numba is slow to load

        if self.drivers or any(factor.clock for factor in self.background_baseline.all_factors):
            return None
        return HawkesStepper(self.step(), self.step(stamped=False))

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(self.model_dump_json(indent=1), encoding="utf-8")
        self.coefficients.to_parquet(folder / "coefficients.parquet", index=False)

    @classmethod
    def load(cls, folder: Path) -> "HawkesModel":
        return cls.model_validate(upgraded_hawkes(json.loads((folder / _FILE).read_bytes())))

    def summary(self) -> dict[str, Any]:
        size, terms = len(self.classes), self.terms
        exponentials = len(set(terms.decays)) if self.decay_structure == "sum" else 1
        pairs = size**2 if self.allowed_pairs is None else self.allowed_pairs
        pairs = pairs if size <= MOST_DENSE else len(self.kernels)
        decays = {"fixed": 0, "pair": pairs}.get(self.decay_structure, exponentials)
        others = self.background_baseline.terms + (len(self.weights.powers) if self.weights else 0)
        others += sum(chain.terms for chain in self.level.chains) if self.level else 0
        others += self.drivers.terms if self.drivers else 0
        summary = {
            "parameters": size + pairs * exponentials + decays + others,
            "decay_structure": self.decay_structure,
            "exponentials": exponentials,
            "spectral_radius": self.spectral_radius,
            "training_log_likelihood": self.training_log_likelihood,
            "converged": self.converged,
        }
        unresolved = len(self.too_fast) + len(self.too_slow)
        if self.tick or unresolved:
            summary["unresolved_decays"] = unresolved
        return summary | self.background_baseline.summary()

    def baseline(self, times: np.ndarray) -> np.ndarray:
        """Always 1, since a Hawkes baseline multiplies only the background, inside the intensities."""
        return np.ones(len(times))

    def log_intensities(self, states: pd.DataFrame) -> np.ndarray:
        rates = self.class_rates(states)
        if self.marks:
            rates = np.add.reduceat(rates, np.searchsorted(self.classes.type_index, np.arange(len(self.types))))
        return np.log(rates, out=rates).T

    def log_probabilities(self, states: pd.DataFrame) -> np.ndarray:
        rates = self.class_rates(states)
        return np.log(rates / rates.sum(0)).T

    def background_rates(self, states: pd.DataFrame) -> np.ndarray:
        """The part of each class's rate that no earlier event adds, as (classes, rows)."""
        rates = self._backgrounds(states)
        return self.cascade @ rates if self.tick else rates

    def expected_backgrounds(self, starts: Any, ends: Any, groups: np.ndarray) -> Any:
        of_groups = self._by_baseline @ np.eye(groups.max() + 1)[groups]
        return (self.background_baseline.mean_between(starts, ends) @ of_groups) * (ends - starts)[:, None]

    @property
    def _by_baseline(self) -> np.ndarray:
        """What each column of the baseline's `by_type` adds to each class's background rate."""
        columns = self.classes.type_index * bool(self.background_baseline.groups)
        rates = (np.arange(columns.max() + 1)[:, None] == columns) * np.array(self.backgrounds)
        return rates @ self.cascade.T if self.tick else rates

    def _backgrounds(self, states: pd.DataFrame) -> np.ndarray:
        rates, history = np.array(self.backgrounds)[:, None].repeat(len(states), 1), self.history
        if history is not None and self.background_baseline:
            factors = np.array([states[name].to_numpy(float) for name in history.baseline_names])
            rates *= factors[self.background_baseline.part_of(self.classes.type_index)]
        if self.drivers:
            names = [history.name_of(pair.source, pair.decay) for pair in self.inhibitions] if history else []
            inputs = encode(self.scalings, states).values()
            rates *= self.drivers.factors(inputs, (states[name].to_numpy(float) for name in names)).T
        return rates

    def class_rates(self, states: pd.DataFrame) -> np.ndarray:
        """(classes, rows)"""
        rates, terms = self._backgrounds(states), self.terms
        if self.history is None:
            return rates
        split = shares.of(terms.decays, self.tick)
        for target, source, branching, decay, height in zip(*terms, split.height[0], strict=True):
            rates[target] += branching * height * states[self.history.name_of(source, decay)].to_numpy(float)
        return self.cascade @ rates if self.tick else rates
