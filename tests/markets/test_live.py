"""From raw quotes and trades, a stream gives what `ingest` and then `predict` do."""

import copy
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import hawkesdl
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.reading.feed_clock import FeedClock
from hawkesdl.markets.basic import BASIC_NAMES
from hawkesdl.markets.daily import events_of
from hawkesdl.markets.days import Day
from hawkesdl.markets.domain import KIND, domain_of
from hawkesdl.markets.feed import OFF_EXCHANGE, PRINTS, RowCounts
from hawkesdl.markets.flow import flow_names
from hawkesdl.markets.ingest import CLASSES
from hawkesdl.markets.live.book_stream import BookStream
from hawkesdl.markets.live.stream import MarketStream
from hawkesdl.markets.settings import IngestSettings
from hawkesdl.markets.top import names as top
from hawkesdl.markets.top.state import COVARIATES
from hawkesdl.models.forward.columns import Column
from hawkesdl.models.forward.interface import Reads
from hawkesdl.models.joint import JointModel

NAMES, OUTCOMES = [*BASIC_NAMES, *flow_names(PRINTS)], ["outcome_size", "outcome_price"]
QUICK = {"network.ensemble": 1}


def any_of(**choices):
    """A message in one draw, since a draw for each field would take longer than the test."""
    return st.sampled_from([dict(zip(choices, values, strict=True)) for values in product(*choices.values())])


QUOTES = any_of(
    bid=[10.0, 9.99, 10.01, 10.02], bid_size=[2, 5, 0, None], ask=[10.02, 10.05, 10.03, 10.01], ask_size=[3, 1, 8, None]
)
TRADES = any_of(
    price=[10.0, 10.01, 10.02, 10.025, 10.05],
    size=[1, 2, 7, 0],
    side=["buy", "sell", "withheld"],
    kind=["visible"] * 4 + ["hidden", "away", "off_exchange"],
)
FEEDS = st.lists(st.tuples(st.sampled_from([0, 0, 0, 1, 40, 150, 1100]), QUOTES | TRADES), min_size=30, max_size=60)
SETTINGS = st.fixed_dictionaries(
    {
        "merge_tolerance": st.sampled_from([0, 0.001, 0.05]),
        "mark": st.sampled_from(["empties_queue", "price_change"]),
        "mark_delay": st.sampled_from([0, 0.04]),
        "hidden": st.booleans(),
        "max_quote_age": st.sampled_from([300, 1]),
        "spread_cap": st.sampled_from([None, 2]),
        "lot_size": st.sampled_from([1, 3]),
        "hours": st.sampled_from(["00:00-24:00", "00:00:02-01:00"]),
    }
)


class Recorder:
    """A model whose past is a fading sum of all that it is told, and which notes what it is asked."""

    classes = CLASSES
    reads = Reads(CLASSES, tuple(map(Column, NAMES)), tuple(map(Column, OUTCOMES)), remembers_covariates=True)

    def stepper(self):
        return self

    def start(self, paths):
        return np.zeros((paths, 2 + len(NAMES) + len(OUTCOMES)))

    def update(self, states, events):
        states[:] = states / 2 + np.column_stack(events[1:])

    def read(self, state, time, covariates, shares):
        self.asked = np.append(state, covariates)


def timed(feed, with_sides):
    """The messages, each with its time in milliseconds."""
    times = 1000 + np.cumsum([gap for gap, _ in feed])
    messages = [dict(message, time=time) for time, (_, message) in zip(times.tolist(), feed, strict=True)]
    for message in messages:
        if "side" in message and not with_sides:
            message["side"] = None
        for side in ("bid", "ask") if "bid" in message else ():
            message[f"{side}_depth"] = 10
            if message[f"{side}_size"] is None:
                message[side] = None
    return messages


