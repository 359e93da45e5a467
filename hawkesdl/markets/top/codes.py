"""The kind, side and mark in the code of an event at the best quotes, or in each of an array of codes."""

from typing import Any

from hawkesdl.markets.top.names import BID, LIMIT


def kind_of(code: Any) -> Any:
    """CANCEL, LIMIT or MARKET."""
    return code // 4


def side_of(code: Any) -> Any:
    return code // 2 % 2


def mark_of(code: Any) -> Any:
    """1 if the event moved its side's price."""
    return code % 2


def code_of(kind: Any, side: int, mark: Any) -> Any:
    return 4 * kind + 2 * side + mark


def push_of(code: Any) -> Any:
    """1 if the event pushes the price up, as a buy, a bid or the cancellation of an ask does, and otherwise -1."""
    return 2.0 * ((side_of(code) == BID) == (kind_of(code) == LIMIT)) - 1


def twin_code(code: Any) -> Any:
    """Of the same event on the other side."""
    return code + 2 - 4 * side_of(code)
