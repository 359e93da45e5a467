"""The one contrast that every head minimises. A row costs -counts . a + exposure * b, where for network outputs l

ratio head:      a = log softmax(0, l),  b = 0             (4.8), (4.10), (4.12)
intensity head:  a = l,                  b = sum exp(l)    Example 2.1
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from hawkesdl.models.rows import Rows


@dataclass(frozen=True)
class Batch:
    """Rows as tensors. The first axis is 1 where all members of a stack share them."""

    inputs: Tensor  # (members, inputs, rows)
    counts: Tensor  # (members, columns, rows)
    exposure: Tensor | None  # (members, 1, rows)

    @classmethod
    def of(cls, rows: Rows, device: torch.device, dtype: torch.dtype = torch.float32) -> "Batch":
        inputs, counts = (torch.from_numpy(array).to(device, dtype)[None] for array in (rows.inputs, rows.counts))
        exposure = None if rows.exposure is None else torch.from_numpy(rows.exposure).to(device, dtype)[None, None]
        return cls(inputs, counts, exposure)

    @classmethod
    def of_outcomes(cls, inputs: Tensor, outcomes: Tensor, columns: int) -> "Batch":
        """`outcomes` are (members, values, rows), in the order of `Rows.outcomes`."""
        return cls(inputs, outcomes[:, :columns], outcomes[:, columns:] if outcomes.shape[1] > columns else None)

    def __len__(self) -> int:
        return self.counts.shape[2]

    @property
    def importance(self) -> Tensor:
        """Of each row, in events. In an intensity head, a long quiet stretch matters as much as a short busy one."""
        events = self.counts.sum((0, 1)).double()
        if self.exposure is None:
            return events
        return events + self.exposure.sum((0, 1)) / self.exposure.sum() * events.sum()

    def take(self, index: Tensor | slice) -> "Batch":
        exposure = None if self.exposure is None else self.exposure[..., index]
        return Batch(self.inputs[..., index], self.counts[..., index], exposure)

    def weighted(self, weights: Tensor | float) -> "Batch":
        return Batch(self.inputs, self.counts * weights, None if self.exposure is None else self.exposure * weights)


def log_rates(outputs: Tensor, intensity: bool) -> Tensor:
    """a, as (members, columns, rows)."""
    return outputs if intensity else pad(outputs, (0, 0, 1, 0)).log_softmax(1)


def loss(outputs: Tensor, batch: Batch) -> Tensor:
    """Each member's contrast, summed over the rows."""
    costs = -batch.counts * log_rates(outputs, batch.exposure is not None)
    if batch.exposure is not None:
        costs += batch.exposure * outputs.exp()
    return costs.sum(1).sum(1, dtype=torch.float64)


def expected_counts(outputs: Tensor, batch: Batch) -> Tensor:
    """As (members, columns, rows)."""
    if batch.exposure is not None:
        return batch.exposure * outputs.exp()
    return pad(outputs, (0, 0, 1, 0)).softmax(1) * batch.counts.sum(1, keepdim=True)


def slope(outputs: Tensor, batch: Batch) -> Tensor:
    """The derivative of `loss` in the outputs: expected less observed counts."""
    return (expected_counts(outputs, batch) - batch.counts)[:, -outputs.shape[1] :]


def curvature_parts(outputs: Tensor, batch: Batch) -> tuple[Tensor, list[Tensor]]:
    """For one member, d and vectors c such that the second derivative of `loss` in a row is diag(d) - sum c c'."""
    expected = expected_counts(outputs, batch)[:, -outputs.shape[1] :]
    return expected, [] if batch.exposure is not None else [
        expected[0] / batch.counts[0].sum(0).sqrt().clamp(min=1e-15)
    ]


def curvature_root(outputs: Tensor, batch: Batch, directions: Tensor) -> Tensor:
    """R @ directions for each row, where R R' is the second derivative of `loss` in that row's outputs."""
    if batch.exposure is not None:
        return (batch.exposure * outputs.exp()).sqrt() * directions
    probabilities = log_rates(outputs, False).exp()
    roots = probabilities.sqrt()
    scaled = roots[:, 1:] * directions
    # diag(p) - p p' = R R' with R = diag(sqrt p) - p sqrt(p)' / (1 + sqrt p_0)
    unit = scaled - probabilities[:, 1:] * (scaled.sum(1, keepdim=True) / (1 + roots[:, :1]))
    return unit * batch.counts.sum(1, keepdim=True).sqrt()


def constant_outputs(batch: Batch) -> Tensor:
    """The best outputs that ignore the inputs, with half an event more in each column to keep them finite."""
    counts = batch.counts.sum(2, dtype=torch.float64) + 0.5
    rates = counts[:, 1:] / counts[:, :1] if batch.exposure is None else counts / batch.exposure.sum(2)
    return rates.log().to(batch.counts.dtype)
