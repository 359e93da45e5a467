import gzip
import sys

import pandas as pd
import pyarrow as pa
import pytest

import hawkesdl
from hawkesdl.errors import DataError, RunError
from hawkesdl.events.reader import read_events, read_rows

TABLE = pd.DataFrame(
    {
        "time": pd.to_datetime(["2024-01-31 00:00:00.000", "2024-01-31 09:30:00.125", "2024-02-01 17:00:01.000"]),
        "type": ["buy", "NA", "buy"],
        "window": [1, 1, 2],
        "x": [0.1, None, -1234.5678],
    }
)


def workbook(table, path):
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame(["Exported by the desk"]).to_excel(writer, sheet_name="Notes", header=False, index=False)
        pd.DataFrame(["Orders"]).to_excel(writer, sheet_name="Data", header=False, index=False)
        table.to_excel(writer, sheet_name="Data", startrow=2, index=False)


def as_json(table, lines):
    return table.to_json(orient="records", lines=lines, date_format="iso")


def parts(table, path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    table[:1].to_parquet(path / "part-0.parquet")
    table[1:].to_parquet(path / "part-1.parquet")


WRITERS = {
    "table.xlsx": workbook,
    "table.json": lambda table, path: path.write_text("\ufeff" + as_json(table, False), encoding="utf-8"),
    "columns.json": lambda table, path: table.to_json(path, date_format="iso"),
    "lines.json": lambda table, path: path.write_text(as_json(table, True)),
    "table.JSONL.gz": lambda table, path: path.write_bytes(gzip.compress((as_json(table, True) + "\n").encode())),
    "table.feather": pd.DataFrame.to_feather,
    "parts": parts,
    "hive": lambda table, path: table.to_parquet(path, partition_cols=["window"]),
}


class Stream:
    """Offers what a Polars table does, with its kinds of text and categories."""

    def __init__(self, frame):
        table = pa.Table.from_pandas(frame)
        views = [field.with_type(pa.string_view()) if field.name == "type" else field for field in table.schema]
        self.__arrow_c_stream__ = table.cast(pa.schema(views)).__arrow_c_stream__


@pytest.mark.parametrize("name", [*WRITERS, "in memory"])
def test_every_format_serves_for_events_states_windows_and_rows(tmp_path, name):
    def saved(table, role):
        if name not in WRITERS:
            return Stream(table)
        WRITERS[name](table, tmp_path / f"{role}-{name}")
        return tmp_path / f"{role}-{name}"

    day = pd.Timedelta(days=1)
    states = TABLE[["time", "window"]].assign(time=TABLE["time"] - day, level=[1.5, 2.5, 3.5])
    windows = pd.DataFrame({"window": [1, 2], "start": states["time"][::2], "end": TABLE["time"].max() + day})
    expected, source = read_events(TABLE, states=states, windows=windows), saved(TABLE, "events")
    events = read_events(source, states=saved(states, "states"), windows=saved(windows, "windows"))
    for part in ("frame", "states", "windows"):
        pd.testing.assert_frame_equal(
            getattr(events, part), getattr(expected, part), check_like=True, check_dtype=False
        )
    pd.testing.assert_frame_equal(read_rows(source), read_rows(TABLE), check_like=True, check_dtype=False)
    assert len(hawkesdl.read_events(source)) == len(TABLE)


def test_a_column_that_only_later_parts_have_is_kept(tmp_path):
    pd.DataFrame({"time": [1]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"time": [2.5], "x": [7]}).to_parquet(tmp_path / "b.parquet")
    assert read_rows(tmp_path).fillna(-1).to_dict("list") == {"time": [1, 2.5], "x": [-1, 7]}
    assert len(hawkesdl.read_events(tmp_path).inputs) == 2
    (tmp_path / "c.parquet").write_bytes(b"PAR1")
    with pytest.raises(DataError, match="do not make one table"):
        read_rows(tmp_path)


def test_a_run_that_lost_its_record_is_no_folder_of_parts(tmp_path):
    TABLE.to_parquet(tmp_path / "events.parquet")
    (tmp_path / "config.yaml").touch()
    with pytest.raises(RunError, match="damaged"):
        hawkesdl.read_events(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"time": 1}\n{"time": ', "cut short"),
        ("a.jsonl", '{"time": 1}\n{"x": 2}', "'time', row 2"),
        ("a.json", '[{"time": 1}, {"time": 2}, {"time": [3]}]', "'time', row 3"),
        ("a.json", '{"events": [{"time": 1}]}', "no column 'time'"),
        ("a.json", "[1, 2]", "no column 'time'"),
        ("a.json", "[]", "no rows"),
        ("a.xlsx", "time\n1\n", "as a workbook"),
        ("a.feather", "ARROW1", "cut short"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(DataError, match=message):
        read_events(tmp_path / name)


def test_no_sheet_of_events_is_dropped_and_the_extra_is_named(tmp_path, monkeypatch):
    with pd.ExcelWriter(tmp_path / "months.xlsx") as writer:
        for month in ("Jan", "Feb"):
            TABLE.to_excel(writer, sheet_name=month)
    with pytest.raises(DataError, match="'Jan', 'Feb'"):
        read_events(tmp_path / "months.xlsx")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(DataError, match=r"hawkesdl\[excel\]"):
        read_events(tmp_path / "months.xlsx")


def test_easytpp_sequences_are_windows_that_open_at_their_first_event(tmp_path):
    records = [
        {"seq_idx": 7, "time_since_start": [2, 2.5, 4.25], "type_event": [1, 0, 1]},
        {"seq_idx": 8, "time_since_start": [], "type_event": []},
        {"seq_idx": 9, "time_since_start": [0, 1], "type_event": [0, 0]},
    ]
    pd.DataFrame(records).to_json(path := tmp_path / "test.json", orient="records", lines=True)
    expected = {"time": [0, 0.5, 2.25, 0, 1], "window": [7, 7, 7, 9, 9], "type": [1, 0, 1, 0, 0]}
    assert hawkesdl.read_events(path).frame.to_dict("list") == expected


def test_the_published_taxi_layout_gives_the_same_events(real_data):
    events = hawkesdl.read_events(real_data / "sequences/taxi/easytpp-form.json")
    assert (len(events.windows), events.observed.tick) == (5, pytest.approx(1 / 3600))
