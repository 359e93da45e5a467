"""An event's size, how far it moves the price, and the queue that it uncovers.

They are those of a donor: a training event of the same kind and mark that met a similar book. An event at the bid is
taken as its mirror image at the ask. A regression tree for each class says which books are similar, so it finds for
itself what matters at a large tick and at a small one. Within a leaf, the donor is among the nearest in the one
covariate that limits its event. Any other would often have to be cut to fit, and the closed loop multiplies that bias.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hawkesdl.compiled import part
from hawkesdl.events.table import EventTable
from hawkesdl.markets.top.codes import code_of, kind_of, mark_of, side_of
from hawkesdl.markets.top.names import ASK, BID, CLASSES, LIMIT, MARKET, MOVE, PRICE, QUEUE, SIZE, outcomes_of
from hawkesdl.markets.top.state import FEATURES, LEVELS, TWIN_SIGNS, TWINS, replayed

DONOR = np.dtype([(name, "f8") for name in ("size", "move", "queue", "met_queue", "met_spread", "rank", "unchanged")])
# A node's children are `child` and the next, or 0 for a leaf, whose donors are `first:stop`.
# Class c starts at node c, which only the classes at the ask use.
NODE = np.dtype([("child", "i8"), ("covariate", "i8"), ("threshold", "f8"), ("first", "i8"), ("stop", "i8")])

_MOST_DONORS = 20_000  # of a class, which keeps the trees under a second
_LEAST_IN_LEAF = 30
_BINS = 32
_LEAST_GAIN = 20  # in variances of a target. The best of all splits of pure noise gains about 15
_NEIGHBOURS = 4  # on each side of the nearest donor and its equals
_ATTEMPTS, _STRIDE = 8, 0.618  # the golden ratio spreads them evenly over the neighbours


class Donors(NamedTuple):
    """matched: for each class, the covariate by which each leaf's `rows` are sorted. keys: their values of it.

    lot: the smallest size. deepest_bid: the depth of a price of one tick, unless prices can be negative.
    """

    nodes: np.ndarray
    rows: np.ndarray
    matched: np.ndarray
    keys: np.ndarray
    lot: float
    deepest_bid: float

    @classmethod
    def of(cls, training: EventTable, tick: float) -> "Donors":
        codes, covariates, donors = _candidates(training, tick)
        nodes, kept, present = [(0, 0, 0.0, 0, 0)] * len(CLASSES), list[int](), np.unique(codes)
        matched, keys = [FEATURES.index(_limiting(code)) for code in range(len(CLASSES))], list[float]()
        for code in np.flatnonzero(side_of(np.arange(len(CLASSES))) == ASK).tolist():
            covariate = matched[code]
            rows = np.flatnonzero(codes == min(present, key=lambda other: _unlikeness(code, other)))
            rows = rows[:: 1 + len(rows) // _MOST_DONORS]
            rows = rows[np.argsort(covariates[rows, covariate], kind="stable")]
            _grow(nodes, kept, code, rows, covariates[rows], _targets(donors[rows], code))
            keys += covariates[kept[len(keys) :], covariate].tolist()
        lot = float(min(donors["size"].min(), donors["queue"].min()))
        bids, bid_sizes = outcomes_of(training.frame)[:, [PRICE[BID], QUEUE[BID]]].T
        deepest = -1.0 if (bids[bid_sizes > 0] > 0).all() else np.inf
        return cls(np.array(nodes, NODE), donors[kept], np.array(matched), np.array(keys, np.float32), lot, deepest)


def _candidates(training: EventTable, tick: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The code and covariates, as at the ask, and the row of DONOR of each event but a window's first.

    A simulated side is never empty, so the events that empty one, or that refill it, are left out too.
    """
    codes, outcomes, edges = CLASSES.codes(training.frame), outcomes_of(training.frame), training.window_edges()
    spans = [slice(first + 1, stop) for first, stop in pairwise(edges) if stop > first]
    replays = [replayed(outcomes[span.start - 1], codes[span], outcomes[span], tick) for span in spans]
    rows = np.concatenate([np.arange(span.start, span.stop) for span in spans])
    queues, donors = np.take(QUEUE, side_of(codes[rows])), np.zeros(len(rows), DONOR)
    donors["size"], donors["move"] = outcomes[rows, SIZE], outcomes[rows, MOVE]
    donors["queue"], donors["met_queue"] = outcomes[rows, queues], outcomes[rows - 1, queues]
    donors["met_spread"] = (outcomes[rows - 1, PRICE[ASK]] - outcomes[rows - 1, PRICE[BID]]) / tick
    donors["rank"], donors["unchanged"] = np.concatenate([returns for _, _, returns in replays]).T
    kept = (donors["queue"] > 0) & (donors["met_queue"] > 0)
    codes, covariates = codes[rows[kept]], np.concatenate([covariates[:-1] for _, covariates, _ in replays])[kept]
    at_bid = side_of(codes) == BID
    covariates[at_bid] = covariates[at_bid][:, TWINS] * TWIN_SIGNS
    return code_of(kind_of(codes), ASK, mark_of(codes)), covariates, donors[kept]


def _limiting(code: int) -> str:
    """The queue that an event changes, the spread that it enters, or the gap behind the queue that it empties."""
    if not mark_of(code):
        return "log_ask_queue"
    return "spread" if kind_of(code) == LIMIT else "ask_gap"


def _unlikeness(code: int, other: int) -> tuple[bool, ...]:
    """A class that never came borrows the donors of the one most like it."""
    kind, other_kind = kind_of(code), kind_of(other)
    return (kind == LIMIT) != (other_kind == LIMIT), mark_of(code) != mark_of(other), kind != other_kind


