"""Each ensemble member's own training and validation rows."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from hawkesdl.estimation import contrast
from hawkesdl.estimation.contrast import Batch
from hawkesdl.estimation.rows import Rows

_MOST_VALIDATION_ROWS = 200_000
_MOST_DRAWN_VALUES = 2**20


class Folds:
    """The rows of a head, of which member m validates on the fold `held_out[m]` and trains on the others."""

    def __init__(self, rows: Rows, table: Tensor, held_out: Sequence[int]) -> None:
        """`table` is `table_of(rows)`, which several Folds may share."""
        self._table, self._inputs, self._columns = table, len(rows.inputs), len(rows.counts)
        self._training = [torch.from_numpy(np.flatnonzero(rows.fold != fold).astype(np.int32)) for fold in held_out]
        validating = [np.flatnonzero(rows.fold == fold) for fold in held_out]
        stride = 1 + max(map(len, validating)) // _MOST_VALIDATION_ROWS
        self.validation = self._padded([torch.from_numpy(index[::stride]) for index in validating])
        events = np.bincount(rows.fold, rows.counts.sum(0), max(held_out) + 1)
        self.events = torch.tensor((events.sum() - events[list(held_out)]).clip(1)).to(table)[:, None, None]
        self.constant_outputs = contrast.constant_outputs(self._batch(table.sum(0, keepdim=True)[None]))

    def __len__(self) -> int:
        return len(self._training)

    def batches(self, size: int, generator: torch.Generator) -> Iterator[Batch]:
        """Endless batches, weighted so that the contrast of each estimates that of one training event."""
        if max(map(len, self._training)) <= size:
            whole = self._padded(self._training).weighted(1 / self.events)
            while True:
                yield whole
        weights = torch.tensor([len(index) / size for index in self._training]).to(self.events)[:, None, None]
        draws = size * max(1, _MOST_DRAWN_VALUES // (size * len(self) * self._table.shape[1]))
        streams = [_shuffled(index, draws, generator) for index in self._training]
        while True:
            drawn = self._take(torch.stack([next(stream) for stream in streams])).weighted(weights / self.events)
            for start in range(0, draws, size):
                yield drawn.take(slice(start, start + size))

    def _padded(self, indices: list[Tensor]) -> Batch:
        index = torch.nn.utils.rnn.pad_sequence(indices, batch_first=True)
        present = torch.arange(index.shape[1]) < torch.tensor([len(own) for own in indices])[:, None]
        return self._take(index).weighted(present[:, None].to(self._table))

    def _take(self, index: Tensor) -> Batch:
        rows = self._table.index_select(0, index.flatten().to(self._table.device))
        return self._batch(rows.view(*index.shape, self._table.shape[1]))

    def _batch(self, rows: Tensor) -> Batch:
        values, first, last = rows.mT.contiguous(), self._inputs, self._inputs + self._columns
        return Batch(values[:, :first], values[:, first:last], values[:, last:] if values.shape[1] > last else None)


def table_of(rows: Rows, device: torch.device) -> Tensor:
    """(rows, inputs + columns + exposure), so that drawing a row touches one place in memory."""
    parts = [rows.inputs, rows.counts, *([] if rows.exposure is None else [rows.exposure[None]])]
    return torch.cat([torch.from_numpy(part).T for part in parts], 1).to(device)


def _shuffled(index: Tensor, draws: int, generator: torch.Generator) -> Iterator[Tensor]:
    waiting = index[:0]
    while True:
        while len(waiting) < draws:
            more = index[torch.randperm(len(index), generator=generator)] if len(index) else index.new_zeros(draws)
            waiting = torch.cat([waiting, more])
        yield waiting[:draws]
        waiting = waiting[draws:]
