import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.errors import ConfigError, DataError


def damped(x):
    return x / (1 + x**2) ** 0.25


def test_the_flow_equals_sums_over_the_whole_past(made_up, ingest, tmp_path):
    flow = made_up.day_of_flow(50, seed=3)
    events, _ = ingest(made_up.write_day(flow, tmp_path, "2017-01-02", "lobster"))
    book = flow[["time", "bid", "bid_size", "ask", "ask_size"]]
    book = book[book.iloc[:, 1:].diff().ne(0).any(axis=1)]
    last = book.shift().fillna(book)
    queue, spread = (((book.bid_size + book.ask_size) / 2).expanding().mean(), (book.ask - book.bid).expanding().mean())
    gained = book.bid_size * (book.bid >= last.bid) - last.bid_size * (book.bid <= last.bid)
    gained -= book.ask_size * (book.ask <= last.ask) - last.ask_size * (book.ask >= last.ask)
    moves = (book.bid + book.ask - last.bid - last.ask) / 2 / spread
    for index, order in events.frame[1:].iterrows():
        seen, before = (book["time"] / 1000 < order["time"]).to_numpy(), events.frame[:index]
        lags, now = np.arange(seen.sum())[::-1], book[seen].iloc[-1]
        since = [(book["time"][seen] / 1000 > time).sum() for time in before["time"]]
        position = (100 * before["outcome_price"].iloc[-1] - (now.bid + now.ask) / 2) / (now.ask - now.bid)
        large = before["outcome_size"][before["type"] == 1] >= now.ask_size
        expected = {
            "ofi_8": damped(damped(gained / queue)[seen] @ (7 / 8) ** lags),
            "return_32": damped(moves[seen] @ (31 / 32) ** lags),
            "relative_spread": np.log((now.ask - now.bid) / spread[seen].iloc[-1]),
            "order_signs_4": damped((2 * before["type"] - 1) @ 0.75 ** np.array(since)),
            "order_position_32": position / np.hypot(1, position) * (31 / 32) ** since[-1],
            "ask_long_reach": np.log((large.sum() + 0.5) / ((~large).sum() + 0.5)),
            "ask_direction": np.sign([0, *(book.ask - last.ask)[seen].loc[lambda step: step != 0]][-1]),
        }
        assert order[list(expected)].to_dict() == pytest.approx(expected, abs=1e-5)


def test_a_print_is_fresh_for_a_tenth_of_a_second(plain):
    events, _ = plain("2,10.01,1,buy 2.05,10,2,sell 3,10,1,sell", "1,10,5,10.01,5 2.01,10,5,10.01,4")
    assert events.frame["order_fresh"].tolist() == pytest.approx([0, 0.2**0.5, 0])


def test_prints_elsewhere_inform_the_orders_of_one_venue(write, ingest):
    rows = "N,1.0,10.01 P,1.5,10.01 D,1.6,10.002 P,2.0,10.00 N,2.0,10.00"
    trades = write(
        "t-20240102.csv", "EX,TIME_M,PRICE,SIZE " + " ".join(f"{row[:2]}9:31:0{row[2:]},9" for row in rows.split())
    )
    quotes = write("q-20240102.csv", "EX,TIME_M,BID,BIDSIZ,ASK,ASKSIZ N,9:31:00.0,10,2,10.01,2")
    frame = ingest([trades, quotes])[0].frame
    assert frame["away_signs_4"].tolist() == pytest.approx([0, damped(1)])
    assert frame["off_exchange_signs_4"].tolist() == pytest.approx([0, damped(-1)])


def test_lobster_gives_its_depth_and_its_hidden_flow(write, ingest):
    messages = write("X_2012-06-21_message_2.csv", "1,1,1,5,100000,1 2,5,0,5,100050,-1 3,4,1,5,100000,1")
    book = write("X_2012-06-21_orderbook_2.csv", "100100,3,100000,10,100200,4,99900,20 " * 3)
    order = ingest([messages, book])[0].frame.iloc[0]
    assert order[["log_bid_depth", "log_ask_depth", "hidden_signs_4"]].tolist() == pytest.approx(
        [np.log(30), np.log(7), damped(1)]
    )
    assert not {"log_bid_depth", "ofi_8"} & set(ingest([messages, book], covariates="basic")[0].frame)


