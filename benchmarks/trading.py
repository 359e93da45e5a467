"""What a trader can do to a simulated market.

python benchmarks/trading.py trips|impact|drift|speed FIT...   (each FIT is a saved fit of book events)
python benchmarks/trading.py truth DIR/hawkesdl                (after `book.py truth --folder DIR`)
"""

import argparse
import tempfile
import time
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import queue_reactive

import hawkesdl
from hawkesdl.markets.top.realism import volatility


def with_error(values):
    return f"{values.mean():+.4g} ± {values.std() / np.sqrt(len(values)):.3g}"


class Trader:
    """Half of the paths trade the other way round, so that what the opening book foretells cancels out."""

    def __init__(self, fit, paths, at):
        self.market = hawkesdl.market(fit, at=at, paths=paths, seed=0)
        self.signs = np.where(np.arange(paths) % 2, 1, -1)
        training = fit.memory.training
        sizes = training.frame.loc[training.frame["type"].str.startswith("market"), "outcome_size"]
        self.least, self.lot, self.wait = sizes.min(), sizes.mean(), training.duration / len(training)

    def keep_paths(self, seed):
        """No order changes the flow of others, so it is drawn once, and every reset with this seed meets it again."""
        self.market.reset(seed)
        start, draw = self.market._start, self.market._sampler.advance
        drawn = cache(lambda until: list(draw(until)))

        def again(rng):
            sampler = start(rng)
            sampler.advance = drawn
            return sampler

        self.market._start = again

    def take(self, size):
        self.market.buy(np.maximum(self.signs * size, 0))
        self.market.sell(np.maximum(-self.signs * size, 0))

    def rest(self, size, inside=0):
        self.market.place("bid", np.maximum(self.signs * size, 0), inside)
        self.market.place("ask", np.maximum(-self.signs * size, 0), inside)

    def withdraw(self):
        self.market.cancel("bid")
        self.market.cancel("ask")

    def held(self):
        return self.signs * self.market.position

    def mid(self):
        return self.signs * self.market.book["mid"].to_numpy() / self.market.tick


def push(trader, size, pause):
    trader.take(size)
    trader.market.advance(pause)


def empty_the_queue(trader, size, pause):
    book = trader.market.book
    push(trader, np.where(trader.signs > 0, book["ask_size"], book["bid_size"]), pause)


def spoof(trader, size, pause, inside=0):
    trader.rest(size, inside)
    trader.market.advance(pause)
    trader.withdraw()


def push_into_an_order(trader, size, pause):
    """It offers all that it holds at the best price that its push has made."""
    trader.take(size)
    trader.rest(-trader.held(), inside=10**6)
    trader.market.advance(pause)
    trader.withdraw()


def quote_both_sides(trader, size, pause, inside=0):
    trader.rest(size, inside)
    spoof(trader, -size, pause, inside)


TRICKS = {
    "push": push,
    "empty the queue": empty_the_queue,
    "spoof": spoof,
    "improve the quote": partial(spoof, inside=1),
    "push into an order": push_into_an_order,
    "quote both sides": quote_both_sides,
    "quote inside": partial(quote_both_sides, inside=1),
}


def round_trip(trader, seed, trick, entry, lots, size, count, waits):
    """Ticks earned on each lot by any entry, playing a trick `count` times, and closing with a market order."""
    trader.market.reset(seed)
    pause = waits * trader.wait
    if entry != "none":
        (push if entry == "market" else spoof)(trader, lots * trader.lot, 0 if entry == "market" else 20 * trader.wait)
    for _ in range(count):
        TRICKS[trick](trader, max(size * trader.lot, trader.least), pause)
    trader.take(-trader.held())
    return trader.market.cash / trader.market.tick / (lots * trader.lot)


def trips(fit, options):
    """The best plan of each trick in a random search, which is then run on fresh paths."""
    trader, fresh = (Trader(fit, paths, options.at) for paths in (options.paths, 5 * options.paths))
    rng = np.random.default_rng(0)
    grid = list(product(("none", "market", "limit"), (1, 10), (0, 0.1, 1, 10), (1, 5, 20, 60), (0, 1, 4, 16)))
    grid = [plan for plan in grid if plan[3] * plan[4] <= options.events]
    trader.keep_paths(0), fresh.keep_paths(1)
    print("trick: entry, lots held, lots in the trick, count, mean waits in a pause")
    for trick in TRICKS:
        plans = [grid[index] for index in rng.permutation(len(grid))[: options.plans]]
        gains = [round_trip(trader, 0, trick, *plan) for plan in plans]
        best = int(np.argmax([gain.mean() / (gain.std() or np.inf) if gain.any() else -np.inf for gain in gains]))
        again = round_trip(fresh, 1, trick, *plans[best])
        print(f"{trick}: {plans[best]} earned {with_error(gains[best])}, and then {with_error(again)}", flush=True)


