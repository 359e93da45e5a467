"""Walk-forward folds: each is scored by models fitted on the events before it, and on no others."""

from itertools import pairwise

import numpy as np

from hawkesdl.errors import DataError
from hawkesdl.evaluation.settings import CompareSettings
from hawkesdl.events.table import EventTable

MIN_EVENTS = 50


def walk_forward(events: EventTable, settings: CompareSettings) -> list[tuple[int, int]]:
    """(first, stop) of consecutive folds that run to the last event.

    They are whole windows. Where there is one window, or one holds nearly everything, they are blocks of it.
    """
    total = len(events)
    shares = np.linspace(settings.warmup, 1, settings.folds + 1)[:-1]
    edges = events.window_edges()
    edges = edges[(edges >= max(total * settings.warmup / 5, MIN_EVENTS)) & (total - edges >= MIN_EVENTS)]
    cuts = {int(edges[np.abs(edges - share * total).argmin()]) for share in shares} if len(edges) else set()
    if not cuts or total - min(cuts) < total * (1 - settings.warmup) / 5:
        cuts = {events.cut_at(share) for share in shares} - {total}
    first = min(cuts, default=total)
    if min(first, total - first) < MIN_EVENTS:
        raise DataError(
            f"With compare.warmup = {settings.warmup}, {first:,} of {total:,} events come before the first fold and "
            f"{total - first:,} are scored. Each part needs {MIN_EVENTS}. Bring more events, or change compare.warmup."
        )
    return list(pairwise([*sorted(cuts), total]))
