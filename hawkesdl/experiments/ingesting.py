"""`ingest`: vendor files to market orders."""

from collections.abc import Iterable
from pathlib import Path

from hawkesdl.events.settings import HistorySettings
from hawkesdl.experiments.config import ConfigSource, load_config, write_config
from hawkesdl.experiments.datasets import Dataset, load_dataset, record_dataset
from hawkesdl.experiments.files import sha256
from hawkesdl.experiments.overrides import Overrides
from hawkesdl.experiments.recording import new_run
from hawkesdl.experiments.runs import Out, Run, open_run
from hawkesdl.markets.ingest import ingest_files

Files = str | Path | Iterable[str | Path]


def ingest(
    files: Files,
    config: ConfigSource = None,
    *,
    format: str | None = None,
    overrides: Overrides = None,
    out: Out | None = None,
) -> Dataset:
    if out is not None:
        return load_dataset(ingest_to_run(files, config, format=format, overrides=overrides, out=out))
    settings = load_config(config, overrides, {"ingest.format": format})
    events, report = ingest_files(_paths(files), settings.ingest, settings.history or HistorySettings())
    return Dataset.of(events)


def ingest_to_run(files: Files, config: ConfigSource, *, format: str | None, overrides: Overrides, out: Out) -> Run:
    settings = load_config(config, overrides, {"ingest.format": format})
    paths = _paths(files)
    with new_run("ingest", "ingest", out) as draft:
        events, report = ingest_files(paths, settings.ingest, settings.history or HistorySettings())
        record_dataset(draft, Dataset.of(events, inputs={str(path.absolute()): sha256(path) for path in paths}))
        draft.metrics |= report
        write_config(settings, draft.folder, "ingest", "history")
    return open_run(draft.path)


def _paths(files: Files) -> list[Path]:
    return [Path(file).expanduser() for file in ([files] if isinstance(files, str | Path) else files)]
