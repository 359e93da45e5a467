"""NYSE's Daily TAQ files. Each holds every symbol of a day, so the others are passed over as it is read."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hawkesdl.events.delimited import Delimited
from hawkesdl.events.formats import opened
from hawkesdl.events.layout import folded
from hawkesdl.events.numbers import parse_numbers
from hawkesdl.markets.feed import SECOND
from hawkesdl.markets.tables import VendorTable

TRAILER = "END"
_BLOCK_BYTES = 1 << 24


def is_daily(header: tuple[str, ...]) -> bool:
    return {"time", "symbol"} <= set(header) and not {"trade_volume", "offer_price", "best_offer_price"}.isdisjoint(
        header
    )


def read_daily(path: Path, columns: list[str], symbol: str | None) -> VendorTable:
    """The rows of `symbol`, as text but for `time`. Without one, it stops once it has seen that there are several."""
    layout = Delimited.of(path, set(columns)).layout
    read = pyarrow.csv.ReadOptions(
        column_names=list(map(folded, layout.header or ())), skip_rows=layout.skipped_lines, block_size=_BLOCK_BYTES
    )
    parse = pyarrow.csv.ParseOptions(
        delimiter=layout.separator, invalid_row_handler=lambda row: "skip" if row.text.startswith(TRAILER) else "error"
    )
    convert = pyarrow.csv.ConvertOptions(include_columns=columns, column_types=dict.fromkeys(columns, pa.string()))
    parts, seen = [], set()
    with opened(path) as stream:
        batches = pyarrow.csv.open_csv(stream, read, parse, convert)
        stranger = batches.schema.empty_table()
        for batch in batches:
            batch = batch.filter(pc.invert(pc.is_in(batch["time"], pa.array([TRAILER, ""]))))
            if symbol is None:
                parts.append(batch)
                if len(seen := seen | set(batch["symbol"].unique().to_pylist())) > 1:
                    break
            else:
                stranger = pa.table(batch[:1]) if len(batch) else stranger
                parts.append(batch.filter(pc.equal(batch["symbol"], symbol.upper().replace(".", " "))))
    rows = pa.Table.from_batches(parts, batches.schema)
    frame = (rows if len(rows) else stranger).to_pandas()  # one row of another symbol lets the error name this one
    frame = frame.apply(lambda column: column.str.strip().replace("", None))
    table = VendorTable(path, frame.assign(symbol=frame["symbol"].str.replace(" ", ".")))
    return VendorTable(path, table.frame.assign(time=_since_midnight(table))) if len(table) else table


def _since_midnight(table: VendorTable) -> pd.Series:
    """From HHMMSS and then 3, 6 or 9 digits of a second. A copy may have lost its leading zeros."""
    text = parse_numbers(table["time"], str(table.path))
    if text.dtype == "str":  # a copy may have 09:31:00.5
        return text
    decimals = 3 * -(-(int(table["time"].str.len().max()) - 6) // 3)
    clock, fraction = np.divmod(table.numbers("time").astype(np.int64), 10**decimals)
    seconds = clock // 10_000 * 3600 + clock // 100 % 100 * 60 + clock % 100
    return pd.Series((seconds * SECOND + fraction * (SECOND // 10**decimals)).view("m8[ns]"))