def day_of(messages, sequenced, with_sides, lag, lot_size):
    """As a reader gives it to `ingest`."""
    rows = [message | ({"sequence": index} if sequenced else {}) for index, message in enumerate(messages)]

    def columns(rows, *numbers):
        whole = {
            name: np.array([row[name] for row in rows], np.int64) for name in ["time", "sequence"][: 1 + sequenced]
        }
        whole["time"] *= 10**6
        return whole | {name: np.array([row[name] for row in rows], float) for name in numbers}

    def trades_of(*kinds):
        trades = [row for row in rows if row.get("kind") in kinds]
        kind, table = np.array([row["kind"] for row in trades], str), columns(trades, "price", "size")
        if with_sides:
            table["side"] = np.array([{"buy": 1, "sell": -1, "withheld": 0}[row["side"]] for row in trades], int)
        excluded = pd.Categorical.from_codes(np.where(kind == "off_exchange", 0, -1), [OFF_EXCHANGE])
        return pd.DataFrame(table | {"hidden": kind == "hidden", "excluded": excluded})

    sizes = ("bid_size", "ask_size", "bid_depth", "ask_depth")
    quotes = columns([row for row in rows if "kind" not in row], "bid", "ask", *sizes)
    quotes |= {name: quotes[name] * lot_size for name in sizes} | {"time": quotes["time"] + round(lag * 10**9)}
    tables = trades_of("visible", "hidden"), pd.DataFrame(quotes), trades_of("away", "off_exchange")
    return Day(pd.Timestamp(0), "UTC", False, *tables, True, ("made up",))


@settings(max_examples=60)
@given(
    feed=FEEDS,
    chosen=SETTINGS,
    lag=st.sampled_from([None, None, 0, 0.04, 0.5]),
    with_sides=st.booleans(),
    restart=st.integers(0, 60),
)
def test_any_feed_gives_the_orders_and_covariates_of_an_ingest(feed, chosen, lag, with_sides, restart):
    sequenced, lag = lag is None, lag or 0
    opening = (0, {"bid": 10.0, "bid_size": 0, "ask": 10.02, "ask_size": 3})
    # No vendor with a sequence has other venues' prints, whose place in it would be unknown.
    feed = [opening, *(row for row in feed if not (sequenced and row[1].get("kind") in ("away", "off_exchange")))]
    messages = timed(feed, with_sides)
    day = day_of(messages, sequenced, with_sides, lag, chosen["lot_size"])
    events = events_of(day, chosen["hours"], PRINTS, IngestSettings(**chosen), RowCounts(), RowCounts())
    expected, past = {}, 0
    if events:
        rows = events.frame.assign(code=2 * events.frame["type"] + events.frame["mark"])
        for row in rows[["time", "code", *NAMES, *OUTCOMES]].to_numpy():
            expected.setdefault(row[0], np.append(past + Recorder().start(1), row[2 : 2 + len(NAMES)]))
            past = past / 2 + row

    model = Recorder()
    stream = MarketStream(JointModel(model), "", FeedClock(), {"settings": chosen | {"columns.quotes.lag": lag}})
    stream.expect(sequenced=sequenced)
    for index, message in enumerate(messages):
        time = message["time"] / 1000
        if index == restart:
            stream = copy.copy(stream)  # by `save` and `restore`
        (stream.trade if "kind" in message else stream.quote)(**message | {"time": time})
        if stream.ready(time + 5):
            stream.predict(time + 5)  # a look at a later time must leave no trace
        whole = index + 1 == len(messages) or messages[index + 1]["time"] > message["time"]
        if time in expected and (whole or not sequenced):
            stream.predict(time)
            np.testing.assert_allclose(model.asked, expected[time], rtol=1e-9, atol=1e-12)


class BookRecorder(Recorder):
    classes = top.CLASSES
    reads = Reads(classes, tuple(map(Column, COVARIATES)), tuple(map(Column, top.OUTCOMES)), remembers_covariates=True)

    def start(self, paths):
        return np.zeros((paths, 2 + len(COVARIATES) + len(top.OUTCOMES)))


