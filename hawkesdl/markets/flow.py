"""Covariates of the flow of quotes and fills, as a small state that takes one message at a time.

Every memory is a number of changes of the best quotes, and every size and price is relative to its running mean.
So one set of constants suits slow and fast markets alike. The covariates change only with a message, or when a print
stops being fresh. Times are nanoseconds.
"""

from math import log, sqrt
from typing import Any

import numpy as np

from hawkesdl.compiled import part, small_part
from hawkesdl.markets.basic import keep_size, reach
from hawkesdl.markets.feed import FRESH, PRINTS
from hawkesdl.markets.sides import direction

MEMORIES = (8, 32, 128)  # of the order-flow imbalance and the returns
PRINT_MEMORIES = (4, 32)  # a print tells of a trader who is there now, and so fades sooner
LONG_MEMORY = 512  # of the means that set the units
SIZES_KEPT = 128  # for each side: enough to tell a chance of 1 in 100 from none

BID, ASK = 0, 1
ORDER = PRINTS.index("order")
_FLOOR = 1e-100  # keeps a fading sum from becoming subnormal, which is slow. It is 0 in float32

FLOW = np.dtype(
    [
        ("changes", "f8"),
        ("mean_queue", "f8"),
        ("mean_spread", "f8"),
        ("mean_imbalance", "f8"),
        ("order_flow", "f8", len(MEMORIES)),
        ("returns", "f8", len(MEMORIES)),
        # By side:
        ("price", "f8", 2),
        ("queue", "f8", 2),
        ("direction", "f8", 2),
        ("age", "f8", 2),
        ("growth", "f8", 2),
        ("traded_at", "f8", 2),
        ("orders", "i8", 2),
        ("sizes", "f4", (2, SIZES_KEPT)),
        # By kind of print:
        ("print_time", "i8", len(PRINTS)),
        ("print_price", "f8", len(PRINTS)),
        ("print_weight", "f8", (len(PRINTS), len(PRINT_MEMORIES))),
        ("print_signs", "f8", (len(PRINTS), len(PRINT_MEMORIES))),
    ]
)

# In the order in which `read_flow` writes them.
_OF_SIDES = ("direction", "age", "growth", "from_fill", "long_reach")
_OF_QUOTES = (
    "relative_spread",
    "mean_imbalance",
    "fill_from_mid",
    *(f"{name}_{memory}" for memory in MEMORIES for name in ("ofi", "return")),
    *(f"{side}_{name}" for side in ("bid", "ask") for name in _OF_SIDES),
)
_OF_PRINTS = {
    kind: (*(f"{kind}_{name}_{memory}" for memory in PRINT_MEMORIES for name in ("position", "signs")), f"{kind}_fresh")
    for kind in PRINTS
}
_FIRST_OF_SIDES, _PER_SIDE = len(_OF_QUOTES) - 2 * len(_OF_SIDES), len(_OF_SIDES)
_FIRST_OF_PRINTS, _PER_PRINT = len(_OF_QUOTES), 2 * len(PRINT_MEMORIES) + 1


def flow_names(kinds: tuple[str, ...]) -> tuple[str, ...]:
    """The columns of `read_flow`, for a feed that has these kinds of print."""
    return (*_OF_QUOTES, *(name for kind in kinds for name in _OF_PRINTS[kind])) if kinds else ()


@small_part
def _damped(x: float) -> float:
    """About x near 0, and its signed square root far from it, so that one huge order does not drown the rest."""
    return x / sqrt(sqrt(1 + x * x))


