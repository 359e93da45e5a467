"""The true process (4.1): rate(i, k) = baseline(t) * intensity_i(X) * p_i(k | Y)."""

import keyword
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, DataError, suggestion
from hawkesdl.events.classes import MAX_CLASSES, MAX_TYPES, Classes, Label
from hawkesdl.events.table import OUTCOME_PREFIX, RESERVED
from hawkesdl.formulas.language import CONSTANTS, FUNCTIONS
from hawkesdl.simulation.amounts import Amount
from hawkesdl.simulation.excitation import Excitation
from hawkesdl.simulation.formulas import Columns, Formula
from hawkesdl.simulation.marks import Marks
from hawkesdl.simulation.paths import stationary_shares
from hawkesdl.simulation.places import COLUMNS, Places, has_places
from hawkesdl.simulation.settings import MarkovChain, SimulationSettings


class Process:
    """An IntensityModel. `intensities`, `bounds` and `marks` have one entry per type, in the order of `classes`."""

    def __init__(self, settings: SimulationSettings) -> None:
        self.settings = settings
        for name in settings.covariates:
            _check_name(name)
        self.chains = {name: law for name, law in settings.covariates.items() if isinstance(law, MarkovChain)}
        self.shares = {name: _shares(name, law) for name, law in self.chains.items()}
        self.discrete_states = {name: law.states for name, law in self.chains.items()}
        variables: dict[str, Any] = dict.fromkeys(settings.covariates)
        variables |= {name: law.states for name, law in self.chains.items() if law.is_text}

        self.classes = _classes(settings)
        by_name = {str(label): entry for label, entry in settings.types.items()}
        entries = {f"simulation.types.{label}": by_name[str(label)] for label in self.classes.types}
        self.baseline_formula = Formula(settings.baseline, "simulation.baseline", {"t": None})
        self.intensities = [Formula(e.intensity, f"{place}.intensity", variables) for place, e in entries.items()]
        self.bounds = [entry.bound for entry in entries.values()]
        labels = self.classes.marks or [(0,)] * len(entries)
        self.marks = [
            Marks(entry.marks or {0: 1}, order, f"{place}.marks", variables)
            for (place, entry), order in zip(entries.items(), labels, strict=True)
        ]
        self.excitation = Excitation([entry.excitation for entry in entries.values()], self.classes)
        names = dict.fromkeys(name for entry in entries.values() for name in entry.amounts)
        types = self.classes.without_marks()
        self.amounts = {name: Amount(name, entries, types, variables, self._columns) for name in names}
        self.places = None
        if has_places(entries):
            self.places = Places(entries, self.classes, self.intensities, self.excitation, variables, self._columns)

        self.intensity_covariates = self._used_by(self.intensities)
        self.mark_covariates = self._used_by(self.marks)
        outcomes = [*self.amounts.values(), *(self.places.formulas if self.places else ())]
        self.listed_covariates = self._used_by([*self.intensities, *outcomes])  # what a fit is to read
        self.history = self.excitation.history
        self.type_covariates = self.intensity_covariates + (self.history.names if self.history else ())

    def baseline(self, times: np.ndarray) -> np.ndarray:
        return self.baseline_formula({"t": np.asarray(times, float)}, len(times))

    def log_intensities(self, states: pd.DataFrame) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self._intensities(states))

    def log_probabilities(self, states: pd.DataFrame) -> np.ndarray:
        shares = self._intensities(states)
        shares[~shares.any(1)] = 1  # no event can come here, so any type is as good as another
        shares /= shares.sum(1, keepdims=True)
        columns = self._columns(states, self.mark_covariates)
        marks = np.stack([column for entry in self.marks for column in entry(columns, len(states))])
        with np.errstate(divide="ignore"):
            return np.log(shares.T[self.classes.type_index] * marks).T

    def outcome_log_densities(self, columns: Sequence[str], events: pd.DataFrame) -> np.ndarray | None:
        if self.places and sorted(columns) == COLUMNS:
            return self.places.log_densities(events)
        return (
            self.amounts[columns[0]].log_densities(events)
            if set(columns) <= set(self.amounts) and len(columns) == 1
            else None
        )

    def _intensities(self, states: pd.DataFrame) -> np.ndarray:
        columns = self._columns(states, self.type_covariates)
        intensities = np.stack([formula(columns, len(states)) for formula in self.intensities]).T
        self.excitation.add_to(intensities, states)
        return intensities

    def _used_by(self, users: Sequence[Formula | Marks | Amount]) -> tuple[str, ...]:
        return tuple(name for name in self.settings.covariates if any(name in user.variables for user in users))

    def _columns(self, states: pd.DataFrame, names: Iterable[str]) -> Columns:
        columns = {}
        for name in names:
            if name not in states:
                raise DataError(f"The process needs the covariate {name!r}. {suggestion(name, states.columns)}")
            if name in self.chains and self.chains[name].is_text:
                known = self.discrete_states[name]
                columns[name] = pd.Index(known).get_indexer(states[name]).astype(float)
                if (columns[name] < 0).any():
                    value = states[name].iloc[columns[name].argmin()]
                    raise DataError(f"The process has no state {value!r} of {name!r}. {suggestion(value, known)}")
            else:
                columns[name] = states[name].to_numpy(float)
        return columns


def _check_name(name: str) -> None:
    taken = name in (*RESERVED, *CONSTANTS, *FUNCTIONS, "t", "rest") or name.startswith(OUTCOME_PREFIX)
    if taken or not name.isidentifier() or keyword.iskeyword(name):
        raise ConfigError(
            f"simulation.covariates: {name!r} cannot name a covariate. Use letters, digits and _, starting with a "
            "letter, and avoid the words that formulas and event tables use (t, pi, e, exp, time, type, mark...)."
        )


def _shares(name: str, law: MarkovChain) -> np.ndarray:
    shares = stationary_shares(law)
    if shares is None:
        raise ConfigError(
            f"simulation.covariates.{name}.rates: some state can never be reached from another, so the chain has no "
            "stationary start over its states. Add a positive rate, or drop the state."
        )
    return shares


def _classes(settings: SimulationSettings) -> Classes:
    """Sorted labels, all integers or all text, as a table's are. Among marked types, a bare one has the mark 0."""
    marks = {str(label): list(entry.marks or [0]) for label, entry in settings.types.items()}
    size = sum(map(len, marks.values()))
    if len(marks) > MAX_TYPES or size > MAX_CLASSES:
        raise ConfigError(
            f"simulation.types has {len(marks):,} types and {size:,} (type, mark) classes; the limits are "
            f"{MAX_TYPES} and {MAX_CLASSES:,}. Group some of them."
        )
    types = _sorted_labels(settings.types, settings.types)
    if not any(entry.marks for entry in settings.types.values()):
        return Classes(types)
    every_mark = [mark for labels in marks.values() for mark in labels]
    return Classes(types, tuple(_sorted_labels(marks[str(label)], every_mark) for label in types))


def _sorted_labels(labels: Iterable[Label], column: Iterable[Label]) -> tuple[Label, ...]:
    return tuple(sorted(map(str, labels) if any(isinstance(label, str) for label in column) else labels))