@settings(max_examples=40)
@given(
    feed=FEEDS,
    hours=st.sampled_from(["00:00-24:00", "00:00:02-00:00:07"]),
    hidden=st.booleans(),
    lag=st.sampled_from([None, None, 0, 0.04, 0.5]),
    with_sides=st.booleans(),
    restart=st.integers(0, 60),
)
def test_any_feed_gives_the_book_events_of_an_ingest(feed, hours, hidden, lag, with_sides, restart):
    sequenced, lag = lag is None, lag or 0
    opening = (0, {"bid": 10.0, "bid_size": 0, "ask": 10.02, "ask_size": 3})
    feed = [opening, *(row for row in feed if not (sequenced and row[1].get("kind") in ("away", "off_exchange")))]
    messages, chosen = timed(feed, with_sides), {"events": "book", "hours": hours, "hidden": hidden, "tick_size": 0.01}
    day = day_of(messages, sequenced, with_sides, lag, 1)
    events = events_of(day, hours, PRINTS, IngestSettings(**chosen), RowCounts(), RowCounts())
    assume(events)
    model, past, expected = BookRecorder(), 0, {}
    rows = events.frame.assign(code=top.CLASSES.codes(events.frame))[["time", "code", *COVARIATES, *top.OUTCOMES]]
    states = events.states[list(COVARIATES)][1:].to_numpy()
    for stamp, row, state in zip(events.frame[top.VENDOR_TIME], rows.to_numpy(), states, strict=True):
        past = past / 2 + row
        expected[stamp] = np.append(past, state)

    facts = events.facts | {"kind": top.KIND, "settings": chosen | {"columns.quotes.lag": lag}}
    stream = BookStream(JointModel(model), "", FeedClock(), facts)
    stream.expect(sequenced=sequenced)
    for index, message in enumerate([*messages, {"time": 10**6}]):
        time = message["time"] / 1000
        for stamp in [stamp for stamp in expected if stamp < time]:
            stream.predict(stamp)
            np.testing.assert_allclose(model.asked, expected.pop(stamp), rtol=1e-12, atol=1e-12)
        if index == restart:
            stream = copy.copy(stream)
        (stream.quote if "kind" not in message else stream.trade)(**message | {"time": time})
        if stream.ready(time + 5):
            stream.predict(time + 5)


def replayed(stream, files, orders, **options):
    """The probabilities just before the first fill of each order."""
    times, found = set(orders["time"]), {}
    for message in hawkesdl.replay(stream, files, **options):
        if message.kind == "visible" and message.time in times and message.time not in found:
            found[message.time] = stream.predict(message.time)
    return np.array([found[time] for time in orders["time"]])


@pytest.mark.parametrize(
    ("format", "learner", "overrides"),
    [
        ("lobster", "recurrent", {"ingest.formulas": {"push": "imbalance / spread", "twice": "2 * push + pi"}}),
        ("databento", "hawkes", {"ingest.merge_tolerance": 20}),
        ("tardis", "linear", {"ingest.mark": "price_change", "ingest.time_zone": "Europe/Paris"}),
        ("taq", "linear", {"ingest.hours": "10:00-15:00", "ingest.covariates": "basic"}),
        ("custom", "linear", {"ingest.columns.quotes.lag": 0.002, "ingest.hours": "17:00-16:00", "ingest.lot_size": 3}),
    ],
)
def test_a_replay_gives_the_probabilities_of_predict(made_up, tmp_path, format, learner, overrides):
    files = made_up.write_days(tmp_path, format, 2, 120)
    orders = hawkesdl.ingest(files, overrides=overrides)
    fitted = hawkesdl.fit(orders, learner=learner, overrides=QUICK if learner == "recurrent" else None)
    last = orders.frame["window"] == "2017-01-03"
    found = replayed(fitted.stream(), files, orders.frame[last], day="2017-01-03")
    np.testing.assert_allclose(found, fitted.predict(orders).filter(regex="^p_")[last], atol=1e-5)
    with pytest.raises(DataError, match="hold 2017-01-02 and 2017-01-03"):
        hawkesdl.replay(fitted.stream(), files)


@pytest.mark.parametrize("files", ["lobster/AMZN*", "databento/aapl*", "tardis/*"])
def test_a_replay_of_each_sample_gives_them_too(real_data, files):
    orders = hawkesdl.ingest(real_data / files)
    fitted = hawkesdl.fit(orders, learner="linear")
    stream = fitted.stream()
    expected = fitted.predict(orders)[list(stream.columns)]
    np.testing.assert_allclose(replayed(stream, real_data / files, orders.frame), expected, atol=1e-5)


