"""The one reader of CSV, TSV and Parquet files, compressed or not, as people save them."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from hawkesdl.errors import DataError, suggestion
from hawkesdl.events.layout import Layout, find_layout, folded
from hawkesdl.events.numbers import DECIMAL_REMEDY, parse_numbers

MAX_COLUMNS = 5000
_SAMPLE_BYTES = 1 << 17
_LARGE_BYTES = 1 << 20
_POOL = pa.system_memory_pool()  # NumPy can reuse what it frees, which Arrow's own pool would keep
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_PARQUET = b"PAR1"
_REMEDY = "Save it again as CSV in UTF-8, or as Parquet."


def read_table(
    path: Path | str,
    columns: Sequence[str] | None = None,
    *,
    optional: Sequence[str] = (),
    names: Sequence[str] | None = None,
    text: Collection[str] = (),
    expected: Collection[str] = (),
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a table. Columns of numbers come as numbers, ISO date-times as date-times, and empty cells as missing.

    columns, optional: read only these, under these spellings, whatever their letter case in the file.
    names: name the columns by position; a header, if there is one, is passed over. Further ones are "7", "8"...
    text: keep these columns of a CSV file as text.
    expected: other names that tell the header from a title.
    """
    path = Path(path)
    expected = {folded(name) for name in [*(columns or ()), *optional, *(names or ()), *expected]}
    with _opened(path) as stream:
        layout = _layout(stream, path, expected)
    with _opened(path) as stream:
        if layout is None:
            file = _parquet_file(stream)
            stored = _stored_columns(file, expected)
            present = _named(stored, len(stored), names, path)
            chosen = _chosen(present, path, columns, optional)
            return _read_parquet(file, {new: stored[present.index(old)] for old, new in chosen.items()})
        if layout.header is None and names is None:
            raise DataError(f"{path} has no header: it starts with {layout.first_row[:5]}. Add a row of column names.")
        present = _named(layout.header, len(layout.header or layout.first_row), names, path)
        chosen = _chosen(present, path, columns, optional)
        if decimal is None and (doubtful := [present[at] for at in layout.doubtful if present[at] in chosen]):
            raise DataError(
                f"{path}, column {doubtful[0]!r}: its points, as in 1.234, may mark decimals or thousands. "
                + DECIMAL_REMEDY
            )
        as_text = [name for name in chosen if folded(name) in set(map(folded, text))]
        table = _read_csv(stream, path, layout, present, list(chosen), as_text, decimal or layout.decimal)
    frame = _without_empty_rows(table, dict(zip(present, layout.header or (), strict=False)), path)
    for name in frame:
        if name not in as_text and frame[name].dtype == "str":
            frame[name] = parse_numbers(frame[name], str(path), decimal or layout.decimal)
    return frame.rename(columns=chosen)


