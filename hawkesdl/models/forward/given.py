"""Covariates whose future is given. With no covariates, or one row of them, they hold still."""

from dataclasses import dataclass

import numpy as np

from hawkesdl.models.forward.interface import CovariatePaths, Events, Present


@dataclass(eq=False)
class Fixed:
    """A covariate process that is laid out to the end of time."""

    ahead: CovariatePaths
    reacts: bool = False

    def renew(self, paths: np.ndarray) -> None:
        raise AssertionError("The last row of fixed covariates never ends.")

    def react(self, events: Events) -> None:
        """Events change nothing here."""


@dataclass(frozen=True, eq=False)
class GivenPath:
    """A Law. Each row of `values` holds from just after its time. Before the first, the present values hold."""

    times: np.ndarray
    values: np.ndarray

    def __call__(self, present: Present, paths: int, rng: np.random.Generator) -> Fixed:
        first = int(np.searchsorted(self.times, present.time, side="right"))
        if first:
            values = self.values[first - 1 :]
        else:
            values = np.vstack([self.values[:1] if present.values is None else present.values, self.values])
        ends = np.append(self.times[first:], np.inf)
        return Fixed(CovariatePaths(values, ends, np.zeros(paths, np.intp), np.full(paths, len(ends)), np.zeros(paths)))


def held(present: Present, paths: int, rng: np.random.Generator) -> Fixed:
    """The Law of covariates that keep their present values."""
    values = np.zeros((1, 0)) if present.values is None else np.array(present.values, ndmin=2)
    return GivenPath(np.array([-np.inf]), values)(present, paths, rng)
