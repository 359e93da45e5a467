"""`predict`: a saved fit's probabilities, written to a file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.experiments.configuration.overrides import Overrides, parse_overrides
from hawkesdl.experiments.loading import choose_fit
from hawkesdl.experiments.storage import runs
from hawkesdl.experiments.storage.files import replacing

_PARQUET, _CSV = (".parquet", ".pq"), (".csv",)


def predict_to_file(
    run: str | None, data: str, out: Path, *, device: str | None = None, overrides: Overrides = None
) -> dict[str, Any]:
    """Write a row for each row of `data`. An earlier `out` stays as it is until the new one is whole."""
    out = out.expanduser()
    if out.suffix.lower() not in _PARQUET + _CSV or out.is_dir():
        raise DataError(f"--out {out} must name a file that ends in .csv or .parquet.")
    changes = parse_overrides(overrides)
    if fixed := [key for key in changes if key.partition(".")[0] != "table"]:
        raise ConfigError(f"--set {fixed[0]}: a prediction takes only `table` keys. The rest are fixed by the fit.")
    fitted = choose_fit(run, device)
    _check_expendable(out, [data, *fitted.origin["inputs"]])
    predictions = replace(fitted, config=fitted.config.changed(changes)).predict(data)
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as draft:
        _write(predictions, draft, out.suffix.lower())
    return {"rows": len(predictions), "columns": list(predictions), "out": str(out)}


def _check_expendable(out: Path, inputs: list[str]) -> None:
    if not out.exists():
        return
    if any(path.exists() and out.samefile(path) for path in (Path(name).expanduser() for name in inputs)):
        raise DataError(f"--out {out} is an input of this prediction or of its fit, and would be lost. Name another.")
    path = out.resolve()
    for folder in path.parents[:2]:
        if (folder / runs.RECORD).exists() and path.relative_to(folder).as_posix() in runs.read_record(folder)["files"]:
            raise DataError(f"--out {out} belongs to the run {folder}, which is never changed. Name another.")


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
