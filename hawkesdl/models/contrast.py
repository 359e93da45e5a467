"""The one contrast that every head minimises. A row costs -counts . a + exposure * b, where for network outputs l

ratio head:      a = log softmax(0, l),  b = 0             (4.8), (4.10), (4.12)
intensity head:  a = l,                  b = sum exp(l)    Example 2.1

Each kind of head is one subclass of `Contrast`, which holds all of its formulas.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad


@dataclass(frozen=True)
class Batch:
    """Rows as tensors. The first axis is 1 where all members of a stack share them."""

    contrast: "Contrast"
    inputs: Tensor  # (members, inputs, rows)
    counts: Tensor  # (members, columns, rows)
    exposure: Tensor | None = None  # (members, 1 or columns, rows)

    @classmethod
    def of_outcomes(cls, contrast: "Contrast", inputs: Tensor, outcomes: Tensor, columns: int) -> "Batch":
        """`outcomes` are (members, values, rows), in the order of `Rows.outcomes`."""
        exposure = outcomes[:, columns:] if outcomes.shape[1] > columns else None
        return cls(contrast, inputs, outcomes[:, :columns], exposure)

    def __len__(self) -> int:
        return self.counts.shape[2]

    def loss(self, outputs: Tensor) -> Tensor:
        """Each member's contrast, summed over the rows."""
        return self.contrast.costs(outputs, self).sum(1).sum(1, dtype=torch.float64)

    def slope(self, outputs: Tensor) -> Tensor:
        return self.contrast.slope(outputs, self)

    def take(self, index: Tensor | slice) -> "Batch":
        exposure = None if self.exposure is None else self.exposure[..., index]
        return Batch(self.contrast, self.inputs[..., index], self.counts[..., index], exposure)

    def weighted(self, weights: Tensor | float) -> "Batch":
        exposure = None if self.exposure is None else self.exposure * weights
        return Batch(self.contrast, self.inputs, self.counts * weights, exposure)


