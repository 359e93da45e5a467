"""What to say when few of the fills become market orders."""

from pathlib import Path

from hawkesdl.errors import DataError
from hawkesdl.markets.feed import RowCounts
from hawkesdl.markets.selection import LEFT_OUT
from hawkesdl.notices import notify

_REFUSED, _REMARKED = 0.01, 0.25  # shares of the fills that are kept
_SELECTED = ("other symbol", "other venue", LEFT_OUT)
_ASKED_FOR = (*_SELECTED, "outside trading hours")
_HIDDEN = ("hidden", "side withheld")
_BOOK = "Check ingest.venue and the quotes' columns. If a price of 0 means no change, set "
_REMEDIES = {
    "other symbol": "Check ingest.symbol.",
    "other venue": "Check ingest.venue.",
    "outside trading hours": "Check that ingest.hours and ingest.time_zone suit the files.",
    LEFT_OUT: "Check keep and leave_out in ingest.columns.trades.",
    "hidden": "Keep them with --set ingest.hidden=true.",
    "side withheld": "Keep them, with inferred sides, with --set ingest.hidden=true.",
    "one-sided book": f"{_BOOK}ingest.columns.quotes.zero_price=unchanged.",
    "crossed book": "Check that the bid and the ask are not swapped in ingest.columns.quotes, and ingest.venue.",
    "locked book": "Check the columns in ingest.columns.quotes, and that the prices have all of their decimals.",
    "stale quote": "Set ingest.hours to the span that the quotes cover, or raise ingest.max_quote_age.",
    "no earlier quote": "Check that the quotes cover the trades, on the same clock. If they do not, set ingest.hours.",
    "no quote that day": "Check ingest.venue, and that the quotes are of the same days.",
    "no price or size": "Check price and size in ingest.columns.trades.",
    "side cannot be inferred": "Name a column of sides as ingest.columns.trades.side.",
    "not shown by the quotes": "If the quotes run ahead of the trades, set ingest.columns.quotes.lag.",
    "within another order": "Lower ingest.merge_tolerance.",
}


def check_losses(fills: RowCounts, files: list[Path]) -> None:
    """Refuse a result without orders, or with hardly any of the fills that the user asked for."""
    kept = fills.read - fills.dropped.total()
    unasked = [(reason, count) for reason, count in fills.dropped.most_common() if reason not in _ASKED_FOR]
    wanted = kept + sum(count for _, count in unasked)
    if kept > _REMARKED * wanted:
        return
    names = ", ".join(map(str, files[:4])) + (", ..." if len(files) > 4 else "")
    message = f"{f'Only {kept:,}' if kept else 'None'} of the {fills.read:,} fills in {names} became market orders."
    # Other symbols and venues may well be most of a file, so they are blamed only for want of another reason.
    unselected = [(reason, count) for reason, count in fills.dropped.most_common() if reason not in _SELECTED]
    losses, largest = unasked if kept else unselected or fills.dropped.most_common(), "The largest loss"
    # Sound files have hidden fills too, so those do not explain why the others were lost.
    faults = [(reason, count) for reason, count in unasked if reason not in _HIDDEN]
    if kept <= _REFUSED * wanted and faults and losses[0][0] in _HIDDEN:
        losses, largest = faults, "Apart from hidden fills, the largest loss"
    for reason, count in losses[:1]:
        message += f" {largest} is {count:,} {reason}. {_REMEDIES.get(reason, 'Check the files.')}"
    if kept <= _REFUSED * wanted:
        raise DataError(message)
    notify(message)