@pytest.fixture(scope="module")
def day(made_up, tmp_path_factory):
    return made_up.write_days(tmp_path_factory.mktemp("day"), "lobster", 1, 120)


def test_a_pooled_source_and_further_states_are_joined(made_up, day, tmp_path):
    rates = pd.DataFrame({"time": pd.to_datetime(["2017-01-02 09:00", "2017-01-02 12:00"]), "rate": [1.0, 3]})
    options = {"states": rates, "overrides": {"ingest.formulas": {"carry": "rate * imbalance"}}}
    other = made_up.write_day(made_up.day_of_flow(120, 5), tmp_path, "2017-01-02", "lobster")
    orders = hawkesdl.ingest(day, **options)
    pooled = {"one": orders, "two": hawkesdl.ingest(other, **options)}
    fitted = hawkesdl.fit(
        pooled, learner="recurrent", type_covariates=["carry", "capped_spread", "source"], overrides=QUICK
    )
    stream, found = fitted.stream(), {}
    assert set(stream.joined) == {"rate", "source"}
    with pytest.raises(DataError, match=r"join\(rate="):
        stream.trade(1, 10, 1, "buy")
    with pytest.raises(DataError, match="no level 'three'"):
        stream.join(rate=1, source="three")
    for message in hawkesdl.replay(stream, day):
        stream.join(source="one", rate=3 if message.time > 12 * 3600 else 1)
        if message.kind == "visible":
            found.setdefault(message.time, stream.predict(message.time))
    np.testing.assert_allclose(list(found.values()), fitted.predict(orders.frame.assign(source="one")), atol=1e-5)
    assert stream.covariates_at(stream.time)["source"] == "one"


@pytest.fixture(scope="module")
def fitted(day):
    return hawkesdl.fit(
        hawkesdl.ingest(day, overrides={"ingest.formulas": {"odds": "1 / (spread - 7)"}}), learner="linear"
    )


@pytest.fixture
def stream(fitted):
    stream = fitted.stream()
    stream.quote(1, 10.0, 5, 10.01, 5)
    stream.trade(2, 10.01, 2, "buy")
    return stream


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.quote(1.5, 10.0, 5), "before the latest"),
        (lambda s: s.trade(1.5, 10, 1, "sell"), "before the latest"),
        (lambda s: s.quote(1.7e9, 10.0, 5), "seconds since the midnight"),
        (lambda s: s.predict(86_401), "new stream for each day"),
        (lambda s: s.quote(3, 9.0, 5, np.nan, 5), "ask is nan"),
        (lambda s: s.quote(3, 10.0), "bid_size is None"),
        (lambda s: s.trade(3, 10, np.inf, "sell"), "size is inf"),
        (lambda s: s.trade(3, 10, -1), "size is -1"),
        (lambda s: s.quote(3, 10.0, -5), "bid_size is -5"),
        (lambda s: s.trade(3, "ten", 1, "sell"), "price is 'ten'"),
        (lambda s: s.trade(3, 10, 1, 0), "The side is 0"),
        (lambda s: s.trade(3, 10, 1, "sell", "hiden"), "Did you mean 'hidden'"),
        (lambda s: s.update(3, 0, 0), "count an order twice"),
        (lambda s: s.join(rate=1), "joins no 'rate'"),
    ],
)
def test_a_bad_message_is_named_and_changes_nothing(stream, call, message):
    saved, before = stream.save(), stream.predict(3)
    with pytest.raises(DataError, match=message):
        call(stream)
    assert stream.save() == saved
    np.testing.assert_array_equal(stream.predict(3), before)


