import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hawkesdl.errors import DataError
from hawkesdl.events.settings import HistorySettings
from hawkesdl.markets.covariates import BASIC_COVARIATES
from hawkesdl.markets.ingest import Ingestion
from hawkesdl.markets.settings import IngestSettings

FORMATS = ["lobster", "databento", "tardis", "binance", "taq", "custom"]
DAY = "2017-01-02"


def slow_orders(flow):
    """The orders and their covariates, one at a time from the generator's own truth."""
    orders = []
    for time, fills in flow[flow["side"] != 0].groupby("time"):
        book = flow[flow["time"] < time].iloc[-1]
        last = orders[-1] if orders else {"type": 0.5, "bid": book["bid"], "ask": book["ask"]}
        order = {
            "time": time / 1000,
            "type": int(fills["side"].iloc[0] > 0),
            "mark": fills["mark"].iloc[0],
            "outcome_size": fills["size"].sum(),
            "outcome_price": fills["price"].iloc[0] / 100,
            "imbalance": (book["bid_size"] - book["ask_size"]) / (book["bid_size"] + book["ask_size"]),
            "last_sign": 2 * last["type"] - 1,
            "spread": book["ask"] - book["bid"],
            "capped_spread": min(book["ask"] - book["bid"], 3),
            "log_last_order": np.log(last.get("outcome_size", (book["bid_size"] + book["ask_size"]) / 2)),
        }
        for side in ("bid", "ask"):
            large = [earlier["outcome_size"] >= book[f"{side}_size"] for earlier in orders[-20:]]
            order[side] = book[side]
            order[f"log_{side}_queue"] = np.log(book[f"{side}_size"])
            order[f"{side}_move"] = np.arcsinh(book[side] - last[side])
            order[f"{side}_reach"] = np.log((sum(large) + 0.5) / (len(large) - sum(large) + 0.5))
        orders.append(order)
    return pd.DataFrame(orders).drop(columns=["bid", "ask"])


@pytest.mark.parametrize("format", FORMATS)
def test_one_flow_gives_its_own_orders_in_every_format(made_up, ingest, tmp_path, format):
    flow = made_up.day_of_flow(60, seed=1)
    events, report = ingest(made_up.write_day(flow, tmp_path, DAY, format), max_quote_age=10_000)
    expected = slow_orders(flow)
    pd.testing.assert_frame_equal(events.frame[expected.columns], expected, check_dtype=False, rtol=1e-12)
    assert events.facts["format"] == format
    assert events.facts["sides_inferred"] == (format == "taq")
    assert events.facts["tick_size"] == 0.01
    assert json.loads(json.dumps(report))["fills"]["kept"] == np.count_nonzero(flow["side"])


@settings(max_examples=18)
@given(st.sampled_from(FORMATS), st.integers(0, 99), st.integers(0, 29), st.sampled_from(["cut", "change", "own"]))
def test_nothing_from_an_order_on_reaches_its_covariates(made_up, ingest, format, seed, index, edit):
    flow = made_up.day_of_flow(30, seed)
    time = flow.loc[flow["side"] != 0, "time"].unique()[index]
    edited, later, at_order = flow.astype(float).astype({"time": int}), flow["time"] > time, flow["time"] == time
    if edit == "cut":
        edited = edited[~later]
    elif edit == "change":  # a finer tick, and other sizes
        edited.loc[later, ["bid", "ask", "price"]] += 0.5
        edited.loc[later, ["bid_size", "ask_size", "size"]] *= 3
    else:
        before = flow[flow["time"] < time].iloc[-1]
        edited.loc[at_order, "price"] = before["bid"] + before["ask"] - flow.loc[at_order, "price"]
        edited.loc[at_order, ["side", "size", "bid_size"]] *= [-1, 50, 2]

    def covariates(rows):
        with tempfile.TemporaryDirectory() as folder:
            events, _ = ingest(made_up.write_day(rows, Path(folder), DAY, format), max_quote_age=10_000)
        return events.frame.loc[:index, ["time", *events.covariates]]

    pd.testing.assert_frame_equal(covariates(edited), covariates(flow), rtol=1e-6)


