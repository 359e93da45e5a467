"""One's own orders in a simulated market: how they are filled, what they do to the price, and that no trick pays."""

from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hawkesdl
from hawkesdl.errors import ConfigError
from hawkesdl.markets.top import outlook

QUEUES = ["spread", "log_ask_queue", "log_bid_queue"]
STEADY = {"model.level": "constant", "model.baseline": "constant"}


def linear_fit(events, type_covariates=QUEUES):
    covariates = {"type_covariates": type_covariates, "mark_covariates": QUEUES}
    return hawkesdl.fit(events, method="mixed", learner="linear", **covariates, overrides=STEADY)


def mids(market):
    return market.book["mid"].to_numpy() / market.tick


def test_a_market_refuses_to_advance_beyond_its_memory_and_stays_as_it_was(book_fit):
    market = hawkesdl.market(book_fit)
    start = market.time
    with pytest.raises(ConfigError, match="events or so in memory"):
        market.advance(1e12)
    assert market.time == start
    market.advance(1000)
    assert (np.diff(market.events().frame["time"]) > 0).all() and len(market.events()) > 4000


@pytest.mark.parametrize("impact", [0, 1e-4])
def test_a_market_order_walks_the_book_and_pays_half_of_its_impact(book_fit, impact):
    market = hawkesdl.market(book_fit, paths=400, impact=impact, taker_fee=0.001)
    before, buys = market.book.iloc[0], np.arange(400) % 2 == 0
    size = before["ask_size"] + 100
    paid = market.buy(size * buys)
    assert paid[buys].mean() == pytest.approx(before["ask"] + 0.01 * 100 / size + impact * size / 2, abs=0.001)
    assert np.isnan(paid[~buys]).all()
    assert market.book["bid"][buys].mean() == pytest.approx(before["bid"] + impact * size, abs=0.002)
    np.testing.assert_allclose(market.cash, -1.001 * size * np.nan_to_num(paid))
    first = market.events().frame.iloc[0]
    assert first[["type", "mark", "outcome_size"]].tolist() == ["market_buy", 1, size]


def test_impact_is_concave_in_the_slices_and_fades(book_fit):
    market = hawkesdl.market(book_fit, paths=100)

    def moves(slices, size):
        market.reset(1)
        for _ in range(slices):
            market.sell(size)
            market.advance(2)
        peak = mids(market).mean()
        market.advance(4 * slices)
        return np.array([peak, mids(market).mean()])

    few, many = (moves(slices, 0) - moves(slices, 1000) for slices in (2, 16))
    assert 0.5 < np.log(many[0] / few[0]) / np.log(8) < 0.7
    assert 0.25 < many[1] / many[0] < 0.5
    assert abs(moves(1, 1) - moves(1, 0)).max() < 0.03


def test_the_default_impact_follows_the_units_of_size(book_events, book_fit):
    sizes = book_events.frame.filter(regex="outcome.*size")
    larger = type(book_events).of(book_events, frame=book_events.frame.assign(**10 * sizes))
    fit = hawkesdl.fit(larger, method="mixed", learner="linear", type_covariates=[], mark_covariates=[])
    assert hawkesdl.market(fit).impact == pytest.approx(hawkesdl.market(book_fit).impact / 10)


def test_others_do_not_react_to_ones_orders(book_fit):
    alone, spoofed = (hawkesdl.market(book_fit, paths=50, seed=2, impact=0) for _ in range(2))
    alone.advance(30)
    for _ in range(20):
        spoofed.place("bid", 50_000, inside=1)
        spoofed.buy(spoofed.book["ask_size"])
        spoofed.advance(0.5)
        spoofed.cancel("bid")
    spoofed.advance(20)
    pd.testing.assert_frame_equal(spoofed.book, alone.book)


@pytest.mark.parametrize("exit_by", ["market", "limit"])
def test_it_does_not_pay_to_push_the_price(book_fit, exit_by):
    """The impact is far above the spread, and a limit order can be far larger than the pushes."""
    market = hawkesdl.market(book_fit, paths=200, seed=3, impact=0.002)
    for _ in range(20):
        market.buy(100)
        if exit_by == "limit":
            market.place("ask", 5000, inside=100)
        market.advance(1)
        market.cancel("ask")
    if exit_by == "market":
        market.sell(2000)
    position, cash = market.position, market.cash
    market.reset(3)
    market.advance(20)  # what is still held is valued where the price would have been
    assert (cash + position * market.book["mid"]).mean() < 0


