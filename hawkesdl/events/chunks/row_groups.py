"""Parquet files in which no row group spans two windows, so that any windows can be read without the rest."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile, ParquetWriter

from hawkesdl.errors import RunError
from hawkesdl.events.reading.formats import to_series


@dataclass(frozen=True, eq=False)
class RowGroups:
    """owners: the window of each row group, as a position. sizes: its rows. file_bytes: when it was opened."""

    path: Path
    columns: tuple[str, ...]
    owners: np.ndarray
    sizes: np.ndarray
    file_bytes: int

    @classmethod
    def of(cls, path: Path, windows: pd.Series) -> "RowGroups | None":
        """None unless each row group holds rows of one of `windows`."""
        with ParquetFile(path) as file:
            columns = tuple(file.schema_arrow.names)
        if "window" not in columns:
            return None
        labels, sizes = [], []
        with ParquetFile(path, read_dictionary=["window"]) as file:
            for group in range(file.num_row_groups):
                column = file.read_row_group(group, ["window"], use_threads=False).column(0)
                if len(found := column.unique()) > 1:
                    return None
                labels.append(found[0].as_py() if len(found) else None)
                sizes.append(len(column))
        return cls(
            path.absolute(), columns, pd.Index(windows).get_indexer(labels), np.array(sizes), path.stat().st_size
        )

    def read(self, windows: np.ndarray, columns: Collection[str] | None = None) -> pd.DataFrame:
        """The rows of these windows, with those of `columns` that the file has."""
        if not self.path.exists() or self.path.stat().st_size != self.file_bytes:
            raise RunError(
                f"{self.path} was moved or changed while its events were in use. Put it back. "
                "A fit that is saved has its own copy of those that it needs."
            )
        groups = np.flatnonzero(np.isin(self.owners, windows)).tolist()
        with ParquetFile(self.path) as file:
            fields = [field for field in file.schema_arrow if columns is None or field.name in columns]
            return pd.DataFrame({field.name: _column(file, groups, field) for field in fields}, copy=False)


def _column(file: ParquetFile, groups: list[int], field: pa.Field) -> pd.Series:
    """Read together, several columns or row groups would take twice their size."""
    tables = [file.read_row_group(group, [field.name], use_threads=False) for group in groups]
    return to_series(pa.chunked_array([part for table in tables for part in table.column(0).chunks], field.type))


class GrowingTable(ExitStack):
    """A Parquet file that gains a row group at a time. It takes its columns from the first."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self._writer: Any = None

    def append(self, rows: pd.DataFrame) -> None:
        # Floats keep their NaNs, which spares looking for them, and a mask of them in the file.
        floats = {name for name in rows if rows[name].dtype.kind == "f"}
        table = pa.table({name: rows[name].to_numpy() if name in floats else rows[name] for name in rows})
        if self._writer is None:
            schema = pa.schema(column.with_nullable(column.name not in floats) for column in table.schema)
            labels = [name for name in rows if name not in floats]
            options = {
                "use_dictionary": labels,
                "compression": None,
                "write_statistics": False,
                "write_batch_size": 1 << 16,
            }
            self._writer = self.enter_context(ParquetWriter(self.path, schema, **options))
        self._writer.write_table(pa.table(table.columns, schema=self._writer.schema))
