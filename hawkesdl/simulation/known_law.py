"""The covariates of a process, run forward from their present values under a fitted model.

They are looked at, at the times of a Poisson process, and hold in between. That is exact for Markov chains, and a
diffusion has its exact law at each of those times.
"""

from typing import NamedTuple

import numpy as np

from hawkesdl.compiled import compiled
from hawkesdl.models.forward.columns import Column
from hawkesdl.models.forward.interface import CovariatePaths, Events, Present
from hawkesdl.simulation.paths import jump_rates, stationary_shares
from hawkesdl.simulation.settings import MarkovChain, OrnsteinUhlenbeck, SimulationSettings

_LOOKS = 50  # per relaxation time, so that a diffusion moves by a fifth of its spread between two
_ROWS, _LEAST_ROWS = 1 << 14, 16  # of covariates laid out at a time: in all, and for each path


class _Tables(NamedTuple):
    """diffusions: (covariates, 3), of reversion, mean and spread, which are 0 for a chain.

    jumps: (covariates, states, states), cumulative chances of each next state at one look. labels: of those states.
    """

    rate: float
    diffusions: np.ndarray
    jumps: np.ndarray
    labels: np.ndarray


class KnownLaw:
    """How these covariates move. It implements `Law`."""

    def __init__(self, settings: SimulationSettings, columns: tuple[Column, ...]) -> None:
        self.laws = [settings.covariates[column.name] for column in columns]
        chains = {index: law for index, law in enumerate(self.laws) if isinstance(law, MarkovChain)}
        size = max((len(law.states) for law in chains.values()), default=1)
        diffusions, labels = np.zeros((len(columns), 3)), np.full((len(columns), size), np.nan)
        for index, law in enumerate(self.laws):
            if isinstance(law, OrnsteinUhlenbeck):
                diffusions[index] = law.reversion, law.mean, law.spread
        leaving = max((jump_rates(law).sum(1).max() for law in chains.values()), default=0)
        # Chains rarely jump at the same look, if there are many looks to each jump.
        rate = max(_LOOKS * diffusions[:, 0].max(), leaving * (_LOOKS if len(chains) > 1 else 1), 1e-9)
        jumps = np.ones((len(columns), size, size))
        for index, chain in chains.items():
            chances, count, column = jump_rates(chain) / rate, len(chain.states), columns[index]
            jumps[index, :count, : count - 1] = (chances + np.diag(1 - chances.sum(1))).cumsum(1)[:, :-1]
            labels[index, :count] = (
                [column.position(state) for state in chain.states] if column.levels else chain.states
            )
        self.change_rate = float(rate if diffusions.any() else len(chains) * leaving)  # per second, at most
        self.tables = _Tables(float(rate), diffusions, jumps, labels)

    def __call__(self, present: Present, paths: int, rng: np.random.Generator) -> "KnownPaths":
        places = np.empty((paths, len(self.laws)))
        for index, law in enumerate(self.laws):
            if isinstance(law, OrnsteinUhlenbeck):
                places[:, index] = rng.normal(law.mean, law.spread, paths)
            else:
                places[:, index] = rng.choice(len(law.states), paths, p=stationary_shares(law))
        if present.values is None:
            return KnownPaths(self.tables, places, present.time, rng)
        known = np.where(self.tables.diffusions[:, 0] > 0, present.values, 0)
        known += (self.tables.labels == present.values[:, None]).argmax(1)
        # Beside a diffusion, the record is only a sample. Otherwise it lists every jump, so none has come since.
        since = present.since if self.tables.diffusions.any() else present.time
        return KnownPaths(self.tables, np.tile(known, (paths, 1)), since, rng)


class KnownPaths:
    """A covariate process. places: each path's next values, with a chain's as the position of its state."""

    reacts = False

    def __init__(self, tables: _Tables, places: np.ndarray, start: float, rng: np.random.Generator) -> None:
        self.tables, self.places, self.rng = tables, places, rng
        paths, length = len(places), max(_LEAST_ROWS, _ROWS // len(places))
        stops = length * np.arange(1, paths + 1)
        values, ends = np.empty((paths * length, places.shape[1])), np.full(paths * length, float(start))
        self.ahead = CovariatePaths(values, ends, stops - 1, stops, np.zeros(paths))
        self.renew(np.arange(paths))

    def renew(self, paths: np.ndarray) -> None:
        _lay_out(self.tables, self.places, self.ahead, paths, self.rng)

    def react(self, events: Events) -> None:
        """The covariates of a process do not depend on its events."""


@compiled
def _lay_out(
    tables: _Tables, places: np.ndarray, ahead: CovariatePaths, paths: np.ndarray, rng: np.random.Generator
) -> None:
    for path in paths:
        stop, place = ahead.stops[path], places[path]
        ahead.rows[path], time = stop - ahead.stops[0], ahead.ends[stop - 1]
        for row in range(ahead.rows[path], stop):
            wait = rng.standard_exponential() / tables.rate
            ahead.ends[row] = time = time + wait
            for index in range(len(place)):
                reversion, mean, spread = tables.diffusions[index]
                if reversion:
                    kept = np.exp(-reversion * wait)
                    ahead.values[row, index] = place[index]
                    noise = spread * np.sqrt(1 - kept * kept) * rng.standard_normal()
                    place[index] = mean + kept * (place[index] - mean) + noise
                else:
                    state, following, uniform = int(place[index]), 0, rng.random()
                    while tables.jumps[index, state, following] <= uniform:
                        following += 1
                    ahead.values[row, index], place[index] = tables.labels[index, state], following
