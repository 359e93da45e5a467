"""The encoder, run over a whole day."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hawkesdl.compiled import compiled_in_place
from hawkesdl.markets.basic import BASIC_NAMES
from hawkesdl.markets.book import Book
from hawkesdl.markets.covariates import BASIC_COVARIATES, CAPPED_SPREAD, capped
from hawkesdl.markets.encoder import EncodedOrders, Rules, read, start, take_until
from hawkesdl.markets.feed import FRESH, RowCounts
from hawkesdl.markets.flow import flow_names
from hawkesdl.markets.orders import LOSSES, NEVER
from hawkesdl.markets.tape import Tape

Columns = dict[str, np.ndarray]

_OF_ORDERS = ("time", "side", "size", "price", "mark", "fault", "row", "fills", "complete", "last_price", "inferred")


@dataclass(frozen=True, eq=False)
class WholeDay:
    """prints: the kinds whose flow gives covariates. With none, the covariates are the basic ones."""

    book: Book
    tape: Tape
    rules: Rules
    prints: tuple[str, ...]
    spread_cap: int | None

    def orders(self, fills: RowCounts) -> tuple[pd.DataFrame, Columns]:
        """A row for each order, and the covariates of those with no `fault`. Fills of no order count as dropped."""
        most = len(self.tape.trades.time)
        found = EncodedOrders.empty(most, most, self.prints)
        state = self._run(found, np.array([NEVER]), EncodedOrders.empty(0, 0, self.prints), 0)
        orders = pd.DataFrame({name: found.orders[name][: state["orders"]] for name in _OF_ORDERS})
        for reason, count in zip(LOSSES, state["burst"]["losses"], strict=True):
            fills.count(reason, count)
        return orders, self._named(found, state["rows"])

    def over_time(self, orders: pd.DataFrame, start: int, stop: int) -> tuple[np.ndarray, Columns]:
        """The times at which any covariate changes, and their values from just after each."""
        prints = orders["complete"].to_numpy()
        if self.prints:
            prints = np.concatenate([prints, self.tape.print_times(self.prints)])
            prints = np.concatenate([prints, prints + FRESH])
        times = np.sort(np.concatenate([[start], self.book.time[self.book.changes()], prints]), kind="stable")
        times = times[slice(*np.searchsorted(times, [start, stop]))]
        times = times[np.diff(times, append=stop) > 0]
        at_times = EncodedOrders.empty(0, len(times), self.prints)

        def write(first: int, stop: int) -> None:
            self._run(EncodedOrders.empty(len(orders), 0, self.prints), times[:stop] + 1, at_times, first)

        with ThreadPoolExecutor(2) as pool:  # taking a message costs far less than writing a row
            list(pool.map(write, (0, len(times) // 2), (len(times) // 2, len(times))))
        return times, self._named(at_times, len(times))

    def _run(self, found: EncodedOrders, times: np.ndarray, at_times: EncodedOrders, first: int) -> np.void:
        """Take the messages before the last of the `times`, and write the rows of `at_times` from `first` on."""
        states = start()
        states["quotes"], states["trades"] = len(self.tape.quotes.time), len(self.tape.trades.time)
        _encode(states, self.rules, self.tape, found, times, at_times, first)
        return states[0]

    def _named(self, found: EncodedOrders, rows: int) -> Columns:
        basic = dict(zip(BASIC_NAMES if self.rules.deep else BASIC_COVARIATES, found.basic[:rows].T, strict=False))
        first = {"imbalance": basic.pop("imbalance")}
        first |= {name: basic.pop(name).astype(np.int64) for name in ("last_sign", "spread")}
        first[CAPPED_SPREAD] = capped(first["spread"], self.spread_cap)
        return first | basic | dict(zip(flow_names(self.prints), found.flow[:rows].T, strict=False))


@compiled_in_place
def _encode(
    states: np.ndarray,
    rules: Rules,
    tape: Tape,
    found: EncodedOrders,
    times: np.ndarray,
    at_times: EncodedOrders,
    first: int,
) -> None:
    for row in range(first, len(times)):
        take_until(states[0], rules, tape, found, times[row], False)
        if at_times.wanted:
            read(states[0], rules, times[row], at_times.basic[row], at_times.flow[row])