def read_header(path: Path | str, expected: Collection[str] = ()) -> tuple[tuple[str, ...] | None, tuple[str, ...]]:
    """A file's column names (None if it has no header) and its first row as text (empty for Parquet)."""
    with _opened(Path(path)) as stream:
        layout = _layout(stream, Path(path), expected)
    if layout is not None:
        return layout.header, layout.first_row
    with _opened(Path(path)) as stream:
        return tuple(_parquet_file(stream).schema_arrow.names), ()


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, decompressed. A failure to read them, here or in the block, names the file."""
    if not path.is_file():
        raise DataError(f"There is no file {path}. Check the path.")
    suffix = path.suffix.lower()
    try:
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
                if len(members) != 1:
                    raise DataError(f"{path} holds {len(members)} files; a table is one. Unpack it and name one.")
                with archive.open(members[0]) as stream:
                    yield stream
        else:
            with lzma.open(path) if suffix == ".xz" else pa.input_stream(str(path), _CODECS.get(suffix)) as stream:
                yield stream
    except (OSError, EOFError, csv.Error, zipfile.BadZipFile, zlib.error, lzma.LZMAError, pa.ArrowInvalid) as error:
        raise DataError(f"{path} cannot be read ({error}). It may be cut short or damaged: copy it again.") from error
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. {_REMEDY}") from error


def _sample(stream: IO[bytes]) -> bytes:
    """The first whole lines."""
    sample = stream.read(_SAMPLE_BYTES)
    return sample[: max(sample.rfind(b"\n"), sample.rfind(b"\r"))] if len(sample) == _SAMPLE_BYTES else sample


def _layout(stream: IO[bytes], path: Path, expected: Collection[str]) -> Layout | None:
    """None for Parquet."""
    sample = _sample(stream)
    if sample.startswith(_PARQUET):
        return None
    layout = find_layout(sample.decode("utf-8-sig"), expected)
    if layout is None:
        raise DataError(f"{path} is empty. A table needs a header and rows.")
    return layout


def _named(header: Sequence[str] | None, width: int, names: Sequence[str] | None, path: Path) -> list[str]:
    if names is None:
        return [name or f"Unnamed: {position}" for position, name in enumerate(header or ())]
    index = ["Unnamed: 0"] if header and header[0] in ("", "Unnamed: 0") else []
    if width < len(index) + len(names):
        raise DataError(
            f"{path} has {width - len(index)} of the {len(names)} columns that are needed. Check that it is the right "
            "file, and that commas, semicolons or tabs separate its cells."
        )
    return [*index, *names, *map(str, range(len(names) + 1, width + 1))][:width]


def _chosen(present: list[str], path: Path, columns: Sequence[str] | None, optional: Sequence[str]) -> dict[str, str]:
    """For each column to read, its name in the result."""
    if len(present) > MAX_COLUMNS:
        raise DataError(f"{path} has {len(present):,} columns; the limit is {MAX_COLUMNS:,}. Each event is a row.")
    spelling = {folded(name): name for name in present} | {name: name for name in present}
    chosen = {name: name for name in present} if columns is None else {}
    for name in [*(columns or ()), *optional]:
        if found := spelling.get(name, spelling.get(folded(name))):
            chosen[found] = name
        elif name not in optional:
            raise DataError(f"{path} has no column {name!r}. {suggestion(name, present)}")
    if repeated := [name for name in chosen if present.count(name) > 1]:
        raise DataError(f"{path} has two columns named {repeated[0]!r}. Rename or remove one.")
    return chosen


def _parquet_file(stream: IO[bytes]) -> pyarrow.parquet.ParquetFile:
    return pyarrow.parquet.ParquetFile(stream if isinstance(stream, pa.OSFile) else pa.BufferReader(stream.read()))


def _stored_columns(file: pyarrow.parquet.ParquetFile, expected: Collection[str]) -> list[str]:
    """All but a pandas index, unless that holds times or is a column that the caller expects."""
    schema = file.schema_arrow
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return [
        column.name
        for column in schema
        if column.name not in index or folded(column.name) in expected or pa.types.is_timestamp(column.type)
    ]


def _read_parquet(file: pyarrow.parquet.ParquetFile, stored_names: dict[str, str]) -> pd.DataFrame:
    # A column at a time, so that the peak of memory is the table and one column, not two tables.
    frame = {name: _series(file.read([stored], use_threads=False).column(0)) for name, stored in stored_names.items()}
    pa.default_memory_pool().release_unused()
    return pd.DataFrame(frame, copy=False)


def _read_csv(
    stream: IO[bytes],
    path: Path,
    layout: Layout,
    present: list[str],
    chosen: list[str],
    text: list[str],
    decimal: str | None,
) -> pa.Table:
    if not layout.first_row:
        return pa.table({name: pa.array([], pa.string() if name in text else pa.float64()) for name in chosen})
    convert = pyarrow.csv.ConvertOptions(
        include_columns=chosen,
        column_types=dict.fromkeys(text, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        decimal_point=decimal or ".",
    )
    read = pyarrow.csv.ReadOptions(column_names=present, skip_rows=layout.skipped_lines)
    parse = pyarrow.csv.ParseOptions(delimiter=layout.separator)
    if path.stat().st_size > _LARGE_BYTES:
        # While it infers types, Arrow holds the whole text. Those of the first rows nearly always fit the rest.
        with _opened(path) as start, _opened(path) as whole, suppress(pa.ArrowInvalid):
            schema = pyarrow.csv.read_csv(pa.BufferReader(_sample(start)), read, parse, convert).schema
            typed = copy(convert)
            typed.column_types = {column.name: column.type for column in schema if column.type != pa.null()}
            return pyarrow.csv.read_csv(whole, read, parse, typed, _POOL)
    try:
        return pyarrow.csv.read_csv(stream, read, parse, convert)
    except pa.ArrowInvalid:
        ragged = []

    # Only a slower pass, on one thread, can pass over blank lines of any width and say where a ragged row is.
    def judge(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(' \t,;|"\x1a') and not row.text.startswith("#"):
            ragged.append(row)
        return "error" if ragged else "skip"

    read.use_threads, parse.newlines_in_values, parse.invalid_row_handler = False, True, judge
    with _opened(path) as again:
        try:
            return pyarrow.csv.read_csv(again, read, parse, convert)
        except pa.ArrowInvalid:
            if not ragged:
                raise
    raise DataError(
        f"{path}, line {ragged[0].number:,}: {ragged[0].text[:80]!r} has {ragged[0].actual_columns} cells, but the "
        f"table has {len(present)} columns. Mend or remove the line; if it is the last, the file may be cut short."
    )


def _without_empty_rows(table: pa.Table, header: dict[str, str], path: Path) -> pd.DataFrame:
    """The table with its text trimmed, and without empty rows or the repeated headers of files joined end to end."""
    frame = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_binary(column.type):
            raise DataError(f"{path}, column {name!r}: this is not UTF-8 text. {_REMEDY}")
        if pa.types.is_string(column.type) and _may_need_trimming(column):
            column = pc.utf8_trim_whitespace(column)
            if pc.any(blank := pc.equal(column, "")).as_py():
                column = pc.if_else(blank, None, column)
        frame[name] = column
    table = pa.table(frame)
    if all(column.null_count or pa.types.is_string(column.type) for column in table.columns):
        kept = pa.repeat(False, len(table))
        for name, column in frame.items():
            holds = pc.not_equal(column, header.get(name, "")) if column.type == pa.string() else column.is_valid()
            kept = pc.or_kleene(kept, holds)
        table = table.filter(kept)
    return pd.DataFrame({name: _series(table[name]) for name in frame}, copy=False)


def _may_need_trimming(column: pa.ChunkedArray) -> bool:
    """Whether any byte is a space, a control character or beyond ASCII. Looking is far cheaper than trimming."""
    return any(np.frombuffer(chunk.buffers()[2] or b"", np.int8).min(initial=127) <= 32 for chunk in column.chunks)


def _series(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_time(column.type):
        column = column.cast(pa.string())
    elif pa.types.is_null(column.type) or pa.types.is_decimal(column.type):
        column = column.cast(pa.float64())
    return column.to_pandas(_POOL, date_as_object=False)
