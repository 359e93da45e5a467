"""The true law of an amount, given the event's type, the covariates and the amount before it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, SimulationError
from hawkesdl.events.classes import Classes
from hawkesdl.events.settings import OUTCOME_PREFIX
from hawkesdl.formulas.language import TextStates
from hawkesdl.simulation.formulas import Columns, Formula
from hawkesdl.simulation.settings import AmountSettings, TypeSettings

_SCIPY_NAMES = {"normal": "norm", "student": "t", "exponential": "expon", "pareto": "pareto"}


class Amount:
    """One `outcome_*` column. It is missing in the events of a type that gives it no law."""

    def __init__(
        self,
        name: str,
        entries: Mapping[str, TypeSettings],
        types: Classes,
        variables: Mapping[str, TextStates],
        read: Callable[[pd.DataFrame, Iterable[str]], Columns],
    ) -> None:
        """entries: each type's, by its config key. read: gives covariates as formulas take them."""
        if not name.startswith(OUTCOME_PREFIX):
            raise ConfigError(f"simulation.types: an amount's name starts with {OUTCOME_PREFIX}. Rename {name!r}.")
        self.name, self._types, self._read = name, types, read
        self._laws = {
            code: _Law(entry.amounts[name], f"{place}.amounts.{name}", variables)
            for code, (place, entry) in enumerate(entries.items())
            if name in entry.amounts
        }
        self.variables = tuple(name for name in variables if any(name in law.variables for law in self._laws.values()))

    def draw(self, events: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        values, repeats = np.full(len(events), np.nan), np.zeros(len(events), bool)
        for law, rows, columns in self._by_type(events):
            values[rows] = law.draw(columns, len(rows), rng)
            repeats[rows] = rng.random(len(rows)) < law.settings.repeat
        repeats &= _previous(values, events).notna().to_numpy()
        return np.where(repeats, _previous(np.where(repeats, np.nan, values), events), values)

    def log_densities(self, events: pd.DataFrame) -> np.ndarray:
        """Of each event's amount. For a rounded one, that is its cell's probability over the cell's size."""
        values, logs = events[self.name].to_numpy(float, na_value=np.nan), np.full(len(events), np.nan)
        previous = _previous(values, events).to_numpy()
        for law, rows, columns in self._by_type(events):
            logs[rows] = law.log_densities(columns, values[rows], previous[rows])
        return logs

    def _by_type(self, events: pd.DataFrame) -> Iterator[tuple["_Law", np.ndarray, Columns]]:
        codes, columns = self._types.codes(events), self._read(events, self.variables)
        for code, law in self._laws.items():
            rows = np.flatnonzero(codes == code)
            yield law, rows, {name: columns[name][rows] for name in law.variables}


class _Law:
    def __init__(self, settings: AmountSettings, place: str, variables: Mapping[str, TextStates]) -> None:
        self.settings, self._place = settings, place
        self._location = Formula(settings.location, f"{place}.location", variables, signed=True)
        self._scale = Formula(settings.scale, f"{place}.scale", variables)
        self.variables = {*self._location.variables, *self._scale.variables}

    def draw(self, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
        values, step = self._distribution(columns, size).rvs(size, random_state=rng), self.settings.step
        if not np.isfinite(values).all():
            raise SimulationError(f"{self._place} gives amounts too large for a float. Lower its location or scale.")
        return np.rint(values / step) * max(step, 1) / max(1 / step, 1) if step else values

    def log_densities(self, columns: Columns, values: np.ndarray, previous: np.ndarray) -> np.ndarray:
        distribution, step = self._distribution(columns, len(values)), self.settings.step
        if not step:
            return distribution.logpdf(values)
        low, high = values - step / 2, values + step / 2
        # In the upper tail, the distribution function is too near 1 to subtract.
        above = distribution.sf(low)
        cells = np.where(above < 0.5, above - distribution.sf(high), distribution.cdf(high) - distribution.cdf(low))
        repeat = np.where(np.isnan(previous), 0, self.settings.repeat)
        with np.errstate(divide="ignore"):
            return np.log(((1 - repeat) * cells + repeat * (values == previous)) / step)

    def _distribution(self, columns: Columns, size: int) -> Any:
        from scipy import stats  # slow to load

        law, location, scale = self.settings.law, self._location(columns, size), self._scale(columns, size)
        if not scale.all():
            raise SimulationError(f"{self._place}.scale is 0{self._scale.at(columns, int(scale.argmin()))}. Raise it.")
        if law == "lognormal":
            return stats.lognorm(scale, scale=np.exp(location))
        shape = [] if self.settings.shape is None else [self.settings.shape]
        return getattr(stats, _SCIPY_NAMES[law])(*shape, loc=location, scale=scale)


def _previous(values: np.ndarray, events: pd.DataFrame) -> pd.Series:
    """For each event, the latest value before it in its window that is not missing."""
    windows = events["window"].to_numpy() if "window" in events else np.zeros(len(events))
    return pd.Series(values).groupby(windows).shift().groupby(windows).ffill()
