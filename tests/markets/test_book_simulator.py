"""A fit of book events as a market: simulated days, forecasts of prices and fills, and one's own orders."""

from itertools import count

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.table import EventTable
from hawkesdl.markets.top import guides, realism
from hawkesdl.markets.top.closed_loop import BookLoop
from hawkesdl.markets.top.codes import code_of
from hawkesdl.markets.top.donors import Donors, draw
from hawkesdl.markets.top.guides import Guides
from hawkesdl.markets.top.loop import BookLaw, BookStepper
from hawkesdl.markets.top.names import BID, CANCEL, CLASSES, OUTCOMES, outcomes_of
from hawkesdl.markets.top.outlook import BookWatch
from hawkesdl.markets.top.state import replayed
from hawkesdl.models.forward.columns import Column
from hawkesdl.models.forward.interface import Clock, Events, Present, Reads
from hawkesdl.workflows.forecasting.dynamics import Dynamics

QUEUES = ["spread", "log_ask_queue", "log_bid_queue"]
LINEAR = {"method": "mixed", "learner": "linear", "type_covariates": QUEUES, "mark_covariates": QUEUES}
BOOK = ["bid", "bid_size", "ask", "ask_size"]


class TrueRates:
    """A Stepper of the made-up market. It never says that a queue is emptied, which the book has to find out."""

    reads = Reads(CLASSES, tuple(map(Column, QUEUES)))

    def __init__(self, market):
        self.market = market

    def start(self, paths):
        return np.zeros((paths, 2))

    def update(self, states, events):
        pass

    def draw(self, paths, rng):
        moving = np.flatnonzero(paths.now < paths.until)
        values = paths.ahead.values[moving]
        rates = np.array(self.market.rates(values[:, 0], np.exp(values[:, 1:].T) / self.market.LOT))
        waits = rng.exponential(1 / rates.clip(1e-99))
        times, codes = paths.now[moving] + waits.min(0), np.array([0, 2, 4, 6, 8, 10, 5, 7])[waits.argmin(0)]
        paths.now[moving] = np.minimum(times, paths.until[moving])
        return Events(moving, times, codes, values, values[:, :0]).take(times <= paths.until[moving])


@pytest.mark.parametrize(("spread", "queues"), [pytest.param(1, (2, 6), marks=pytest.mark.slow), (2, (5, 1))])
def test_with_the_true_rates_the_chances_are_the_true_ones(made_up_book, book_events, spread, queues):
    dynamics, paths = Dynamics(BookStepper(TrueRates(made_up_book)), book_events, None, 5, 0, loop=BookLoop()), 2000
    book = np.array([[100, 0, 100, 100 * queues[1], 100 + spread / 100, 100 * queues[0]]])
    present = Present(0, 0, None, Events(*np.zeros((4, 1), int), book))
    sampler = dynamics.sampler(dynamics.law, np.zeros(2), present, Clock(), paths, np.random.default_rng(0))
    right, first_in_line = (BookWatch(book[0], 0.01, np.array([4.0]), paths, sampler.rng) for _ in range(2))
    first_in_line.orders["ahead"] = 0
    for drawn in sampler.advance(4):
        right.add(drawn)
        first_in_line.add(drawn)
    moves, _, _, fills = right.finish(sampler)[:, 0].T
    up, filled = made_up_book.chances(spread, queues, 4, paths)
    assert moves.all()
    assert ((moves > 0).mean(), fills.mean()) == pytest.approx((up, filled), abs=0.04)
    assert first_in_line.result()[:, 0, 2 + BID].mean() > filled + 0.08


