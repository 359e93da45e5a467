import json

import numpy as np
import pandas as pd
import pytest

from hawkesdl.errors import HawkesError
from hawkesdl.events.chunks.storage import load_events, write_events
from hawkesdl.events.history import add_history
from hawkesdl.events.reader import read_events, read_rows
from hawkesdl.events.settings import HistorySettings, ReadSettings

TABLE = pd.DataFrame({"time": [1.0, 2.0, 2.0, 4.0], "type": [0, 1, 0, 1], "x": [0.1, 0.2, 0.3, 0.4]})


@pytest.fixture
def read_text(tmp_path):
    def read(text, **settings):
        (tmp_path / "events.csv").write_text(text, encoding="utf-8")
        return read_events(tmp_path / "events.csv", ReadSettings(**settings))

    return read


@pytest.mark.parametrize(
    "text",
    [
        TABLE.to_csv(),
        TABLE.reset_index().to_csv(),
        TABLE[::-1].to_csv(index=False),
        TABLE.iloc[[3, 1, 0, 2]].to_csv(index=False),
        TABLE.astype(float).to_csv(index=False, header=[" Time ", "TYPE", "x"]),
        TABLE.rename(columns={"time": "Timestamp"}).to_csv(index=False, lineterminator=",\n"),
    ],
)
def test_saved_forms_give_the_same_events(read_text, text):
    pd.testing.assert_frame_equal(read_text(text).frame, TABLE)


@pytest.mark.parametrize("table", [TABLE.set_index("time"), TABLE.set_axis(pd.Index([9, 3, 5, 7], name="row"))])
def test_an_index_is_the_time_or_nothing(tmp_path, table):
    table.to_parquet(tmp_path / "events.parquet")
    for source in (table, tmp_path / "events.parquet"):
        pd.testing.assert_frame_equal(read_events(source).frame, TABLE)


def test_a_clean_table_is_not_copied():
    frame = read_events(TABLE).frame
    assert all(np.shares_memory(frame[name].to_numpy(), TABLE[name].to_numpy()) for name in TABLE)


def test_a_column_map_renames(read_text):
    events = read_text(
        "TS,side,size\n1500,b,3\n", columns={"time": "ts", "type": "side", "outcome_size": "size"}, time_unit="ms"
    )
    assert events.frame.to_dict("list") == {"time": [1.5], "type": ["b"], "outcome_size": [3]}
    with pytest.raises(HawkesError, match="Did you mean 'side'"):
        read_text("time,side\n1,b\n", columns={"type": "sides"})


def test_dates_count_from_a_recorded_midnight(read_text):
    text = "Date,Time\n2024-01-31,09:30:00\n2024-02-01,00:00:00.000000001\n"
    events = read_text(text)
    assert events.frame.to_dict("list") == {"time": [34200, 86400.000000001], "type": [0, 0]}
    assert events.facts["time_origin"] == "2024-01-31"
    assert read_text(text, origin="2024-01-30").frame["time"][0] == 86400 + 34200


