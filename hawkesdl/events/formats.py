"""The kinds of file and object that hold a table."""

from pathlib import Path
from typing import Protocol, runtime_checkable


@runtime_checkable
class ArrowStream(Protocol):
    """A table of Arrow, Polars, DuckDB or any other library that offers Arrow's stream interface."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


def parquet_files(folder: Path) -> list[Path]:
    """The parts of the table in a folder. Names that start with _ or . are the writer's own notes and drafts."""
    files = (file for file in folder.rglob("*") if file.suffix.lower() in (".parquet", ".pq") and file.is_file())
    return sorted(file for file in files if not any(part[0] in "_." for part in file.relative_to(folder).parts))
