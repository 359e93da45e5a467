"""Files as each vendor really delivers them."""

import gzip
import zipfile
from datetime import date
from types import SimpleNamespace

import databento_dbn as dbn
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hawkesdl.errors import ConfigError, DataError

MBP = "ts_event,publisher_id,instrument_id,action,side,price,size,bid_px_00,ask_px_00,bid_sz_00,ask_sz_00"


def write_dbn(path, trades, mappings=None, tick=0.25):
    """trades: time in UTC, id and bid. mappings: for each symbol, its ids with their first and last days of May."""
    spans = [
        SimpleNamespace(
            raw_symbol=symbol,
            intervals=[
                SimpleNamespace(start_date=date(2024, 5, first), end_date=date(2024, 5, last + 1), symbol=str(key))
                for key, first, last in ids
            ],
        )
        for symbol, ids in (mappings or {}).items()
    ]
    kinds = dbn.SType.RAW_SYMBOL, dbn.SType.INSTRUMENT_ID, dbn.Schema.MBP_1
    content = dbn.Metadata("TEST", 0, *kinds, mappings=spans).encode()
    for stamp, key, price in trades:
        time, bid, ask = pd.Timestamp(f"2024-05-{stamp}").value, round(price * 1e9), round((price + tick) * 1e9)
        book = dbn.BidAskPair(bid_px=bid, ask_px=ask, bid_sz=3, ask_sz=2)
        content += bytes(dbn.MBP1Msg(1, key, time, ask, 1, dbn.Action.TRADE, dbn.Side.BID, 0, time, levels=book))
    path.write_bytes(content)
    return path


def test_an_id_is_a_symbol_only_on_its_own_days(tmp_path, ingest):
    trades = [("06 15:00", 1, 10), ("06 15:01", 2, 20), ("07 15:00", 2, 11), ("07 15:01", 3, 21)]
    path = write_dbn(tmp_path / "a.dbn", trades, {"CL.c.0": [(1, 6, 6), (2, 7, 7)], "CL.c.1": [(2, 6, 6), (3, 7, 7)]})
    events, report = ingest([path], symbol="CL.c.0")
    assert events.frame["outcome_price"].tolist() == [10.25, 11.25]
    assert report["symbol"] == "CL.c.0"
    with pytest.raises(DataError, match=r"no symbols.*map_symbols"):
        ingest([write_dbn(tmp_path / "b.dbn", trades[::2])])


@pytest.mark.parametrize("name", ["a.dbn", "a.dbn (1).zst"])
def test_dbn_is_in_billionths_whatever_its_tick_and_may_be_compressed_under_any_name(tmp_path, ingest, name):
    path = write_dbn(tmp_path / name, [(f"06 15:0{n}", 1, 103 + n / 256) for n in range(5)], tick=1 / 256)
    path.write_bytes(pa.compress(path.read_bytes(), "zstd", asbytes=True))
    frame = ingest([path])[0].frame
    assert frame["outcome_price"][0] == 103 + 1 / 256
    assert set(frame["spread"]) == {1}


def test_a_session_crosses_midnight_and_leaves_out_its_break(tmp_path, ingest):
    stamps = ["06 22:30", "07 06:00", "07 20:59", "07 21:30", "07 22:01"]
    path = write_dbn(tmp_path / "a.dbn", [(stamp, 1, 10) for stamp in stamps])
    events, report = ingest([path], time_zone="America/Chicago", hours="17:00-16:00")
    assert report["days"] == {"2024-05-07": 3, "2024-05-08": 1}
    assert (events.frame["time"] / 60).tolist() == [-390, 60, 959, -419]
    assert report["fills"]["dropped"] == {"outside trading hours": 1}
    assert events.windows["start"][1] == -7 * 3600


