"""`predict`: a saved fit's probabilities, written to a file."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.config.overrides import Overrides, parse_overrides
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.files import read_table
from hawkesdl.models.predictions import PREFIXES
from hawkesdl.runs.atomic import replacing
from hawkesdl.workflows.load import choose_fit

_PARQUET, _CSV = (".parquet", ".pq"), (".csv",)


def predict_to_file(
    run: str | None,
    data: str,
    out: Path,
    *,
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
    predictions = replace(fitted, config=fitted.config.changed(changes)).predict(data, waits=waits)
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as draft:
        _write(predictions, draft, out.suffix.lower())
    return {"rows": len(predictions), "columns": list(predictions), "out": str(out)}


def _check_expendable(out: Path) -> None:
    """Only an earlier prediction may be replaced. Its probabilities sum to 1 in each row."""
    if not out.exists() or not out.stat().st_size:
        return
    with suppress(DataError):
        table = read_table(out)
        named = all(name.startswith(PREFIXES) and table[name].dtype.kind in "iuf" for name in table)
        if named and np.allclose(table.filter(regex="^p_").sum(axis=1), 1, atol=1e-4):
            return
    raise DataError(f"--out {out} holds something other than an earlier prediction, and would be lost. Name another.")


def _write(predictions: pd.DataFrame, path: Path, suffix: str) -> None:
    if suffix in _PARQUET:
        # Probabilities neither repeat nor compress, so trying only costs time.
        predictions.to_parquet(path, index=False, compression=None, use_dictionary=False)
        return

    from pyarrow import Table, csv

    with path.open("wb") as file:
        file.write(predictions.head(0).to_csv(index=False, lineterminator="\n").encode())  # quoted only where needed
        csv.write_csv(
            Table.from_pandas(predictions, preserve_index=False), file, csv.WriteOptions(include_header=False)
        )
