"""The true law of a place. An event that a kernel with a `spread` set off lies near its parent.

Given the times, each earlier event is the parent in proportion to its part of the intensity, so places come last.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, SimulationError
from hawkesdl.events.classes import Classes
from hawkesdl.formulas.language import TextStates
from hawkesdl.simulation.excitation import Excitation
from hawkesdl.simulation.formulas import Columns, Formula
from hawkesdl.simulation.settings import TypeSettings

COLUMNS = ["outcome_x", "outcome_y"]

_OLDEST = 20  # the age of a parent, in units of its kernel's time scale


def has_places(entries: Mapping[str, TypeSettings]) -> bool:
    """entries: each type's, by its config key."""
    if not any(entry.place or any(kernel.spread for kernel in entry.excitation) for entry in entries.values()):
        return False
    for key, entry in entries.items():
        if entry.place is None:
            raise ConfigError(f"{key} needs a `place`, since the simulation has places.")
        if taken := [name for name in COLUMNS if name in entry.amounts]:
            raise ConfigError(f"{key}.amounts.{taken[0]} is a coordinate of the place. Rename that amount.")
    return True


class Places:
    def __init__(
        self,
        entries: Mapping[str, TypeSettings],
        classes: Classes,
        intensities: Sequence[Formula],
        excitation: Excitation,
        variables: Mapping[str, TextStates],
        read: Callable[[pd.DataFrame, Iterable[str]], Columns],
    ) -> None:
        self._classes, self._excitation, self._read = classes, excitation, read
        laws = {key: entry.place for key, entry in entries.items() if entry.place}
        self._is_uniform = np.array([law.law == "uniform" for law in laws.values()])
        self.formulas = [
            Formula(getattr(law, name), f"{key}.place.{name}", variables, signed=name != "scale")
            for key, law in laws.items()
            for name in ("x", "y", "scale")
        ]
        self._by_type = [(rate, *self.formulas[3 * code : 3 * code + 3]) for code, rate in enumerate(intensities)]

    def draw(self, events: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        totals, centers, scales, is_uniform = self._backgrounds(events)
        parents, spreads = np.full(len(events), -1), np.zeros(len(events))
        for rows, sources, rates, spread in self._possible_parents(events):
            totals[rows] += rates
            wins = rng.random(len(rows)) * totals[rows] < rates
            parents[rows[wins]], spreads[rows[wins]] = sources[wins] if spread else -1, spread
        normal, uniform = rng.normal(size=centers.shape), rng.uniform(-1, 1, centers.shape)
        unplaced = centers + scales[:, None] * np.where(is_uniform[:, None], uniform, normal)
        places = np.where(parents[:, None] < 0, unplaced, spreads[:, None] * normal)
        while len(rows := np.flatnonzero(parents >= 0)):  # each pass adds twice as many ancestors' steps
            places[rows], parents[rows] = places[rows] + places[parents[rows]], parents[parents[rows]]
        return places

    def log_densities(self, events: pd.DataFrame) -> np.ndarray:
        places, (unplaced, centers, scales, is_uniform) = events[COLUMNS].to_numpy(float), self._backgrounds(events)
        totals, near_parents = unplaced.copy(), np.zeros(len(events))
        for rows, sources, rates, spread in self._possible_parents(events):
            totals[rows] += rates
            if spread:
                near_parents[rows] += rates * _normal_density(places[rows] - places[sources], spread)
            else:
                unplaced[rows] += rates
        uniform = (abs(places - centers).max(1) <= scales) / (2 * scales) ** 2
        background = np.where(is_uniform, uniform, _normal_density(places - centers, scales))
        with np.errstate(divide="ignore"):
            return np.log((unplaced * background + near_parents) / totals)

    def _backgrounds(self, events: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """At each event, its type's intensity without kernels, and its law's center, scale and kind."""
        types, table = self._classes.without_marks().codes(events), np.empty((4, len(events)))
        for code, formulas in enumerate(self._by_type):
            rows = np.flatnonzero(types == code)
            for values, formula in zip(table, formulas, strict=True):
                values[rows] = formula(self._read(events, formula.variables), len(events), rows)
            if not table[3, rows].all():
                raise SimulationError(f"{formulas[3].place} is 0 at some events. Raise it.")
        return table[0], table[1:3].T, table[3], self._is_uniform[types]

    def _possible_parents(self, events: pd.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, float]]:
        """Some events, an earlier one for each, what it adds to their intensity, and its kernel's spread."""
        links, times, codes = self._excitation, events["time"].to_numpy(), self._classes.codes(events)
        windows = pd.factorize(events["window"])[0] if "window" in events else np.zeros(len(events))
        for link, decay in enumerate(links.decays):
            sources = np.flatnonzero(codes == links.parents[link])
            rows = np.flatnonzero(self._classes.type_index[codes] == links.children[link])
            before = np.searchsorted(sources, rows)
            while len(rows) and len(sources):
                before -= 1
                ages = decay * (times[rows] - times[sources[before]])
                matters = (before >= 0) & (windows[rows] == windows[sources[before]]) & (ages < _OLDEST)
                rows, before = rows[matters], before[matters]
                rates = links.branchings[link] * decay * np.exp(-ages[matters])
                yield rows, sources[before], rates, links.spreads[link]


def _normal_density(steps: np.ndarray, scales: np.ndarray | float) -> np.ndarray:
    return np.exp(-(steps**2).sum(1) / (2 * scales**2)) / (2 * np.pi * scales**2)
