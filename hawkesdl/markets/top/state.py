"""The top of the book as a small state that takes one event at a time. An ingest and a simulation share its covariates.

A price is held as a depth: in ticks, and negated for the bid, so that on both sides a larger one lies further back.
Only the best quotes are seen, but a queue that a better price covers is remembered, as it is often still there later.
While a side is empty, its last queue stands in for it, at the price that the outcomes give.
"""

from math import asinh, log, log1p
from typing import Any

import numpy as np

from hawkesdl.compiled import compiled, part
from hawkesdl.markets.top.codes import code_of, kind_of, mark_of, side_of
from hawkesdl.markets.top.names import ASK, BID, MOVE, PRICE, QUEUE, SIDES, SIZE, twin_of

# Compiled loops call these too. They are marked here, so that their own file loads no numba.
for _function in (code_of, kind_of, mark_of, side_of):
    part(_function)

MEMORIES = (16, 128)  # events, over which a price is set beside its own mean
LEVELS = 8  # covered queues that are remembered
_USUAL = 256  # events, over which the spread and the moves of the price have their usual sizes
_OLDEST = 1000  # events; a price that has stood for longer is no older
USUAL = ("usual_spread", "usual_move")

STATE = np.dtype(
    [
        ("tick", "f8"),
        ("last_size", "f8"),
        ("events", "f8"),  # so far, up to _USUAL
        ("usual", "f8", len(USUAL)),
        # By side:
        ("depth", "f8", 2),
        ("queue", "f8", 2),
        ("age", "f8", 2),
        ("last_move", "f8", 2),  # of the depth
        ("growth", "f8", 2),
        ("means", "f8", (2, len(MEMORIES))),
        ("covered", "i8", 2),
        ("covered_depth", "f8", (2, LEVELS)),  # the nearest first
        ("covered_queue", "f8", (2, LEVELS)),
    ]
)

# In the order in which `read` writes them.
_RETREATS = tuple(f"{{}}_retreat_{memory}" for memory in MEMORIES)
_OF_SIDES = ("log_{}_queue", "{}_gap", "{}_covered", "{}_age", "{}_improved", "{}_growth", *_RETREATS)
COVARIATES = ("imbalance", "spread", "log_last_size", *(name.format(side) for side in SIDES for name in _OF_SIDES))
FEATURES = (*COVARIATES, "ask_last_move", "bid_last_move", *USUAL)  # no model reads these last ones
# In a book's mirror image, each feature has its twin's value times this sign.
TWINS = np.array([FEATURES.index(twin_of(name)) for name in FEATURES])
TWIN_SIGNS = np.array([-1 if name == "imbalance" else 1 for name in FEATURES], np.float32)
_PER_SIDE, _LAST_MOVES, FIRST_USUAL = len(_OF_SIDES), len(COVARIATES), FEATURES.index(USUAL[0])


@part
def depth_of(side: int, price: float, tick: float) -> float:
    return np.rint(1024 * (price if side == ASK else -price) / tick) / 1024  # a quote may be off the grid


@part
def forget_covered(book: Any, side: int, depth: float) -> None:
    """Those queues that a best price at this depth has reached or passed."""
    depths, queues = book.covered_depth[side], book.covered_queue[side]
    while book.covered[side] and depths[0] <= depth:
        for level in range(LEVELS - 1):
            depths[level], queues[level] = depths[level + 1], queues[level + 1]
        book.covered[side] -= 1


@part
def apply(book: Any, side: int, size: float, depth: float, queue: float) -> None:
    """Take an event of this `size`, which leaves its side with this best price and queue."""
    depths, queues = book.covered_depth[side], book.covered_queue[side]
    if depth < book.depth[side]:
        for level in range(LEVELS - 1, 0, -1):
            depths[level], queues[level] = depths[level - 1], queues[level - 1]
        depths[0], queues[0] = book.depth[side], book.queue[side]
        book.covered[side] = min(book.covered[side] + 1, LEVELS)
    forget_covered(book, side, depth)
    if depth == book.depth[side]:
        book.growth[side] = (queue - book.queue[side]) / (queue + book.queue[side])
    else:
        book.last_move[side], book.age[side], book.growth[side] = depth - book.depth[side], -1, 0
    move = log1p(abs(depth - book.depth[side]))  # or a quote that flickers across a wide spread would swell the usual
    book.depth[side], book.queue[side], book.last_size = depth, queue, size
    book.events = min(book.events + 1, _USUAL)
    for place, value in enumerate((book.depth[ASK] + book.depth[BID], move)):
        book.usual[place] += (value - book.usual[place]) / book.events
    for each in range(2):
        book.age[each] = min(book.age[each] + 1, _OLDEST)
        for scale in range(len(MEMORIES)):
            book.means[each, scale] += (book.depth[each] - book.means[each, scale]) / MEMORIES[scale]