class Contrast(ABC):
    """The formulas of one kind of head. Unless they are one event's, `outputs` are (members, outputs, rows)."""

    @abstractmethod
    def outputs_for(self, columns: int) -> int:
        """How many outputs a head with this many columns has."""

    @abstractmethod
    def log_rates(self, outputs: Tensor) -> Tensor:
        """a, as (members, columns, rows)."""

    @abstractmethod
    def log_shares(self, log_rates: np.ndarray) -> np.ndarray:
        """From a, as (columns, rows), to the log-probability of each column."""

    @abstractmethod
    def rate_and_shares(self, outputs: np.ndarray) -> tuple[np.ndarray | float, np.ndarray]:
        """What one event is drawn from: the head's factor in the total rate, and the chance of each column."""

    @abstractmethod
    def costs(self, outputs: Tensor, batch: Batch) -> Tensor:
        """The terms of the loss, as (members, columns, rows)."""

    @abstractmethod
    def expected_counts(self, outputs: Tensor, batch: Batch) -> Tensor:
        """As (members, columns, rows)."""

    def slope(self, outputs: Tensor, batch: Batch) -> Tensor:
        """The derivative of the loss in the outputs: expected less observed counts."""
        return (self.expected_counts(outputs, batch) - batch.counts)[:, -outputs.shape[1] :]

    @abstractmethod
    def curvature_parts(self, outputs: Tensor, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        """For one member, d and vectors c such that the loss's second derivative in a row is diag(d) - sum c c'."""

    @abstractmethod
    def curvature_root(self, outputs: Tensor, batch: Batch, directions: Tensor) -> Tensor:
        """R @ directions for each row, where R R' is the loss's second derivative in that row's outputs."""

    @abstractmethod
    def constant_outputs(self, batch: Batch) -> Tensor:
        """The best outputs that ignore the inputs, as (members, outputs)."""

    @abstractmethod
    def importance(self, batch: Batch) -> Tensor:
        """How much each row matters, in events."""

    @abstractmethod
    def centroid_weights(self, events: np.ndarray, at_risk: np.ndarray) -> np.ndarray:
        """How much each row's inputs count, when rows are added up into one."""

    @abstractmethod
    def variance_of_counts(self, poisson: np.ndarray, rates: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """Of counts about `rates` that were estimated from `trials`, given the variance of Poisson counts."""


class RatioContrast(Contrast):
    """The outputs are the log-ratios of the other columns to the first."""

    def outputs_for(self, columns: int) -> int:
        return columns - 1

    def log_rates(self, outputs: Tensor) -> Tensor:
        return pad(outputs, (0, 0, 1, 0)).log_softmax(1)

    def log_shares(self, log_rates: np.ndarray) -> np.ndarray:
        return log_rates

    def rate_and_shares(self, outputs: np.ndarray) -> tuple[float, np.ndarray]:
        return 1.0, _softmax(np.concatenate([np.zeros(1), outputs]))

    def costs(self, outputs: Tensor, batch: Batch) -> Tensor:
        return -batch.counts * self.log_rates(outputs)

    def expected_counts(self, outputs: Tensor, batch: Batch) -> Tensor:
        return pad(outputs, (0, 0, 1, 0)).softmax(1) * batch.counts.sum(1, keepdim=True)

    def curvature_parts(self, outputs: Tensor, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        expected = self.expected_counts(outputs, batch)[:, 1:]
        return expected, [expected[0] / batch.counts[0].sum(0).sqrt().clamp(min=1e-15)]

    def curvature_root(self, outputs: Tensor, batch: Batch, directions: Tensor) -> Tensor:
        probabilities = self.log_rates(outputs).exp()
        roots = probabilities.sqrt()
        scaled = roots[:, 1:] * directions
        # diag(p) - p p' = R R' with R = diag(sqrt p) - p sqrt(p)' / (1 + sqrt p_0)
        unit = scaled - probabilities[:, 1:] * (scaled.sum(1, keepdim=True) / (1 + roots[:, :1]))
        return unit * batch.counts.sum(1, keepdim=True).sqrt()

    def constant_outputs(self, batch: Batch) -> Tensor:
        totals = _totals(batch)
        return (totals[:, 1:] / totals[:, :1]).log().to(batch.counts.dtype)

    def importance(self, batch: Batch) -> Tensor:
        return batch.counts.sum((0, 1)).double()

    def centroid_weights(self, events: np.ndarray, at_risk: np.ndarray) -> np.ndarray:
        return events

    def variance_of_counts(self, poisson: np.ndarray, rates: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return poisson * ((1 - rates) * trials / (trials - 1).clip(1))


class IntensityContrast(Contrast):
    """The outputs are the log-intensities of the columns, and rows have an exposure."""

    def outputs_for(self, columns: int) -> int:
        return columns

    def log_rates(self, outputs: Tensor) -> Tensor:
        return outputs

    def log_shares(self, log_rates: np.ndarray) -> np.ndarray:
        return log_rates - log_sum(log_rates)

    def rate_and_shares(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.exp(outputs).sum(), _softmax(outputs)

    def costs(self, outputs: Tensor, batch: Batch) -> Tensor:
        return (-batch.counts * outputs).add_(self.expected_counts(outputs, batch))

    def expected_counts(self, outputs: Tensor, batch: Batch) -> Tensor:
        return _exposure(batch) * outputs.exp()

    def curvature_parts(self, outputs: Tensor, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        return self.expected_counts(outputs, batch), []

    def curvature_root(self, outputs: Tensor, batch: Batch, directions: Tensor) -> Tensor:
        return self.expected_counts(outputs, batch).sqrt() * directions

    def constant_outputs(self, batch: Batch) -> Tensor:
        return (_totals(batch) / _exposure(batch).sum(2)).log().to(batch.counts.dtype)

    def importance(self, batch: Batch) -> Tensor:
        """A long quiet stretch matters as much as a short busy one."""
        events, exposure = batch.counts.sum((0, 1)).double(), _exposure(batch)
        return events + exposure.sum((0, 1)) / exposure.sum() * events.sum()

    def centroid_weights(self, events: np.ndarray, at_risk: np.ndarray) -> np.ndarray:
        """Exposure places the centroid, so that events do not pull it towards themselves."""
        return at_risk + 1e-6 * at_risk.mean() * events

    def variance_of_counts(self, poisson: np.ndarray, rates: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return poisson


RATIO, INTENSITY = RatioContrast(), IntensityContrast()


def log_sum(logs: np.ndarray) -> np.ndarray:
    """Along the first axis."""
    largest = logs.max(0)
    return largest + np.log(np.exp(logs - largest).sum(0))


def _softmax(logs: np.ndarray) -> np.ndarray:
    sizes = np.exp(logs - logs.max())
    return sizes / sizes.sum()


def _totals(batch: Batch) -> Tensor:
    """Of each column, with half an event more to keep its logarithm finite."""
    return batch.counts.sum(2, dtype=torch.float64) + 0.5


def _exposure(batch: Batch) -> Tensor:
    assert batch.exposure is not None
    return batch.exposure