def test_databento_auctions_are_no_orders_and_hidden_size_empties_no_queue(write, ingest):
    fills = ["13:30:00.4Z,2,7,T,N,10.02,5000", "15:00:00Z,2,7,T,N,10.015,80", "15:00:00Z,2,7,T,B,10.02,10"]
    path = write("a.csv", f"{MBP} " + " ".join(f"2024-05-06T{fill},10,10.02,50,50" for fill in fills))
    events, report = ingest([path], hidden=True)
    assert events.frame[["outcome_size", "mark"]].to_numpy().tolist() == [[90, 0]]
    assert report["fills"]["dropped"] == {"auction": 1}


def test_consolidated_quotes_serve_the_trades_of_every_venue(write, ingest):
    rows = ["0Z,30,7,A,B", "1Z,22,7,T,N", "2Z,23,7,T,N"]
    path = write("a.csv", f"{MBP},bid_pb_00 " + " ".join(f"2024-05-06T15:00:0{row},2.1,1,2,2.1,5,5,22" for row in rows))
    events, report = ingest([path], hidden=True)
    assert (len(events), report["quotes"]["kept"], report["states"]) == (2, 3, True)
    with pytest.raises(DataError, match=r"2 side withheld.*ingest\.hidden"):
        ingest([path])


@pytest.mark.parametrize("suffix", [".zip", ".7z"])
def test_an_archive_gives_what_its_files_do(made_up, ingest, tmp_path, suffix):
    paths, path = made_up.write_days(tmp_path, "lobster", 2, 20), tmp_path / f"delivery{suffix}"
    (tmp_path / "ReadMe.txt").write_text("Thank you.")
    with (zipfile.ZipFile if suffix == ".zip" else pytest.importorskip("py7zr").SevenZipFile)(path, "w") as archive:
        for file in [*paths, tmp_path / "ReadMe.txt"]:
            archive.write(file, f"data/{file.name}")
    events, report = ingest([path])
    pd.testing.assert_frame_equal(events.frame, ingest(paths)[0].frame)
    assert report["skipped_files"] == {str(path / "ReadMe.txt"): "not market data"}
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(DataError, match="delivery"):
        ingest([path])


def test_spot_trades_are_not_joined_to_a_futures_book(made_up, write, ingest, tmp_path):
    trades, quotes = made_up.write_days(tmp_path, "binance", 1, 10)
    with pytest.raises(DataError, match="spot trades"):
        ingest([write(trades.name, "1,500.01,2,1000.02,1483360000000,True,True"), quotes])


@pytest.mark.parametrize("emptied", [slice(2, 4), slice(2, 3)])
def test_a_day_with_an_empty_file_is_skipped_and_listed(made_up, ingest, tmp_path, emptied):
    paths = made_up.write_days(tmp_path, "tardis", 2, 10)
    paths[emptied] = [path.with_suffix(".csv.gz") for path in paths[emptied]]
    for path in paths[emptied]:
        path.write_bytes(gzip.compress(b""))
    _, report = ingest(paths, max_quote_age=10_000)
    assert report["days"] == {"2017-01-02": 10}
    assert [("empty" in reason) for reason in report["skipped_files"].values()] == [True, True]


def test_tardis_snapshots_give_the_book_and_its_depth(write, ingest):
    levels = ",".join(
        f"{side}[{n}].{what}" for n in (0, 1) for side in ("asks", "bids") for what in ("price", "amount")
    )
    book = write("book.csv", f"timestamp,local_timestamp,{levels} 1715000000000000,0,10.1,1,10,3,10.2,4,,")
    trades = write("trades.csv", "timestamp,local_timestamp,side,price,amount 1715000001000000,0,buy,10.1,1")
    order = ingest([book, trades])[0].frame.iloc[0]
    assert order[["imbalance", "log_bid_depth", "log_ask_depth"]].tolist() == [0.5, np.log(3), np.log(5)]