def _targets(donors: np.ndarray, code: int) -> np.ndarray:
    """What the donors of a leaf should have in common, each with a variance of 1."""
    columns = [np.log(donors["size"])]
    if mark_of(code):
        columns = [np.log1p(donors["move"]), np.log(donors["queue"]), donors["rank"] > 0, donors["unchanged"]]
    targets = np.column_stack(columns)
    return (targets - targets.mean(0)) / targets.std(0).clip(1e-6)


def _grow(
    nodes: list[tuple], kept: list[int], root: int, rows: np.ndarray, covariates: np.ndarray, targets: np.ndarray
) -> None:
    """Add a tree to `nodes`, and the `rows` of its leaves to `kept`."""
    cuts = np.quantile(covariates, np.arange(1, _BINS) / _BINS, axis=0, method="lower").T
    bins = np.column_stack([np.searchsorted(edges, values) for edges, values in zip(cuts, covariates.T, strict=True)])
    waiting = [(root, np.arange(len(rows)))]
    while waiting:
        node, members = waiting.pop()
        if (split := _best_split(bins[members], targets[members])) is None:
            nodes[node] = (0, 0, 0.0, len(kept), len(kept) + len(members))
            kept += rows[members].tolist()
            continue
        nodes[node], lower = (len(nodes), split[0], cuts[split], 0, 0), bins[members, split[0]] <= split[1]
        waiting += [(len(nodes), members[lower]), (len(nodes) + 1, members[~lower])]
        nodes += [(), ()]


def _best_split(bins: np.ndarray, targets: np.ndarray) -> tuple[int, int] | None:
    """The covariate, and its last bin on the lower side, that most reduce the sum of squares."""
    size, width = bins.shape
    places = (bins + _BINS * np.arange(width)).ravel()

    def below(values: np.ndarray) -> np.ndarray:
        return np.bincount(places, values.repeat(width), width * _BINS).reshape(width, _BINS).cumsum(1)

    counts = below(np.ones(size))
    gains = sum(below(target - target.mean()) ** 2 for target in targets.T) * size / (counts * (size - counts)).clip(1)
    gains[np.minimum(counts, size - counts) < _LEAST_IN_LEAF] = 0
    return divmod(int(gains.argmax()), _BINS) if gains.max() > _LEAST_GAIN * targets.var(0).max() + 1e-6 else None


@part
def _feature(covariates: np.ndarray, index: int, mirrored: bool) -> Any:
    return covariates[TWINS[index]] * TWIN_SIGNS[index] if mirrored else covariates[index]


@part
def _donor(donors: Donors, code: int, covariates: np.ndarray, uniform: float, ranks: int) -> Any:
    """If it can, one whose rank is at most `ranks`. A return to a price is often long, and no guide to a new move."""
    code, mirrored = code_of(kind_of(code), ASK, mark_of(code)), side_of(code) == BID
    node = donors.nodes[code]
    while node.child:
        node = donors.nodes[node.child + (_feature(covariates, node.covariate, mirrored) > node.threshold)]
    keys, key = donors.keys[node.first : node.stop], _feature(covariates, donors.matched[code], mirrored)
    above = min(np.searchsorted(keys, key), len(keys) - 1)
    nearest = keys[above - 1] if above and key - keys[above - 1] < keys[above] - key else keys[above]
    first = max(np.searchsorted(keys, nearest) - _NEIGHBOURS, 0)
    stop = min(np.searchsorted(keys, nearest, side="right") + _NEIGHBOURS, len(keys))
    for attempt in range(_ATTEMPTS):
        donor = donors.rows[node.first + first + int((uniform + attempt * _STRIDE) % 1 * (stop - first))]
        if donor.rank <= ranks:
            break
    return donor


@part
def draw(donors: Donors, book: Any, covariates: np.ndarray, code: int, uniform: float) -> tuple[float, float, float]:
    """An event's size, and the depth and queue that it leaves. Where the book rules out its mark, it has the other."""
    kind, side, moves = kind_of(code), side_of(code), mark_of(code) == 1
    depth, queue, room = book.depth[side], book.queue[side], np.floor(book.depth[ASK] + book.depth[BID]) - 1
    moves = moves and room >= 1 if kind == LIMIT else moves or queue < 1.999 * donors.lot
    ranks = int(book.last_move[side] > 0) if kind == LIMIT else book.covered[side]
    donor = _donor(donors, code_of(kind, side, moves), covariates, uniform, ranks if moves else LEVELS)
    size = donor.size
    if kind == LIMIT and moves:
        move = book.last_move[side] if donor.rank and book.last_move[side] > 0 else donor.move
        if move > room or (not donor.rank and 2 * move > donor.met_spread):  # then at most that share of the spread
            move = donor.move * min(room / max(donor.met_spread - 1, 1), 1)
        return size, depth - min(max(np.rint(move), 1), room), size
    if kind == LIMIT:
        return size, depth, queue + size
    if not moves:
        if size > queue - 0.999 * donors.lot:  # then the same share of the queue
            lots = np.floor(queue / donors.lot * min(size / donor.met_queue, 1))
            size = donors.lot * max(min(lots, np.floor(queue / donors.lot) - 1), 1)
        return size, depth, queue - size
    size = queue + max(size - donor.met_queue, 0) if kind == MARKET else queue
    if 0 < donor.rank <= book.covered[side]:
        level = int(donor.rank) - 1
        return (
            size,
            book.covered_depth[side, level],
            book.covered_queue[side, level] if donor.unchanged else donor.queue,
        )
    deepest = donors.deepest_bid if side == BID else np.inf  # there, an emptied queue is refilled at once
    return size, min(depth + max(np.rint(donor.move), 1), deepest), donor.queue