def test_states_hold_what_each_order_then_meets(made_up, ingest, tmp_path):
    flow = made_up.day_of_flow(200, seed=2)
    events, _ = ingest(made_up.write_day(flow, tmp_path, DAY, "lobster"), hours="10:00-15:00")
    names = [name for name in events.covariates if name not in (*events.history_names, "time_of_day")]
    assert set(names) > set(BASIC_COVARIATES)
    met = pd.merge_asof(events.frame[["time"]], events.states, on="time", allow_exact_matches=False)
    pd.testing.assert_frame_equal(met[names], events.frame[names])
    assert events.windows.to_dict("records") == [{"window": DAY, "start": 36_000, "end": 54_000}]
    assert events.states["time"].iloc[0] == 36_000
    assert events.states["time"].is_unique


def test_days_come_in_order_whatever_the_order_and_compression_of_files(made_up, ingest, tmp_path):
    paths = made_up.write_days(tmp_path, "binance", days=3, orders=300)
    expected, _ = ingest(paths)
    packed = paths[0].with_suffix(".csv.gz")
    packed.write_bytes(gzip.compress(paths[0].read_bytes()))
    (tmp_path / "ReadMe.txt").write_text("Thank you for your order.")
    events, report = ingest([*paths[:0:-1], packed, paths[1], tmp_path / "ReadMe.txt"])
    pd.testing.assert_frame_equal(events.frame, expected.frame)
    assert list(report["days"]) == list(events.windows["window"]) == ["2017-01-02", "2017-01-03", "2017-01-04"]
    assert report["skipped_files"] == {str(tmp_path / "ReadMe.txt"): "not market data"}
    assert (events.frame.groupby("window")["last_sign"].first() == 0).all()
    assert "time_of_day" in events.type_covariates
    assert "time_of_day" not in ingest(paths[:2])[0].type_covariates


def test_the_first_days_come_before_the_last_files_are_read(made_up, tmp_path):
    paths = made_up.write_days(tmp_path, "lobster", days=6, orders=10)
    days = Ingestion(paths, IngestSettings(), HistorySettings()).days()
    paths[-1].unlink()
    assert next(days).windows["window"].tolist() == [DAY]
    with pytest.raises(DataError, match=paths[-1].name):
        list(days)


def test_a_day_given_twice_is_refused(made_up, ingest, tmp_path):
    paths = made_up.write_days(tmp_path, "tardis", days=1, orders=10)
    copy = paths[0].with_stem(paths[0].stem + " copy")
    copy.write_bytes(paths[0].read_bytes())
    with pytest.raises(DataError, match=r"copy\.csv.*twice"):
        ingest([*paths, copy])


def test_files_that_do_not_belong_together_are_refused_by_name(made_up, ingest, tmp_path):
    trades, _, _, quotes = made_up.write_days(tmp_path, "tardis", days=2, orders=10)
    with pytest.raises(DataError, match=f"no quotes to go with .*{trades.name}"):
        ingest([trades, quotes])
    with pytest.raises(DataError, match=r"a\.csv have no quotes of the same time .*b\.csv"):
        ingest([trades.rename(tmp_path / "a.csv"), quotes.rename(tmp_path / "b.csv")])
    with pytest.raises(DataError, match="several formats"):
        ingest([tmp_path / "a.csv", *made_up.write_days(tmp_path, "lobster", days=1, orders=10)])


@pytest.mark.parametrize("format", ["lobster", "databento", "binance"])
def test_symbols_are_never_mixed(made_up, ingest, tmp_path, format):
    paths = made_up.write_days(tmp_path, format, days=2, orders=100)
    for index in range(len(paths) // 2):
        paths[index].write_text(paths[index].read_text().replace("MADEUP", "OTHER"))
        paths[index] = paths[index].rename(tmp_path / paths[index].name.replace("MADEUP", "OTHER"))
    with pytest.raises(DataError, match=r"2 symbols \(MADEUP, OTHER\)"):
        ingest(paths)
    with pytest.raises(DataError, match="Did you mean 'OTHER'"):
        ingest(paths, symbol="OTHR")
    events, _ = ingest(paths, symbol="other")
    assert events.windows["window"].tolist() == [DAY]
    assert events.facts["symbol"] == "OTHER"


@pytest.mark.parametrize("format", ["lobster", "binance"])
def test_the_orders_are_the_same_without_the_states(made_up, ingest, tmp_path, format):
    paths = made_up.write_days(tmp_path, format, 1, 200)
    (full, full_report), (bare, bare_report) = (ingest(paths, states=states) for states in (True, False))
    pd.testing.assert_frame_equal(bare.frame, full.frame, check_exact=True)
    pd.testing.assert_frame_equal(bare.windows, full.windows)
    assert bare_report == full_report | {"states": False}
