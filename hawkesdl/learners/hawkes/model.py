"""A fitted Hawkes process over (type, mark) classes:

rate_i(t) = backgrounds[i] * background_baseline(t) + sum over earlier events, of class j at time s with weight w, of
            w * sum over the terms from j to i of branching * decay * exp(-decay * (t - s))

On a clock, the rate at a stamp is the count expected in its tick, given the earlier ticks, divided by the tick.
"""

from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from hawkesdl.events.classes import Classes, Label
from hawkesdl.learners.hawkes import shares, summaries
from hawkesdl.learners.hawkes.counts import BASELINE, KernelCounts
from hawkesdl.learners.hawkes.kernels import Kernel, Terms
from hawkesdl.learners.hawkes.parameters import FASTEST, MOST_DENSE
from hawkesdl.learners.hawkes.step import HawkesStep
from hawkesdl.learners.hawkes.weights import Weights
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.forward.interface import Stepper
from hawkesdl.models.interface import explosion_notices
from hawkesdl.settings import Settings
from hawkesdl.wording import counted

_FILE = "hawkes.json"
_WITHIN_LIMIT = 0.99  # of the fastest decay that the search tries, so that one which stopped there is beyond it
DecayStructure = Literal["fixed", "shared", "pair", "sum"]


class HawkesModel(Settings):
    """A fitted Hawkes process. It implements `IntensityModel` and `SelfExciting`."""

    types: tuple[Label, ...] = Field(description="The event types.")
    marks: tuple[tuple[Label, ...], ...] | None = Field(description="Each type's marks.")
    backgrounds: tuple[float, ...] = Field(description="Each class's rate with no history, per second.")
    background_errors: tuple[float | None, ...] = Field(description="Their standard errors. None at a bound.")
    background_baseline: Baseline = Field(Baseline(), description="The factor of mean 1 on the backgrounds.")
    kernels: tuple[Kernel, ...] = Field(description="Those that are not 0.")
    weights: Weights | None = Field(None, description="How outcomes weigh their events, if they do.")
    decay_structure: DecayStructure = Field(description="Given, one for all, one for each pair, or several for all.")
    training_log_likelihood: float = Field(description="The maximum that the fit reached.")
    converged: bool = Field(description="False if the search stopped at its step limit.")
    tick: float = Field(0, description="The step of the clock that it was fitted on, or 0.")
    slowest_resolved: float = Field(0, description="The lower limit at which a decay stopped, or 0 if none did.")

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, saved: Any) -> Any:
        """A run of format 1 holds whole matrices, with one exponential for each pair."""
        if not isinstance(saved, dict) or "branchings" not in saved:
            return saved
        rest = dict(saved)
        branchings, decays, errors = (rest.pop(key) for key in ("branchings", "decays", "standard_errors"))
        variances = np.nan_to_num(np.array(errors, float)[:, 1:] ** 2).reshape(len(errors), 2, -1)
        kernels = [
            {"target": i, "source": j, "branchings": [branchings[i][j]], "decays": [decays[i][j]]}
            | {"covariance": np.diag(variances[i, :, j]).tolist()}
            for i, j in np.argwhere(branchings).tolist()
        ]
        return rest | {"kernels": kernels, "background_errors": [row[0] for row in errors]}

    @cached_property
    def classes(self) -> Classes:
        return Classes(self.types, self.marks)

    @property
    def terms(self) -> Terms:
        rows = [(k.target, k.source, *term) for k in self.kernels for term in zip(k.branchings, k.decays, strict=True)]
        targets, sources, branchings, decays = np.array(rows, float).reshape(-1, 4).T.copy()
        return Terms(targets.astype(np.intp), sources.astype(np.intp), branchings, decays)

    @property
    def branchings(self) -> np.ndarray:
        """[i, j]: the events of class i that one event of class j triggers directly."""
        return self._matrix(self.terms.branchings)

    @property
    def spectral_radius(self) -> float:
        """Under 1 for a stationary process. The fit does not force it to be."""
        return float(np.abs(np.linalg.eigvals(self.branchings)).max())

    @cached_property
    def history(self) -> KernelCounts | None:
        if not (self.kernels or self.background_baseline):
            return None
        _, sources, _, decays = self.terms
        return KernelCounts(
            types=self.types,
            marks=self.marks,
            scales=np.unique(1 / decays).tolist() or [1 / sum(self.backgrounds)],
            decays=[np.unique(decays[sources == code]).tolist() for code in range(len(self.classes))],
            log=False,
            strict=True,
            tick=self.tick,
            baseline=self.background_baseline,
            weights={power.outcome: power.weighting for power in self.weights.powers} if self.weights else {},
            event_weights=self.weights,
        )

    @property
    def type_covariates(self) -> tuple[str, ...]:
        return self.history.names if self.history else ()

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
        return pd.DataFrame(columns=["head", "step", "training_loss", "validation_loss"])

    @property
    def fastest_resolved(self) -> float:
        """The times cannot show the shape of a faster decay, or the search cannot reach it."""
        if self.decay_structure == "fixed":
            return np.inf
        return min(shares.RESOLVED / self.tick if self.tick else np.inf, _WITHIN_LIMIT * FASTEST)

    @property
    def too_fast(self) -> list[Kernel]:
        """The kernels with a term that is clearly there, but fades too fast for the clock."""
        return [k for k in self.kernels if k.decays[0] > self.fastest_resolved and k.is_clear(0)]

    @property
    def too_slow(self) -> list[Kernel]:
        """The kernels with a term that hardly fades within a window, so that most of its area is never seen."""
        return [k for k in self.kernels if k.decays[-1] <= self.slowest_resolved and k.is_clear(-1)]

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
                f"slower than {self.slowest_resolved:.3g} per second, so the branching ratio is only a lower bound. "
                "Windows that differ in their rates look the same."
            )
        return notices

    def step(self, stamped: bool = True) -> HawkesStep:
        on_clock = (self.tick, self.cascade) if self.tick and stamped else ()
        backgrounds = np.array(self.backgrounds)
        return HawkesStep(self.classes, backgrounds, self.background_baseline, self.terms, self.weights, *on_clock)

    def stepper(self) -> Stepper:
        from hawkesdl.learners.hawkes.branching import HawkesStepper  # numba is slow to load

        return HawkesStepper(self.step(), self.step(stamped=False))

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(self.model_dump_json(indent=1), encoding="utf-8")
        self.coefficients.to_parquet(folder / "coefficients.parquet", index=False)

    @classmethod
    def load(cls, folder: Path) -> "HawkesModel":
        return cls.model_validate_json((folder / _FILE).read_bytes())

    def summary(self) -> dict[str, Any]:
        size, terms = len(self.classes), self.terms
        exponentials = len(set(terms.decays)) if self.decay_structure == "sum" else 1
        pairs = size**2 if size <= MOST_DENSE else len(self.kernels)
        decays = {"fixed": 0, "pair": pairs}.get(self.decay_structure, exponentials)
        others = self.background_baseline.terms + (len(self.weights.powers) if self.weights else 0)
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
        rates = self._rates(states)
        if self.marks:
            rates = np.add.reduceat(rates, np.searchsorted(self.classes.type_index, np.arange(len(self.types))))
        return np.log(rates, out=rates).T

    def log_probabilities(self, states: pd.DataFrame) -> np.ndarray:
        rates = self._rates(states)
        return np.log(rates / rates.sum(0)).T

    def _rates(self, states: pd.DataFrame) -> np.ndarray:
        """(classes, rows)"""
        factor = states[BASELINE].to_numpy(float) if self.background_baseline else np.ones(len(states))
        rates, terms = np.outer(self.backgrounds, factor), self.terms
        if self.history is None:
            return rates
        names, places, split = self.history.names, self.history.places, shares.of(terms.decays, self.tick)
        for target, source, branching, decay, height in zip(*terms, split.height[0], strict=True):
            rates[target] += branching * height * states[names[places[source, decay]]].to_numpy(float)
        return self.cascade @ rates if self.tick else rates

    @property
    def cascade(self) -> np.ndarray:
        """[i, j]: on a clock, an event of class j with the children of class i that it has in its tick, and theirs."""
        terms = self.terms
        within = self._matrix(terms.branchings * shares.of(terms.decays, self.tick).within[0])
        return np.linalg.inv(np.eye(len(within)) - within)

    def _matrix(self, of_terms: np.ndarray) -> np.ndarray:
        matrix = np.zeros((len(self.classes),) * 2)
        np.add.at(matrix, self.terms[:2], of_terms)
        return matrix
