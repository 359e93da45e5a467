import gzip
import sys
import zipfile
from decimal import Decimal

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


def arrow_stream(table, path):
    table = pa.Table.from_pandas(table)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


def in_layout(orient):
    return lambda table, path: table.to_json(path, orient=orient, date_format="iso")


WRITERS = {
    **{f"{orient}.json": in_layout(orient) for orient in ("split", "index", "table")},
    "table.arrows": arrow_stream,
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


def test_a_sheet_that_goes_on_without_a_header_is_not_lost(tmp_path, capsys):
    with pd.ExcelWriter(tmp_path / "long.xlsx") as writer:
        TABLE[:2].to_excel(writer, sheet_name="First", index=False)
        TABLE[2:].to_excel(writer, sheet_name="Rest", index=False, header=False)
    with pytest.raises(DataError, match="'First', 'Rest'"):
        read_events(tmp_path / "long.xlsx")
    with pd.ExcelWriter(tmp_path / "summed.xlsx") as writer:
        TABLE.to_excel(writer, sheet_name="Events", index=False)
        TABLE["type"].value_counts().to_excel(writer, sheet_name="Counts", header=False)
    assert len(read_events(tmp_path / "summed.xlsx")) == len(TABLE)
    assert "not 'Counts'" in capsys.readouterr().err


@pytest.mark.parametrize("orient", ["split", "index", "columns", "table"])
@pytest.mark.parametrize("rows", [1, 3])
def test_an_index_of_times_survives_each_json_layout(tmp_path, orient, rows):
    table = TABLE[:rows].set_index("time").rename_axis(None)
    table.to_json(tmp_path / "table.json", orient=orient, date_format="iso")
    pd.testing.assert_frame_equal(read_rows(tmp_path / "table.json"), read_rows(table))


def test_an_index_level_that_repeats_is_a_column(tmp_path):
    table = TABLE.rename(columns={"window": "trial"}).set_index(["trial", "time"])
    table.to_parquet(tmp_path / "table.parquet")
    for source in (table, tmp_path / "table.parquet"):
        assert read_rows(source)["trial"].tolist() == [1, 1, 2]


def test_long_decimal_identifiers_stay_apart():
    for first in (10**17, 10**25):
        table = pa.table({"time": [1, 2], "window": [Decimal(first), Decimal(first + 1)]})
        assert len(read_events(table).windows) == 2


@pytest.mark.parametrize(("offset", "value", "message"), [(10, 9, "Deflate64"), (8, 1, "password")])
def test_a_zip_that_python_cannot_open_says_why(tmp_path, offset, value, message):
    with zipfile.ZipFile(path := tmp_path / "events.zip", "w") as archive:
        archive.writestr("events.csv", "time\n1\n")
    content = bytearray(path.read_bytes())
    content[content.index(b"PK\x01\x02") + offset] = value  # the method or the flags, in the central directory
    path.write_bytes(content)
    with pytest.raises(DataError, match=f"{message}.*Unpack it"):
        read_events(path)


def test_easytpp_sequences_are_windows_that_open_at_their_first_event(tmp_path):
    records = [
        {"seq_idx": 7, "time_since_start": [2, 2.5, 4.25], "type_event": [1, 0, 1]},
        {"seq_idx": 8, "time_since_start": [], "type_event": []},
        {"seq_idx": 9, "time_since_start": [0, 1], "type_event": [0, 0]},
    ]
    pd.DataFrame(records).to_json(path := tmp_path / "test.json", orient="records", lines=True)
    expected = {"time": [0, 0.5, 2.25, 0, 1], "window": [7, 7, 7, 9, 9], "type": [1, 0, 1, 0, 0]}
    pd.DataFrame(records).to_parquet(tmp_path / "test.parquet")
    arrow_stream(pd.DataFrame(records), tmp_path / "test.arrow")
    for source in (path, tmp_path / "test.parquet", tmp_path / "test.arrow", pd.DataFrame(records)):
        assert hawkesdl.read_events(source).frame.to_dict("list") == expected
    with pytest.raises(DataError, match="as many types"):
        read_events(pd.DataFrame([records[0] | {"type_event": [1]}]))


def test_the_published_taxi_layout_gives_the_same_events(real_data):
    events = hawkesdl.read_events(real_data / "sequences/taxi/easytpp-form.json")
    assert (len(events.windows), events.observed.tick) == (5, pytest.approx(1 / 3600))
