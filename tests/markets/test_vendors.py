import zipfile

import databento_dbn as dbn
import pandas as pd
import pytest

from hawkesdl.errors import DataError

MESSAGES = """
    34200.1,1,1,100,100000,1
    34201.0,5,0,30,100050,-1
    34202.0,4,1,100,100000,1
    34203.0,7,0,0,-1,-1
    34204.0,4,2,10,100100,-1
    34205.0,6,0,500,100000,1
    34206.0,7,0,0,1,-1
    34207.0,4,2,10,100100,-1
    34208.0,3,3,50,99900,1
    34209.0,4,2,10,100100,-1
"""
BOOK = "100100,300,100000,100 " * 2 + "100100,300,99900,50 " * 6 + "100100,280,-9999999999,0 " * 2
NOON = pd.Timestamp("2024-03-01 12:00").value


def orders(events, *columns):
    return events.frame[["time", "type", "mark", *columns]].to_numpy().tolist()


@pytest.fixture
def lobster(write):
    def lobster(messages=MESSAGES, book=BOOK):
        return [write("X_2012-06-21_0_1_message_1.csv", messages), write("X_2012-06-21_0_1_orderbook_1.csv", book)]

    return lobster


def test_lobster_keeps_visible_fills_of_continuous_trading(lobster, ingest):
    events, report = ingest(lobster())
    assert orders(events, "spread", "last_sign") == [[34202, 0, 1, 1, 0], [34207, 1, 0, 2, -1]]
    assert report["fills"]["dropped"] == {"hidden": 1, "halt": 1, "auction": 1, "one-sided book": 1}
    assert orders(ingest(lobster(), hidden=True)[0])[0] == [34201, 1, 0]


def test_broken_lobster_pairs_are_refused_by_name(lobster, ingest):
    with pytest.raises(DataError, match=r"message_1\.csv has 10 rows and .*orderbook_1\.csv has 9"):
        ingest(lobster(book=BOOK.split(maxsplit=1)[1]))
    with pytest.raises(DataError, match=r"orderbook_1\.csv\. The files do not belong together"):
        ingest(lobster(book="200100,300,200000,100 " * 10))
    with pytest.raises(DataError, match=r"message_1\.csv.* 10\b.*cut short"):
        ingest(lobster(messages=MESSAGES.strip()[:-3]))
    with pytest.raises(DataError, match=r"pair .*message_1\.csv"):
        ingest(lobster()[:1])


def dbn_bytes(schema):
    content = dbn.Metadata("TEST", NOON, dbn.SType.RAW_SYMBOL, dbn.SType.INSTRUMENT_ID, schema).encode()
    book = dbn.BidAskPair(bid_px=10 * 10**9, ask_px=10_250_000_000, bid_sz=3, ask_sz=1)
    for second, side in enumerate([dbn.Side.BID, dbn.Side.NONE, dbn.Side.ASK]):
        time = NOON + second * 10**9
        content += bytes(dbn.MBP1Msg(1, 7, time, 10 * 10**9, 1, dbn.Action.TRADE, side, 0, time, levels=book))
    return content


def test_dbn_is_read_and_a_zone_moves_its_midnight(tmp_path, ingest):
    path = tmp_path / "test.dbn"
    path.write_bytes(dbn_bytes(dbn.Schema.TBBO))
    events, report = ingest([path], time_zone="America/New_York")
    assert orders(events, "imbalance", "spread") == [[25_200, 1, 1, 0.5, 1], [25_202, 0, 0, 0.5, 1]]
    assert report["fills"]["dropped"] == {"side withheld": 1}
    assert events.states is None  # the book is known only at trades
    assert ingest([path], hidden=True)[0].facts["sides_inferred"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(dbn_bytes(dbn.Schema.TBBO)[:-9], "cut short"), (dbn_bytes(dbn.Schema.BBO_1S), "schema bbo"), (b"junk", "as DBN")],
    ids=["cut", "schema", "junk"],
)
def test_unusable_dbn_is_refused(tmp_path, ingest, content, message):
    (tmp_path / "test.dbn").write_bytes(content)
    with pytest.raises(DataError, match=message):
        ingest([tmp_path / "test.dbn"])


def test_databento_csv_may_hold_billionths_and_an_empty_side(write, ingest):
    rows = f"""
        ts_event,action,side,price,size,bid_px_00,ask_px_00,bid_sz_00,ask_sz_00
        {NOON},A,B,10000000000,3,10000000000,9223372036854775807,3,0
        {NOON + 10**9},T,B,10010000000,1,10000000000,10010000000,3,1
    """
    assert orders(ingest([write("raw.csv", rows)])[0], "outcome_price") == [[43_201, 1, 1, 10.01]]


