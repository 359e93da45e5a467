"""A model's covariates at one moment, from those of the encoder, the ingest's formulas, and what the user joins."""

import re
from collections.abc import Sequence

import numpy as np

from hawkesdl.formulas.language import CONSTANTS, Compute, parse
from hawkesdl.markets.covariates import CAPPED_SPREAD, TIME_OF_DAY, capped, hours_of
from hawkesdl.markets.settings import IngestSettings
from hawkesdl.models.forward.columns import Column


class DerivedCovariates:
    """It reads a row of values with these `names`. used: those that the model needs. joined: the last of them."""

    def __init__(self, columns: Sequence[Column], settings: IngestSettings, encoded: Sequence[str]) -> None:
        known, self.first_joined = (*encoded, TIME_OF_DAY), len(encoded) + 1
        self._settings, self._formulas, self.used = settings, dict[str, Compute](), list[str]()
        by_name = {column.name: column for column in columns}
        for name in by_name:
            self._need(name)
        self.joined = {name: by_name.get(name, Column(name)) for name in self.used if name not in known}
        self.names = (*known, *self.joined)
        self.computed = {position: name for position, name in enumerate(by_name) if name in self._formulas}
        self._places = np.array([0 if name in self._formulas else self.names.index(name) for name in by_name], np.intp)
        self._inputs = {name: self.names.index(name) for name in self.used}

    def covariates(self, values: np.ndarray, time: float) -> np.ndarray:
        """A formula's value is NaN where it is not finite."""
        values[self.first_joined - 1] = hours_of(time)
        row = values[self._places]
        if self._formulas:
            known = {name: values[place] for name, place in self._inputs.items()}
            with np.errstate(all="ignore"):
                for name, compute in self._formulas.items():
                    known[name] = compute(known)
            for position, name in self.computed.items():
                row[position] = known[name] if abs(known[name]) < np.inf else np.nan
        return row

    def _need(self, name: str) -> None:
        """Each formula is listed after all that it reads."""
        if name in self._formulas or name in self.used:
            return
        if name == CAPPED_SPREAD:
            self._need("spread")
            self._formulas[name] = lambda known: capped(known["spread"], self._settings.spread_cap)
        elif (text := self._settings.formulas.get(name)) is not None:
            words = [word for word in re.findall(r"\w+", text) if word not in CONSTANTS]
            compute, used = parse(text, f"ingest.formulas.{name}", dict.fromkeys(words))
            for earlier in sorted(used):
                self._need(earlier)
            self._formulas[name] = compute
        else:
            self.used.append(name)
