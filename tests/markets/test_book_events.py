"""`ingest --events book`: every change of the best quotes is an event, and no fill counts twice."""

import databento_dbn as dbn
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hawkesdl
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.markets.tables import VendorTable
from hawkesdl.markets.top.names import best_quotes
from hawkesdl.markets.vendors.mbo import with_levels

BOOK = ["bid", "bid_size", "ask", "ask_size"]


def told(events):
    return list(events.frame[["type", "mark", "outcome_size"]].itertuples(index=False, name=None))


def replay(events, opening, tick):
    """From each event's type, size and move alone, but for the queue that it uncovers."""
    book, books = dict(zip(BOOK, opening, strict=True)), []
    for event in events.frame.itertuples():
        side, adds = "ask" if event.type.endswith(("ask", "buy")) else "bid", event.type.startswith("limit")
        queue = f"{side}_size"
        book[side] += tick * event.outcome_move * (1 if (side == "bid") == adds else -1)
        if event.mark:
            book[queue] = event.outcome_size if adds else getattr(event, f"outcome_{queue}_after")
        else:
            book[queue] += event.outcome_size if adds else -event.outcome_size
        books.append(dict(book))
    return pd.DataFrame(books)


@pytest.mark.parametrize(
    ("trades", "quotes", "expected"),
    [
        ("10,10.01,3,buy", "10,10,5,10.01,4", [("market_buy", 0, 3)]),
        ("10,10.01,3,buy", "10.2,10,5,10.01,2", [("market_buy", 0, 3), ("cancel_ask", 0, 2)]),
        ("10,10.01,3,buy", "10,10,5,10.03,9", [("market_buy", 0, 3), ("cancel_ask", 1, 4)]),
        ("10,10.01,3,buy", "10,10,5,10.01,8 10,10,5,10.01,5", [("limit_ask", 0, 1), ("market_buy", 0, 3)]),
        ("10,10,5,sell 10,9.99,4,sell", "10,9.98,2,10.01,7", [("market_sell", 1, 9)]),
        ("10,10,5,sell 10,9.99,4,sell", "10,9.99,6,10.01,7 10,9.99,2,10.01,7", [("market_sell", 1, 9)]),
        ("10,10.01,7,buy", "10,10.01,2,10.02,1", [("market_buy", 1, 7), ("limit_bid", 1, 2)]),
        ("10,10,5,sell", "10,9.99,1,10,2", [("market_sell", 1, 5), ("limit_ask", 1, 2)]),
        (
            "10,10,1,sell 11,10.01,3,buy",
            "10,10,4,10.01,7 15,10,4,10.01,4",
            [("market_sell", 0, 1), ("cancel_ask", 0, 3)],
        ),
    ],
)
def test_a_loss_goes_to_the_fills_first(plain, trades, quotes, expected):
    events, report = plain(trades, f"1,10,5,10.01,7 {quotes}", events="book")
    assert told(events) == expected
    assert report["fills"]["dropped"] == ({"not shown by the quotes": 1} if " 15," in quotes else {})


def test_a_crossed_book_is_counted_and_passed_over(plain):
    events, report = plain(
        "2,10,1,sell", "1,10,5,10.01,7 2,10,4,10.01,7 3,10.02,1,10.01,7 4,10,6,10.01,7", events="book"
    )
    assert told(events) == [("market_sell", 0, 1), ("limit_bid", 0, 2)]
    assert report["unexplained_changes"] == 1