def test_a_simulation_is_a_sound_book_that_ingest_reads_back(book_events, book_fit, tmp_path):
    run = tmp_path / "run"
    days = hawkesdl.simulate(fit=book_fit, horizon=100, windows=20, format="lobster", out=run)
    book = pd.read_parquet(run / "book.parquet")
    assert (book["ask"] > book["bid"]).all()
    assert (book[["bid_size", "ask_size"]] >= 100).all(axis=None)
    assert len(days) / days.duration == pytest.approx(len(book_events) / book_events.duration, rel=0.1)

    again = hawkesdl.ingest(run / "lobster", events="book")
    names = ["type", "mark", *OUTCOMES, *QUEUES]
    pd.testing.assert_frame_equal(again.frame[names], days.frame[names])
    np.testing.assert_allclose(again.frame["time"], days.frame["time"], rtol=0, atol=1e-9)

    real, wrong = (
        realism.traits(book_events),
        days.frame.assign(outcome_ask_after=days.frame["outcome_ask_after"] + 0.01),
    )
    near, far = (
        realism.distances(realism.side_by_side(real, realism.traits(type(days).of(days, frame=frame))))
        for frame in (days.frame, wrong)
    )
    assert max(near[trait] for trait in (*realism.DISTRIBUTIONS, realism.MIX)) < 0.2 < 1 < far["Spread (ticks)"]


def test_a_simulated_day_has_the_wide_open_and_the_busy_close_of_a_training_day(made_up_book, tmp_path, monkeypatch):
    rates, drawn = made_up_book.rates, count()

    def through_the_day(*book):
        event = next(drawn)
        improving, pace = 0.1 if event < 4000 else 1, 3 if event > 9000 else 1
        return list(pace * np.array(rates(*book)) * [1, 1, 1, 1, 1, 1, improving, improving])

    def course(events):
        """The mean spread and the rate, at the open, at noon, at the close, and as long after it."""
        spans = pd.cut(events.frame["time"] - made_up_book.OPEN, [400, 700, 1300, 1600, 2100, 2400, 2700], labels=False)
        spreads = events.frame["spread"].groupby(spans)
        return pd.DataFrame({"spread": spreads.mean(), "rate": spreads.size() / len(events.windows)}).drop([1, 3])

    monkeypatch.setitem(made_up_book.events.__globals__, "rates", through_the_day)
    events = hawkesdl.ingest(made_up_book.write_day(tmp_path, 2400), events="book")
    fit = hawkesdl.fit(events, **LINEAR, holdout=0, overrides={"model.level": "constant"})
    real, simulated = course(events), course(hawkesdl.simulate(fit=fit, horizon=2700, windows=3))
    np.testing.assert_allclose(simulated, real.iloc[[0, 1, 2, 2]], rtol=0.15)
    monkeypatch.setattr(Guides, "of", lambda *given, of=Guides.of: of(*given).without_steering())
    unguided = course(hawkesdl.simulate(fit=fit, horizon=2700, windows=3))
    assert unguided["spread"][0] < 0.85 * real["spread"][0]


def test_a_simulated_price_runs_no_further_than_the_training_price(made_up_book, tmp_path, monkeypatch):
    """In this market, the queue in the way of a run refills. The fit reads no price, so it cannot know that."""
    names, rates, events, run = made_up_book.events.__globals__, made_up_book.rates, made_up_book.events, [0.0]

    def watched(prices, *rest):
        mean = sum(prices)
        for event in events(prices, *rest):
            mean += (sum(event[5]) - mean) / 16
            run[0] = sum(event[5]) - mean
            yield event

    def resisting(*book):
        ask, bid = (0.02 if sign * run[0] > 0.7 else 1 for sign in (1, -1))
        return list(np.array(rates(*book)) * [ask, bid, 1, 1, ask, bid, bid, ask])

    def long_runs(table):
        """How often the mid-price is over a tick from its recent mean."""
        return (abs(np.sinh(table.frame["ask_retreat_16"]) - np.sinh(table.frame["bid_retreat_16"])) > 2).mean()

    monkeypatch.setitem(names, "events", watched)
    monkeypatch.setitem(names, "rates", resisting)
    real = hawkesdl.ingest(made_up_book.write_day(tmp_path, 2000), events="book")
    fit = hawkesdl.fit(real, **LINEAR, holdout=0, overrides={"model.level": "constant"})
    steered = hawkesdl.simulate(fit=fit, horizon=2000, windows=4)
    monkeypatch.setattr(guides, "_RUN_CATCH_UP", np.inf)
    free = hawkesdl.simulate(fit=fit, horizon=2000, windows=4)
    assert max(long_runs(real), long_runs(steered)) < long_runs(free) / 3


