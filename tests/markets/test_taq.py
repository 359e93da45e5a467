"""TAQ's two clocks and its national best quotes, as NYSE and WRDS lay them out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hawkesdl.errors import DataError
from hawkesdl.events.settings import HistorySettings
from hawkesdl.markets.feed import Feed
from hawkesdl.markets.ingest import Ingestion
from hawkesdl.markets.live.messages import messages_of
from hawkesdl.markets.settings import IngestSettings
from hawkesdl.markets.vendors.taq_clock import on_exchange_clock

# WRDS's names of the columns, and NYSE's.
NAMES = {
    "time_m": "Time",
    "part_time": "Participant_Timestamp",
    "sym_root": "Symbol",
    "ex": "Exchange",
    "price": "Trade Price",
    "size": "Trade Volume",
    "bid": "Bid_Price",
    "bidsiz": "Bid_Size",
    "ask": "Offer_Price",
    "asksiz": "Offer_Size",
    "sip_message_id": "SIP_Generated_Message_Identifier",
    "natbbo_ind": "National_BBO_Ind",
    "qu_source": "Source_Of_Quote",
    "qu_seqnum": "Sequence_Number",
    "best_bid": "Best_Bid_Price",
    "best_bidsiz": "Best_Bid_Size",
    "best_ask": "Best_Offer_Price",
    "best_asksiz": "Best_Offer_Size",
}
TRADES, QUOTES = "time_m,part_time,ex,price,size", "time_m,part_time,ex,bid,bidsiz,ask,asksiz,sip_message_id"
NBBO, MARKED = (
    "time_m,qu_seqnum,best_bid,best_bidsiz,best_ask,best_asksiz",
    "time_m,qu_seqnum,ex,bid,bidsiz,ask,asksiz,qu_source,natbbo_ind",
)


@pytest.fixture(params=["daily", "wrds", "wrds database"])
def taq(request, tmp_path):
    """Writes rows whose times are seconds after 11:00, and less than a minute."""

    def taq(name, header, rows, symbol="XYZ"):
        table = pd.DataFrame([row.split(",") for row in rows.split()], columns=header.split(","))
        for clock in {"time_m", "part_time"} & set(table):
            stamps = table[clock].map(lambda cell: cell and f"11:00:{float(cell):012.9f}")
            table[clock] = stamps.str.replace(r"\D", "", regex=True) if request.param == "daily" else stamps
            if request.param == "wrds database":
                table[clock], table[f"{clock}_nano"] = stamps.str[:-3], stamps.str[-3:]
        table, path = table.assign(sym_root=symbol), tmp_path / f"{name}_20230607.csv"
        if request.param == "daily":
            table.rename(columns=NAMES).to_csv(path, sep="|", index=False)
        else:
            table.assign(date=20230607).to_csv(path, index=False)
        return path

    return taq


def orders(events):
    return events.frame[["type", "mark", "spread", "outcome_size"]].to_numpy().tolist()


def test_an_order_meets_the_book_before_it_on_the_exchanges_clock(taq, ingest):
    quotes = "1.0002,1,P,30,5,30.02,2, 7.0001,7.000000123,P,29.95,4,30.02,2,"
    trades = "7.0003,7.000000123,P,30,400 7.0004,7.000000123,P,30,100 9.5,,P,30.02,100"
    events, _ = ingest([taq("q", QUOTES, quotes), taq("t", TRADES, trades)])
    assert orders(events) == [[0, 1, 2, 500], [1, 0, 7, 100]]
    np.testing.assert_allclose(events.frame["time"], [39_607.000000123, 39_609.5], rtol=0, atol=1e-10)


def test_a_replay_gives_the_fill_before_the_quote_that_it_caused(taq):
    paths = taq("q", QUOTES, "1.0002,1,P,30,5,30.02,2, 7.0001,7,P,30,4,30.02,2,"), taq("t", TRADES, "7.0003,7,P,30,100")
    [day] = Ingestion(paths, IngestSettings(), HistorySettings()).raw_days()
    messages = [(message.kind, message.time) for message in messages_of(day, day.instant(57_600), 1)]
    assert messages == [("quote", 39_601), ("visible", 39_607), ("quote", 39_607)]


@pytest.mark.parametrize(("published", "flag"), [(1.05, "E"), (5, ""), (40, "")])
def test_a_quote_that_the_feed_generates_is_not_known_at_its_old_stamp(taq, ingest, published, flag):
    quotes = taq("q", QUOTES, f"1.0002,1,P,30,5,30.02,2, {published},1,P,30,5,30.09,2,{flag}")
    trades = taq("t", TRADES, "1.0302,1.03,P,30,100 50.0002,50,P,30,100")
    assert ingest([quotes, trades])[0].frame["spread"].tolist() == [2, 9]


def test_an_off_exchange_trade_is_not_known_until_it_is_published(taq, ingest):
    quotes, trades = taq("q", QUOTES, "1.0002,1,P,30,5,30.02,2,"), "4.0002,4,P,30,100 9.0002,9,P,30,100"
    alone, with_print = (
        ingest([quotes, taq("t", TRADES, rows)])[0].frame for rows in (trades, f"{trades} 6,3,D,30.015,900")
    )
    assert (alone == with_print).all(axis=1).tolist() == [True, False]


def test_trades_on_the_consolidated_clock_do_not_meet_quotes_on_the_exchanges(taq, ingest):
    paths = taq("q", QUOTES, "1.0002,1,P,30,5,30.02,2,"), taq("t", "time_m,ex,price,size", "3,P,30,100")
    with pytest.raises(DataError, match=r"t_20230607\.csv has none.*part_time"):
        ingest(paths)


@given(st.lists(st.tuples(st.integers(0, 10**10), st.integers(-(10**10), 10**11), st.sampled_from("NP")), min_size=1))
def test_any_stamps_keep_each_exchanges_quotes_in_order(rows):
    waits, delays, venues = zip(*rows, strict=True)
    published = 10**18 + np.cumsum(waits)
    quotes = pd.DataFrame({"time": published, "participant": published - delays, "venue": pd.Categorical(venues)})
    [feed] = on_exchange_clock([Feed("quotes", quotes=quotes)])
    assert feed.quotes.groupby("venue")["time"].is_monotonic_increasing.all()
    assert (feed.quotes["time"] - published).between(-(10**10), 10**9).all()


@pytest.mark.parametrize(("source", "best", "appended", "none"), [("C", "G", "U", "O"), ("C", 1, 4, 2), ("N", 4, 2, 1)])
def test_the_nbbo_file_is_completed_from_the_quotes(taq, ingest, source, best, appended, none):
    nbbo = taq("nbbo", NBBO, "1,1,30,1,30.2,1 20,4,30.1,1,30.15,1 30,6,30.1,1,30.16,1")
    rows = [
        f"1,1,K,30,1,31,1,{source},{appended}",
        f"10,2,N,30.11,2,30.13,2,{source},{best}",
        f"11,3,K,29,1,31,1,{source},0",
        f"20,5,N,30.11,2,30.14,2,{source},{best}",
        f"40,7,N,30.11,2,30.14,2,{source},{none}",
    ]
    trades = taq("t", "time_m,ex,price,size", " ".join(f"{time},Z,30.11,100" for time in (5, 15, 25, 35, 45)))
    events, report = ingest([nbbo, taq("q", MARKED, " ".join(rows)), trades], tick_size=0.01)
    assert events.frame[["type", "spread"]].to_numpy().tolist() == [[1, 20], [0, 2], [0, 3], [0, 6]]
    assert report["quotes"] == {"read": 8, "kept": 5, "dropped": {"not the national best": 2, "one-sided book": 1}}
    for others in ([], [taq("q", MARKED, rows[1], symbol="ABC")]):
        with pytest.raises(DataError, match=r"nbbo_20230607\.csv is TAQ's NBBO file, which is incomplete"):
            ingest([nbbo, trades, *others], symbol="XYZ")


@pytest.mark.parametrize(("fills", "lot"), [("@,10 I,4 F,20", 10), ("@,1 @,2 @,1", 1), ("@,100 I,40 @,2", 100)])
def test_the_trades_show_the_round_lot_and_missing_stamps_are_named(taq, ingest, capsys, fills, lot):
    trades = " ".join(f"{2 + second},P,30,{fill}" for second, fill in enumerate(fills.split()))
    files = taq("t", "time_m,ex,price,cond,size", trades), taq("q", "time_m,ex,bid,bidsiz,ask,asksiz", "1,P,30,3,31,3")
    assert ingest(files)[0].frame["log_bid_queue"][0] == pytest.approx(np.log(3 * lot))
    said = capsys.readouterr().err
    assert said.count("no participant timestamps") == 1 and ("round lot" in said) == (lot != 100)
    assert ingest(files, lot_size=50)[0].frame["log_bid_queue"][0] == pytest.approx(np.log(150))
