"""TAQ's two clocks. The consolidated feed may stamp a quote before the fill that caused it, and an order's fills apart.

On the exchange's own clock, they all have one participant timestamp (Schwenk-Nebbe, 2022).
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.markets.feed import OFF_EXCHANGE, SECOND, Feed

NO_STAMP = 0
_DELAYS = (-SECOND, 10 * SECOND)  # of the consolidated clock; a stamp outside them is not that of its row
_ONE_ORDER = SECOND // 10  # the feed publishes all the quotes that one order causes within this time
UNSTAMPED = (
    "The quotes have no participant timestamps, so one can come before the fill that caused it, and flip its inferred "
    "side. For days from August 2015, download quotes and trades with that column (part_time at WRDS)."
)


def on_exchange_clock(feeds: list[Feed]) -> list[Feed]:
    """The feeds with `time` taken from their column `participant`, where they have one."""
    stamped = [feed.name for feed in feeds if feed.quotes is not None and "participant" in feed.quotes]
    for feed in feeds:
        if stamped and feed.trades is not None and len(feed.trades) and "participant" not in feed.trades:
            raise DataError(
                f"{stamped[0]} has participant timestamps, but {feed.name} has none, so its trades cannot be put "
                "before the quotes that they caused. Download the trades with that column (part_time at WRDS)."
            )
    return [
        replace(feed, trades=_trades(feed.trades), quotes=_quotes(feed.quotes), remarks=feed.remarks + _remarks(feed))
        for feed in feeds
    ]


def _remarks(feed: Feed) -> tuple[str, ...]:
    return (UNSTAMPED,) if feed.quotes is not None and "bid" in feed.quotes and "participant" not in feed.quotes else ()


def _is_stamped(rows: pd.DataFrame) -> pd.Series:
    return (rows["time"] - rows["participant"]).between(*_DELAYS)


def _trades(rows: pd.DataFrame | None) -> pd.DataFrame | None:
    """Nobody else knows of an off-exchange trade until it is published, so it keeps that time."""
    if rows is None or "participant" not in rows:
        return rows
    time = rows["participant"].where(_is_stamped(rows) & (rows["excluded"] != OFF_EXCHANGE), rows["time"])
    return rows.drop(columns="participant").assign(time=time)


def _quotes(rows: pd.DataFrame | None) -> pd.DataFrame | None:
    """Each book's quotes stay in the order of their publication. A national one holds from the latest of its parts."""
    if rows is None or "participant" not in rows:
        return rows
    if not rows["time"].is_monotonic_increasing:
        rows = rows.iloc[::-1] if rows["time"].is_monotonic_decreasing else rows.sort_values("time", kind="stable")
    published, stamps = rows["time"].to_numpy(), rows["participant"].where(_is_stamped(rows), NO_STAMP).to_numpy()
    keys = [name for name in ("symbol", "venue") if name in rows]
    time = published.copy()
    for book in rows.groupby(keys, observed=True).indices.values() if keys else [np.arange(len(rows))]:
        time[book] = _times_of_book(published[book], stamps[book])
    return rows.drop(columns="participant").assign(time=time)


def _times_of_book(published: np.ndarray, stamps: np.ndarray) -> np.ndarray:
    """A quote that the feed itself generates repeats an old stamp, and keeps the time of its publication."""
    latest = np.maximum.accumulate(stamps)
    first_published = np.maximum.accumulate(np.where(np.diff(latest, prepend=NO_STAMP) > 0, published, NO_STAMP))
    generated = (stamps == NO_STAMP) | (published - first_published > _ONE_ORDER)
    return np.minimum.accumulate(np.where(generated, published, latest)[::-1])[::-1]