def test_binance_spot_dumps_are_headerless_zipped_and_may_be_shuffled(tmp_path, write, ingest):
    micro, milli = NOON // 1000, NOON // 10**6
    trades = tmp_path / "BTCUSDT-aggTrades-2024-03-01.zip"
    with zipfile.ZipFile(trades, "w") as archive:
        archive.writestr("a.csv", f"2,10.1,1,5,5,{micro + 2000},False,True\n1,10.0,3,4,4,{micro + 1000},True,True\n")
    quotes = write(
        "BTCUSDT-bookTicker-2024-03-01.csv", f"9,10.0,3,10.1,9,{milli},{milli} 8,9.9,1,10.1,1,{milli},{milli}"
    )
    assert orders(ingest([trades, quotes])[0], "imbalance") == [[43_200.001, 0, 1, -0.5], [43_200.002, 1, 0, -0.5]]


def test_taq_keeps_the_regular_trades_of_the_listing_exchange(write, ingest):
    trades = """
        DATE,TIME_M,EX,SYM_ROOT,TR_SCOND,SIZE,PRICE,TR_CORR
        20180102,9:29:00.0,N,ABC,,100,10.01,00
        20180102,9:30:00.1,P,ABC,O,100,10.00,00
        20180102,9:30:00.5,N,ABC,O,9000,10.00,00
        20180102,9:30:02.0,N,ABC,F I,99,10.01,00
        20180102,9:30:03.0,P,ABC,,100,10.02,00
        20180102,9:30:04.0,N,ABC,4 B,100,10.00,00
        20180102,9:30:05.0,N,ABC,,100,10.00,08
        20180102,9:30:06.0,N,ABC,@,200,10.00,00
    """
    quotes = """
        DATE,TIME_M,EX,SYM_ROOT,BID,BIDSIZ,ASK,ASKSIZ
        20180102,9:30:01.0,N,ABC,10.00,2,10.01,1
        20180102,9:30:01.5,P,ABC,9.98,5,10.02,1
        20180102,9:30:01.6,P,ABC,9.99,5,10.02,1
    """
    paths = [write("t.csv", trades), write("q.csv", quotes)]
    events, report = ingest(paths)
    assert orders(events) == [[34_202, 1, 0], [34_206, 0, 1]]
    reasons = ["other venue", "auction", "special sale condition", "cancelled or corrected", "outside trading hours"]
    assert report["fills"]["dropped"] == dict.fromkeys(reasons, 1) | {"other venue": 2}
    assert orders(ingest(paths, venue="P")[0]) == [[34_203, 1, 1]]


def test_a_column_map_reads_headerless_files_with_one_sided_quotes(write, ingest):
    trades = write("deals_20240301.csv", "32402000,1001,2,K 32404000,999,1,V")
    quotes = write("book_20240301.csv", "32400000,K,999,8 32401000,V,1001,2 32403000,V,1002,8")
    columns = {
        "trades": {"files": "deals*", "time": 1, "price": 2, "size": 3, "side": 4},
        "quotes": {"files": "book*", "time": 1, "side": 2, "price": 3, "size": 4},
        "time_unit": "ms",
        "time_zone": "Europe/London",
        "price_scale": 0.01,
        "buy": ["K"],
        "sell": ["V"],
    }
    events, _ = ingest([trades, quotes], columns=columns, time_zone="Europe/Paris")
    assert orders(events, "imbalance", "outcome_price") == [[36_002, 1, 1, 0.6, 10.01], [36_004, 0, 0, 0, 9.99]]
    with pytest.raises(DataError, match=r"row 2: 'V' is none of .*ingest\.columns\.sell"):
        ingest([trades, quotes], columns=columns | {"sell": ["S"]})


def test_a_blank_side_of_a_quote_is_unchanged(plain):
    events, _ = plain("3,10.01,1,B", "1,9.99,8,, 2,,,10.01,2")
    assert orders(events, "imbalance") == [[3, 1, 0, 0.6]]


def test_an_unknown_table_is_refused_with_its_columns(write, ingest):
    with pytest.raises(DataError, match=r"odd\.csv is not recognised.*when, px.*ingest\.columns"):
        ingest([write("odd.csv", "when,px 1,2")])