def test_formulas_read_covariates_and_never_outcomes(plain):
    flow = "2,10.01,1,buy 4,10,1,sell", "1,10,3,10.02,1 3,10,1,10.01,1"
    events, _ = plain(*flow, formulas={"push": "imbalance / spread", "twice": "2 * push"}, tick_size=0.01)
    assert events.frame["twice"].tolist() == [0.5, 0]
    assert events.states["twice"].iloc[0] == 0.5
    assert "push" in events.type_covariates
    with pytest.raises(ConfigError, match="'outcome_size' is not known"):
        plain(*flow, formulas={"cheat": "outcome_size"})
    with pytest.raises(ConfigError, match="'mark', which"):
        plain(*flow, formulas={"mark": "spread"})
    with pytest.raises(DataError, match=r"not finite at 4\.0 s .* imbalance = 0"):
        plain(*flow, formulas={"odds": "1 / imbalance"})


def test_a_table_and_another_instrument_join_from_strictly_earlier_rows(made_up, write, tmp_path):
    (tmp_path / "other").mkdir()
    other = hawkesdl.ingest(made_up.write_days(tmp_path / "other", "binance", 1, 100), out=tmp_path / "run")
    files = made_up.write_day(made_up.day_of_flow(80, seed=9), tmp_path, "2017-01-02", "lobster")
    alone = hawkesdl.ingest(files)
    tied = pd.Timestamp("2017-01-02 05:00") + pd.Timedelta(milliseconds=round(1000 * alone.frame["time"][40]))
    rates = write("rates.csv", f"time,rate 2017-01-01T00:00:00.000Z,1 {tied:%Y-%m-%dT%H:%M:%S.%f}Z,2")
    joined = hawkesdl.ingest(files, states=[rates, other.run])
    assert joined.frame["rate"].tolist() == [1] * 41 + [2] * 39
    in_new_york = other.states.assign(time=(other.states["time"] - 5 * 3600).round(6))
    expected = pd.merge_asof(alone.frame[["time"]], in_new_york, on="time", allow_exact_matches=False)
    live = expected["time"] <= in_new_york["time"].max() + 300
    assert joined.frame["madeup_ofi_8"].tolist() == expected["ofi_8"].where(live, 0).tolist()
    met = pd.merge_asof(joined.frame[["time"]], joined.states, on="time", allow_exact_matches=False)
    names = ["rate", "madeup_ofi_8", "imbalance"]
    pd.testing.assert_frame_equal(met[names], joined.frame[names])
    assert hawkesdl.read_events(alone, states=rates).frame["rate"].equals(joined.frame["rate"])
    with pytest.raises(DataError, match="no row comes strictly before"):
        hawkesdl.ingest(files, states=write("late.csv", "time,rate 2017-01-02T15:00:00,1"))


def test_further_states_must_cover_each_day_and_say_when_they_were_known(made_up, write, tmp_path):
    files = made_up.write_days(tmp_path, "lobster", 2, 40)
    with pytest.raises(DataError, match="does not cover the orders of 2017-01-03"):
        hawkesdl.ingest(files, states=hawkesdl.ingest(files[:2]))
    with pytest.raises(DataError, match="does not cover the orders of 2017-01-02"):
        hawkesdl.ingest(files, states=hawkesdl.ingest(files[2:]))
    refused = {
        "cover the orders of 2017-01-03": "time,x 2017-01-02T08:00:00,1 2017-01-02T09:00:00,2",
        "dates alone": "time,close 2017-01-01,1 2017-01-02,2 2017-01-03,3",
        "several symbols": "time,Symbol,x 2017-01-02T08:00:00,A,1 2017-01-03T08:00:00,B,2",
    }
    for message, rows in refused.items():
        with pytest.raises(DataError, match=message):
            hawkesdl.ingest(files, states=write("states.csv", rows))


def test_another_instrument_starts_each_day_afresh_and_a_coarse_clock_is_waited_out(write, tmp_path):
    settings = {"ingest.covariates": "basic", "ingest.max_quote_age": 400}

    def ingested(name, trades, first_quote, **options):
        for day in ("2024-03-01", "2024-03-02"):
            write(f"{name}-trades-{day}.csv", "time,price,size,side " + " ".join(f"{t},10.01,1,buy" for t in trades))
            write(f"{name}-quotes-{day}.csv", f"time,bid,bid_size,ask,ask_size {first_quote},10,9,10.01,3")
        return hawkesdl.ingest(tmp_path / f"{name}-*", overrides=settings, **options)

    in_seconds = ingested("other", [20, 21, 23, 26, 27, 31, 32, 37, 40, 41], 10)
    settings["ingest.max_quote_age"] = 900
    frame = ingested("own", [5.5, 20.5, 21.25, 440.5, 442.5], 1, states=in_seconds).frame
    assert frame["other_last_sign"].tolist() == [0, 0, 1, 1, 0] * 2
    assert frame["other_imbalance"].tolist() == [0, 0.5, 0.5, 0.5, 0] * 2
