"""One head's view of the data, turned into rows a piece at a time so that memory follows the rows kept."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hawkesdl.estimation.heads import Head
from hawkesdl.estimation.ramps import Ramp, with_ramps
from hawkesdl.estimation.rows import Rows, concatenate, folds_at, merge

_PIECE = 500_000


@dataclass(frozen=True)
class Observations:
    """encoded: the scaled inputs at every event, one array an input. codes: the class of every event."""

    head: Head
    encoded: list[np.ndarray]
    codes: np.ndarray

    @property
    def events(self) -> int:
        return int(np.count_nonzero(self._columns[self.codes] >= 0))

    @property
    def _columns(self) -> np.ndarray:
        return np.array(self.head.columns, np.int16)

    def sample(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The inputs and columns of at most about `most` events, evenly spread."""
        _, inputs, columns = self._select(slice(None, None, 1 + self.events // most))
        return inputs, columns

    def rows(self, ramps: tuple[Ramp, ...] = (), width: float | None = None) -> Rows:
        """A row an event, or with `width` a row for each fold in each cell of that grid."""
        if width is None:
            return concatenate(list(self._pieces(ramps)))
        pieces = [merge(piece, width) for piece in self._pieces(ramps)]
        return pieces[0] if len(pieces) == 1 else merge(concatenate(pieces), width)

    def _pieces(self, ramps: tuple[Ramp, ...]) -> Iterator[Rows]:
        for start in range(0, len(self.codes), _PIECE):
            positions, inputs, columns = self._select(slice(start, start + _PIECE))
            counts = (columns == np.arange(len(self.head.labels), dtype=np.int16)[:, None]).astype(np.float32)
            yield Rows(with_ramps(inputs, ramps), counts, None, folds_at((start + positions) / len(self.codes)))

    def _select(self, part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        columns = self._columns[self.codes[part]]
        positions = np.flatnonzero(columns >= 0)
        inputs = np.empty((len(self.encoded), len(positions)), np.float32)
        for target, values in zip(inputs, self.encoded, strict=True):
            target[:] = values[part] if len(positions) == len(columns) else values[part][positions]
        return positions, inputs, columns[positions]