def test_a_guide_borrows_the_hours_that_it_lacks(book_events):
    """The second window ends early, and the third lies at another time of day."""
    starts, ends, waits = np.array([0, 0, 5000]), np.array([1000, 500, 6000]), np.array([1, 0.5, 0.25])
    times = [np.arange(start + 0.1, end, wait) for start, end, wait in zip(starts, ends, waits, strict=True)]
    windows = np.arange(3).repeat(list(map(len, times)))
    frame = book_events.frame[: len(windows)].assign(time=np.concatenate(times), window=windows)
    found = Guides.of(EventTable(frame, pd.DataFrame({"window": range(3), "start": starts, "end": ends})), 0.01)
    rates = found.flows[:, [0, -1], 0] / found.gains[0]
    np.testing.assert_allclose(rates, [[1, 1], [2, 1], [4, 4]], rtol=0.05)


def test_volatility_is_that_of_a_random_walk(book_events):
    times, rng = np.arange(1, 40_001) / 20, np.random.default_rng(0)
    bid = 100 + 0.01 * rng.choice([-1, 1], len(times)).cumsum()
    frame = book_events.frame.iloc[np.zeros(len(times), int)].assign(
        time=times, outcome_bid_after=bid, outcome_ask_after=bid
    )
    traits = realism.traits(
        type(book_events).of(book_events, frame=frame, windows=book_events.windows.assign(start=0, end=2000))
    )
    found = traits[(traits["trait"] == realism.VOLATILITY) & (traits["at"] < 60)]
    assert found["value"].tolist() == pytest.approx([20**0.5] * 3, rel=0.1)


def test_the_traits_show_tails_clustering_impact_drift_and_the_rate_by_hour(book_events):
    """Each second, one trade moves the price by a tick for each share. The second hour is three times as volatile."""
    times = np.arange(7200) + 0.5
    moves = 0.1 + np.random.default_rng(0).normal(size=7200) * np.where(times < 3600, 1, 3)
    prices = dict.fromkeys(["outcome_bid_after", "outcome_ask_after"], 100 + 0.01 * moves.cumsum())
    frame = book_events.frame.iloc[np.zeros(7200, int)].assign(
        time=times, type=np.where(moves > 0, "market_buy", "market_sell"), outcome_size=abs(moves), **prices
    )
    windows = book_events.windows.assign(start=0, end=7200)
    traits = realism.traits(type(book_events).of(book_events, frame=frame, windows=windows))
    found = traits.set_index(["trait", "at"])["value"].sort_index()
    assert found[realism.TAILS, 1] == pytest.approx(3 * 41 / 25, rel=0.15)
    assert found[realism.CLUSTERING, 1] == pytest.approx(2 / (5 * np.pi - 8), abs=0.04)
    assert found[realism.DRIFT, 900] == pytest.approx(moves[1:901].sum())
    assert found[realism.INTRADAY].to_dict() == {0.25: 1, 0.75: 1, 1.25: 1, 1.75: 1}
    impacts = found[realism.IMPACT]
    assert impacts.is_monotonic_increasing
    assert impacts @ [0.5, 0.25, 0.15, 0.07, 0.03] == pytest.approx(
        abs(moves[1:7191].reshape(-1, 10).sum(1)).mean(), rel=0.01
    )