def test_na_is_a_label_and_a_missing_number(read_text):
    frame = read_text("time,type,x,region,code\n1,NA,NA,NA,1\n2,EU,2.5,,2.0\n3,EU,1,EU,1\n", categorical=["code"]).frame
    assert frame["type"].tolist() == ["NA", "EU", "EU"]
    assert frame["x"].isna().tolist() == [True, False, False]
    assert frame["region"].isna().tolist() == [False, True, False]
    assert frame["code"].tolist() == ["1", "2", "1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("when,type\n1,a\n", r"table\.columns\.time"),
        ("time,type\n", "no rows"),
        ("time,Time\n1,2\n", "both be 'time'"),
        ("time,type\n1,a\n2,\n", "'type', row 2"),
        ("time,x\n1,0\n2,-inf\n", "'x', row 2.*infinite"),
        ("time,x\n1,0.5\n2,oops\n3,1\n", "'x', row 2: 'oops'"),
        ("time,x\n" + "1,0.5\n" * 3000 + "2,oops\n", "'x', row 3,001: 'oops'"),
        ("time,type\n1,buy\n2,Buy\n3,buy\n", "row 2: 'Buy' is nearly 'buy'"),
        ("time,type\n" + "1,0\n1,1\n" * 10 + "2,NA\n", "row 21: 'NA'"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_tables_are_refused_by_column_and_row(read_text, text, message):
    with pytest.raises(HawkesError, match=message):
        read_text(text)


def test_labels_listed_as_categorical_stay_as_written(read_text):
    assert read_text("time,type\n1,buy\n2,Buy\n", categorical=["type"]).frame["type"].tolist() == ["buy", "Buy"]


def test_trials_go_by_label_and_days_by_time():
    trials = read_events(pd.DataFrame({"time": [1, 2, 3, 4], "window": ["t10", "t2", "t10", "t2"]}))
    assert trials.windows.to_dict("list") == {"window": ["t2", "t10"], "start": [2, 1], "end": [4, 3]}
    assert trials.frame["time"].tolist() == [2, 4, 1, 3]
    days = read_events(pd.DataFrame({"time": [9, 8, 2, 1], "window": ["Fri", "Fri", "Mon", "Mon"]}))
    assert days.frame["window"].tolist() == ["Mon", "Mon", "Fri", "Fri"]
    assert days.frame["time"].tolist() == [1, 2, 8, 9]


def test_given_windows_may_be_silent_but_must_hold_their_events():
    table, windows = TABLE.assign(window=[1, 1, 3, 3]), pd.DataFrame({"window": [1, 2, 3], "start": 0, "end": 5})
    events = read_events(table, windows=windows)
    assert (events.duration, events.window_edges().tolist()) == (15, [0, 2, 2, 4])
    assert read_events(TABLE, windows=pd.DataFrame({"start": [0], "end": [10]})).duration == 10
    for wrong, message in [
        (windows.assign(end=3), "Window 3"),
        (windows[:2], "lacks"),
        (windows.assign(window=1), "overlap"),
    ]:
        with pytest.raises(HawkesError, match=message):
            read_events(table, windows=wrong)


def test_events_take_the_state_strictly_before_them_in_their_window():
    states = pd.DataFrame({"window": ["a", "b", "a", "b"], "time": [0, 0, 2, 1], "x": [10, 20, 11, 21]})
    table = TABLE.assign(window=["a", "a", "b", "a"])
    events = read_events(table, states=states)
    assert events.frame["x"].tolist() == [10, 10, 11, 21]
    assert events.windows["start"].tolist() == [0, 0]
    with pytest.raises(HawkesError, match=r"event at 1\.0 s of window a"):
        read_events(table, states=states.assign(time=states["time"] + 1))
    with pytest.raises(HawkesError, match="same way"):
        read_events(table, states=states.assign(time=pd.Timestamp("2024-01-31")))


def test_rows_to_predict_keep_their_order_and_need_no_column():
    assert read_rows(TABLE[::-1])["x"].tolist() == [0.4, 0.3, 0.2, 0.1]
    assert list(read_rows(TABLE[["x"]])) == ["x"]
    assert read_rows(TABLE.assign(type=[0, 1, 0, None]))["type"].isna().tolist() == [False, False, False, True]


def test_a_stored_table_comes_back_whole(tmp_path):
    states = pd.DataFrame({"time": [0.0], "regime": ["calm"], "window": ["a"]})
    events = read_events(TABLE.assign(mark=list("uvuv"), window="a"), states=states)
    events = add_history(events, HistorySettings())
    loaded = load_events(tmp_path, json.loads(json.dumps(write_events(events, tmp_path))))
    for name in ("frame", "windows", "states"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(events, name))
    assert (loaded.history, loaded.facts) == (events.history, events.facts)


def test_real_spikes_take_the_position_of_the_millisecond_before(real_data):
    spikes, position = real_data / "other/rat-spikes.csv", real_data / "other/rat-position.csv.gz"
    expected = pd.merge_asof(pd.read_csv(spikes), pd.read_csv(position), on="time", allow_exact_matches=False)
    np.testing.assert_allclose(read_events(spikes, states=position).frame["position"], expected["position"])


def test_a_time_format_reads_the_digits_as_written(read_text):
    events = read_text("date,time\n2024-03-01,9.30\n2024-03-02,21.05\n", time_format="%H.%M")
    assert events.frame["time"].tolist() == [34_200, 86_400 + 75_900]


def test_states_that_contradict_the_events_or_the_windows_say_so(capsys):
    states = pd.DataFrame({"time": [0.0, 3.0], "x": [0.1, np.nan]})
    read_events(TABLE.assign(x=np.float32([0.1, 0.1, 0.1, np.nan])), states=states)
    assert "'x'" not in capsys.readouterr().err
    read_events(TABLE, states=states)
    assert "'x' at 3 of 4 events" in capsys.readouterr().err
    read_events(TABLE.drop(columns="x"), states=states, windows=pd.DataFrame({"start": [0], "end": [5], "x": [7]}))
    assert "both give 'x'" in capsys.readouterr().err


def test_only_row_numbers_and_empty_columns_are_dropped_in_silence(read_text, tmp_path, capsys):
    read_text(pd.concat([TABLE, TABLE + 4]).to_csv(lineterminator=",\n"))
    assert "not read" not in capsys.readouterr().err
    read_text(TABLE.to_csv(index=False, header=["time", "type", ""]))
    assert "column 3 has no name" in capsys.readouterr().err
    for table in (TABLE.set_index("x"), TABLE.set_axis(pd.Index(list("abcd"), name="order"))):
        table.to_parquet(tmp_path / "events.parquet")
        for source in (table, tmp_path / "events.parquet"):
            pd.testing.assert_frame_equal(read_events(source).frame, TABLE, check_like=True)
            assert ("index 'order'" in capsys.readouterr().err) == ("x" in table)
