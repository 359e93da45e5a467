"""The exact log-likelihood. It is a sum over target classes, each with parameters of its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hawkesdl.events.classes import Classes
from hawkesdl.events.table import EventTable
from hawkesdl.learners.hawkes.newton import Terms
from hawkesdl.learners.hawkes.recursion import target_terms


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A target's parameters are (share, branchings, log decays), where background = share * `mean_rates[target]`.

    So none has a unit, and the fit is the same on any clock.
    """

    size: int
    times: np.ndarray
    codes: np.ndarray
    edges: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, events: EventTable, classes: Classes) -> "Likelihood":
        """Events of other classes are left out."""
        codes = classes.codes(events.frame)
        known = np.flatnonzero(codes >= 0)
        times = events.frame["time"].to_numpy(float)[known]
        starts, ends = (np.array(events.windows[name], float) for name in ("start", "end"))
        return cls(len(classes), times, codes[known], np.searchsorted(known, events.window_edges()), starts, ends)

    @cached_property
    def rows(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.codes == code) for code in range(self.size)]

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=self.size)

    @cached_property
    def duration(self) -> float:
        return float((self.ends - self.starts).sum())

    @cached_property
    def mean_rates(self) -> np.ndarray:
        return np.maximum(self.counts, 1) / self.duration

    def gaps(self) -> np.ndarray:
        """The positive times between consecutive events of a window."""
        gaps = np.diff(self.times)
        gaps[self.edges[(self.edges > 0) & (self.edges < len(self.times))] - 1] = 0
        return gaps[gaps > 0]

    def head(self, count: int) -> "Likelihood":
        """The same for about the first `count` events."""
        if count >= len(self.times):
            return self
        windows = int(np.searchsorted(self.edges, count))
        ends = np.append(self.ends[: windows - 1], self.times[count - 1])
        edges = np.append(self.edges[:windows], count)
        head = Likelihood(self.size, self.times[:count], self.codes[:count], edges, self.starts[:windows], ends)
        return head if head.duration > 0 else self

    def of_target(self, target: int, parameters: np.ndarray) -> Terms:
        own = 1 + self.size
        value, gradients, hessians = self._terms([target], self.rows[target], parameters[:own], parameters[own:])
        return value, gradients[0], hessians[0]

    def of_shared(self, parameters: np.ndarray) -> Terms:
        """Of all targets at once. The parameters are each target's share and branchings, then one log decay."""
        own, targets = 1 + self.size, list(range(self.size))
        value, gradients, hessians = self._terms(targets, self._all_rows, parameters[:-1], parameters[-1:])
        gradient, hessian = np.zeros(len(parameters)), np.zeros((len(parameters),) * 2)
        for target in targets:
            places = np.append(np.arange(own * target, own * (target + 1)), -1)
            gradient[places] += gradients[target]
            hessian[np.ix_(places, places)] += hessians[target]
        return value, gradient, hessian

    @cached_property
    def _all_rows(self) -> np.ndarray:
        return np.arange(len(self.times))

    def _terms(self, targets: list[int], rows: np.ndarray, own: np.ndarray, log_decays: np.ndarray) -> Terms:
        own, rates = own.reshape(len(targets), -1), self.mean_rates[targets, None]
        backgrounds, branchings = own[:, 0] * rates[:, 0], own[:, 1:].copy()
        value, gradients, hessians = target_terms(
            self.times, self.codes, self.edges, self.ends, rows, backgrounds, branchings, np.exp(log_decays)
        )
        gradients[:, : 1 + self.size] -= [self.duration, *self.counts]
        gradients[:, :1] *= rates
        hessians[:, 0] *= rates
        hessians[:, :, 0] *= rates
        return value - backgrounds.sum() * self.duration - (branchings @ self.counts).sum(), gradients, hessians