@pytest.mark.parametrize(
    ("columns", "values"),
    [
        ("EX,BID,ASK,BEST_BID,BEST_BIDSIZESHARES,BEST_ASK,BEST_ASKSIZESHARES", "K,19.5,20.4,20,300,20.01,200"),
        ("BEST_BID,BEST_BIDSIZESHARES,BEST_ASK,BEST_ASKSIZESHARES", "20,300,20.01,200"),
    ],
)
def test_the_national_best_quote_is_not_one_venues(write, ingest, columns, values):
    quotes = write("q-20240506.csv", f"TIME_M,{columns} 10:00:00,{values}")
    trades = write("t-20240506.csv", "TIME_M,EX,SIZE,PRICE 10:00:01,N,199,20.01 10:00:02,D,5,20 10:00:03,P,300,20")
    events, report = ingest([trades, quotes])
    assert events.frame[["spread", "mark"]].to_numpy().tolist() == [[1, 0], [1, 1]]
    assert report["fills"]["dropped"] == {"off exchange": 1}


def test_orders_do_not_meet_closing_auction_non_firm_or_cancelled_quotes(write, ingest):
    flags = ["R,", "C,", "4,", "U,", "N,", "R,B", "O,A"]
    quotes = " ".join(f"10:0{n}:00,N,20,3,20.01,2,{flag}" for n, flag in enumerate(flags))
    trades = " ".join(f"10:0{n}:01,N,5,20.01" for n in range(len(flags)))
    paths = [
        write("q-20240506.csv", f"TIME_M,EX,BID,BIDSIZ,ASK,ASKSIZ,QU_COND,QU_CANCEL {quotes}"),
        write("t-20240506.csv", f"TIME_M,EX,SIZE,PRICE {trades}"),
    ]
    assert ingest(paths)[0].frame["time"].tolist() == [36_001, 36_361]


