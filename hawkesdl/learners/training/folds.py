"""Each ensemble member's own training and validation rows. Member m validates on fold m and trains on the others."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from hawkesdl.learners.training.dropout import redundancies
from hawkesdl.models.contrast import Batch
from hawkesdl.models.rows import Rows, folds_at

_MOST_VALIDATION_ROWS, _MOST_VALIDATION_VALUES = 200_000, 2**22  # more would cost time, and not move the stop
_MOST_EXACT_INPUTS = 2**26  # more are kept as float16, whose rounding is a thousandth of their spread
_LEAST_NEW_ROWS = 200  # fewer cannot tell when to stop
_MOST_DRAWN_VALUES = 2**20  # batches are drawn several at a time
_MOST_KEPT_VALUES = 2**24  # in the batches that one job keeps
_LEAST_KEPT_BATCHES = 30  # the rows that fill up the last batch count twice, which must not matter


class RowTable:
    """A head's rows on the device, stored row by row so that drawing one touches one place in memory."""

    def __init__(
        self,
        pieces: Iterable[Rows],
        length: int,
        device: torch.device,
        folds: int,
        seen: float = 0,
        exact: bool = False,
    ) -> None:
        """`pieces` hold `length` rows in all. They are copied one at a time, to spare memory.

        seen: the share of them, the first, that an earlier model was trained on. Those cannot judge its successor.
        exact: the inputs are never rounded to spare memory.
        """
        self.fold, self.folds, start = np.empty(length, np.int8), folds, 0
        for rows in pieces:
            inputs, outcomes = torch.from_numpy(rows.inputs).T, torch.from_numpy(rows.outcomes()).T
            if not start:
                self._contrast = rows.contrast
                dtype = torch.float32 if exact or length * len(rows.inputs) <= _MOST_EXACT_INPUTS else torch.float16
                self._inputs = torch.empty(length, inputs.shape[1], dtype=dtype, device=device)
                self._outcomes, self._columns = torch.empty(length, outcomes.shape[1], device=device), len(rows.counts)
            part, start = slice(start, start + len(rows)), start + len(rows)
            self._inputs[part], self._outcomes[part], self.fold[part] = inputs, outcomes, rows.fold % folds
        self.width = self._inputs.shape[1] + self._outcomes.shape[1]
        first = round(seen * length)
        if first and length - first >= _LEAST_NEW_ROWS:
            self.fold[:first] = folds  # that of no member
            self.fold[first:] = folds_at(np.arange(length - first) / (length - first)) % folds
        self.events = np.bincount(self.fold, self._outcomes[:, : self._columns].sum(1).cpu().numpy(), folds)
        totals = self._outcomes.sum(0)[None, :, None]
        whole = Batch.of_outcomes(self._contrast, totals[:, :0], totals, self._columns)
        self.constant_outputs = self._contrast.constant_outputs(whole)

    def __len__(self) -> int:
        return len(self.fold)

    @cached_property
    def redundancies(self) -> Tensor:
        return redundancies(self._inputs)

    def validation(self, members: range) -> Batch:
        indices = [np.flatnonzero(self.fold == member % self.folds) for member in members]
        kept = min(1, min(_MOST_VALIDATION_ROWS, _MOST_VALIDATION_VALUES / self.width) / max(1, *map(len, indices)))
        rng = np.random.default_rng(0)  # not every nth row, which could fall in step with the events' quadrature
        return self.padded([torch.from_numpy(index[rng.random(len(index)) < kept]) for index in indices])

    def padded(self, indices: list[Tensor]) -> Batch:
        """Each member's rows, filled up to one length with rows that count for nothing."""
        index = torch.nn.utils.rnn.pad_sequence(indices, batch_first=True)
        present = torch.arange(index.shape[1]) < torch.tensor([len(rows) for rows in indices])[:, None]
        return self.take(index).weighted(present[:, None].to(self._outcomes))

    def take(self, index: Tensor) -> Batch:
        flat = index.flatten().to(self._inputs.device)
        inputs, outcomes = (
            part.index_select(0, flat).view(*index.shape, part.shape[1]).mT.contiguous().float()
            for part in (self._inputs, self._outcomes)
        )
        return Batch.of_outcomes(self._contrast, inputs, outcomes, self._columns)


class Folds:
    def __init__(self, table: RowTable, members: range) -> None:
        held_out = [member % table.folds for member in members]
        self.table, self.validation = table, table.validation(members)
        self._training = [torch.from_numpy(np.flatnonzero(table.fold != fold).astype(np.int32)) for fold in held_out]
        events = (table.events.sum() - table.events[held_out]).clip(1)
        self.events = torch.tensor(events).to(table.constant_outputs)[:, None, None]
        self.held_out_events = max(1.0, self.validation.counts.sum().item())

    def __len__(self) -> int:
        return len(self._training)

    def batches(self, size: int, generator: torch.Generator, by_importance: bool = False) -> Iterator[Batch]:
        """Endless batches, weighted so that the contrast of each estimates that of one training event."""
        if max(map(len, self._training)) <= size:
            whole = self.table.padded(self._training).weighted(1 / self.events)
            while True:
                yield whole
        if by_importance:
            for draw in zip(
                *(_stratified(self.table, index, size, generator) for index in self._training), strict=True
            ):
                rows, stand_for = map(torch.stack, zip(*draw, strict=True))
                yield self.table.take(rows).weighted(stand_for[:, None].to(self.events) / self.events)
        weights = torch.tensor([len(index) / size for index in self._training]).to(self.events)[:, None, None]
        draws = size * max(1, _MOST_DRAWN_VALUES // (size * len(self) * self.table.width))
        streams = [_shuffled(index, draws, generator) for index in self._training]
        while True:
            drawn = self.table.take(torch.stack([next(stream) for stream in streams])).weighted(weights / self.events)
            for start in range(0, draws, size):
                yield drawn.take(slice(start, start + size))

    def in_one_order(self, batches: Iterator[Batch], size: int) -> Iterator[Batch]:
        """The first pass over the rows, again and again. Gathering them afresh would cost a sixth more time."""
        rows = max(map(len, self._training))
        if rows < _LEAST_KEPT_BATCHES * size or len(self) * rows * self.table.width > _MOST_KEPT_VALUES:
            return batches
        return cycle(islice(batches, math.ceil(rows / size)))


def _shuffled(index: Tensor, draws: int, generator: torch.Generator) -> Iterator[Tensor]:
    waiting = index[:0]
    while True:
        while len(waiting) < draws:
            more = index[torch.randperm(len(index), generator=generator)] if len(index) else index.new_zeros(draws)
            waiting = torch.cat([waiting, more])
        yield waiting[:draws]
        waiting = waiting[draws:]


def _stratified(
    table: RowTable, index: Tensor, size: int, generator: torch.Generator
) -> Iterator[tuple[Tensor, Tensor]]:
    """Endless draws of `size` bins, spread along the first input, and how many bins each one stands for.

    Near the optimum a bin's gradient grows as the root of its events, so that chance gives the least noise.
    """
    bins = table.take(index[None])
    order = bins.inputs[0, :1].sum(0).argsort(stable=True).cpu()
    index, chances = index[order], bins.contrast.importance(bins).sqrt().cpu()[order]
    edges = chances.cumsum(0)
    stratum = edges[-1] / size
    while True:
        places = stratum * (torch.arange(size) + torch.rand(size, generator=generator).double())
        drawn = torch.searchsorted(edges, places, right=True)
        yield index[drawn], stratum / chances[drawn]
