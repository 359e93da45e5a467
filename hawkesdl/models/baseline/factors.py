"""A fitted baseline: a product of factors of mean 1, each a cycle or a course in time.

The methods that read times can be traced, but for `at_events`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from hawkesdl.models.baseline.local_clock import LocalClock
from hawkesdl.models.tracing.traced import lookup
from hawkesdl.settings import Settings

_INSTANT = 1e-3  # of the time between two phases. Over a shorter gap, the rounding of an integral could show.


class Factor(Settings):
    period: float | None = Field(description="In seconds. None for a trend, or a course that all windows share.")
    phases: tuple[float, ...] = Field(description="Evenly spaced, in seconds.")
    values: tuple[float, ...] = Field(description="The factor at each phase.")
    cyclic: bool = Field(description="It wraps round beyond the phases. Otherwise it is flat there.")
    terms: int = Field(description="How many parameters its shape has.")
    stepped: bool = Field(False, description="It takes the nearest phase's value, not the line between two.")
    after: float | None = Field(None, description="Its value after the last phase, if not the last value.")
    is_response: bool = Field(False, description="It is a common course that excitation alone would not give.")
    clock: LocalClock | None = Field(None, description="The local clock that its phases are read on, if any.")

    @property
    def is_common_course(self) -> bool:
        """Whether it is a course that windows share, as trials do."""
        return self.after is not None

    @property
    def padded(self) -> np.ndarray:
        """The values, with the one before the first phase and the one after the last."""
        if self.cyclic:
            return np.array([self.values[-1], *self.values, self.values[0]])
        return np.array([self.values[0], *self.values, self.values[-1] if self.after is None else self.after])

    def at(self, times: np.ndarray) -> np.ndarray:
        return self._at_reading(times if self.clock is None else self.clock.reading(times))

    def _at_reading(self, times: np.ndarray) -> np.ndarray:
        padded, size = self.padded, len(self.values)
        if self.period is not None:
            times = phase_of(times, self.period)
        places = (times - self.phases[0]) * ((size - 1) / (self.phases[-1] - self.phases[0]))
        if self.stepped:
            return lookup(padded, np.rint(np.clip(places + 1, 0, size + 1)).astype(np.intp))
        return np.interp(places, np.arange(-1.0, size + 1), padded)

    def mean_between(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        step = (self.phases[-1] - self.phases[0]) / (len(self.phases) - 1)
        knots = self.phases[0] + step * np.arange(-1, len(self.phases) + 0.25, 0.5)
        if self.period is not None:
            knots = np.union1d([0, self.period], knots.clip(0, self.period))
        areas = np.append(0, np.cumsum(np.diff(knots) * self._at_reading((knots[1:] + knots[:-1]) / 2)))
        if self.period is None:
            before = np.minimum(ends, knots[0]) - np.minimum(starts, knots[0])
            after = np.maximum(ends, knots[-1]) - np.maximum(starts, knots[-1])
            area = self.padded[0] * before + self.padded[-1] * after
            area = area + (np.interp(ends, knots, areas) - np.interp(starts, knots, areas))
        elif (clock := self.clock) is None:
            area = _area_of_cycle(starts, ends, knots, areas)
        else:  # the hour that a clock skips is not passed through, and the one that it repeats is passed twice
            shown = clock.reading(np.array(clock.changes))
            skipped = _area_of_cycle(shown - clock.jumps, shown, knots, areas)
            area = _area_of_cycle(clock.reading(starts), clock.reading(ends), knots, areas)
            area = area - (clock.summed(skipped, ends) - clock.summed(skipped, starts))
        gaps = ends - starts
        return np.where(gaps > _INSTANT * step, area / np.maximum(gaps, _INSTANT * step), self.at(ends))

    def smooth_terms(self, times: np.ndarray) -> np.ndarray:
        """Columns of about as many smooth functions of time as it has `terms`, which could give it other shapes."""
        times = times if self.clock is None else self.clock.reading(times)
        phases = times if self.period is None else phase_of(times, self.period)
        if self.cyclic and self.period is not None:
            angles = np.outer(2 * np.pi * phases / self.period, 1 + np.arange(-(-self.terms // 2)))
            return np.hstack([np.cos(angles), np.sin(angles)])
        places = np.interp(phases, [self.phases[0], self.phases[-1]], [-1, 1])
        return np.polynomial.legendre.legvander(places, self.terms)[:, 1:]

    def scaled(self, scale: float) -> "Factor":
        values = tuple(scale * value for value in self.values)
        return self.model_copy(update={"values": values, "after": self.after and scale * self.after})

    def raised(self, power: float) -> "Factor":
        values = tuple(value**power for value in self.values)
        return self.model_copy(update={"values": values, "after": self.after and self.after**power})

    def flat(self) -> "Factor":
        flat = {"values": (1.0,) * len(self.values), "terms": 0, "after": self.after and 1.0, "is_response": False}
        return self.model_copy(update=flat)


class Baseline(Settings):
    """Either all types share its `factors`, or each follows the baseline of its group."""

    factors: tuple[Factor, ...] = Field((), description="Those that all types share.")
    groups: tuple["Baseline", ...] = Field((), description="The first is shared. Each of the rest is a single type's.")
    group_of_type: tuple[int, ...] = Field((), description="For each of the model's types, if there are groups.")
    group_shares: tuple[float, ...] = Field((), description="Each group's share of the training events.")

    def __bool__(self) -> bool:
        return bool(self.all_factors)

    @property
    def parts(self) -> tuple["Baseline", ...]:
        """The groups, or else itself."""
        return self.groups or (self,)

    @property
    def all_factors(self) -> list[Factor]:
        return [factor for part in self.parts for factor in part.factors]

    @property
    def terms(self) -> int:
        return sum(factor.terms for factor in self.all_factors)

    @property
    def periods(self) -> list[float]:
        return list(dict.fromkeys(factor.period for factor in self.all_factors if factor.period is not None))

    def price(self, events: int) -> float:
        """BIC's penalty for its terms, in nats."""
        return float(self.terms * np.log(events) / 2)

    @property
    def has_response(self) -> bool:
        return any(factor.is_response for factor in self.all_factors)

    def part_of(self, types: np.ndarray) -> np.ndarray:
        """The position among the `parts` of each of these types' codes."""
        return np.array(self.group_of_type)[types] if self.groups else np.zeros(len(types), np.intp)

    def at(self, times: np.ndarray) -> np.ndarray:
        """That of all types together."""
        if self.groups:
            return np.column_stack([group.at(times) for group in self.groups]) @ np.array(self.group_shares)
        product = np.ones(len(times))
        for factor in self.factors:
            product = product * factor.at(times)
        return product

    def at_events(self, times: np.ndarray, types: np.ndarray) -> np.ndarray:
        """At each time, for the type whose code stands beside it."""
        if not self.groups:
            return self.at(times)
        values, positions = np.empty(len(times)), self.part_of(types)
        for position, group in enumerate(self.groups):
            values[positions == position] = group.at(times[positions == position])
        return values

    def by_type(self, times: np.ndarray) -> np.ndarray:
        """As (times, types), or (times, 1) if all types share it."""
        return self._spread([part.at(times) for part in self.parts])

    def relative(self, times: np.ndarray) -> np.ndarray:
        """`by_type` over `at`. A model's intensities include it, so that `at` is a factor common to them."""
        return self.by_type(times) / self.at(times)[:, None]

    def mean_between(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """About the mean of `by_type` over each gap: the product of its factors' means."""
        columns = []
        for part in self.parts:
            product = np.ones(len(ends))
            for factor in part.factors:
                product = product * factor.mean_between(starts, ends)
            columns.append(product)
        return self._spread(columns)

    def _spread(self, of_parts: list[np.ndarray]) -> np.ndarray:
        return np.column_stack(of_parts)[:, np.array(self.group_of_type or (0,))]

    def without(self, position: int) -> "Baseline":
        return Baseline(factors=self.factors[:position] + self.factors[position + 1 :])

    def flat_where(self, chosen: Callable[[Factor], bool]) -> "Baseline":
        """A factor that is flat keeps its place, so that a refit can give it a shape again."""
        factors = tuple(factor.flat() if chosen(factor) else factor for factor in self.factors)
        groups = tuple(group.flat_where(chosen) for group in self.groups)
        return self.model_copy(update={"factors": factors, "groups": groups})

    def without_settling(self) -> "Baseline":
        """Flatten the common courses, unless one is a response: windows with no past get one from excitation alone."""
        if self.has_response:
            return self
        return self.flat_where(lambda factor: factor.is_common_course)

    def pruned(self) -> "Baseline":
        """Less the factors that turned out flat."""
        if not self.terms:
            return Baseline()
        factors = tuple(factor for factor in self.factors if factor.terms)
        return self.model_copy(update={"factors": factors, "groups": tuple(group.pruned() for group in self.groups)})

    def summary(self) -> dict[str, Any]:
        """For a fit's metrics."""
        if not self:
            return {}
        parts = [f"cycle of {period:.10g} s" for period in self.periods]
        if any(factor.period is None for factor in self.all_factors):
            parts.append("course in time")
        summary = {"baseline_factors": ", ".join(parts), "baseline_terms": self.terms}
        if self.groups:
            summary["baseline_groups"] = len(set(self.group_of_type))
        return summary | {"baseline_period": self.periods[0]} if self.periods else summary


def log_relative(baseline: Baseline | None, rows: pd.DataFrame) -> np.ndarray | None:
    """The logarithm of `Baseline.relative`. None if the types share a baseline, or the rows stand for no one time."""
    if baseline is None or not baseline.groups or "time" not in rows:
        return None
    return np.log(baseline.relative(rows["time"].to_numpy(float)))


def _area_of_cycle(starts: np.ndarray, ends: np.ndarray, knots: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """areas: up to each of the `knots`, which run through one period."""
    period = knots[-1]
    first, last = (np.interp(phase_of(times, period), knots, areas) for times in (starts, ends))
    return areas[-1] * (np.floor(ends / period) - np.floor(starts / period)) + (last - first)


def phase_of(times: np.ndarray, period: float) -> np.ndarray:
    """`times % period`, several times faster."""
    return times - period * np.floor(times / period)