@part
def on_quote(state: Any, bid: float, bid_size: float, ask: float, ask_size: float) -> None:
    """Take best quotes that are two-sided, and neither locked nor crossed."""
    price, queue = state.price, state.queue
    if bid == price[BID] and ask == price[ASK] and bid_size == queue[BID] and ask_size == queue[ASK]:
        return
    if state.changes == 0:
        price[BID], queue[BID], price[ASK], queue[ASK] = bid, bid_size, ask, ask_size
    state.changes += 1
    weight = 1 / min(state.changes, LONG_MEMORY)
    state.mean_queue += weight * ((bid_size + ask_size) / 2 - state.mean_queue)
    state.mean_spread += weight * (ask - bid - state.mean_spread)
    state.mean_imbalance += ((bid_size - ask_size) / (bid_size + ask_size) - state.mean_imbalance) / MEMORIES[0]

    # The order-flow imbalance of Cont, Kukanov and Stoikov (2014): what the bid gained, less what the ask did.
    flow = bid_size * (bid >= price[BID]) - queue[BID] * (bid <= price[BID])
    flow -= ask_size * (ask <= price[ASK]) - queue[ASK] * (ask >= price[ASK])
    flow, move = _damped(flow / state.mean_queue), ((bid - price[BID]) + (ask - price[ASK])) / 2 / state.mean_spread
    for scale in range(len(MEMORIES)):
        kept = 1 - 1 / MEMORIES[scale]
        state.order_flow[scale] = kept * state.order_flow[scale] + (flow if flow else _FLOOR)
        state.returns[scale] = kept * state.returns[scale] + (move if move else _FLOOR)
    for scale in range(len(PRINT_MEMORIES)):
        kept = 1 - 1 / PRINT_MEMORIES[scale]
        for kind in range(len(PRINTS)):
            state.print_weight[kind, scale] = kept * state.print_weight[kind, scale] + _FLOOR
            state.print_signs[kind, scale] = kept * state.print_signs[kind, scale] + _FLOOR

    for side in range(2):
        best, size = (bid, bid_size) if side == BID else (ask, ask_size)
        state.age[side] += 1
        if best != price[side]:
            state.direction[side], state.age[side], state.growth[side] = 1 if best > price[side] else -1, 0, 0
        elif size != queue[side]:
            state.growth[side] = (size - queue[side]) / (size + queue[side])
        price[side], queue[side] = best, size


@part
def on_print(state: Any, time: int, kind: int, price: float, size: float, sign: int) -> None:
    """Take a print of one of the PRINTS. An order comes once it is complete, with the price of its last fill.

    sign: 1 for a buy, -1 for a sell, and 0 to tell from the mid-price.
    """
    if state.changes == 0:
        return
    sign = sign or direction(price, (state.price[BID] + state.price[ASK]) / 2)
    state.print_time[kind], state.print_price[kind] = time, price
    for scale in range(len(PRINT_MEMORIES)):
        state.print_weight[kind, scale] = 1
        state.print_signs[kind, scale] += sign
    if kind == ORDER:
        side = ASK if sign > 0 else BID
        state.traded_at[side] = price
        keep_size(state.sizes[side], state.orders[side], size)
        state.orders[side] += 1


@part
def read_flow(state: Any, time: int, kinds: np.ndarray, out: np.ndarray) -> None:
    """Write the covariates into `out`. They are 0 before the first quote. kinds: positions in PRINTS."""
    if state.changes == 0:
        for column in range(len(out)):
            out[column] = 0
        return
    mid, spread = (state.price[BID] + state.price[ASK]) / 2, state.price[ASK] - state.price[BID]
    unit, traded = state.mean_spread / 2, state.orders[BID] + state.orders[ASK] > 0
    out[0], out[1] = log(spread / state.mean_spread), state.mean_imbalance
    out[2] = _damped((state.print_price[ORDER] - mid) / unit) if traded else 0
    for scale in range(len(MEMORIES)):
        out[3 + 2 * scale], out[4 + 2 * scale] = _damped(state.order_flow[scale]), _damped(state.returns[scale])
    for side in range(2):
        at, orders = _FIRST_OF_SIDES + _PER_SIDE * side, state.orders[side]
        out[at], out[at + 1], out[at + 2] = state.direction[side], log(1 + state.age[side]), state.growth[side]
        out[at + 3] = _damped((state.price[side] - state.traded_at[side]) / unit) if orders else 0
        out[at + 4] = reach(state.sizes[side], orders, state.queue[side])
    for index in range(len(kinds)):
        kind, at = kinds[index], _FIRST_OF_PRINTS + _PER_PRINT * index
        position = (state.print_price[kind] - mid) / spread
        position /= sqrt(1 + position * position)
        for scale in range(len(PRINT_MEMORIES)):
            out[at + 2 * scale] = position * state.print_weight[kind, scale]
            out[at + 2 * scale + 1] = _damped(state.print_signs[kind, scale])
        fresh = state.print_price[kind] != 0 and time - state.print_time[kind] <= FRESH
        out[at + _PER_PRINT - 1] = position if fresh else 0