def test_a_forecast_of_prices_reads_nothing_later(book_events, book_fit):
    origin = float(book_events.frame["time"].iloc[-200])
    whole = hawkesdl.forecast(book_fit, book_events, horizon=[1, 5], at=origin, paths=200)
    past = type(book_events).of(
        book_events, frame=book_events.frame[:-199], windows=book_events.windows.assign(end=origin)
    )
    prices, cut = whole.tables["prices"], hawkesdl.forecast(book_fit, past, horizon=[1, 5], paths=200).tables["prices"]
    pd.testing.assert_frame_equal(prices.filter(regex="^(?!obs)"), cut.filter(regex="^(?!obs)"))
    assert cut.filter(like="observed").isna().all(axis=None)
    book = hawkesdl.best_quotes(book_events).set_index("time")
    mids = ((book["bid"] + book["ask"]) / 2).asof([origin, origin + 1, origin + 5]).to_numpy()
    np.testing.assert_allclose(prices["observed_change"], mids[1:] - mids[0], atol=1e-9)
    changes = whole.tables["price_changes"]
    means = (changes["change"] * changes["probability"]).groupby(changes["horizon"]).sum()
    np.testing.assert_allclose(means, prices["expected_change"], atol=1e-9)
    assert "The book ahead" in [section.title for section in whole.describe().sections]


def test_no_chance_of_a_price_or_a_fill_is_0_or_1(book_fit):
    tables = hawkesdl.forecast(book_fit, horizon=[1e-9, 1e-6], paths=10).tables
    assert (tables["prices"][["p_fill_bid", "p_fill_ask"]] == 0.05).all(axis=None)
    assert tables["price_changes"]["probability"].tolist() == [0.95, 0.95]


def test_no_order_takes_the_price_below_one_tick(book_events):
    prices = book_events.frame[["outcome_bid_after", "outcome_ask_after"]]
    frame = book_events.frame.assign(**(prices - prices.min(axis=None) + 0.05).round(2))
    cheap = type(book_events).of(book_events, frame=frame)
    fit = hawkesdl.fit(cheap, **LINEAR)
    market = hawkesdl.market(fit, paths=20)
    assert (market.sell(1e6) >= 0.01).all()
    assert (market.book["bid"] == 0.01).all()
    market.advance(20)
    book = hawkesdl.best_quotes(market.events())
    assert ((book["bid"] >= 0.01) & (book["ask"] > book["bid"]) & (book["bid_size"] > 0)).all()


def test_a_donor_met_the_same_queue(book_events):
    """Here a cancellation takes half of the queue, which no tree with leaves of 30 could tell so finely."""
    rng = np.random.default_rng(0)
    sizes = 2.0 * rng.permutation(np.arange(1, 201).repeat(10))
    queues = np.column_stack([sizes, sizes / 2]).ravel()
    frame = pd.DataFrame(dict(zip(OUTCOMES, [sizes.repeat(2) / 2, 0, 10, queues, 10.01, 100], strict=True)))
    frame = frame.assign(time=frame.index, type=["limit_bid", "cancel_bid"] * len(sizes), mark=0)
    training = EventTable(frame, pd.DataFrame({"window": [0], "start": 0, "end": len(frame)}))
    law, past = BookLaw(training, (), 0.01, Donors.of(training, 0.01)), np.array([[1, 0, 10, 300, 10.01, 100]])
    books = law(Present(0, 0, None, Events(*np.zeros((4, 1), int), past)), 500, rng)
    drawn = books.react(Events(np.arange(500), np.ones(500), np.full(500, 2), *np.zeros((2, 500, 0))))[:, 0]
    assert np.abs(drawn - 150).max() <= 1
    assert np.mean(drawn == 150) > 0.4