def test_a_trend_in_the_training_events_is_no_drift(made_up_book, tmp_path, monkeypatch):
    rates = made_up_book.rates
    tilt = np.array([1, 1, 1, 1, 3, 0.3, 1, 1])
    monkeypatch.setitem(made_up_book.events.__globals__, "rates", lambda *book: list(rates(*book) * tilt))
    events = hawkesdl.ingest(made_up_book.write_day(tmp_path, 600), events="book")
    trend = np.diff(hawkesdl.best_quotes(events)["bid"].iloc[[0, -1]])[0] / 6
    fit = linear_fit(events)
    market = hawkesdl.market(fit, paths=100)
    start = market.book["bid"]
    market.advance(100)
    days = hawkesdl.best_quotes(hawkesdl.simulate(fit=fit, horizon=100, windows=100)).groupby("window")["bid"]
    assert trend > 0.08
    assert abs((market.book["bid"] - start).mean()) < 0.025
    assert abs((days.last() - days.first()).mean()) < 0.025


def test_the_latest_trend_is_no_drift(made_up_book, tmp_path, monkeypatch):
    """Here the price follows its own trend, and the market starts after its steepest rise."""
    rates, tilts = made_up_book.rates, cycle(np.repeat([4, 0.25], 400))

    def trending(*book):
        tilt = next(tilts)
        return list(np.array([1, 1, 1, 1, tilt, 1 / tilt, 1, 1]) * rates(*book))

    monkeypatch.setitem(made_up_book.events.__globals__, "rates", trending)
    events = hawkesdl.ingest(made_up_book.write_day(tmp_path, 800), events="book")
    fit = linear_fit(events, [*QUEUES, "ask_retreat_16", "bid_retreat_16"])
    calm = events.frame.query("spread == 1 and imbalance == 0 and time > time.min() + 10")
    at = calm["time"][calm["ask_retreat_16"].idxmax()] - 1e-7
    market = hawkesdl.market(fit, at=at, paths=1000)
    start = mids(market)
    market.advance(5)
    monkeypatch.setattr(outlook, "_PATIENCE", 1)  # only p_up needs the paths to go on past the horizon
    expected = hawkesdl.forecast(fit, events, horizon=5, at=at, paths=500).tables["prices"]["expected_change"][0]
    assert abs((mids(market) - start).mean()) < expected / market.tick / 3


def test_trades_come_in_runs_as_in_the_training_events_though_the_fit_misses_that(made_up_book, tmp_path, monkeypatch):
    """A market without them would pay whoever quotes, as the next trade would as often undo the last."""
    rates, tilts = made_up_book.rates, cycle(np.repeat([2.5, 0.4], 40))

    def in_runs(*book):
        tilt = next(tilts)
        return list(np.array([1, 1, 1, 1, tilt, 1 / tilt, 1, 1]) * rates(*book))

    def repeated(events):
        trades = events.frame[events.frame["type"].str.startswith("market")]
        return (trades["type"] == trades["type"].shift()).mean()

    monkeypatch.setitem(made_up_book.events.__globals__, "rates", in_runs)
    events = hawkesdl.ingest(made_up_book.write_day(tmp_path, 1500), events="book")
    fit = linear_fit(events)
    market = hawkesdl.market(fit, paths=20)
    market.advance(100)
    assert repeated(events) > 0.65
    for simulated in market.events(), hawkesdl.simulate(fit=fit):
        assert 0.57 < repeated(simulated) < repeated(events) + 0.07  # the fit alone gives a half


def test_limit_orders_wait_their_turn_and_only_their_owner_cancels_them(book_fit):
    market = hawkesdl.market(book_fit, paths=200, maker_fee=-0.001)
    before = market.book
    behind, first, second = market.place("bid", 100, inside=-1), market.place("bid", 300), market.place("bid", 200)
    assert (market.book["bid_size"] == before["bid_size"] + 500).all()
    assert (market.order("bid")["ahead"] == before["bid_size"]).all()
    assert market.orders()["order"][:3].tolist() == [first, second, behind]
    market.advance(20)
    fills = market.fills()
    filled, left = (
        table.pivot_table(name, "path", "order", "sum").reindex(range(200)).fillna(0)
        for table, name in ((fills, "size"), (market.orders(), "left"))
    )
    assert (filled + left == [100, 300, 200]).all(axis=None)
    assert (filled[first][filled[second] > 0] == 300).all()
    assert (filled[second][filled[behind] > 0] == 200).all()
    assert 0 < filled[behind].mean() < 100
    np.testing.assert_allclose(fills["price"], before["bid"][0] - 0.01 * (fills["order"] == behind))
    assert market.cash.sum() == pytest.approx(-0.999 * fills["size"] @ fills["price"])
    market.cancel("bid", second, where=np.arange(200) < 100)
    assert market.orders().query("order == @second")["path"].min() >= 100
    assert len(market.orders().query("order == @behind")) == (left[behind] > 0).sum()
    market.cancel("bid")
    assert market.orders().empty and not market.order("bid")["left"].any()


def test_an_order_is_filled_as_often_as_in_the_true_market(made_up_book, book_fit):
    market = hawkesdl.market(book_fit, paths=1000)
    book = market.book.iloc[0]
    market.place("bid", 1)
    market.advance(5)
    queues = int(book["ask_size"] / 100), int(book["bid_size"] / 100)
    _, chance = made_up_book.chances(round(100 * (book["ask"] - book["bid"])), queues, 5, 1000)
    assert market.order("bid")["filled"].mean() == pytest.approx(chance, abs=0.08)


