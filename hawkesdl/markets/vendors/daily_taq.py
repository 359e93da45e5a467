"""NYSE's Daily TAQ files. Each holds every symbol of a day, so the others are passed over as it is read."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hawkesdl.events.reading.delimited import Delimited
from hawkesdl.events.reading.files import read_table
from hawkesdl.events.reading.formats import opened, typed_columns
from hawkesdl.events.reading.layout import BLANK, folded
from hawkesdl.events.reading.numbers import parse_numbers
from hawkesdl.markets.feed import SECOND
from hawkesdl.markets.tables import VendorTable

TRAILER = "END"
_TELLING_COLUMNS = {"trade_volume", "offer_price", "best_offer_price"}
_CLOCKS = ("time", "participant_timestamp")
_BLOCK_BYTES = 1 << 24


def is_daily(header: tuple[str, ...]) -> bool:
    return {"time", "symbol"} <= set(header) and not _TELLING_COLUMNS.isdisjoint(header)


def read_daily(path: Path, columns: list[str], text: list[str], symbol: str | None) -> VendorTable:
    """The rows of `symbol`. Without one, it stops once it has seen that there are several.

    text: the columns that are never read as numbers.
    """
    empty = pa.schema([(name, pa.string()) for name in columns]).empty_table()
    parts, stranger, seen = [empty], empty, set[str]()
    for block in _blocks(path, empty.schema):
        rows = block.filter(pc.invert(pc.is_in(block["time"], pa.array([TRAILER, ""]))))
        if symbol is None:
            parts.append(rows)
            if len(seen := seen | set(rows["symbol"].unique().to_pylist())) > 1:
                break
        else:
            stranger = rows[:1] if len(rows) else stranger
            parts.append(rows.filter(pc.equal(rows["symbol"], symbol.upper().replace(".", " "))))
    rows = pa.concat_tables(parts)
    rows = rows if len(rows) else stranger  # one row of another symbol lets the error name this one
    cells = {name: _stripped(rows[name]) for name in rows.column_names}
    frame = pa.table({name: column if name in text else _numeric(column) for name, column in cells.items()}).to_pandas()
    table = VendorTable(path, frame.assign(symbol=frame["symbol"].str.replace(" ", ".")))
    clocks = {name: _since_midnight(table, name) for name in _CLOCKS if name in table and table[name].notna().any()}
    return VendorTable(path, table.frame.assign(**clocks))


def _stripped(column: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.equal(text, ""), None, text)


def _numeric(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Far faster than the parser of any spelling, which is left with the copies that were saved another way."""
    try:
        return column.cast(pa.float64())
    except pa.ArrowInvalid:
        return column


def _blocks(path: Path, schema: pa.Schema) -> Iterator[pa.Table]:
    with typed_columns(path) as typed:
        is_text = typed is None
    if not is_text:  # a copy in Parquet, say
        yield pa.table(read_table(path, schema.names)).cast(schema)
        return
    layout = Delimited.of(path, set(schema.names)).layout
    names = list(map(folded, layout.header or ()))
    read = pyarrow.csv.ReadOptions(column_names=names, skip_rows=layout.skipped_lines, block_size=_BLOCK_BYTES)
    parse = pyarrow.csv.ParseOptions(delimiter=layout.separator, invalid_row_handler=_judge)
    convert = pyarrow.csv.ConvertOptions(include_columns=schema.names, column_types=schema)
    with opened(path) as stream:
        yield from map(pa.table, pyarrow.csv.open_csv(stream, read, parse, convert))


def _judge(row: pyarrow.csv.InvalidRow) -> str:
    return "skip" if row.text.startswith(TRAILER) or not row.text.strip(BLANK) else "error"


def _since_midnight(table: VendorTable, name: str) -> pd.Series:
    """From HHMMSS and then 3, 6 or 9 digits of a second. A copy may have lost its leading zeros."""
    text = parse_numbers(table[name], str(table.path))
    if text.dtype == "str":  # a copy may have 09:31:00.5
        return text
    digits = VendorTable(table.path, text.to_frame(name)).numbers(name, gap=None if name == "time" else 0)
    decimals = 3 * max(-(-(len(str(int(digits.max()))) - 6) // 3), 0)
    clock, fraction = np.divmod(digits.astype(np.int64), 10**decimals)
    seconds = clock // 10_000 * 3600 + clock // 100 % 100 * 60 + clock % 100
    return pd.Series((seconds * SECOND + fraction * (SECOND // 10**decimals)).view("m8[ns]"))