def test_a_prediction_needs_a_sound_quote_and_keeps_to_the_latest(fitted, stream):
    fresh = fitted.stream()
    fresh.quote(1, 10.02, 5, 10.01, 5)
    assert not fresh.ready(2)
    with pytest.raises(DataError, match="no quote before 2"):
        fresh.predict(2)
    before = stream.predict(9)
    stream.quote(3, ask_size=0)
    np.testing.assert_array_equal(stream.predict(9), before)
    np.testing.assert_array_equal(stream.predict(9, stream.covariates_at(9)), before)
    stream.quote(4, ask=10.07, ask_size=1)
    with pytest.raises(DataError, match=r"formulas\.odds is not finite"):
        stream.predict(9)


def test_a_crowded_instant_is_kept_whole(fitted, stream):
    for _ in range(1100):
        stream.trade(3, 10, 0.25, "sell")
        stream.quote(3, 10.0, 4)
    other = fitted.stream()
    other.restore(stream.save())
    assert other.covariates_at(4)["log_last_order"] == pytest.approx(np.log(275))


def test_many_lagged_quotes_wait_for_their_time(fitted):
    lagged, plain = fitted.stream(), fitted.stream()
    lagged.expect(sequenced=False, lag=700)
    plain.expect(sequenced=False)
    quotes = [(time, 10.0, 1 + time % 7, 10.01, 1 + time % 11) for time in range(2500)]
    for quote in quotes:
        lagged.quote(*quote)
    for quote in quotes[:1800]:
        plain.quote(*quote)
    assert lagged.covariates_at(2500) == plain.covariates_at(1800)


def test_float32_prices_keep_their_tick(fitted):
    stream = fitted.stream()
    stream.quote(1, *np.float32([223.18, 100, 223.21, 300]))
    assert stream.covariates_at(2)["spread"] == 3


@pytest.mark.parametrize(
    ("terms", "message"),
    [({"hours": (9.5, 16)}, "such as 09:05"), ({"lag": -1}, "lag is -1"), ({"lot_size": 100}, "messages already")],
)
def test_other_terms_must_be_sound_and_come_first(stream, terms, message):
    saved = stream.save()
    with pytest.raises(ConfigError, match=message):
        stream.expect(**terms)
    assert stream.save() == saved


def test_whole_orders_can_be_given_instead(fitted, day):
    orders, stream, found = (
        hawkesdl.ingest(day, overrides={"ingest": {"formulas": fitted.stream().settings.formulas}}),
        fitted.stream(),
        [],
    )
    for order in orders.frame.to_dict("records"):
        found.append(stream.predict(order["time"], order))
        stream.update(order["time"], order["type"], order["mark"])
    np.testing.assert_allclose(found, fitted.predict(orders), atol=1e-5)
    with pytest.raises(DataError, match="count an order twice"):
        stream.quote(80_000, 10.0, 5, 10.01, 5)


def test_an_outcome_that_is_left_out_is_remarked_on_once(capsys):
    model = Recorder()
    model.reads = Reads(CLASSES, outcomes=(Column("outcome_size", optional=True),))
    model.update = lambda states, events: None
    stream = MarketStream(JointModel(model), "", FeedClock(), {})
    stream.update(3, 0, 0, outcome_size=None)
    assert not capsys.readouterr().err
    for time in (4, 5):
        stream.update(time, 0, 0)
    assert capsys.readouterr().err.count("reads 'outcome_size'") == 1


def test_what_cannot_be_computed_live_is_refused(day):
    lagged = hawkesdl.ingest(day, overrides={"ingest.formulas": {"pace": "history_gap * spread"}})
    with pytest.raises(ConfigError, match="'history_gap', which a stream cannot compute"):
        hawkesdl.fit(lagged, learner="linear").stream().quote(1, 10.0, 5, 10.01, 5)
    ticks = [{"kind": KIND, "settings": {"tick_size": size}} for size in (0.01, 0.25)]
    with pytest.raises(ConfigError, match=r"differ in ingest\.tick_size"):
        MarketStream(JointModel(Recorder()), "", FeedClock(), domain_of(ticks[0]).pooled_facts(ticks)).trade(1, 10, 1)
    with pytest.raises(ConfigError, match="books differ in their tick size"):
        BookStream(JointModel(Recorder()), "", FeedClock(), {"kind": "book events"}).trade(1, 10, 1)
