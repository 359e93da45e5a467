"""One head's view of the data, turned into rows a piece at a time so that memory follows the rows kept."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hawkesdl.learners.training.bins import merge
from hawkesdl.learners.training.ramps import Ramp, with_ramps
from hawkesdl.learners.training.scaling import Scaling
from hawkesdl.models.heads import Head
from hawkesdl.models.rows import FOLDS, Rows, concatenate, folds_at

NODE = -1  # the code of a row that stands for time at risk
_PIECE_ROWS, _PIECE_VALUES = 500_000, 2**22
_SHUFFLED_PARTS = 2  # of a piece: only a few batches are needed at a time


@dataclass(frozen=True)
class HeadData:
    """encoded: the scaled inputs at every event, one array per input. codes: the class of every event.

    scalings: that of each input. subjects: the code of every event's subject.
    """

    head: Head
    encoded: list[np.ndarray]
    codes: np.ndarray
    scalings: tuple[Scaling, ...] = field(default=(), kw_only=True)
    subjects: np.ndarray | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        """How many rows it has, before any are merged."""
        return int(np.count_nonzero(self._columns[self.codes] >= 0)) if self.events else FOLDS

    @cached_property
    def events(self) -> int:
        return int(np.count_nonzero((self._columns[self.codes] >= 0) & (self.codes != NODE)))

    @property
    def in_memory(self) -> "HeadData":
        """As much of it as can be held without merging its rows."""
        return self

    @property
    def _columns(self) -> np.ndarray:
        """Nodes, whose code is the last position, count as one more label."""
        return np.array([*self.head.columns, len(self.head.labels)], np.int16)

    def sample(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The inputs and columns of at most about `most` rows, evenly spread."""
        return self._select(slice(None, None, 1 + self.events // most))[1:]

    def rows(self, ramps: tuple[Ramp, ...] = (), width: float | None = None) -> Rows:
        """A row per event, or with `width` a row for each fold in each bin of that grid."""
        if width is None:
            return concatenate(list(self.pieces(ramps)))
        pieces = [merge(piece, width) for piece in self.pieces(ramps)]
        return pieces[0] if len(pieces) == 1 else merge(concatenate(pieces), width)

    def subjects_of_rows(self) -> np.ndarray:
        """For `rows` that are not merged."""
        if self.subjects is None or not self.events:
            return np.zeros(len(self), np.int32)
        return self.subjects[self._columns[self.codes] >= 0]

    def pieces(self, ramps: tuple[Ramp, ...]) -> Iterator[Rows]:
        labels = len(self.head.labels)
        if not self.events:  # the marks of a type that never came: one event of each keeps them equally likely
            inputs, counts = np.zeros((len(self.encoded) + len(ramps), FOLDS)), np.full((labels, FOLDS), 1 / FOLDS)
            folds = np.arange(FOLDS, dtype=np.int8)
            yield Rows(self.head.contrast, inputs.astype(np.float32), counts.astype(np.float32), None, folds)
            return
        size = self._piece_rows(ramps)
        for start in range(0, len(self.codes), size):
            positions, inputs, columns = self._select(slice(start, start + size))
            yield self._rows_at(start + positions, with_ramps(inputs, ramps), self._counts(columns))

    def shuffled_pieces(self, ramps: tuple[Ramp, ...], rng: np.random.Generator) -> Iterator[Rows]:
        order = rng.permutation(np.flatnonzero(self._columns[self.codes] >= 0))
        for positions in np.array_split(order, 1 + _SHUFFLED_PARTS * len(order) // self._piece_rows(ramps)):
            _, inputs, columns = self._select(positions)
            yield self._rows_at(positions, with_ramps(inputs, ramps), self._counts(columns))

    def _piece_rows(self, ramps: tuple[Ramp, ...]) -> int:
        return min(_PIECE_ROWS, _PIECE_VALUES // (len(self.encoded) + len(ramps) + len(self.head.labels)))

    def _counts(self, columns: np.ndarray) -> np.ndarray:
        return (columns == np.arange(len(self.head.labels), dtype=np.int16)[:, None]).astype(np.float32)

    def _rows_at(self, positions: np.ndarray, inputs: np.ndarray, counts: np.ndarray) -> Rows:
        return Rows(self.head.contrast, inputs, counts, None, folds_at(positions / len(self.codes)))

    def _select(self, part: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        columns = self._columns[self.codes[part]]
        positions = np.flatnonzero(columns >= 0)
        inputs = np.empty((len(self.encoded), len(positions)), np.float32)
        for target, values in zip(inputs, self.encoded, strict=True):
            target[:] = values[part] if len(positions) == len(columns) else values[part][positions]
        return positions, inputs, columns[positions]


@dataclass(frozen=True)
class IntensityData(HeadData):
    """It has quadrature nodes among its events, in the order of time. exposure: their weights, next to 0 at events.

    by_type: further factors on it, as (rows, types), if they differ. types: the type of each of the head's columns.
    """

    exposure: np.ndarray
    types: np.ndarray
    by_type: np.ndarray | None = None

    def under(self, factors: np.ndarray) -> "IntensityData":
        """With the exposure multiplied by `factors`, which are (rows, 1) or (rows, types)."""
        common = factors.mean(1)
        scaled = replace(self, exposure=(self.exposure * common).astype(np.float32))
        if factors.shape[1] == 1:
            return scaled
        by_type = (factors / common[:, None]).astype(np.float32)
        return replace(scaled, by_type=by_type if self.by_type is None else by_type * self.by_type)

    def exposure_at(self, positions: np.ndarray) -> np.ndarray:
        """As `Rows` hold it."""
        if self.by_type is None:
            return self.exposure[positions]
        return self.exposure[positions] * self.by_type[positions].T[self.types]

    def sample(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Half are nodes, drawn evenly in time, so that the odds of an event to a node follow the intensity."""
        events = np.flatnonzero(self.codes != NODE)[:: 1 + 2 * self.events // most]
        elapsed = np.cumsum(self.exposure, dtype=float)
        nodes = np.searchsorted(elapsed, (np.arange(len(events)) + 0.5) * (elapsed[-1] / len(events)))
        return self._select(np.sort(np.append(events, nodes)))[1:]

    @cached_property
    def _fold(self) -> np.ndarray:
        """A node is held out with the event that it leads up to."""
        return folds_at((np.cumsum(self.codes != NODE) - (self.codes != NODE)) / (self.events + 1))

    def _rows_at(self, positions: np.ndarray, inputs: np.ndarray, counts: np.ndarray) -> Rows:
        return Rows(self.head.contrast, inputs, counts, self.exposure_at(positions), self._fold[positions])