def test_orders_and_cancellations_arrive_after_the_latency(book_fit):
    market = hawkesdl.market(book_fit, paths=100, latency=2)
    start, bid = market.time, market.book["bid"][0]
    assert np.isnan(market.buy(100)).all()
    market.place("bid", 100)
    market.advance(1.5)
    market.cancel("bid")
    assert market.fills().empty and market.orders().empty
    market.advance(1)
    assert market.order("bid")["price"].max() == market.order("bid")["price"].median() == bid
    market.advance(5)
    times = market.fills().set_index("order")["time"] - start
    np.testing.assert_allclose(times[0], np.full(100, 2))
    assert times[times.index == 1].between(2, 3.5).all() and market.orders().empty


@pytest.mark.parametrize(("maker_fee", "taker_fee"), [(-2e-4, 0), (0, -2e-4), (-2e-4, 3e-4)])
def test_trading_with_oneself_earns_no_rebate(book_fit, maker_fee, taker_fee):
    market = hawkesdl.market(book_fit, paths=50, maker_fee=maker_fee, taker_fee=taker_fee)
    market.advance(20)
    wide = (market.book["ask"] - market.book["bid"]).to_numpy() > 1.5 * market.tick
    market.place("ask", 100 * wide, inside=1)
    prices = market.buy(100 * wide)[wide]
    assert wide.any() and not market.position.any()
    assert market.cash[wide] == pytest.approx(-100 * prices * max(maker_fee + taker_fee, 0), abs=1e-6)


def test_a_reset_gives_new_paths_or_those_of_a_seed(book_fit):
    market, books = hawkesdl.market(book_fit, paths=20, seed=5), []
    start = market.time
    for seed in (None, 5, None):
        market.advance(10)
        books.append(market.book)
        market.buy(100), market.place("ask", 100)
        market.reset(seed)
    assert books[0].equals(books[2]) and not books[0].equals(books[1])
    assert market.time == start and not (market.position.any() or market.cash.any() or len(market.events()))
    assert market.fills().empty and market.orders().empty


@pytest.fixture(scope="module")
def small_market(book_fit):
    return hawkesdl.market(book_fit, paths=3, impact=1e-4, maker_fee=1e-4, taker_fee=2e-4)


ACTIONS = st.sampled_from(["buy", "sell", "bid", "ask", "cancel", "advance"])


@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(ACTIONS, st.sampled_from([1, 100, 250, 3000]), st.integers(-2, 3)), min_size=5, max_size=30))
def test_whatever_is_sent_the_book_is_sound_and_the_accounts_add_up(small_market, actions):
    market = small_market
    market.reset(len(actions))
    for action, size, inside in actions:
        if action in ("buy", "sell"):
            getattr(market, action)(size)
        elif action in ("bid", "ask"):
            market.place(action, size, inside)
        elif action == "cancel":
            market.cancel("bid" if inside > 0 else "ask")
        market.advance(2 * (action == "advance"))
    market.advance(5)
    book, fills, orders = hawkesdl.best_quotes(market.events()), market.fills(), market.orders()
    assert ((book["ask"] > book["bid"]) & (book["bid_size"] > 0) & (book["ask_size"] > 0)).all()
    np.testing.assert_allclose(book.groupby("window").last().iloc[:, 1:], market.book.iloc[:, :4])
    assert (orders["price"] <= market.book["bid"][orders["path"]].to_numpy())[orders["side"] == "bid"].all()
    np.testing.assert_allclose(market.position, np.bincount(fills["path"], fills["size"], 3), atol=1e-6)
    spent = np.bincount(fills["path"], fills["size"] * fills["price"] + fills["fee"], 3)
    np.testing.assert_allclose(market.cash, -spent, atol=1e-3)


def test_what_a_market_cannot_do_is_refused(book_fit):
    for name, value in {"impact": -1, "latency": np.nan, "taker_fee": 5, "paths": 1.5}.items():
        with pytest.raises(ConfigError, match=name):
            hawkesdl.market(book_fit, **{name: value})
    market = hawkesdl.market(book_fit)
    with pytest.raises(ConfigError, match="whole ticks"):
        market.place("bid", 100, 0.5)
    with pytest.raises(ConfigError, match="No order has the id"):
        market.cancel("bid", 1)
    for _ in range(100):
        market.place("bid", 1)
    with pytest.raises(ConfigError, match="limit is 100 orders"):
        market.place("bid", 1)
    assert market.place("ask", 1) == 101
    with pytest.raises(ConfigError, match="placed on the bid"):
        market.cancel("ask", 7)
    market.cancel("bid", 7)
    assert market.place("bid", 1) == 102
