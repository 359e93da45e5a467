"""What a forecast adds for a book: the mid-price's next move, its change, and whether a new limit order is filled."""

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import pandas as pd

from hawkesdl.compiled import compiled, part
from hawkesdl.events.classes import Label
from hawkesdl.markets.top.codes import kind_of, side_of
from hawkesdl.markets.top.loop import BookLaw, Books
from hawkesdl.markets.top.names import ASK, BID, CANCEL, LIMIT, MARKET, PRICE, QUEUE, SIZE
from hawkesdl.markets.top.state import depth_of
from hawkesdl.models.forward.chances import chance
from hawkesdl.models.forward.interface import Events
from hawkesdl.models.forward.observation import Observation
from hawkesdl.models.forward.sampler import Sampler

_PATIENCE = 5000  # events past the horizon, after which a mid-price that has not moved is given an even chance
_LEVELS = {"change_q05": 0.05, "change_q50": 0.5, "change_q95": 0.95}
_ORDER = np.dtype([(name, "f8") for name in ("depth", "ahead", "filled_at")])  # ahead: the size that is filled first


class BookWatch:
    """Follows paths from one `book`, a row of outcomes, with an order too small to matter at the back of each queue."""

    def __init__(self, book: np.ndarray, tick: float, ends: np.ndarray, paths: int, rng: np.random.Generator) -> None:
        self.tick, self.ends, self.rng, self.books = tick, ends, rng, np.tile(book, (paths, 1))
        self.orders = np.zeros((paths, 2), _ORDER)
        self.orders["depth"] = [depth_of(side, book[PRICE[side]], tick) for side in (ASK, BID)]
        self.orders["ahead"], self.orders["filled_at"] = book[list(QUEUE)], np.inf
        self.first_moves, self.changes = np.zeros(paths), np.zeros((paths, len(ends)))

    def add(self, events: Events) -> None:
        uniforms = self.rng.random(len(events.times))
        _watch(events, uniforms, self.tick, self.ends, self.books, self.orders, self.first_moves, self.changes)

    def finish(self, sampler: Sampler) -> np.ndarray:
        """The `result`, once each path has gone on to its first move."""
        for events in sampler.advance(self.ends[-1] + _PATIENCE / sampler.rate) if not self.first_moves.all() else ():
            self.add(events)
            sampler.paths.until[self.first_moves != 0] = -np.inf
        return self.result()

    def result(self) -> np.ndarray:
        """(paths, horizons, 4): the sign of the first move, the change in ticks, and the fills by side."""
        moves = np.broadcast_to(self.first_moves[:, None], self.changes.shape)
        return np.dstack([moves, self.changes, self.orders["filled_at"][:, None] <= self.ends[:, None]])


@dataclass(frozen=True, eq=False)
class BookOutlook:
    """Gathers the rows of each origin."""

    law: BookLaw
    horizons: np.ndarray
    _prices: list[dict] = field(default_factory=list)
    _changes: list[tuple[Label, float, float, float, float]] = field(default_factory=list)

    def watch(self, sampler: Sampler, origin: float) -> BookWatch:
        books = cast(Books, sampler.process)
        return BookWatch(books.opening, self.law.tick, sampler.start + self.horizons, len(books.books), sampler.rng)

    def add(self, past: Observation, origin: float, drawn: np.ndarray) -> None:
        """drawn: the results of the origin's watches."""
        seen, tick, paths = int(past.seen(origin)), self.law.tick, len(drawn)
        book = past.events.outcomes[seen - 1] if seen else self.law.opening
        real = BookWatch(book, tick, origin + self.horizons, 1, np.random.default_rng(seen))
        real.add(past.events.take(slice(seen, int(past.seen(real.ends[-1])) + _PATIENCE)))
        for horizon, simulated, observed in zip(self.horizons, drawn.swapaxes(0, 1), real.result()[0], strict=True):
            moves, changes, *fills = simulated.T
            up = float(observed[0] > 0) if seen and observed[0] else np.nan
            observed = observed if seen and origin + horizon <= past.end else np.full(4, np.nan)
            quantiles = np.quantile(changes, list(_LEVELS.values()), method="inverted_cdf") * tick
            self._prices.append(
                {"window": past.window, "origin": origin, "horizon": horizon, "mid": book[list(PRICE)].mean()}
                | {"p_up": chance((1 + moves.mean()) / 2, paths), "expected_change": changes.mean() * tick}
                | dict(zip(_LEVELS, quantiles.round(9), strict=True))
                | {"p_fill_bid": chance(fills[BID].mean(), paths), "p_fill_ask": chance(fills[ASK].mean(), paths)}
                | {"observed_up": up, "observed_change": round(observed[1] * tick, 9)}
                | {"observed_fill_bid": observed[2 + BID], "observed_fill_ask": observed[2 + ASK]}
            )
            for change, count in zip(*np.unique(changes, return_counts=True), strict=True):
                self._changes.append(
                    (past.window, origin, horizon, round(change * tick, 9), float(chance(count / paths, paths)))
                )

    def tables(self) -> dict[str, pd.DataFrame]:
        names = ["window", "origin", "horizon", "change", "probability"]
        return {"prices": pd.DataFrame(self._prices), "price_changes": pd.DataFrame(self._changes, columns=names)}


@compiled
def _watch(
    events: Events,
    uniforms: np.ndarray,
    tick: float,
    ends: np.ndarray,
    books: np.ndarray,
    orders: np.ndarray,
    first_moves: np.ndarray,
    changes: np.ndarray,
) -> None:
    for row, path in enumerate(events.paths):
        time, before, after = events.times[row], books[path], events.outcomes[row]
        kind, side = kind_of(events.codes[row]), side_of(events.codes[row])
        met = depth_of(side, before[PRICE[side]], tick), before[QUEUE[side]]
        left = depth_of(side, after[PRICE[side]], tick), after[QUEUE[side]]
        _follow(orders[path, side], kind, time, after[SIZE], met, left, uniforms[row])
        opposite = orders[path, 1 - side]
        if kind == LIMIT and left[0] + opposite.depth <= 0:  # it would have traded with that order
            opposite.filled_at = min(opposite.filled_at, time)
        change = (1 - 2 * side) * (left[0] - met[0]) / 2
        first_moves[path] = first_moves[path] or np.sign(change)
        for horizon in range(len(ends)):
            changes[path, horizon] += change * (time <= ends[horizon])
        before[:] = after


@part
def _follow(order: Any, kind: int, time: float, size: float, met: tuple, left: tuple, uniform: float) -> None:
    """Take an event on the order's side. met, left: the best depth and its queue, before and after the event.

    A cancellation comes from a random place in the queue.
    """
    if kind == MARKET and left[0] >= order.depth:
        reach = size - met[1] if met[0] < order.depth else size
        if reach > order.ahead + 1e-9 * size:
            order.filled_at = min(order.filled_at, time)
        order.ahead -= reach
    elif kind == CANCEL and met[0] == order.depth and uniform * met[1] < order.ahead:
        order.ahead -= size
    if left[0] >= order.depth:
        order.ahead = min(max(order.ahead, 0), left[1]) if left[0] == order.depth else 0
