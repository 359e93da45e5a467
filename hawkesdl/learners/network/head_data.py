"""One head's view of the data, turned into rows a piece at a time so that memory follows the rows kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hawkesdl.learners.network.bins import merge
from hawkesdl.learners.network.ramps import Ramp, with_ramps
from hawkesdl.models.heads import Head
from hawkesdl.models.rows import FOLDS, Rows, concatenate, folds_at

NODE = -1  # the code of a row that stands for time at risk
_PIECE = 500_000


@dataclass(frozen=True)
class HeadData:
    """encoded: the scaled inputs at every event, one array per input. codes: the class of every event.

    An intensity head has quadrature nodes among its events, in the order of time. exposure: their weights.
    """

    head: Head
    encoded: list[np.ndarray]
    codes: np.ndarray
    exposure: np.ndarray | None = None

    @property
    def events(self) -> int:
        return int(np.count_nonzero((self._columns[self.codes] >= 0) & (self.codes != NODE)))

    @property
    def _columns(self) -> np.ndarray:
        """Nodes, whose code is the last position, count as one more label."""
        return np.array([*self.head.columns, len(self.head.labels)], np.int16)

    @cached_property
    def _events_before(self) -> np.ndarray:
        return np.cumsum(self.codes != NODE) - (self.codes != NODE)

    def sample(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The inputs and columns of at most about `most` events, evenly spread, and of as many nodes."""
        if self.exposure is None:
            return self._select(slice(None, None, 1 + self.events // most))[1:]
        events = np.flatnonzero(self.codes != NODE)[:: 1 + 2 * self.events // most]
        # Drawn evenly in time, so that the odds of an event to a node follow the intensity.
        elapsed = np.cumsum(self.exposure, dtype=float)
        nodes = np.searchsorted(elapsed, (np.arange(len(events)) + 0.5) * (elapsed[-1] / len(events)))
        return self._select(np.sort(np.append(events, nodes)))[1:]

    def rows(self, ramps: tuple[Ramp, ...] = (), width: float | None = None) -> Rows:
        """A row per event, or with `width` a row for each fold in each bin of that grid."""
        if not self.events:  # the marks of a type that never came: one event of each keeps them equally likely
            inputs, counts = np.zeros((len(self.encoded), FOLDS), np.float32), np.ones((len(self.head.labels), FOLDS))
            return Rows(inputs, (counts / FOLDS).astype(np.float32), None, np.arange(FOLDS, dtype=np.int8))
        if width is None:
            return concatenate(list(self._pieces(ramps)))
        pieces = [merge(piece, width) for piece in self._pieces(ramps)]
        return pieces[0] if len(pieces) == 1 else merge(concatenate(pieces), width)

    def _pieces(self, ramps: tuple[Ramp, ...]) -> Iterator[Rows]:
        for start in range(0, len(self.codes), _PIECE):
            positions, inputs, columns = self._select(slice(start, start + _PIECE))
            counts = (columns == np.arange(len(self.head.labels), dtype=np.int16)[:, None]).astype(np.float32)
            positions += start
            if self.exposure is None:
                exposure, shares = None, positions / len(self.codes)
            else:  # a node is held out with the event that it leads up to
                exposure, shares = self.exposure[positions], self._events_before[positions] / (self.events + 1)
            yield Rows(with_ramps(inputs, ramps), counts, exposure, folds_at(shares))

    def _select(self, part: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        columns = self._columns[self.codes[part]]
        positions = np.flatnonzero(columns >= 0)
        inputs = np.empty((len(self.encoded), len(positions)), np.float32)
        for target, values in zip(inputs, self.encoded, strict=True):
            target[:] = values[part] if len(positions) == len(columns) else values[part][positions]
        return positions, inputs, columns[positions]
