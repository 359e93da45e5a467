"""Outcomes that weigh their events, as a magnitude does in ETAS.

An event's weight multiplies all of its kernels. It is the product of its `history.weights`, each to a fitted power, and
has a mean of 1 over the training events of each class. So a branching ratio is that of an average event.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from hawkesdl.events.history_recipe import outcome_weights, weighed
from hawkesdl.events.settings import Weighting
from hawkesdl.settings import Settings


class Power(Settings):
    outcome: str = Field(description="The column.")
    weighting: Weighting = Field(description="From its value to what is raised to the power.")
    floor: float = Field(description="What stands in for 0, which has no logarithm.")
    exponent: float = Field(0, description="The power.")
    error: float | None = Field(None, description="The standard error of the exponent.")

    @classmethod
    def of(cls, training: pd.DataFrame, outcome: str, weighting: Weighting) -> "Power":
        bases = outcome_weights(training, outcome, weighting)
        return cls(outcome=outcome, weighting=weighting, floor=bases[bases > 0].min(initial=1) / 2)

    def log_bases(self, events: pd.DataFrame) -> np.ndarray:
        return self.floored_log(outcome_weights(events, self.outcome, self.weighting))

    def floored_log(self, bases: np.ndarray) -> np.ndarray:
        return np.log(np.where(bases > 0, bases, self.floor))


class Weights(Settings):
    powers: tuple[Power, ...] = Field(description="One for each outcome.")
    offsets: tuple[float, ...] = Field(description="For each class, the logarithm of the mean product.")
    typical: tuple[float, ...] = Field(description="Equally likely weights of mean 1, for events that are drawn.")

    def log_product(self, outcomes: Iterable[np.ndarray]) -> Any:
        """outcomes: the values of each power's."""
        pairs = zip(self.powers, outcomes, strict=True)
        return sum(power.exponent * power.floored_log(weighed(values, power.weighting)) for power, values in pairs)

    def at(self, events: pd.DataFrame, codes: np.ndarray) -> np.ndarray:
        """The weight of each event. codes: their classes."""
        logs = sum(power.exponent * power.log_bases(events) for power in self.powers)
        return np.exp(logs - np.array(self.offsets)[codes])
