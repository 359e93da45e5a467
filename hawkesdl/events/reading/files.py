"""The one reader of tables in files, whatever their format, as people save them."""

from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from hawkesdl.errors import DataError, suggestion
from hawkesdl.events.reading.delimited import Delimited
from hawkesdl.events.reading.formats import TypedColumns, to_series, typed_columns
from hawkesdl.events.reading.layout import folded
from hawkesdl.notices import notify

MAX_COLUMNS = 5000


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
    with typed_columns(path) as typed:
        if typed is not None:
            _, read_column = typed
            stored = _without_index(typed, expected, str(path) if columns is None else None)
            present = _named(stored, len(stored), names, path)
            chosen = _chosen(present, path, columns, optional)
            frame = {new: to_series(read_column(stored[present.index(old)])) for old, new in chosen.items()}
            pa.default_memory_pool().release_unused()
            return pd.DataFrame(frame, copy=False)
    file = Delimited.of(path, expected)
    header, rows = file.layout.header, file.layout.rows
    if header is None and names is None:
        raise DataError(f"{path} has no header: it starts with {rows[0][:5]}. Add a row of column names.")
    present = _named(header, len(header or rows[0]), names, path)
    chosen = _chosen(present, path, columns, optional)
    as_text = [name for name in chosen if folded(name) in set(map(folded, text))]
    return file.read(present, list(chosen), as_text, decimal).rename(columns=chosen)


def read_header(path: Path) -> tuple[str, ...] | None:
    """A file's column names, or None if it has no header."""
    with typed_columns(path) as typed:
        return Delimited.of(path, set()).layout.header if typed is None else tuple(typed[0].names)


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
        raise DataError(f"{path} has {len(present):,} columns; the limit is {MAX_COLUMNS:,}. Give one row per event.")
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


def reads_index(values: pd.Index | pd.Series, name: str, place: str | None) -> bool:
    """Whether a named index holds data: it repeats, as trials do, or has fractions. place: for a notice, if wanted."""
    if not values.is_unique or (values.dtype.kind == "f" and (values.to_numpy(float, na_value=0) % 1).any()):
        return True
    if place and not (values.dtype.kind in "iu" and (values.diff().to_numpy(float, na_value=1) == 1).all()):
        notify(f"{place}: the index {name!r} only labels the rows, so it is not read. To use it, call reset_index().")
    return False


def _without_index(typed: TypedColumns, expected: Collection[str], place: str | None) -> list[str]:
    """All columns but a pandas index, unless that holds times, is expected, or has a name and holds data."""
    schema, read_column = typed
    index = (schema.pandas_metadata or {}).get("index_columns", [])

    def is_kept(column: pa.Field) -> bool:
        if column.name not in index or folded(column.name) in expected or pa.types.is_timestamp(column.type):
            return True
        named = not column.name.startswith("__index_level_")
        return named and reads_index(to_series(read_column(column.name)), column.name, place)

    return [column.name for column in schema if is_kept(column)]
