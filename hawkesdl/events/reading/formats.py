"""The kinds of file and object that hold a table, each opened by the library that knows it."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Protocol, runtime_checkable

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from hawkesdl.errors import DataError
from hawkesdl.events.reading.json_tables import SEQUENCE_COLUMNS, events_of_sequences, holds_sequences, read_json
from hawkesdl.events.reading.workbooks import WORKBOOKS
from hawkesdl.notices import notify

POOL = pa.system_memory_pool()  # NumPy can reuse what it frees, which Arrow's own pool would keep
NOT_UTF8 = "is not UTF-8 text. Save it again as CSV in UTF-8, or as Parquet."
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_JSON = {".json", ".jsonl", ".ndjson"}
_OTHER_TABLES = {".csv", ".tsv", ".feather", ".arrow", ".jsonl", ".ndjson", ".zip", ".xz", *_CODECS, *WORKBOOKS}
_CODED_FOLDER = re.compile(r"/([^/=]+)=-?0\w")
_ARROW_STREAM = b"\xff\xff\xff\xff"

TypedColumns = tuple[pa.Schema, Callable[[str], pa.ChunkedArray]]


@runtime_checkable
class ArrowStream(Protocol):
    """A table of Arrow, Polars, DuckDB or any other library that offers Arrow's stream interface."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


def parquet_files(folder: Path) -> list[Path]:
    """The parts of the table in a folder."""
    return _files_in(folder, (".parquet", ".pq"))


def _files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Names that start with _ or . are the writer's own notes and drafts."""
    files = (file for file in folder.rglob("*") if file.suffix.lower() in suffixes and file.is_file())
    return sorted(file for file in files if not any(part[0] in "_." for part in file.relative_to(folder).parts))


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, decompressed. A failure to read them, here or in the block, names the file."""
    if not path.is_file():
        raise DataError(f"There is no file {path}. Check the path.")
    suffix = path.suffix.lower()
    try:
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
                if len(members) != 1:
                    raise DataError(f"{path} holds {len(members)} files. Unpack it, and name the one with the table.")
                with _member(archive, members[0], path) as stream:
                    yield stream
        else:
            with lzma.open(path) if suffix == ".xz" else pa.input_stream(str(path), _CODECS.get(suffix)) as stream:
                yield stream
    except UnicodeDecodeError as error:
        raise DataError(f"{path} {NOT_UTF8}") from error
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"{path} cannot be read ({error}). It may be cut short or damaged: copy it again.") from error


def _member(archive: zipfile.ZipFile, name: str, path: Path) -> IO[bytes]:
    try:
        return archive.open(name)
    except NotImplementedError as error:
        raise DataError(
            f"{path} is packed by a method that Python cannot unpack, such as the Deflate64 that Windows uses for "
            "large files. Unpack it, and give the table itself."
        ) from error
    except RuntimeError as error:
        raise DataError(f"{path} needs a password. Unpack it, and give the table itself.") from error


@contextmanager
def typed_columns(path: Path) -> Iterator[TypedColumns | None]:
    """The schema of a format that has one, and a reader of its columns. None for delimited text and workbooks."""
    with _stored_columns(path) as stored:
        if stored is not None and set(SEQUENCE_COLUMNS) <= set(stored[0].names):
            schema, read_column = stored
            frame = pd.DataFrame({name: to_series(read_column(name)) for name in schema.names})
            if holds_sequences(frame):
                table = pa.Table.from_pandas(events_of_sequences(frame), preserve_index=False)
                stored = table.schema, table.column
        yield stored


@contextmanager
def _stored_columns(path: Path) -> Iterator[TypedColumns | None]:
    if path.is_dir():
        table = _read_folder(path)
        yield table.schema, table.column
        return
    with opened(path) as stream:
        magic = stream.read(6)
        if magic.startswith(b"PAR1"):
            # A column at a time, so that the peak of memory is the table and one column, not two tables.
            whole = stream if isinstance(stream, pa.OSFile) else pa.py_buffer(magic + stream.read())
            file = pyarrow.parquet.ParquetFile(whole)
            yield file.schema_arrow, lambda name: file.read([name], use_threads=False).column(0)
        elif magic == b"ARROW1" or magic.startswith(_ARROW_STREAM):
            open_ipc = pa.ipc.open_file if magic == b"ARROW1" else pa.ipc.open_stream
            table = open_ipc(magic + stream.read()).read_all()
            yield table.schema, table.column
        elif _JSON & {suffix.lower() for suffix in path.suffixes[-2:]}:
            table = read_json((magic + stream.read()).decode("utf-8-sig"))
            yield table.schema, table.column
        else:
            yield None


def to_series(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_time(column.type):
        column = column.cast(pa.string())
    elif pa.types.is_decimal(column.type) and column.type.scale == 0:
        try:
            column = column.cast(pa.int64())  # as floats, long identifiers and nanoseconds would merge
        except pa.ArrowInvalid:
            column = column.cast(pa.string())
    elif pa.types.is_null(column.type) or pa.types.is_decimal(column.type):
        column = column.cast(pa.float64())
    return column.to_pandas(POOL, date_as_object=False)


def _read_folder(folder: Path) -> pa.Table:
    from pyarrow.dataset import dataset, partitioning

    files = [file.as_posix() for file in parquet_files(folder)]
    options = {"format": "parquet", "partitioning": "hive", "partition_base_dir": folder.as_posix()}
    if others := [file.name for file in _files_in(folder, _OTHER_TABLES)]:
        notify(f"Only the Parquet files in {folder} are read, and not {', '.join(others[:5])}.")
    try:
        # Arrow would take the folders type=038 and type=38 for one number.
        if coded := {name for file in files for name in _CODED_FOLDER.findall(file.removeprefix(folder.as_posix()))}:
            keys = dataset(files, **options).partitioning.schema
            keys = pa.schema([key.with_type(pa.string()) if key.name in coded else key for key in keys])
            options["partitioning"] = partitioning(keys, flavor="hive")
        # Left to itself, Arrow would keep only the columns of the first file.
        schemas = [dataset(files, **options).schema, *map(pyarrow.parquet.read_schema, files)]
        return dataset(files, pa.unify_schemas(schemas, promote_options="permissive"), **options).to_table()
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"The Parquet files in {folder} do not make one table ({error}).") from error