def test_times_that_are_labelled_utc_go_by_the_trading_hours(write, ingest):
    def hours(shown, **settings):
        quotes = " ".join(f"2018-01-02T{hour}:00:00Z,N,20,3,20.01,2" for hour in shown)
        trades = " ".join(f"2018-01-02T{hour}:00:01Z,N,5,20.01" for hour in shown)
        paths = write("q.csv", f"DT,EX,BID,BIDSIZ,OFR,OFRSIZ {quotes}"), write("t.csv", f"DT,EX,SIZE,PRICE {trades}")
        return (ingest(paths, **settings)[0].frame["time"] // 3600).tolist()

    assert hours([11, 15]) == hours([16, 20]) == [11, 15]
    assert [hours([15], columns={"time_zone": zone}) for zone in ("UTC", "America/New_York")] == [[10], [15]]
    with pytest.raises(DataError, match=r"fit both.*ingest\.columns\.time_zone"):
        hours([15])


def test_daily_taq_is_read_for_one_symbol(write, ingest):
    trades = """
        Time|Exchange|Symbol|Sale Condition|Trade Volume|Trade Price|Trade Correction Indicator
        094500000000123|N|BF A|@   |100|55.01|00
        094501000000123|N|BF B|@F I|30|20.01|00
        094502000000000|N|BF B|@  W|100|20.00|00
        END|20240506|3||||
    """
    quotes = """
        Time|Exchange|Symbol|Bid_Price|Bid_Size|Offer_Price|Offer_Size|Quote_Condition
        094459000000000|N|BF B|20|3|20.01|1|R
        END|20240506|1
    """
    paths = write("EQY_US_ALL_TRADE_20240506", trades), write("SPLITS_US_ALL_BBO_B_20240506", quotes)
    events, _ = ingest(paths, symbol="BF.B")
    assert events.frame[["time", "imbalance", "mark"]].to_numpy().tolist() == [[35_101.000000123, 0.5, 0]]
    with pytest.raises(DataError, match=r"2 symbols \(BF\.A, BF\.B\)"):
        ingest(paths)
    with pytest.raises(DataError, match="'IBM', which no file has"):
        ingest(paths, symbol="IBM")
    copy = paths[0].with_suffix(".parquet")
    pd.read_csv(paths[0], sep="|")[:-1].astype({"Time": int}).to_parquet(copy)
    pd.testing.assert_frame_equal(ingest([copy, paths[1]], symbol="BF.B")[0].frame, events.frame)


def test_a_column_map_leaves_out_rows_keeps_sides_and_lags_quotes(write, ingest):
    rows = "3.4,10.01,1,buy,X, 3.5,,,,X,C 3.6,10.01,1,buy,Y, 4.2,10.01,1,buy,X,"
    trades = write("trades-2024-05-06.csv", f"time,price,size,side,place,cond {rows}")
    quotes = write("quotes-2024-05-06.csv", "time,bid,bid_size,ask,ask_size 1,10,3,0,0 2,0,0,10.01,1 4,10,1,0,0")
    filters = {"trades": {"keep": {"place": ["X"]}, "leave_out": {"cond": ["C"]}}}
    for lag, imbalances in ((0, [0.5, 0]), (0.5, [0.5, 0.5])):
        events, report = ingest([trades, quotes], columns=filters | {"quotes": {"zero_price": "unchanged", "lag": lag}})
        assert events.frame["imbalance"].tolist() == imbalances
        assert report["fills"] == {"read": 4, "kept": 2, "dropped": {"left out by the column map": 2}}
    with pytest.raises(DataError, match=r"2 one-sided book.*zero_price=unchanged"):
        ingest([trades, quotes], columns=filters)
    with pytest.raises(DataError, match=r"'price', row 4"):
        ingest([write(trades.name, trades.read_text().replace("4.2,10.01", "4.2,")), quotes], columns=filters)


def test_a_result_with_hardly_any_of_the_fills_is_refused(plain):
    trades = "2,10.01,1,buy " + " ".join(f"{400 + n},10.01,1,buy" for n in range(100))
    with pytest.raises(DataError, match=r"Only 1 of the 101 .*100 stale quote.*ingest\.max_quote_age"):
        plain(trades, "1,10,5,10.01,5")
    assert len(plain(trades, "1,10,5,10.01,5", hours="00:00-00:05")[0]) == 1


def test_a_column_map_is_never_ignored(made_up, ingest, tmp_path):
    files = made_up.write_days(tmp_path, "taq", 1, 20)
    with pytest.raises(ConfigError, match="column map would be ignored"):
        ingest(files, format="taq", columns={"trades": {"leave_out": {"cond": ["I"]}}})


def test_a_thin_last_day_does_not_hide_the_clock(made_up, ingest, tmp_path):
    files = made_up.write_days(tmp_path, "binance", 1, 1000)
    files += made_up.write_day(made_up.day_of_flow(3, seed=1), tmp_path, "2017-01-03", "binance")
    assert ingest(files)[0].observed.tick == 0.001


def test_a_futures_aggregated_trades_give_no_book_events(write, ingest):
    trades = write("XUSDT-aggTrades-2024-05-06.csv", "1,10.1,3,4,6,1715000001000,false")
    quotes = write("XUSDT-bookTicker-2024-05-06.csv", "1,10,5,10.1,9,1715000000000,0 2,10,5,10.1,6,1715000001000,0")
    with pytest.raises(DataError, match=r"100 ms.*give the `trades` files"):
        ingest([trades, quotes], events="book")
    assert len(ingest([trades, quotes])[0]) == 1
    spot = write(trades.name, "1,10.1,3,4,6,1715000001000,False,True")
    assert ingest([spot, quotes], events="book")[0].frame["type"].tolist() == ["market_buy"]


@pytest.mark.parametrize("members", [1, 2])
@pytest.mark.parametrize(("offset", "value"), [(10, 9), (8, 1)], ids=["deflate64", "encrypted"])
def test_a_zip_that_cannot_be_opened_is_refused(tmp_path, ingest, members, offset, value):
    path = tmp_path / "delivery.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for member in range(members):
            archive.writestr(f"{member}.csv", "time,price,size\n1,2,3\n")
    content = bytearray(path.read_bytes())
    content[content.index(b"PK\x01\x02") + offset] = value
    path.write_bytes(content)
    with pytest.raises(DataError, match=r"delivery\.zip"):
        ingest([path])
