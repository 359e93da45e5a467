from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import log_softmax

from hawkesdl.events.classes import Classes
from hawkesdl.events.table import EventTable


@dataclass(frozen=True)
class Softmax:
    """Log-ratios that are linear in the covariates. Text covariates count by their length."""

    classes: Classes = Classes(("buy", "cancel", "sell"), ((0, 1), (0,), (0, 1, 2)))  # noqa: RUF009
    type_covariates: tuple = ("a", "b")
    mark_covariates: tuple = ("c",)
    seed: int = 0
    history: None = None

    def but(self, **changes):
        return replace(self, **changes)

    def log_probabilities(self, states):
        columns = [states[name] for name in self.type_covariates + self.mark_covariates]
        inputs = np.column_stack([np.ones(len(states))] + [c.str.len() if c.dtype == "str" else c for c in columns])
        weights = np.random.default_rng(self.seed).normal(0, 0.5, (inputs.shape[1], len(self.classes)))
        return log_softmax(inputs @ weights, axis=1)

    def sample(self, size, seed=0, memory=0.0):
        """Two events a second, with Gaussian covariates whose autocorrelation is `memory`."""
        random = np.random.default_rng(seed)
        frame = pd.DataFrame({"time": np.sort(random.uniform(0, size / 2, size))})
        for name in self.type_covariates + self.mark_covariates:
            frame[name] = lfilter([np.sqrt(1 - memory**2)], [1, -memory], random.normal(size=size))
        codes = (self.log_probabilities(frame) + random.gumbel(size=(size, len(self.classes)))).argmax(1)
        frame[["type", "mark"]] = pd.DataFrame(self.classes.pairs).iloc[codes].reset_index(drop=True)
        frame = frame.drop(columns="mark") if self.classes.marks is None else frame
        return EventTable(frame, pd.DataFrame({"window": [0], "start": [0.0], "end": [size / 2]}))


@pytest.fixture
def truth():
    return Softmax()


@pytest.fixture
def wrong():
    return Softmax(seed=1)


@pytest.fixture
def table_of():
    """An event table from columns."""

    def build(**columns):
        frame = pd.DataFrame(columns).astype({"time": float})
        windows = frame.groupby(frame.get("window", np.zeros(len(frame), int)))["time"].agg(start="min", end="max")
        return EventTable(frame, windows.rename_axis("window").reset_index())

    return build