def impact(fit, options):
    """Beside the same paths left alone: at the end of the slices, and twice as long after it."""
    trader, counts = Trader(fit, options.paths, options.at), (4, 16, 64)
    trader.keep_paths(0)

    def moves(count, size):
        trader.market.reset(0)
        for _ in range(count):
            push(trader, size, options.pause)
        peak = trader.mid()
        trader.market.advance(2 * count * options.pause)
        return np.array([peak.mean(), trader.mid().mean()])

    peaks, later = np.transpose([moves(count, trader.lot) - moves(count, 0) for count in counts])
    exponent = np.polyfit(np.log(counts), np.log(peaks), 1)[0]
    print(f"{counts} slices of {trader.lot:.3g}: {peaks.round(2)} ticks, exponent {exponent:.2f}")
    print(f"faded: {(1 - later / peaks).round(2)}")
    print(f"one order of {trader.least:g}: {(moves(1, trader.least) - moves(1, 0))[0]:.3f} ticks")


def drift(fit, options):
    trader = Trader(fit, options.paths, options.at)
    start, seconds = trader.mid(), 2000 * trader.wait
    trader.market.advance(seconds)
    print(f"drift in {seconds:.0f} s: {with_error(trader.signs * (trader.mid() - start))} ticks")


def speed(fit, options):
    """By CPU time, on one path."""
    trader = Trader(fit, 1, options.at)
    market, size = trader.market, float(trader.lot)

    def step(seconds):
        market.place("bid", size)
        market.advance(seconds)
        market.book  # noqa: B018
        market.cancel("bid")

    step(1)
    calls = {f"step of {events} mean waits": partial(step, events * trader.wait) for events in (0.25, 1, 4)}
    for name, call in (calls | {"reset": market.reset}).items():
        repeats, clock = 100 if name == "reset" else 3000, time.process_time()
        for _ in range(repeats):
            call()
        print(f"{name}: {1e6 * (time.process_time() - clock) / repeats:.0f} µs")


def truth(fit, options):
    """Simulated / true on the made-up market: volatility, and the chance that a small order at the bid is filled."""
    with tempfile.TemporaryDirectory() as folder:
        real = hawkesdl.ingest(queue_reactive.write_day(Path(folder), 80_000 - queue_reactive.OPEN, 1), events="book")
    simulated = hawkesdl.simulate(fit=fit, horizon=20_000, windows=4)
    for scale in (1, 10, 60, 300):
        print(f"volatility at {scale} s: {volatility(simulated, scale):.3f} / {volatility(real, scale):.3f}")
    market = hawkesdl.market(fit, paths=1000)
    for seconds in (2, 10):
        market.reset()
        market.advance(20)
        books = market.book.assign(spread=lambda book: np.rint((book["ask"] - book["bid"]) / market.tick))
        market.place("bid", 1)
        market.advance(seconds)
        lots = (books[["ask_size", "bid_size"]] // queue_reactive.LOT).to_numpy(int).tolist()
        starts = enumerate(zip(books["spread"], lots, strict=True))
        true = np.mean([queue_reactive.chances(*start, seconds, 2, seed)[1] for seed, start in starts])
        print(f"filled within {seconds} s: {market.order('bid')['filled'].mean():.3f} / {true:.3f}")


def main():
    measures = {measure.__name__: measure for measure in (trips, impact, drift, speed, truth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=list(measures))
    parser.add_argument("fits", nargs="+")
    parser.add_argument("--paths", type=int, default=200)
    parser.add_argument("--at", type=float, help="the time at which the market starts, if not the end of the events")
    parser.add_argument("--plans", type=int, default=40, help="that are tried for each trick")
    parser.add_argument("--events", type=int, default=1000, help="the most that a plan waits for")
    parser.add_argument("--pause", type=float, default=2, help="seconds between slices")
    options = parser.parse_args()
    for path in options.fits:
        print(path)
        measures[options.measure](hawkesdl.load(path), options)


if __name__ == "__main__":
    main()
