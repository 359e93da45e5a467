"""A fitted baseline: a product of factors of mean 1, each a cycle or a course in time."""

from typing import Any

import numpy as np
from pydantic import Field

from hawkesdl.models.tracing.traced import lookup
from hawkesdl.settings import Settings


class Factor(Settings):
    period: float | None = Field(description="In seconds. None for a trend, or a course that all windows share.")
    phases: tuple[float, ...] = Field(description="Evenly spaced, in seconds.")
    values: tuple[float, ...] = Field(description="The factor at each phase.")
    cyclic: bool = Field(description="It wraps round beyond the phases. Otherwise it is flat there.")
    terms: int = Field(description="How many parameters its shape has.")
    stepped: bool = Field(False, description="It takes the nearest phase's value, not the line between two.")
    after: float | None = Field(None, description="Its value after the last phase, if not the last value.")

    @property
    def padded(self) -> np.ndarray:
        """The values, with the one before the first phase and the one after the last."""
        if self.cyclic:
            return np.array([self.values[-1], *self.values, self.values[0]])
        return np.array([self.values[0], *self.values, self.values[-1] if self.after is None else self.after])

    def at(self, times: np.ndarray) -> np.ndarray:
        padded, size = self.padded, len(self.values)
        if self.period is not None:
            times = phase_of(times, self.period)
        places = (times - self.phases[0]) * ((size - 1) / (self.phases[-1] - self.phases[0]))
        if self.stepped:
            return lookup(padded, np.rint(np.clip(places + 1, 0, size + 1)).astype(np.intp))
        return np.interp(places, np.arange(-1.0, size + 1), padded)

    def scaled(self, scale: float) -> "Factor":
        return self.model_copy(update={"values": tuple(scale * value for value in self.values)})

    def flat(self) -> "Factor":
        return self.model_copy(update={"values": (1.0,) * len(self.values), "terms": 0})


class Baseline(Settings):
    factors: tuple[Factor, ...] = Field((), description="With none, the baseline is constant.")

    def __bool__(self) -> bool:
        return bool(self.factors)

    @property
    def terms(self) -> int:
        return sum(factor.terms for factor in self.factors)

    @property
    def periods(self) -> list[float]:
        return [factor.period for factor in self.factors if factor.period is not None]

    def at(self, times: np.ndarray) -> np.ndarray:
        product = np.ones(len(times))
        for factor in self.factors:
            product = product * factor.at(times)
        return product

    def without(self, position: int) -> "Baseline":
        return Baseline(factors=self.factors[:position] + self.factors[position + 1 :])

    def pruned(self) -> "Baseline":
        """Less the factors that turned out flat."""
        return Baseline(factors=tuple(factor for factor in self.factors if factor.terms))

    def summary(self) -> dict[str, Any]:
        """For a fit's metrics."""
        if not self:
            return {}
        parts = [f"cycle of {period:.10g} s" for period in self.periods]
        if len(parts) < len(self.factors):
            parts.append("course in time")
        summary = {"baseline_factors": ", ".join(parts), "baseline_terms": self.terms}
        return summary | {"baseline_period": self.periods[0]} if self.periods else summary


def phase_of(times: np.ndarray, period: float) -> np.ndarray:
    """`times % period`, several times faster."""
    return times - period * np.floor(times / period)
