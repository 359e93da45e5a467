import bz2
import gzip
import lzma
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hawkesdl.errors import DataError
from hawkesdl.events.reading.files import read_header, read_table

CLEAN = "time,side,depth\n0.5,buy,1200.25\n1.25,sell,-3.5\n2.0,buy,7.0\n"
EXPECTED = pd.DataFrame({"time": [0.5, 1.25, 2.0], "side": ["buy", "sell", "buy"], "depth": [1200.25, -3.5, 7.0]})
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

SAVED = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "accountant's negative": CLEAN.replace("-3.5", "(3.5)"),
    "spaces": CLEAN.replace(",", " , "),
    "title": "Orders, March 2024\n\n" + CLEAN,
    "padded title": "Orders;;\n;;\n" + EUROPEAN,
    "title with a number": "Exported,2024-03-01,\n" + CLEAN,
    "details of the export": "Source;the venue\nDate;2024-03-01\nRows;3\n\n" + EUROPEAN,
    "separators at the ends of rows": CLEAN.replace("\n", ",\n").replace("depth,", "depth"),
    "empty rows": CLEAN.replace("1.25,", "\n,,\n   \n1.25,") + ",,\n\n",
    "repeated header": CLEAN.replace("2.0,", "time,side,depth\n2.0,"),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_table(saved, form):
    pd.testing.assert_frame_equal(read_table(saved(SAVED[form]), list(EXPECTED)), EXPECTED)


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("suffix", ["GZ", "bz2", "xz", "zst", "zip"])
def test_compressed_files_are_read_and_truncated_ones_refused(saved, tmp_path, form, suffix):
    content = CLEAN.encode() if form == "csv" else EXPECTED.to_parquet()
    with zipfile.ZipFile(tmp_path / "archive", "w") as archive:
        archive.writestr("folder/table", content)
    packed = {
        "GZ": gzip.compress(content),
        "bz2": bz2.compress(content),
        "xz": lzma.compress(content),
        "zst": pa.compress(content, "zstd", asbytes=True),
        "zip": (tmp_path / "archive").read_bytes(),
    }[suffix]
    pd.testing.assert_frame_equal(read_table(saved(packed, f"table.{suffix}")), EXPECTED)
    with pytest.raises(DataError, match="cut short"):
        read_table(saved(packed[:-15], f"short.{suffix}"))


@pytest.mark.parametrize("header", ["", "Time,Side,Depth\n", "\ufeff", "A title\n"])
def test_columns_are_named_by_position_with_or_without_a_header(saved, header):
    path = saved(header + CLEAN.partition("\n")[2])
    pd.testing.assert_frame_equal(
        read_table(path, ["time", "depth"], names=list(EXPECTED)), EXPECTED[["time", "depth"]]
    )
    assert read_header(path) == (("Time", "Side", "Depth") if "," in header else None)


def test_a_saved_index_does_not_shift_positional_names(saved):
    table = read_table(saved(EXPECTED.to_csv()), ["a", "c"], names=["a", "b", "c"])
    assert table.to_dict("list") == {"a": [0.5, 1.25, 2.0], "c": [1200.25, -3.5, 7.0]}


def test_columns_are_found_in_any_letter_case(saved):
    assert list(read_table(saved(CLEAN), ["TIME"], optional=["Depth", "venue"])) == ["TIME", "Depth"]
    with pytest.raises(DataError, match="Did you mean 'depth'"):
        read_table(saved(CLEAN), ["dept"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("1,2\n3,4\n", "no header"),
        ("time,x,x\n1,2,3\n", "two columns named 'x'"),
        (CLEAN + "3.0,bu", "line 5"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("time\tx\n1\t1,234\n2\t5,678\n", "table.decimal"),
        ("time;x\n1;763\n2;4.837\n3;12\n4;1.020\n5;2.311\n", "table.decimal"),
        ("time;x\n" + "1;5\n" * 300 + "2;1,234\n", "row 301.*table.decimal"),
        ("time;x\n1;1,234\n2;5,678\n", "row 1.*table.decimal"),
        (EXPECTED.to_parquet()[:-20], "cut short"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_its_cause(saved, content, message):
    with pytest.raises(DataError, match=message):
        read_table(saved(content))


def test_the_decimal_mark_can_be_given(saved):
    path = saved("time\tx\n1\t1,234\n2\t5,678\n")
    assert read_table(path, decimal=",")["x"].tolist() == [1.234, 5.678]
    assert read_table(path, decimal=".")["x"].tolist() == [1234, 5678]


@given(
    rows=st.lists(st.tuples(st.floats(-1e12, 1e12), st.sampled_from(["a", "b c", "d,e;f"])), min_size=1, max_size=8),
    style=st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), ("|", ".")]),
)
def test_what_pandas_writes_comes_back_exactly(tmp_path_factory, rows, style):
    table, path = pd.DataFrame(rows, columns=["time", "label"]), tmp_path_factory.getbasetemp() / "written.csv"
    table.to_csv(path, sep=style[0], decimal=style[1], index=False)
    pd.testing.assert_frame_equal(read_table(path), table, check_exact=True)


def test_full_width_digits_are_numbers_and_other_scripts_are_text(tmp_path):
    path = tmp_path / "typed.csv"
    path.write_text("a,b,c\n1,1.5,1\n\uff11\uff12,\uff0d\uff12\uff0e\uff15,\u0663\n", encoding="utf-8")
    assert read_table(path).to_dict("list") == {"a": [1, 12], "b": [1.5, -2.5], "c": ["1", "\u0663"]}


@pytest.mark.parametrize(("last", "value"), [("2", 2), ("2.5", 2.5), ("n/a", None)])
def test_the_last_row_of_a_large_file_may_change_a_columns_type(tmp_path, last, value):
    (tmp_path / "large.csv").write_text("a,b\n" + "100000000,\n" * 100_000 + f"{last},x\n")
    table = read_table(tmp_path / "large.csv")
    pd.testing.assert_series_equal(table["a"], pd.Series([10**8] * 100_000 + [value], name="a"))
    assert table["b"].dropna().tolist() == ["x"]
