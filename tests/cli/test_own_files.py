"""What a user's own table may hold, from the file through `fit` to `predict`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

COUNT = 2400
FIT, PREDICT = "fit --data events.csv --learner linear --out fit", "predict fit --data new.csv --out p.csv"
ROWS = np.arange(COUNT)


@pytest.fixture
def events():
    """The odds of a buy are 1/4 at the north desk and 1 at the south one, and 16 times that where x is missing."""
    rng = np.random.default_rng(0)
    x, desk = np.where(rng.random(COUNT) < 0.3, np.nan, rng.normal(size=COUNT)), rng.choice(["north", "south"], COUNT)
    odds = np.where(desk == "north", 1 / 4, 1) * np.where(np.isnan(x), 16, 1)
    buys = rng.random(COUNT) < odds / (1 + odds)
    columns = {"type": np.where(buys, "buy", "sell"), "x": x, "y": rng.normal(size=COUNT), "desk": desk}
    return pd.DataFrame({"time": ROWS / 4, **columns})


@pytest.fixture
def predicted(events, command):
    events.to_csv("events.csv", index=False)
    command(FIT)

    def predicted(rows, status=0):
        Path("new.csv").write_text("x,y,desk\n" + "\n".join(rows.split()))
        said = command(PREDICT, status).err
        assert Path("p.csv").exists() == (status == 0)
        return said if status else pd.read_csv("p.csv")["p_buy"]

    return predicted


def test_a_missing_value_is_learned_from(predicted):
    *missing, present = predicted(",0,north NA,0,north NaN,0,north 0,0,north")
    assert missing == pytest.approx([missing[0]] * 3)
    assert [missing[0], present] == pytest.approx([0.8, 0.2], abs=0.1)


def test_a_column_may_be_missing_in_every_row(predicted):
    assert list(predicted(",0,north ,0,south")) == pytest.approx([4 / 5, 16 / 17], abs=0.1)


def test_an_unseen_category_lies_between_the_others_and_is_named(predicted, caplog):
    north, east, south = predicted("0,0,north 0,0,east 0,0,south")
    assert north < east < south
    assert "'desk'" in caplog.text
    assert "east" in caplog.text


@pytest.mark.parametrize("row", ["0,inf,north", "0,-1e999,north", "0,high,north"])
def test_a_value_that_cannot_be_predicted_from_is_named(predicted, row):
    said = predicted(f"0,0,north {row} 1,1,south 2,2,south", 1)
    assert "'y'" in said
    assert "row 2" in said


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({"ticket": [f"T{row}" for row in ROWS]}, ["'ticket'", "identifier"]),
        ({"order_id": ROWS * 7}, ["'order_id'", "identifier"]),
        ({"side": lambda events: events["type"].str[0]}, ["'side'", "gives the type away"]),
        ({"flow": lambda events: np.where(events["type"] == "buy", 1, -1) * np.exp(events["y"])}, ["'flow'", "away"]),
        ({"volume": ROWS % 7}, ["'volume'", "outcome"]),
        ({"y": np.where(ROWS == 16, np.inf, ROWS % 5)}, ["'y'", "row 17"]),
        ({"y": np.where(ROWS == COUNT - 1, -np.inf, ROWS % 5)}, ["'y'", "row 2,400"]),
        ({"type": ROWS % 501}, ["501 types", "500"]),
        ({"type": ROWS % 2, "mark": ROWS % 501}, ["1,002", "1,000"]),
        ({"desk": [f"d{row % 1001}" for row in ROWS]}, ["'desk'", "1,001", "1,000"]),
        ({"type": ROWS % 101, "desk": [f"d{row % 60}" for row in ROWS]}, ["coefficients", "5,000"]),
    ],
)
def test_a_table_that_cannot_be_fitted_is_refused_with_its_cause(events, command, columns, named):
    events.assign(**columns).to_csv("events.csv", index=False)
    said = command(FIT, 1).err
    assert [words for words in named if words not in said] == [], said
    assert not Path("fit").exists()


def test_a_refused_column_does_no_harm_once_left_out(events, command):
    events.assign(ticket=ROWS, side=events["type"]).to_csv("events.csv", index=False)
    command(f"{FIT} --type-covariates x,desk")
    events[["desk", "x"]].to_csv("new.csv", index=False)
    command(PREDICT)
    command("predict fit --data events.csv --out all.csv")
    assert Path("p.csv").read_text() == Path("all.csv").read_text()


@pytest.mark.parametrize(
    ("line", "limit"),
    [
        ("fit --data wide.csv", "5,000"),
        ("fit --data events.csv --set network.depth=64 --set network.width=2048", "200,000,000"),
        ("fit --set simulation.horizon=1e9 paper", "50,000,000"),
        ("fit paper --set simulation.baseline=1" + "+t" * 2500, "5,000"),
        ("fit long.yaml", "1,000,000"),
    ],
    ids=["columns", "network", "events", "formula", "config"],
)
def test_a_request_past_a_limit_is_refused_with_the_limit(events, command, line, limit):
    events.to_csv("events.csv", index=False)
    pd.DataFrame(np.eye(2, 5001)).rename(columns="x{}".format).assign(time=[0, 1]).to_csv("wide.csv", index=False)
    Path("long.yaml").write_text("#" * 1_000_001)
    assert limit in command(f"{line} --out fit", 1).err
    assert not Path("fit").exists()
