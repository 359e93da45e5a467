"""The mid-price's move after each event: how it is measured, that no past holds it, and its live prediction."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.chunks.source import Source
from hawkesdl.learners.outcomes.amount.overlap import ridge

MOVE, HORIZON = "outcome_move_600s", 600
NAN = np.nan


@pytest.mark.parametrize("format", ["lobster", "databento", "tardis", "binance", "taq", "custom"])
def test_each_vendors_move_runs_from_the_mid_price_that_the_order_met(made_up, ingest, tmp_path, format):
    flow = made_up.day_of_flow(60, 1)
    events, _ = ingest(made_up.write_day(flow, tmp_path, "2017-01-02", format), moves=[HORIZON], max_quote_age=3600)
    mids, expected = (flow["bid"] + flow["ask"]) / 200, []
    for time in np.rint(1000 * events.frame["time"]):
        later = time + 1000 * HORIZON
        move = mids[flow["time"] <= later].iloc[-1] - mids[flow["time"] < time].iloc[-1]
        expected.append(round(move, 3) if later <= flow["time"].max() else NAN)
    np.testing.assert_array_equal(events.frame[MOVE], expected)
    assert events.facts["known_after"] == {MOVE: HORIZON}


@pytest.mark.parametrize(
    ("quotes", "settings", "expected"),
    [
        ("13,10.02,5,10.05,5 13.001,9,5,11,5", {}, 0.03),
        ("12.9,10.02,5,10.05,5", {}, NAN),  # the quotes end
        ("20,10,5,10.03,5", {"hours": "00:00-00:00:13"}, NAN),
        ("11,0,0,0,0 11.1,10,5,10.03,5 20,10,5,10.03,4", {}, NAN),  # a halt
        ("13.1,0,0,0,0 20,10,5,10.03,4", {}, 0.01),
        ("12.5,10.04,5,10.03,5 20,10,5,10.03,4", {}, 0.01),  # crossed for a moment
        ("11,10.04,5,10.03,5 11.6,10.04,4,10.03,5 12.1,10,5,10.03,5 20,10,5,10.03,4", {}, NAN),
        ("12.5,10,5,0,0 20,10,5,10.03,4", {}, 0.01),
    ],
)
@pytest.mark.parametrize("kind", ["market", "book"])
def test_a_move_needs_a_market_all_along(plain, kind, quotes, settings, expected):
    quotes = f"1,10,5,10.01,7 10,10,5,10.03,5 10.000001,10,4,10.03,5 {quotes}"
    events, _ = plain("10,10.01,7,buy", quotes, moves=[3], events=kind, **settings)
    np.testing.assert_equal(events.frame["outcome_move_3s"][0], expected)


def test_a_move_to_a_stale_quote_is_missing(plain):
    quotes = "1,10,5,10.01,7 2,10,5,10.03,5 900,10,5,10.03,4"
    events, _ = plain("2,10.01,7,buy", quotes, moves="500ms,10min", covariates="basic", states=False)
    np.testing.assert_equal(events.frame[["outcome_move_500ms", "outcome_move_600s"]].to_numpy(), [[0.01, NAN]])


def test_lobsters_halt_ends_a_move_though_its_book_stands(write, ingest):
    messages = (
        "1,1,1,5,100000,1 2,4,2,1,100100,-1 5,7,0,0,-1,-1 6,7,0,0,0,-1 7,7,0,0,1,-1 8,4,2,1,100100,-1 20,1,3,1,100000,1"
    )
    books = " ".join(f"100100,{ask},100000,{bid}" for ask, bid in zip("7666655", "5555556", strict=True))
    files = write("X_2020-01-02_message_1.csv", messages), write("X_2020-01-02_orderbook_1.csv", books)
    moves = ingest(files, moves=[2, 3, 10])[0].frame.filter(like="move_")
    np.testing.assert_equal(moves.to_numpy(), [[0, NAN, NAN], [0, 0, 0]])


def test_the_closing_auction_ends_a_move_though_quotes_go_on(write, ingest):
    messages = "1,1,1,5,100000,1 2,4,2,1,100100,-1 5,6,0,9,100100,-1 8,4,2,1,100100,-1 20,1,3,1,100000,1"
    books = " ".join(f"100100,{ask},100000,{bid}" for ask, bid in zip("76655", "55556", strict=True))
    files = write("X_2020-01-02_message_1.csv", messages), write("X_2020-01-02_orderbook_1.csv", books)
    np.testing.assert_equal(ingest(files, moves=[2, 4])[0].frame.filter(like="move_").to_numpy(), [[0, NAN], [0, 0]])


def test_a_feed_with_no_quotes_between_its_trades_has_no_moves(write, ingest):
    header = "ts_event,action,side,price,size,bid_px_00,ask_px_00,bid_sz_00,ask_sz_00"
    with pytest.raises(DataError, match="--moves needs the quotes between trades"):
        ingest([write("tbbo.csv", f"{header} 2024-03-14T14:00:01Z,T,B,10.01,1,10,10.01,5,5")], moves=[1])


@pytest.fixture(scope="module")
def files(made_up, tmp_path_factory):
    return made_up.write_days(tmp_path_factory.mktemp("day"), "lobster", 1, 200)


@pytest.fixture(scope="module")
def orders(files):
    return hawkesdl.ingest(files, moves=HORIZON, overrides={"ingest.covariates": "basic"})


def test_a_run_and_a_pool_know_when_a_move_is_known(files, orders, tmp_path):
    saved = hawkesdl.ingest(files, moves=[HORIZON], out=tmp_path / "orders")
    pd.testing.assert_series_equal(saved.frame[MOVE], orders.frame[MOVE])
    pool = {"one": saved, "two": hawkesdl.ingest(files, moves=[1, HORIZON])}
    with pytest.raises(ConfigError, match="known only 600 s after"):
        hawkesdl.fit(pool, learner="recurrent", overrides={"model.outcomes": [MOVE]})


@pytest.mark.parametrize("overrides", [{"history.weights": {MOVE: "exp"}}, {"model.known_after": {MOVE: 0}}])
def test_no_setting_puts_a_move_in_the_past(files, orders, overrides):
    with pytest.raises(ConfigError, match="known only 600 s after"):
        hawkesdl.fit(hawkesdl.ingest(files, moves=HORIZON, overrides=overrides), amounts=[MOVE], overrides=overrides)


@pytest.mark.parametrize("learner", ["hawkes", pytest.param("recurrent", marks=pytest.mark.slow)])
def test_moves_that_are_known_after_the_cut_change_no_fit_prediction_or_forecast(orders, learner):
    frame = orders.frame
    late = frame["time"] + HORIZON > frame["time"][Source.of(orders).training_cut(0.3) - 1]
    altered = replace(orders, frame=frame.assign(**{MOVE: frame[MOVE].mask(late, frame["imbalance"] * 1000)}))

    def results(events):
        method = "likelihood" if learner == "hawkes" else None
        fitted = hawkesdl.fit(events, learner=learner, method=method, amounts=[MOVE], holdout=0.3)
        tables = [fitted.predict(events)]
        if method:
            tables.append(hawkesdl.forecast(fitted, events, horizon=900, paths=20).tables["amounts"])
        return tables

    for found, expected in zip(results(altered), results(orders), strict=True):
        pd.testing.assert_frame_equal(found, expected)


def test_a_plain_table_knows_a_moves_horizon_by_its_name(orders):
    table = orders.frame[["time", "type", "imbalance", MOVE]]
    late = table["time"] + HORIZON > table["time"][Source.of(orders).training_cut(0.3) - 1]
    tables = table, table.assign(**{MOVE: table[MOVE].mask(late, 1000)})
    fits = [hawkesdl.fit(events, learner="linear", amounts=[MOVE], holdout=0.3) for events in tables]
    pd.testing.assert_frame_equal(*(fitted.predict(table) for fitted in fits))


def test_a_fit_names_the_ingest_settings_that_its_orders_lack(orders, capsys):
    for hours, is_named in (("09:00-18:00", False), ("10:00-18:00", True)):
        hawkesdl.fit(orders, config="lob-paper", learner="linear", overrides={"ingest.hours": hours})
        assert (f"settings: ingest.hours is unset, not {hours}. To" in capsys.readouterr().err) == is_named


def streamed(fitted, files, events):
    """At the first event of each stamp, from the messages before that stamp: the stream's answers, and `predict`'s."""
    stamps = events.frame.get("outcome_vendor_time", events.frame["time"])
    firsts, stream, found = events.frame[~stamps.duplicated()], fitted.stream(), []
    waiting = dict(zip(stamps[firsts.index], firsts[["time", "type", "mark"]].to_dict("records"), strict=True))
    for message in hawkesdl.replay(stream, files):
        if (events.facts["kind"] == "book events" or message.kind == "visible") and message.time in waiting:
            event = waiting.pop(message.time)
            found.append([*stream.predict(event["time"]), *stream.predict_outcomes(**event).values()])
    return found, fitted.predict(events).loc[firsts.index, [*stream.columns, *stream.outputs]]


@pytest.mark.parametrize(("kind", "orders"), [("market", 200), ("book", 60)])
def test_a_stream_predicts_a_move_from_raw_messages(made_up, tmp_path, kind, orders):
    files = made_up.write_day(made_up.day_of_flow(orders, 0, quotes_per_order=1), tmp_path, "2017-01-02", "lobster")
    events = hawkesdl.ingest(files, events=kind, moves=1, overrides={"ingest.formulas": {"push": "imbalance / spread"}})
    fitted = hawkesdl.fit(events, learner="linear", amounts=["outcome_move_1s"])
    found, expected = streamed(fitted, files, events)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert expected["outcome_move_1s_mean"].std() > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["market", "book"])
def test_it_agrees_with_predict_on_amzn(real_data, kind):
    files = real_data / "lobster/AMZN*"
    events = hawkesdl.ingest(files, events=kind, moves=1)
    fitted = hawkesdl.fit(events, learner="linear", amounts=["outcome_move_1s"], holdout=0.9)
    np.testing.assert_allclose(*streamed(fitted, files, events), atol=1e-5)


def fitted_to(columns, delay):
    events = pd.DataFrame(columns).assign(time=lambda rows: rows.index + np.random.default_rng(0).random(len(rows)))
    overrides = {"model.known_after": {MOVE: delay}}
    return hawkesdl.fit(events, learner="linear", amounts=[MOVE], holdout=0, overrides=overrides), events


def test_the_signal_allows_for_the_side_that_is_likely_to_come():
    rng = np.random.default_rng(0)
    lean = rng.normal(size=450)
    buys = rng.random(len(lean)) < 1 / (1 + np.exp(-3 * lean))
    columns = {"lean": lean, "type": buys * 1, MOVE: 2 * buys - 1 + rng.normal(0, 0.3, len(lean))}
    stream = fitted_to(columns, 1)[0].stream()
    signals = [stream.predict_outcomes(1, [lean])[f"{MOVE}_mean"] for lean in (-1, 0, 1)]
    np.testing.assert_allclose(signals, np.tanh([-1.5, 0, 1.5]), atol=0.25)
    assert stream.predict_outcomes(1, [1], type=0)[f"{MOVE}_mean"] == pytest.approx(-1, abs=0.25)


def test_moves_that_overlap_do_not_make_slow_noise_look_like_a_signal():
    sums = pd.DataFrame(np.random.default_rng(0).normal(size=(480, 9))).rolling(30).sum().dropna().to_numpy()
    columns = {f"noise_{index}": sums[:, index] for index in range(1, 9)}
    fitted, events = fitted_to(columns | {"type": np.arange(len(sums)) % 2, MOVE: sums[:, 0]}, 30)
    assert fitted.predict(events)[f"{MOVE}_mean"].var() < 0.2 * events[MOVE].var()


def test_a_ridge_seldom_finds_anything_in_slow_noise_and_finds_a_signal_there():
    rng, found = np.random.default_rng(0), []
    for _ in range(100):
        sums = pd.DataFrame(rng.normal(size=(460, 13))).rolling(10).sum().dropna().to_numpy() / np.sqrt(10)
        inputs, noise = sums[:, 1:] - sums[:, 1:].mean(0), sums[:, 0]
        found.append([ridge(inputs, moves)[0].any() for moves in (noise, noise + 0.5 * inputs.sum(1))])
    in_noise, in_signal = np.mean(found, 0)
    assert in_noise < 0.08 and in_signal > 0.9