def test_a_side_is_emptied_and_refilled_by_events_of_their_own(plain):
    quotes = "1,10,5,10.01,7 4,10,5,0,0 6,10,3,0,0 8,10.05,1,0,0 12,10.05,1,10.09,4 14,0,0,10.09,4 17,10.05,2,10.09,4"
    events, report = plain("4,10.01,7,buy 6,10,2,sell", quotes, events="book", tick_size=0.01)
    assert told(events) == [
        ("market_buy", 1, 7),
        ("market_sell", 0, 2),
        ("limit_bid", 1, 1),
        ("limit_ask", 1, 4),
        ("cancel_bid", 1, 1),
        ("limit_bid", 1, 2),
    ]
    book = best_quotes(events)
    assert book["time"].tolist() == [4, 6, 8, 12, 14, 17]
    np.testing.assert_array_equal(book["ask"], [np.nan] * 3 + [10.09] * 3)
    assert (report["fills"]["dropped"], report["quotes"]["dropped"], report["unexplained_changes"]) == ({}, {}, 0)
    # Nothing of the quote that ends the wait is known before it.
    sooner, _ = plain("4,10.01,7,buy 6,10,2,sell", quotes.replace("10.09,4", "10.3,9"), events="book", tick_size=0.01)
    pd.testing.assert_frame_equal(sooner.states[:4], events.states[:4])


@given(st.lists(st.tuples(*(st.integers(low, 3) for low in (0, 0, 1, 0))), max_size=20))
def test_any_empty_sides_leave_finite_covariates_and_an_uncrossed_book(tmp_path_factory, ingest, steps):
    folder, rows = tmp_path_factory.mktemp("day"), [(0, 2, 1, 2), (0, 1, 1, 2), *steps]
    quotes = pd.DataFrame(rows, columns=BOOK).rename_axis("time")
    quotes = quotes.assign(bid=100 + 3 * quotes["bid"], ask=100 + 3 * quotes["bid"] + quotes["ask"])
    quotes.to_csv(folder / "q-2024-03-01.csv")
    (folder / "t-2024-03-01.csv").write_text("time,price,size,side\n1,100,1,sell\n")
    events, _ = ingest(folder.iterdir(), events="book", tick_size=1)
    assert np.isfinite(events.frame.select_dtypes("number")).all(axis=None)
    assert (events.frame["outcome_ask_after"] > events.frame["outcome_bid_after"]).all()
    assert (events.frame["outcome_size"] > 0).all()
    book = best_quotes(events).drop_duplicates("time", keep="last").set_index("time").dropna()
    assert (book[BOOK].to_numpy() == quotes.loc[book.index].to_numpy()).all()


@given(st.lists(st.tuples(*(st.integers(low, 4) for low in (0, 0, 1, 1, 1, 0))), min_size=1, max_size=30))
def test_any_quotes_are_replayed(tmp_path_factory, ingest, steps):
    folder, opening = tmp_path_factory.mktemp("day"), [100.0, 2.0, 101.0, 2.0]
    waits, bids, spreads, bid_sizes, ask_sizes, traded = np.array([(1, 0, 1, 1, 2, 1), *steps]).T
    quotes = pd.DataFrame({"time": 2 + waits.cumsum(), "bid": 100 + bids, "bid_size": bid_sizes})
    quotes = quotes.assign(ask=quotes["bid"] + spreads, ask_size=ask_sizes)
    pd.DataFrame([[1, *opening], *quotes.to_numpy()], columns=list(quotes)).to_csv(folder / "q-2024-03-01.csv")
    trades = pd.DataFrame({"time": quotes["time"], "price": 100, "size": traded, "side": "sell"})
    trades[traded > 0].to_csv(folder / "t-2024-03-01.csv")
    events, _ = ingest(folder.iterdir(), events="book", tick_size=1)
    book = best_quotes(events)
    pd.testing.assert_frame_equal(replay(events, opening, 1), book[BOOK])
    assert (book["ask"] > book["bid"]).all()
    assert (np.diff(events.frame["time"]) > 0).all()
    last = quotes.drop_duplicates("time", keep="last").astype(float)
    assert (pd.merge_asof(last[["time"]], book)[BOOK].to_numpy() == last[BOOK].to_numpy()).all()
    # Each event meets the state that the one before it left.
    names = list(events.states.columns[2:-1])
    assert (events.states[names].to_numpy()[:-1] == events.frame[names].to_numpy()).all()


