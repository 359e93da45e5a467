"""Nothing that a model reads may tell of the order itself, or of anything later."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

import hawkesdl
from hawkesdl.errors import DataError

FORMATS = ["lobster", "databento", "tardis", "binance", "taq", "custom"]


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=4)
@given(
    seed=st.integers(0, 99),
    row=st.integers(30, 110),
    tolerance=st.sampled_from([0.3, 0, 0.05, 0.001]),
    mark=st.sampled_from(["empties_queue", "price_change"]),
    of_book=st.booleans(),
)
def test_nothing_after_an_instant_changes_a_covariate_a_state_or_a_move_that_is_known_by_then(
    made_up, ingest, format, seed, row, tolerance, mark, of_book
):
    flow, other = (made_up.day_of_flow(40, flow_seed, quotes_per_order=2) for flow_seed in (seed, seed + 100))
    for rows in (flow, other):  # crowded, so that the tolerance merges
        rows["time"] = made_up.OPEN + 1 + (rows["time"] - made_up.OPEN) // 3000
    instant = flow["time"][row]
    altered = pd.concat([flow[flow["time"] <= instant], other[other["time"] > instant]], ignore_index=True)
    chosen = {"events": "book", "tick_size": 0.01} if of_book else {"merge_tolerance": tolerance, "mark": mark}

    def earlier(rows):
        with tempfile.TemporaryDirectory() as folder:
            paths = made_up.write_day(rows, Path(folder), "2017-01-02", format)
            events, _ = ingest(paths, moves=[0.2], **chosen)
        tables = events.frame[["time", "type", *events.covariates]], events.states
        ((name, delay),) = events.facts["known_after"].items()
        moves = events.frame[["time", name]].assign(time=events.frame["time"] + delay + 1e-9)
        return [table[table["time"] <= instant / 1000] for table in (*tables, moves)]

    tables = earlier(flow)
    assert all(map(len, tables[:2]))
    for found, expected in zip(earlier(altered), tables, strict=True):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-6)


@pytest.mark.parametrize("tolerance", [0, 0.001, 0.01])
def test_sides_drawn_by_a_coin_cannot_be_predicted(plain, tolerance):
    rng = np.random.default_rng(0)
    times = 2 + rng.choice([0, 0.001, 0.005, 0.1], 4000).cumsum()
    buys = rng.random(len(times)) < 0.5
    trades = " ".join(
        f"{t:.3f},{10.01 if b else 10},1,{'buy' if b else 'sell'}" for t, b in zip(times, buys, strict=True)
    )
    events, _ = plain(trades, "1,10,500,10.01,500", merge_tolerance=tolerance)
    inputs, sides, half = events.frame[list(events.type_covariates)], events.frame["type"], len(events) // 2
    # What an order that knew of the fill before it would have read.
    leaky = pd.DataFrame({"gap": events.frame["time"].diff(), "last": sides.shift()})

    def loss(columns):
        trees = HistGradientBoostingClassifier(max_iter=8, max_depth=3, learning_rate=0.2, max_bins=16, random_state=0)
        return log_loss(sides[half:], trees.fit(columns[:half], sides[:half]).predict_proba(columns[half:]))

    assert loss(inputs) > np.log(2) - 0.005
    assert loss(leaky) < np.log(2) - 0.03


@pytest.mark.parametrize("tolerance", [0, 30])
def test_the_states_are_what_each_order_meets_with_any_tolerance(made_up, ingest, tmp_path, tolerance):
    events, _ = ingest(made_up.write_days(tmp_path, "taq", 1, 300), merge_tolerance=tolerance)
    names = [name for name in events.type_covariates + events.mark_covariates if name not in events.history_names]
    met = pd.merge_asof(events.frame[["time"]], events.states, on="time", allow_exact_matches=False)
    pd.testing.assert_frame_equal(met[names], events.frame[names])


def test_the_mark_can_be_the_observed_change_of_price(plain):
    trades = "2,10.01,1,buy 4,10.02,9,buy 6,10.02,1,buy 6.2,10.02,1,buy"
    quotes = "1,10,5,10.01,5 2.001,10,5,10.02,5 4,10,5,10.02,7 4.01,10.01,5,10.02,7 6.3,10.01,5,10.03,5"
    marks = [
        plain(trades, quotes, **changes)[0].frame["mark"].tolist()
        for changes in ({}, {"mark": "price_change"}, {"mark": "price_change", "mark_delay": 0.05})
    ]
    assert marks == [[0, 1, 0, 0], [1, 0, 0, 1], [1, 1, 0, 1]]


def test_a_trades_own_row_is_not_the_quote_after_it(write, ingest):
    rows = [(1, "A", "N", 10.01), (2, "T", "B", 10.01), (2.001, "A", "N", 10.02), (4, "T", "B", 10.02)]
    lines = " ".join(f"2024-03-14T14:00:{t:06.3f}Z,{does},{side},{ask},1,10,{ask},5,5" for t, does, side, ask in rows)
    path = write("cmbp.csv", f"ts_event,action,side,price,size,bid_px_00,ask_px_00,bid_sz_00,ask_sz_00 {lines}")
    assert ingest([path], mark="price_change")[0].frame["mark"].tolist() == [1, 0]


def test_a_change_of_price_does_not_tell_an_intensity_when_the_next_order_comes(plain):
    """Orders come at a constant rate, and each moves the price 0.3 s later. So mark 0 means that the next is sooner."""
    times = (2 + np.random.default_rng(0).exponential(size=800).cumsum()).round(6)
    trades = " ".join(f"{t},10.02,1,{('buy', 'sell')[k % 7 % 2]}" for k, t in enumerate(times))
    quotes = " ".join(f"{t + 0.3:.6f},10,5,{10.03 + k % 2 / 100:.2f},5" for k, t in enumerate([0, *times]))
    events, _ = plain(trades, quotes, mark="price_change", covariates="basic")
    events = hawkesdl.read_events(events, overrides={"history.scales": [0.3]})
    options = {"method": "mixed", "learner": "linear", "type_covariates": events.history_names, "mark_covariates": []}

    def gain(events):
        metrics = hawkesdl.evaluate(hawkesdl.fit(events, holdout=0.4, **options), events).metrics
        return metrics["time_log_likelihood_per_event"] + 1

    assert gain(events) < 0.08
    assert gain(replace(events, observed=events.observed.model_copy(update={"late_marks": False}))) > 0.15
    with pytest.raises(DataError, match="known only after the event"):
        hawkesdl.fit(events, learner="hawkes")


def test_no_order_comes_before_the_last_one_is_complete(plain):
    """So whenever an order can come, the marks of all the earlier ones are known, and no rate gains by reading them."""
    times = (2 + np.random.default_rng(0).exponential(0.02, 500).cumsum()).round(6)
    trades = " ".join(f"{t},10.01,1,{('buy', 'sell')[k % 7 % 2]}" for k, t in enumerate(times))
    orders = plain(trades, "1,10,500,10.01,500", merge_tolerance=0.01)[0].frame["time"].to_numpy()[1:]
    assert 200 < len(orders) < 400
    assert (orders - times[np.searchsorted(times, orders - 1e-7) - 1] > 0.01).all()
