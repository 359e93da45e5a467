"""CSV and other delimited text, read by Arrow."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hawkesdl.errors import DataError
from hawkesdl.events.reading.formats import NOT_UTF8, POOL, opened, to_series
from hawkesdl.events.reading.layout import BLANK, TextLayout, find_layout
from hawkesdl.events.reading.numbers import DECIMAL_REMEDY, decimal_mark, may_be_thousands, parse_numbers
from hawkesdl.events.reading.workbooks import WORKBOOKS, workbook_as_csv

_SAMPLE_BYTES = 1 << 17


@dataclass(frozen=True)
class Delimited:
    path: Path
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    sample: bytes  # the first whole lines
    layout: TextLayout

    @classmethod
    def of(cls, path: Path, expected: set[str]) -> "Delimited":
        sheet = workbook_as_csv(path, expected) if path.suffix.lower() in WORKBOOKS else None

        def open_text() -> AbstractContextManager[IO[bytes]]:
            return opened(path) if sheet is None else pa.BufferReader(sheet)

        with open_text() as stream:
            sample = stream.read(_SAMPLE_BYTES)
            if len(sample) == _SAMPLE_BYTES:
                sample = sample[: max(sample.rfind(b"\n"), sample.rfind(b"\r"))]
            layout = find_layout(sample.decode("utf-8-sig"), expected)
        if layout is None:
            raise DataError(f"{path} is empty. A table needs a header and rows.")
        return cls(path, open_text, sample, layout)

    def read(self, names: list[str], chosen: list[str], text: list[str], decimal: str | None) -> pd.DataFrame:
        """The `chosen` among the columns `names`. Those in `text` are never read as numbers."""
        layout = self.layout
        if not layout.rows:
            return pd.DataFrame({name: pd.Series(dtype="str" if name in text else float) for name in chosen})
        decimal = decimal or decimal_mark({cell for row in layout.rows for cell in row})
        if decimal is None and layout.separator != ",":
            for name, *cells in zip(names, *(row for row in layout.rows if len(row) == len(names)), strict=True):
                if name in chosen and name not in text and may_be_thousands(cells):
                    problem = f"its points, as in 1.234, may mark decimals or thousands. {DECIMAL_REMEDY}"
                    raise DataError(f"{self.path}, column {name!r}: {problem}")
        convert = pyarrow.csv.ConvertOptions(
            include_columns=chosen,
            column_types=dict.fromkeys(text, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            decimal_point=decimal or ".",
        )
        frame = self._tidied(self._parsed(names, convert), dict(zip(names, layout.header or (), strict=False)))
        for name in frame:
            if name not in text and frame[name].dtype == "str":
                frame[name] = parse_numbers(frame[name], str(self.path), decimal)
        return frame

    def _parsed(self, names: list[str], convert: pyarrow.csv.ConvertOptions) -> pa.Table:
        read = pyarrow.csv.ReadOptions(column_names=names, skip_rows=self.layout.skipped_lines)
        parse = pyarrow.csv.ParseOptions(delimiter=self.layout.separator)
        # While it infers types, Arrow holds the whole text. Those of the first rows nearly always fit the rest.
        with self.open() as stream, suppress(pa.ArrowInvalid):
            schema = pyarrow.csv.read_csv(pa.BufferReader(self.sample), read, parse, convert).schema
            typed = copy(convert)
            typed.column_types = {column.name: column.type for column in schema if column.type != pa.null()}
            return pyarrow.csv.read_csv(stream, read, parse, typed, POOL)

        # Only a pass on one thread can skip blank lines of any width, and say where a ragged row is.
        ragged = []

        def judge(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.strip(BLANK) and not row.text.startswith("#"):
                ragged.append(row)
            return "skip"

        read.use_threads, parse.newlines_in_values, parse.invalid_row_handler = False, True, judge
        with self.open() as stream:
            table = pyarrow.csv.read_csv(stream, read, parse, convert)
        if ragged:
            raise DataError(
                f"{self.path}, line {ragged[0].number:,}: {ragged[0].text[:80]!r} has {ragged[0].actual_columns} "
                f"cells, but the table has {len(names)} columns. Fix or remove the line; if it is the last, the file "
                "may be cut short."
            )
        return table

    def _tidied(self, table: pa.Table, header: dict[str, str]) -> pd.DataFrame:
        """With its text trimmed, and without empty rows or the repeated headers of files joined end to end."""
        columns = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if pa.types.is_binary(column.type):
                raise DataError(f"{self.path}, column {name!r} {NOT_UTF8}")
            if pa.types.is_string(column.type) and _may_need_trimming(column):
                column = pc.utf8_trim_whitespace(column)
                column = pc.if_else(pc.equal(column, ""), None, column)
            columns[name] = column
        table = pa.table(columns)
        if all(column.null_count or pa.types.is_string(column.type) for column in table.columns):
            kept = pa.repeat(False, len(table))
            for name, column in columns.items():
                holds = pc.not_equal(column, header.get(name, "")) if column.type == pa.string() else column.is_valid()
                kept = pc.or_kleene(kept, holds)
            table = table.filter(kept)
        return pd.DataFrame({name: to_series(table[name]) for name in columns}, copy=False)


def _may_need_trimming(column: pa.ChunkedArray) -> bool:
    """Whether any byte is a space, a control character or beyond ASCII. Looking is far cheaper than trimming."""
    return any(np.frombuffer(chunk.buffers()[2] or b"", np.int8).min(initial=127) <= 32 for chunk in column.chunks)