def test_amzn_is_replayed_row_for_row(real_data, tmp_path):
    message, orderbook = sorted(real_data.glob("lobster/AMZN*"))
    events = hawkesdl.ingest([message, orderbook], events="book", out=tmp_path / "run")
    messages = pd.read_csv(message, names=["time", "kind", "id", "size", "price", "direction"])
    vendor = pd.read_csv(orderbook, names=["ask", "ask_size", "bid", "bid_size"])[BOOK] / [1e4, 1, 1e4, 1]
    opening, changed = vendor.iloc[0], vendor.diff().fillna(0).any(axis=1)
    messages, vendor = messages[changed], vendor[changed]
    of_order = messages[["time", "kind", "direction"]]
    whole = (messages["kind"] != 4) | (of_order != of_order.shift(-1)).any(axis=1)  # an order's last fill
    book = pd.read_parquet(tmp_path / "run/book.parquet")
    assert (book[BOOK].to_numpy() == vendor[whole].to_numpy()).all()
    np.testing.assert_allclose(book["time"], messages["time"][whole], rtol=0, atol=1e-9)
    np.testing.assert_allclose(replay(events, opening, 0.01), vendor[whole], rtol=1e-9)
    actions = messages["kind"][whole].map({1: "limit", 2: "cancel", 3: "cancel", 4: "market"})
    assert events.frame["type"].str.partition("_")[0].tolist() == actions.tolist()


def test_the_book_rebuilt_from_orders_is_the_vendors(real_data):
    orders, vendor = (pd.read_csv(path) for path in sorted(real_data.glob("databento/order-by-order/*")))
    rebuilt = with_levels(VendorTable(real_data, orders), 10).frame
    names = [name for name in vendor if "_px_" in name or "_sz_" in name]
    rebuilt, vendor = (book.groupby("sequence").tail(1).set_index("sequence")[names] for book in (rebuilt, vendor))
    assert len(vendor) > 3000
    assert len(names) == 40
    np.testing.assert_array_equal(rebuilt.loc[vendor.index], vendor)


@pytest.mark.parametrize("kind", ["book", "market"])
def test_a_table_that_folds_trades_into_changes_gives_the_events_of_its_orders(real_data, ingest, kind):
    orders, folded = (
        ingest([path], events=kind, covariates="basic")[0].frame
        for path in sorted(real_data.glob("databento/order-by-order/*"))
    )
    names = ["time", "type", "mark", "outcome_size", "imbalance", "spread"]
    pd.testing.assert_frame_equal(folded[names], orders[names])


def test_a_folded_trade_meets_the_earlier_row_of_its_own_instrument(write, ingest):
    rows = [
        "7,A,A,10.01,7,10,10.01,5,7",
        "8,A,A,21,1,20,21,1,1",
        "7,T,A,10.01,7,10,10.02,5,9",
        "7,T,B,10,2,10,10.02,3,9",
    ]
    header = "ts_event,instrument_id,action,side,price,size,bid_px_00,ask_px_00,bid_sz_00,ask_sz_00"
    path = write("a.csv", " ".join([header, *(f"2024-05-06T15:00:0{at}Z,{row}" for at, row in enumerate(rows))]))
    assert told(ingest([path], events="book", symbol="7")[0]) == [("market_buy", 1, 7), ("market_sell", 0, 2)]


def test_hidden_fills_are_not_blamed_for_the_loss_of_the_others(write, ingest):
    rows = ["A,A,10.02,7,10,10.02,5,7", *["T,N,10.01,1,10,10.02,5,7"] * 2, "T,B,10.02,1,10,10.02,5,7"]
    header = "ts_event,action,side,price,size,bid_px_00,ask_px_00,bid_sz_00,ask_sz_00"
    path = write("a.csv", " ".join([header, *(f"2024-05-06T15:00:0{at}Z,{row}" for at, row in enumerate(rows))]))
    with pytest.raises(DataError, match="largest loss is 1 not shown by the quotes"):
        ingest([path], events="book")


