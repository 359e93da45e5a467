"""A made-up queue-reactive market with a large tick, in plain Python: its rates, its files and its own forecasts.

Every order is one lot. Sides are 0 for the ask and 1 for the bid, prices are ticks, and queues are lots.
"""

import random
from itertools import takewhile

import pandas as pd

TYPES = ("cancel_ask", "cancel_bid", "limit_ask", "limit_bid", "market_buy", "market_sell")
LOT, OPEN = 100, 34_200


def rates(spread, queues):
    """Per second: those of TYPES at the best quotes, and then of limit orders inside the spread on each side."""
    ask, bid = queues
    inside = 2.0 * (spread > 1)
    joins = [0.9 + 0.6 / queue for queue in queues]
    return [0.2 * ask, 0.2 * bid, *joins, 0.2 + 0.6 * bid / (ask + bid), 0.2 + 0.6 * ask / (ask + bid), inside, inside]


def events(prices, queues, rng, time=0.0):
    """Without end: the time, action (cancel, limit, market), side, price and queue met, and the book that is left."""
    prices, queues = list(prices), list(queues)
    while True:
        action_rates = rates(prices[0] - prices[1], queues)
        time += rng.expovariate(sum(action_rates))
        action, side = divmod(rng.choices(range(8), action_rates)[0], 2)
        outward, price, queue = 1 - 2 * side, prices[side], queues[side]
        if action == 3:
            action, prices[side], queues[side] = 1, price - outward, 1
        else:
            queues[side] += 1 if action == 1 else -1
        if not queues[side]:
            prices[side], queues[side] = price + outward, rng.randint(2, 7)
        yield time, action, side, price, queue, tuple(prices), tuple(queues)


def write_day(folder, seconds, seed=0):
    """A LOBSTER pair, whose paths it returns."""
    rows = [(OPEN, 1, 0, LOT, 1_000_000, 1, 1_000_100, 4 * LOT, 1_000_000, 4 * LOT)]
    drawn = events((10_001, 10_000), (4, 4), random.Random(seed))
    for time, action, side, price, _, prices, queues in takewhile(lambda event: event[0] < seconds, drawn):
        message = OPEN + time, (3, 1, 4)[action], 0, LOT, 100 * (prices[side] if action == 1 else price), 2 * side - 1
        rows.append((*message, 100 * prices[0], LOT * queues[0], 100 * prices[1], LOT * queues[1]))
    table, paths = pd.DataFrame(rows), [folder / f"MADE_2024-03-01_{part}_1.csv" for part in ("message", "orderbook")]
    for path, columns in zip(paths, (table.iloc[:, :6], table.iloc[:, 6:]), strict=True):
        columns.to_csv(path, header=False, index=False, float_format="%.9f")
    return paths


def chances(spread, queues, horizon, paths, seed=0):
    """That the mid-price next moves up, and that a tiny order at the back of the bid is filled within the horizon."""
    rng, ups, fills = random.Random(seed), 0, 0
    for _ in range(paths):
        move, filled, ahead = 0, False, queues[1]
        for time, action, side, price, queue, prices, left in events((spread, 0), queues, rng):
            move = move or sum(prices) - spread
            if time > horizon and move:
                break
            if time <= horizon:
                filled |= prices[0] <= 0 or (side == 1 and action == 2 and price <= 0 and not ahead)
                if side == 1 and price == 0 and (action == 2 or (action == 0 and rng.random() * queue < ahead)):
                    ahead = max(ahead - 1, 0)
                ahead = ahead if prices[1] > 0 else min(ahead, left[1]) if prices[1] == 0 else 0
        ups, fills = ups + (move > 0), fills + filled
    return ups / paths, fills / paths
