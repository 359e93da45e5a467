"""Walk-forward folds: each is scored by models fitted on the events before it, and on no others."""

from itertools import pairwise
from typing import Any

import numpy as np

from hawkesdl.errors import DataError
from hawkesdl.events.chunks.source import Source
from hawkesdl.scores.settings import CompareSettings

MIN_EVENTS = 50
Fold = tuple[int, int]  # the cuts before and after its events


def walk_forward(source: Source[Any], settings: CompareSettings) -> list[Fold]:
    """(first, stop) of consecutive folds that run to the last event.

    They are whole windows. Where windows share a calendar, or one holds nearly everything, they are spans of time.
    """
    total, events = len(source), source.table
    shares = np.linspace(settings.warmup, 1, settings.folds + 1)[:-1]
    if source.stored is not None:
        edges = source.stored.edges
    else:
        edges = events.window_edges() if events.chronology is None else np.array([], int)
    edges = edges[(edges >= max(total * settings.warmup / 5, MIN_EVENTS)) & (total - edges >= MIN_EVENTS)]
    cuts = {int(edges[np.abs(edges - share * total).argmin()]) for share in shares} if len(edges) else set()
    if not cuts or total - min(cuts) < total * (1 - settings.warmup) / 5:
        cuts = {source.cut_at(share) for share in shares} - {total}
    first = min(cuts, default=total)
    if min(first, total - first) < MIN_EVENTS:
        raise DataError(
            f"With compare.warmup = {settings.warmup}, {first:,} of {total:,} events come before the first fold and "
            f"{total - first:,} are scored. Each part needs {MIN_EVENTS}. Bring more events, or change compare.warmup."
        )
    return list(pairwise([*sorted(cuts), total]))