@pytest.mark.parametrize("name", ["mbo.csv", "mbo.dbn"])
def test_orders_are_added_modified_filled_and_cleared(write, ingest, name):
    rows = [
        *("R,N,0,0,0,40", "A,B,9.99,5,1,40", "A,A,10.02,4,2,40", "A,B,10,3,3,168"),  # a snapshot
        *("A,B,10,2,4,128", "M,A,10.01,6,2,128", "T,A,10,3,0,0", "F,B,10,3,3,0", "C,B,10,3,3,128", "C,B,10,2,4,128"),
        *("C,B,9,1,77,128", "R,N,0,0,0,128", "A,B,9.99,5,1,128", "A,A,10.01,2,2,128"),
    ]
    rows = [f"{1_709_305_200 * 10**9 + 10**6 * index},{row}" for index, row in enumerate(rows)]
    path = write(name, " ".join(["ts_event,action,side,price,size,order_id,flags", *rows]))
    if name.endswith("dbn"):
        content = dbn.Metadata("TEST", 0, dbn.SType.RAW_SYMBOL, dbn.SType.INSTRUMENT_ID, dbn.Schema.MBO).encode()
        for time, action, side, price, size, order, flags in pd.read_csv(path).itertuples(index=False):
            kinds = dbn.Action(action), dbn.Side(side)
            content += bytes(dbn.MBOMsg(1, 7, time, order, round(price * 1e9), size, *kinds, time, flags))
        path.write_bytes(content)
    assert told(ingest([path], events="book")[0]) == [
        ("limit_bid", 0, 2),
        ("limit_ask", 1, 6),
        ("market_sell", 0, 3),
        ("cancel_bid", 1, 2),
        ("cancel_ask", 0, 4),
    ]


def test_orders_that_start_late_give_no_book_until_it_is_cleared(write, ingest):
    def told_by(*rows):
        rows = [f"{1_709_305_200 * 10**9 + 10**6 * index},{row}" for index, row in enumerate(rows)]
        path = write("mbo.csv", " ".join(["ts_event,action,side,price,size,order_id", *rows]))
        return told(ingest([path], events="book")[0])

    day, unseen = ("A,B,9.99,5,1", "A,A,10.02,4,2", "T,A,9.99,3,0", "C,B,9.99,3,1"), "C,B,10,1,77"
    assert told_by(*day) == told_by(*day, unseen, "R,N,0,0,0", *day) == [("market_sell", 0, 3)]
    with pytest.raises(DataError, match="cancels orders that it never added"):
        told_by(*day, unseen)


def test_days_with_different_ticks_are_refused(write, ingest):
    files = []
    for day, bid, ask in [("01", 10.01, 10.02), ("04", 10.001, 10.002)]:
        files += [write(f"q-2024-03-{day}.csv", f"time,bid,bid_size,ask,ask_size 1,{bid},5,{ask},7 2,{bid},4,{ask},7")]
        files += [write(f"t-2024-03-{day}.csv", f"time,price,size,side 2,{bid},1,sell")]
    with pytest.raises(DataError, match=r"0\.001 on 2024-03-04 and 0\.01 before"):
        ingest(files, events="book")
    assert len(ingest(files, events="book", tick_size=0.001)[0]) == 2


def test_what_cannot_give_a_book_is_refused(plain, write, ingest):
    with pytest.raises(ConfigError, match=r"ingest\.mark is about market orders"):
        plain("2,10,1,sell", "1,10,5,10.01,7", events="book", mark="price_change")
    # The later fills of a merged order would count early, and then again as cancellations.
    with pytest.raises(ConfigError, match=r"ingest\.merge_tolerance is about market orders"):
        plain("2,10,1,sell", "1,10,5,10.01,7", events="book", merge_tolerance=0.001)
    tbbo = "ts_event,action,side,price,size,bid_px_00,bid_sz_00,ask_px_00,ask_sz_00"
    with pytest.raises(DataError, match="needs the quotes between trades"):
        ingest([write("x.csv", f"{tbbo} 2024-03-01T15:00:00Z,T,B,11,1,10,5,11,5")], events="book")
