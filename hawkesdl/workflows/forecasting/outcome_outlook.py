"""What a forecast gives of the outcomes that a fit models: a table for each kind of head."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hawkesdl.events.between.states import STATE_LAG
from hawkesdl.models.forward.interface import Events, Reads
from hawkesdl.models.forward.observation import Observation
from hawkesdl.models.forward.sampler import Sampler
from hawkesdl.models.forward.settings import ForecastSettings
from hawkesdl.models.outcomes import OutcomeHead


class OutcomeOutlook:
    """An Outlook. Each head says what to add up along a path, and makes its rows from those sums."""

    def __init__(
        self, heads: Sequence[OutcomeHead], reads: Reads, horizons: np.ndarray, settings: ForecastSettings
    ) -> None:
        self.heads, self.horizons, self.settings = heads, horizons, settings
        names = [column.name for column in reads.outcomes]
        self.columns = [[names.index(name) for name in head.columns] for head in heads]
        self.edges = np.cumsum([0, *(head.tally_size(settings) for head in heads)])
        self._rows = defaultdict[str, list[pd.DataFrame]](list)

    def watch(self, sampler: Sampler, origin: float) -> "_PathSums":
        return _PathSums(self, len(sampler.counts), origin, sampler.paths.clock.tick)

    def add(self, past: Observation, origin: float, drawn: np.ndarray) -> None:
        record = _PathSums(self, 1, origin, past.tick)
        events = past.events.take(slice(*past.seen(origin + np.array([0, self.horizons[-1]]))))
        record.add(events._replace(paths=0 * events.paths))
        observed = record.finish()[0]
        observed[origin + self.horizons > past.end + STATE_LAG * past.tick + 4 * np.spacing(abs(past.end))] = np.nan
        for head, first, stop in zip(self.heads, self.edges, self.edges[1:], strict=False):
            for index, horizon in enumerate(self.horizons):
                rows = head.forecast(drawn[:, index, first:stop], observed[index, first:stop], self.settings)
                keys = pd.DataFrame({"window": past.subject, "origin": origin, "horizon": horizon}, rows.index)
                self._rows[table_name(head)].append(keys.join(rows))

    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: pd.concat(parts, ignore_index=True) for name, parts in self._rows.items()}


def table_name(head: OutcomeHead) -> str:
    return f"{head.kind}s"


class _PathSums:
    def __init__(self, outlook: OutcomeOutlook, paths: int, origin: float, tick: float) -> None:
        self._outlook, self._limits = outlook, origin + outlook.horizons[:-1] + STATE_LAG * tick
        self._sums = np.zeros((paths, len(outlook.horizons), outlook.edges[-1]))

    def add(self, events: Events) -> None:
        outlook, spans = self._outlook, np.searchsorted(self._limits, events.times)
        for head, columns, first in zip(outlook.heads, outlook.columns, outlook.edges, strict=False):
            values = events.outcomes[:, columns]
            rows = np.flatnonzero(~np.isnan(values).any(1))
            positions, terms = head.tally(values[rows], outlook.settings)
            np.add.at(self._sums, (events.paths[rows, None], spans[rows, None], first + positions), terms)

    def finish(self, sampler: Sampler | None = None) -> np.ndarray:
        """(paths, horizons, sums)"""
        return self._sums.cumsum(1)