@part
def read(book: Any, out: np.ndarray) -> None:
    out[0] = (book.queue[BID] - book.queue[ASK]) / (book.queue[BID] + book.queue[ASK])
    out[1], out[2] = max(np.rint(book.depth[ASK] + book.depth[BID]), 1), log(book.last_size)
    for place in range(len(USUAL)):
        out[FIRST_USUAL + place] = book.usual[place]
    for side in range(2):
        of_side, covers = out[3 + _PER_SIDE * side :], book.covered[side] > 0
        of_side[0] = log(book.queue[side])
        of_side[1] = log1p(book.covered_depth[side, 0] - book.depth[side]) if covers else 0
        of_side[2] = log1p(book.covered_queue[side, 0] / book.queue[side]) if covers else 0
        of_side[3], of_side[4], of_side[5] = log1p(book.age[side]), book.last_move[side] < 0, book.growth[side]
        out[_LAST_MOVES + side] = book.last_move[side]
        for scale in range(len(MEMORIES)):
            of_side[6 + scale] = asinh(book.depth[side] - book.means[side, scale])


@part
def write_outcomes(book: Any, move: float, out: np.ndarray) -> None:
    """Those of the event that the book took last."""
    out[SIZE], out[MOVE] = book.last_size, move
    for side in range(2):
        out[PRICE[side]], out[QUEUE[side]] = (1 - 2 * side) * book.depth[side] * book.tick, book.queue[side]


def replayed(
    opening: np.ndarray, codes: np.ndarray, outcomes: np.ndarray, tick: float, state: np.ndarray | None = None
) -> tuple[np.ndarray, ...]:
    """Take events in turn, from the book in the row of outcomes `opening`, and from its `state` if it has one. Gives:

    - the last state, as an array of one;
    - the FEATURES before each event, and after the last;
    - for each event, the rank from 1 of the covered queue that it went back to, or 0, and whether that was unchanged.
      A limit order has the rank 1 if it went back to the price that its side last gave up.
    """
    books = np.zeros(1, STATE) if state is None else state.copy()
    covariates = np.empty((len(codes) + 1, len(FEATURES)), np.float32)
    returns = np.zeros((len(codes), 2), np.int8)
    _replay(books, np.array(opening), np.array(side_of(codes), np.intp), np.array(outcomes), tick, covariates, returns)
    return books, covariates, returns


@compiled
def _replay(
    books: np.ndarray,
    opening: np.ndarray,
    sides: np.ndarray,
    outcomes: np.ndarray,
    tick: float,
    covariates: np.ndarray,
    returns: np.ndarray,
) -> None:
    book = books[0]
    if not book.tick:
        for side in range(2):
            book.depth[side], book.queue[side] = depth_of(side, opening[PRICE[side]], tick), opening[QUEUE[side]]
            book.means[side], book.queue[side] = book.depth[side], book.queue[side] or opening[SIZE]
        book.tick, book.last_size = tick, min(book.queue[ASK], book.queue[BID])
    for row, side in enumerate(sides):
        read(book, covariates[row])
        depth, queue = depth_of(side, outcomes[row, PRICE[side]], tick), outcomes[row, QUEUE[side]]
        returns[row, 0] = 0 < book.last_move[side] == book.depth[side] - depth
        for level in range(book.covered[side]):
            if book.covered_depth[side, level] == depth:
                returns[row, 0], returns[row, 1] = level + 1, book.covered_queue[side, level] == queue
        if not outcomes[row, QUEUE[1 - side]]:  # an empty side gives way
            book.depth[1 - side] = depth_of(1 - side, outcomes[row, PRICE[1 - side]], tick)
        apply(book, side, outcomes[row, SIZE], depth, queue or book.queue[side])
        met_queue = outcomes[row - 1, QUEUE[side]] if row else opening[QUEUE[side]]
        if not (queue and met_queue):
            book.covered[side] = 0
    read(book, covariates[-1])
