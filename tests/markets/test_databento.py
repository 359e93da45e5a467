"""What Databento's flags, fills and publishers mean, in each schema and encoding."""

import databento_dbn as dbn
import pandas as pd
import pytest

from hawkesdl.markets.tables import VendorTable
from hawkesdl.markets.vendors.mbo import with_levels

START = pd.Timestamp("2024-05-06 15:00").value
OPENING = "0,A,B,70,9,1,128 0,A,B,69,4,2,128 0,A,A,72,6,3,128"


@pytest.fixture(params=["mbo.csv", "mbo.dbn", "mbp-1.dbn.csv", "mbp-1.dbn"])
def records(request, tmp_path):
    """Writes orders' rows (microsecond, action, side, price, size, id, flags), between another instrument's."""

    def records(rows, publisher=1):
        columns = ["ts_event", "action", "side", "price", "size", "order_id", "flags"]
        table = pd.DataFrame([row.split(",") for row in f"{OPENING} {rows}".split()], columns=columns)
        table = table.astype(dict.fromkeys(set(columns) - {"action", "side"}, int))
        table = table.assign(ts_event=START + 1000 * table["ts_event"], publisher_id=publisher, instrument_id=7)
        other = table.assign(instrument_id=8, action="A", side="B", price=5, flags=128)
        table, path = pd.concat([table, other]).sort_index(kind="stable"), tmp_path / f"x.{request.param}"
        if by_level := "mbp" in path.name:
            table = with_levels(VendorTable(path, table.reset_index(drop=True)), 1).frame.query("action != 'F'")
        if path.suffix == ".csv":
            table.to_csv(path, index=False)
            return path
        schema = dbn.Schema.MBP_1 if by_level else dbn.Schema.MBO
        content = dbn.Metadata("TEST", 0, dbn.SType.RAW_SYMBOL, dbn.SType.INSTRUMENT_ID, schema).encode()
        for row in table.fillna(0).itertuples():
            start = publisher, row.instrument_id, row.ts_event
            message = row.price * 10**9, row.size, dbn.Action(row.action), dbn.Side(row.side)
            if by_level:
                prices = int(row.bid_px_00) * 10**9, int(row.ask_px_00) * 10**9
                book = dbn.BidAskPair(*prices, int(row.bid_sz_00), int(row.ask_sz_00))
                content += bytes(dbn.MBP1Msg(*start, *message, 0, row.ts_event, flags=row.flags, levels=book))
            else:
                content += bytes(dbn.MBOMsg(*start, row.order_id, *message, row.ts_event, row.flags))
        path.write_bytes(content)
        return path

    return records


def told(events):
    return list(events.frame[["type", "mark", "outcome_size"]].itertuples(index=False, name=None))


def test_the_book_counts_only_at_the_end_of_an_event(records, ingest):
    replaced, bought = (
        "5000,C,B,70,9,1,0 5000,A,B,70,7,4,128",
        "9000,T,B,72,2,0,0 9000,F,A,72,2,3,0 9000,C,A,72,2,3,128",
    )
    events, _ = ingest([records(f"{replaced} {bought}")], events="book", symbol="7")
    assert told(events) == [("cancel_bid", 0, 2), ("market_buy", 0, 2)]


def test_an_order_meets_an_earlier_one_of_its_packet(records, ingest):
    path = records("5000,A,A,71,2,4,0 5001,T,B,71,2,0,0 5001,F,A,71,2,4,0 5001,C,A,71,2,4,128", publisher=2)
    assert ingest([path], symbol="7")[0].frame[["spread", "mark"]].to_numpy().tolist() == [[1, 1]]


def test_an_implied_trade_takes_its_side_from_the_order_that_it_filled(records, ingest):
    sold = "5000,T,N,70,9,0,0 5000,F,B,70,9,1,0 5000,C,B,70,9,1,128"
    bought = "7000,T,N,72,1,0,0 7000,F,A,72,1,3,0 7000,M,A,72,5,3,128"
    path = records(f"{sold} {bought} 9000,T,N,72,1,0,128 12000,C,A,72,1,3,128")
    events, report = ingest([path], events="book", symbol="7")
    assert told(events) == [("market_sell", 1, 9), ("market_buy", 0, 1), ("cancel_ask", 0, 1)]
    assert (report["fills"]["dropped"], report["sides_inferred"]) == ({"side withheld": 1}, False)


def test_an_auction_that_fills_both_sides_has_no_aggressor(records, ingest):
    auction = "5000,A,B,72,6,4,128 7000,T,N,72,6,0,0 7000,F,B,72,6,4,0 7000,F,A,72,6,3,0"
    after = "7000,C,B,72,6,4,0 7000,M,A,73,6,3,128 9000,T,A,70,1,0,128"
    assert ingest([records(f"{auction} {after}")], symbol="7")[1]["fills"]["dropped"] == {"side withheld": 1}


@pytest.mark.parametrize("reporter", [17, 82, 84])
@pytest.mark.parametrize(("extra", "reason"), [("bid_pb_00", "off exchange"), ("depth", "other venue")])
def test_trades_of_no_exchange_are_no_orders(write, ingest, reporter, extra, reason):
    header = f"ts_event,publisher_id,action,side,price,size,bid_px_00,ask_px_00,bid_sz_00,ask_sz_00,{extra}"
    rows = [f"{START + n},{by},T,N,8.02,{n + 1},8,8.02,9,9,0" for n, by in enumerate([reporter, 81, reporter])]
    events, report = ingest([write("a.csv", " ".join([header, *rows]))], hidden=True)
    assert told(events) == [(1, 0, 2)]
    assert report["fills"]["dropped"] == {reason: 2}
