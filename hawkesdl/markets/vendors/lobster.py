"""LOBSTER: a message file and an order book file per day, row for row. Book row k is the state after message k."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.markets.feed import NEW_YORK, SECOND, Feed, Vendor, VendorFile, deeper_levels, reasons
from hawkesdl.markets.settings import DAY, IngestSettings
from hawkesdl.markets.tables import VendorTable, first_row

VISIBLE, HIDDEN, CROSS, HALT = 4, 5, 6, 7
PRICE_SCALE = 10_000
# From this day on, Nasdaq reports every hidden fill as a resting buy.
HIDDEN_SIDES_END = "2014-07-14"

_LEAST_AT_BEST = 0.9  # a true pair has all, and one that has slipped by a row most
_PART = re.compile("messages?|order[_ -]?books?", re.IGNORECASE)
_SYMBOL = re.compile(r"(.+?)_\d{4}-\d\d-\d\d_")


def recognise(source: VendorFile, settings: IngestSettings) -> VendorFile | None:
    part, symbol = _PART.search(source.path.name), _SYMBOL.match(source.path.name)
    if not part:
        return None
    return replace(source, role="trades" if part[0][0] in "mM" else "quotes", symbol=symbol and symbol[1])


def pair(sources: list[VendorFile]) -> list[VendorFile]:
    """Each message file, with the order book file of the same name as its companion."""
    pairs: dict[str, list[VendorFile]] = defaultdict(list)
    for source in sources:
        pairs[re.split(r"\.(?:csv|txt|parquet)", _PART.sub("", source.path.name).lower())[0]].append(source)
    paired = []
    for members in pairs.values():
        if sorted(member.role for member in members) != ["quotes", "trades"]:
            raise DataError(
                f"No single LOBSTER pair can be made of {', '.join(str(member.path) for member in members)}. Give one "
                "message file and one orderbook file per day, with names that differ only in that word."
            )
        book, messages = sorted(members, key=lambda member: member.role)
        paired.append(replace(messages, role="both", companion=book.path))
    return paired


def read(source: VendorFile, settings: IngestSettings) -> Feed:
    assert source.companion is not None
    if levels := deeper_levels(settings):
        levels = levels[: max(len(first_row(source.companion)) // 4 - 1, 0)]
    deeper = {"ask": [4 * level + 2 for level in levels], "bid": [4 * level + 4 for level in levels]}
    messages = VendorTable.read(source.path, [1, 2, 4, 5, 6])
    book = VendorTable.read(source.companion, [1, 2, 3, 4, *deeper["ask"], *deeper["bid"]])
    if len(messages) != len(book):
        raise DataError(
            f"{source.path} has {len(messages):,} rows and {source.companion} has {len(book):,}. LOBSTER's two files "
            "match row for row, so one is cut short or is of another request. Download the pair again."
        )
    seconds = messages.numbers(1, within=(0, DAY))
    if len(seconds) and seconds[0] > seconds[-1]:
        seconds, messages, book = seconds[::-1], messages.reversed(), book.reversed()
    kind, direction = messages.numbers(2, within=(1, HALT)), messages.numbers(6, within=(-1, 1))
    size, price = messages.numbers(4), messages.numbers(5)
    ask, ask_size, bid, bid_size = (book.numbers(column) for column in (1, 2, 3, 4))
    _check_match(source, np.flatnonzero(kind[1:] == VISIBLE) + 1, price, bid, ask)
    scale = 1 if (price[:1000] % 1).any() else PRICE_SCALE  # a copy may have been turned into dollars

    time = seconds * float(SECOND)
    time = np.rint(time, out=time.view(np.int64), casting="unsafe")  # in place, as fresh memory is most of the cost
    time += pd.Timestamp(source.day or 0).value
    rows = np.flatnonzero((kind >= VISIBLE) & (kind <= CROSS))
    hidden = kind[rows] == HIDDEN
    withheld = hidden & ((source.day or HIDDEN_SIDES_END) >= HIDDEN_SIDES_END)
    # The price of a halt message is -1 at the halt, 0 when quoting resumes and 1 when trading does.
    halts = np.flatnonzero(kind == HALT)
    halted_after = np.r_[False, price[halts] < 1]
    halted = halted_after[np.searchsorted(halts, rows)]
    trades = {
        "time": time[rows],
        "sequence": rows,
        "price": price[rows] / scale,
        "size": size[rows],
        "side": np.where(withheld, 0, -direction[rows]).astype(np.int8),  # direction is the resting order's
        "hidden": hidden,
        "excluded": reasons({"auction": kind[rows] == CROSS, "halt": halted}),
    }
    quotes = {
        "time": time,
        "sequence": np.arange(len(time)),
        "bid": bid / scale,
        "bid_size": bid_size,
        "ask": ask / scale,
        "ask_size": ask_size,
        **book.depths(deeper),
    }
    if len(halts):
        quotes["halted"] = halted_after[np.searchsorted(halts, quotes["sequence"], "right")]
    return Feed(str(source.path), pd.DataFrame(trades, copy=False), pd.DataFrame(quotes, copy=False))


def _check_match(source: VendorFile, fills: np.ndarray, price: np.ndarray, bid: np.ndarray, ask: np.ndarray) -> None:
    at_best = np.count_nonzero((price[fills] == bid[fills - 1]) | (price[fills] == ask[fills - 1]))
    if at_best < _LEAST_AT_BEST * len(fills) - 1:
        raise DataError(
            f"Only {at_best:,} of the {len(fills):,} visible fills in {source.path} are at a best price of the row "
            f"before in {source.companion}. The files do not belong together: give the pair as LOBSTER delivered it."
        )


VENDOR = Vendor(
    recognise,
    read,
    "LOBSTER's *_message_* and *_orderbook_* pairs",
    pair,
    prints=("hidden",),
    zone=NEW_YORK,
    sequenced=True,
)
