"""What the networks train on: the steps in chunks, and the rows of the loss that follow each step.

Large columns are kept in half precision, whose rounding is far below the noise of any fit.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hawkesdl.learners.recurrent.arrays import parts
from hawkesdl.learners.recurrent.network import Member


def tabulated(rows: int, function: Callable[[slice], np.ndarray], dtype: torch.dtype, device: torch.device) -> Tensor:
    """The rows that `function` gives, a part at a time."""
    table = torch.empty(rows, function(slice(0, 1)).shape[1], dtype=dtype, device=device)
    for part in parts(rows):
        table[part] = torch.from_numpy(function(part))
    return table


@dataclass(frozen=True, eq=False)
class Segments:
    """Runs of at most `length` steps of one window.

    follows: the chunk whose last state each starts from, or -1 at the start of a window.
    """

    length: int
    starts: np.ndarray
    stops: np.ndarray
    follows: np.ndarray

    @classmethod
    def of(cls, edges: np.ndarray, longest: int) -> "Segments":
        sizes = np.diff(edges)
        longest = int(np.clip(edges[-1] // 100, 8, longest))
        # Padding wastes time, and a short chunk cuts the gradient off, which counts as a few steps more.
        length = min(range(2, longest + 1), key=lambda length: np.ceil(sizes / length).sum() * (length + 8))
        counts = -(-sizes // length)
        numbers = np.arange(counts.sum())
        within = numbers - (counts.cumsum() - counts).repeat(counts)
        starts = edges[:-1].repeat(counts) + length * within
        stops = np.minimum(starts + length, edges[1:].repeat(counts))
        return cls(length, starts, stops, np.where(within > 0, numbers - 1, -1))

    def __len__(self) -> int:
        return len(self.starts)


@dataclass(frozen=True, eq=False)
class LossRows:
    """steps: the one that each row follows, in rising order."""

    steps: np.ndarray
    columns: dict[str, Tensor]

    def narrowed(self, bases: int) -> "LossRows":
        """With only the first `bases`."""
        narrow = {name: self.columns[name][:, :bases] for name in ("values", "integrals")}
        return LossRows(self.steps, self.columns | narrow)

    def within(self, starts: np.ndarray, stops: np.ndarray, summaries: Tensor) -> dict[str, Tensor]:
        """The rows of some chunks, each with the summary of its past, out of (steps, chunks, values)."""
        lows, highs = np.searchsorted(self.steps, starts), np.searchsorted(self.steps, stops)
        sizes = highs - lows
        segments = np.arange(len(starts)).repeat(sizes)
        rows = np.arange(len(segments)) + (highs - sizes.cumsum())[segments]
        places = (self.steps[rows] - starts[segments]) * len(starts) + segments
        index, place = (torch.from_numpy(own).to(summaries.device) for own in (rows, places))
        columns = {name: column.index_select(0, index) for name, column in self.columns.items()}
        columns = {name: own.float() if own.is_floating_point() else own for name, own in columns.items()}
        return columns | {"summaries": summaries.flatten(0, 1).index_select(0, place)}


@dataclass(frozen=True, eq=False)
class TrainingData:
    """inputs, codes: of each step.

    pieces: `covariates`, `arrivals`, and the bases' `values` at the end of each and `integrals` over it. Also
        what the linear model makes of those two: `linear_rates` and `linear_expected`.
    events: `covariates`, `waits`, `linear` log shares and `codes`.
    starts: the linear rate's `weights`, those that members start from on each footing, and the log `frequencies`.
    """

    segments: Segments
    inputs: Tensor
    codes: Tensor
    pieces: LossRows | None
    events: LossRows | None
    starts: dict[str, np.ndarray]

    def started(self, member: Member) -> Member:
        member.frequencies.copy_(torch.from_numpy(self.starts["frequencies"]))
        if member.spec.rate:
            member.start.copy_(torch.from_numpy(self.starts[member.spec.rate]))
        return member