def test_a_return_to_a_price_is_no_donor_for_a_new_move(book_events):
    donors, cancel = Donors.of(book_events, 0.01), code_of(CANCEL, BID, 1)
    donors.rows["rank"] = np.arange(len(donors.rows)) % 2
    donors.rows["move"] = 1 + 50 * donors.rows["rank"]
    books, (covariates,), _ = replayed(outcomes_of(book_events.frame)[0], np.empty(0, int), np.empty((0, 6)), 0.01)
    book, donors = (
        books.view(np.recarray)[0],
        donors._replace(nodes=donors.nodes.view(np.recarray), rows=donors.rows.view(np.recarray)),
    )
    depths = [draw(donors, book, covariates, cancel, uniform)[1] for uniform in np.arange(20) / 20]
    assert np.mean(depths) < book.depth[BID] + 5


def test_an_order_at_the_start_is_read_back(book_fit, tmp_path):
    market = hawkesdl.market(book_fit)
    market.buy(100)
    market.advance(2)
    again = hawkesdl.ingest(hawkesdl.write_lobster(market.events(), tmp_path), events="book")
    assert again.frame["type"].tolist() == market.events().frame["type"].tolist()


def test_another_kind_of_book_is_refused(book_events, book_fit):
    finer = type(book_events).of(book_events, facts=book_events.facts | {"tick_size": 0.005})
    with pytest.raises(DataError, match=r"tick size of 0\.005"):
        hawkesdl.market(book_fit, finer)
    with pytest.raises(DataError, match=r"tick size of 0\.005"):
        hawkesdl.forecast(book_fit, finer, horizon=1, every=100)
    orders = type(book_events).of(book_events, facts=book_events.facts | {"settings": {}})
    with pytest.raises(DataError, match=r"ingest\.events is market, not book"):
        hawkesdl.forecast(book_fit, orders, horizon=1)
    both = {"coarse": book_events, "fine": finer}
    pooled = hawkesdl.fit(both, method="mixed", learner="linear", type_covariates=[], mark_covariates=[])
    with pytest.raises(DataError, match="different tick sizes"):
        hawkesdl.simulate(fit=pooled, horizon=1)


def test_what_a_book_cannot_supply_is_refused(book_events, book_fit, tmp_path):
    clocked = hawkesdl.fit(
        book_events, method="mixed", learner="linear", type_covariates=["time_of_day"], mark_covariates=[]
    )
    with pytest.raises(ConfigError, match="cannot supply 'time_of_day'"):
        hawkesdl.simulate(fit=clocked, horizon=1)
    with pytest.raises(ConfigError, match="cannot be given or held"):
        hawkesdl.forecast(book_fit, horizon=1, overrides={"forecast.covariates": "held"})
    with pytest.raises(ConfigError, match="only be lobster"):
        hawkesdl.simulate(fit=book_fit, format="taq", out=tmp_path / "run")
    with pytest.raises(ConfigError, match="finite, and 0 or more"):
        hawkesdl.market(book_fit).buy(-1)


def test_a_record_with_empty_sides_gives_a_market_with_none(made_up_book, tmp_path):
    messages, orderbook = made_up_book.write_day(tmp_path, 300)
    book, kinds = pd.read_csv(orderbook, header=None), pd.read_csv(messages, header=None)[1]
    book.loc[(book.index % 20 == 19) & (kinds.shift(-1) != 4), [0, 1]] = 9_999_999_999, 0
    book.to_csv(orderbook, header=False, index=False)
    events = hawkesdl.ingest([messages, orderbook], events="book")
    fit = hawkesdl.fit(events, **LINEAR)
    simulated = hawkesdl.best_quotes(hawkesdl.simulate(fit=fit, horizon=100, windows=5))
    assert ((simulated["ask"] > simulated["bid"]) & (simulated["ask_size"] > 0)).all()
    origin = float(events.frame.query("outcome_ask_size_after == 0")["time"].iloc[-3])
    prices = hawkesdl.forecast(fit, events, horizon=1, at=origin, paths=50).tables["prices"]
    assert prices["expected_change"].abs().max() < 0.05
    assert np.isfinite(realism.traits(events).query("trait in @realism.DISTRIBUTIONS")["value"]).all()
