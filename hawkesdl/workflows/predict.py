"""`predict`: a saved fit's probabilities, written to a file."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from hawkesdl.config.overrides import Overrides, parse_overrides
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.models.predictions import PREFIXES
from hawkesdl.runs.atomic import replacing
from hawkesdl.workflows.fits.fitted import choose_fit

_PARQUET, _CSV = (".parquet", ".pq"), (".csv",)


def predict_to_file(
    run: str | None,
    data: str,
    out: Path,
    *,
    states: str | None = None,
    waits: bool = False,
    device: str | None = None,
    overrides: Overrides = None,
) -> dict[str, Any]:
    """Write a row for each row of `data`. An earlier `out` stays as it is until the new one is whole."""
    out = out.expanduser()
    if out.suffix.lower() not in _PARQUET + _CSV or out.is_dir():
        raise DataError(f"--out {out} must name a file that ends in .csv or .parquet.")
    changes = parse_overrides(overrides)
    if fixed := [key for key in changes if key.partition(".")[0] != "table"]:
        raise ConfigError(f"--set {fixed[0]}: a prediction takes only `table` keys. The rest are fixed by the fit.")
    _check_expendable(out)
    fitted = choose_fit(run, device)
    chunks = replace(fitted, config=fitted.config.changed(changes)).predict_in_chunks(data, states=states, waits=waits)
    first = next(chunks)
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as draft:
        rows = _write(chain([first], chunks), draft, first.head(0), out.suffix.lower())
    return {"rows": rows, "columns": list(first), "out": str(out)}


def _check_expendable(out: Path) -> None:
    """Only an earlier prediction may be replaced."""
    if not out.exists() or not out.stat().st_size:
        return
    with suppress(pa.ArrowException, UnicodeDecodeError), ExitStack() as stack:
        if out.suffix.lower() in _PARQUET:
            batches = stack.enter_context(parquet.ParquetFile(out)).iter_batches()
        else:
            batches = stack.enter_context(csv.open_csv(out))
        if {_is_prediction(batch.to_pandas()) for batch in batches} == {True}:
            return
    raise DataError(f"--out {out} holds something other than an earlier prediction, and would be lost. Name another.")


def _is_prediction(table: pd.DataFrame) -> bool:
    named = all(name.startswith(PREFIXES) and table[name].dtype.kind in "iuf" for name in table)
    return named and np.allclose(table.filter(regex="^p_").sum(axis=1), 1, atol=1e-4)


def _write(chunks: Iterable[pd.DataFrame], path: Path, header: pd.DataFrame, suffix: str) -> int:
    """Returns the number of rows."""
    schema, rows = pa.Schema.from_pandas(header, preserve_index=False), 0
    with path.open("wb") as file:
        if suffix in _PARQUET:
            # Probabilities neither repeat nor compress, so trying only costs time.
            writer = parquet.ParquetWriter(file, schema, compression=None, use_dictionary=False)
        else:
            file.write(header.to_csv(index=False, lineterminator="\n").encode())  # quoted only where needed
            writer = csv.CSVWriter(file, schema, write_options=csv.WriteOptions(include_header=False))
        with writer:
            for chunk in chunks:
                writer.write_table(pa.Table.from_pandas(chunk, preserve_index=False))
                rows += len(chunk)
    return rows
