"""What a fit keeps beside its model: the held-out events, a trace of those trained on, and any refits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from hawkesdl.events.chunks.source import Source
from hawkesdl.events.chunks.storage import load_events, open_events, write_chunks, write_events
from hawkesdl.events.seen.fingerprints import Fingerprints
from hawkesdl.events.seen.trained_on import FingerprintPiece, TrainedOn
from hawkesdl.events.table import EventTable
from hawkesdl.models.interface import FittedModel
from hawkesdl.models.intervals import Intervals
from hawkesdl.runs.store import Run

_HOLDOUT, _TRAINING, _INTERVALS, _WINDOWS = "holdout", "training", "intervals", "trained_windows.parquet"
_TRAINED_ON, _WINDOW_TAILS = "trained_on", "window_tails"


@dataclass(frozen=True, eq=False)
class Memory:
    """windows: those of the training events. A run of format 1 has none.

    training: the latest of those events, which a model of time keeps to forecast and simulate with.
    window_tails: the last events of each window that `training` leaves out.
    reads_source: the held-out events and the trace are read, when needed, from events that stay on disk.
    """

    held_out: Source[Any] | None
    trained_on: TrainedOn
    windows: pd.DataFrame | None
    intervals: Intervals | None = None
    training: EventTable | None = None
    window_tails: EventTable | None = None
    reads_source: bool = False


@dataclass(frozen=True, eq=False)
class SavedMemory:
    """The same in a run. Each part is read on first use, so that a prediction pays only for those it needs."""

    run: Run
    model: FittedModel
    load_model: Callable[[Path], FittedModel]

    @cached_property
    def held_out(self) -> Source[Any] | None:
        if (facts := self.run.record["holdout"]) is None:
            return None
        folder = self.run.verified(_HOLDOUT)
        source = open_events(folder, facts) if facts.get("in_chunks") else Source.of(load_events(folder, facts))
        return source.between(facts["first"])

    @cached_property
    def training(self) -> EventTable | None:
        return self._events(_TRAINING)

    @cached_property
    def window_tails(self) -> EventTable | None:
        return self._events(_WINDOW_TAILS)

    def _events(self, folder: str) -> EventTable | None:
        facts = self.run.record.get(folder)
        return facts and load_events(self.run.verified(folder), facts)

    @cached_property
    def trained_on(self) -> TrainedOn:
        entries = self.run.record.get("fingerprint_pieces") or [{"columns": self.run.record["fingerprint_columns"]}]
        pieces = [
            FingerprintPiece(partial(_load_piece, self.run, number, entry["columns"]), entry.get("days"))
            for number, entry in enumerate(entries)
        ]
        return TrainedOn(pieces)

    @cached_property
    def windows(self) -> pd.DataFrame | None:
        return pd.read_parquet(self.run.file(_WINDOWS)) if _WINDOWS in self.run.record["files"] else None

    @cached_property
    def intervals(self) -> Intervals | None:
        if not any(name.startswith(f"{_INTERVALS}/") for name in self.run.record["files"]):
            return None
        return Intervals.load(
            lambda name: self.run.verified(f"{_INTERVALS}/{name}".rstrip("/")), self.model, self.load_model
        )


def write_memory(memory: Memory | SavedMemory, folder: Path) -> dict[str, Any]:
    """Write the files, and return the entries of `run.json` that reading them needs."""
    if memory.windows is not None:
        memory.windows.to_parquet(folder / _WINDOWS, index=False)
    if memory.intervals is not None:
        memory.intervals.save(folder / _INTERVALS)
    entries = _write_fingerprints(memory.trained_on, folder) | {"holdout": None}
    for name, events in ((_TRAINING, memory.training), (_WINDOW_TAILS, memory.window_tails)):
        if events is not None:
            (folder / name).mkdir()
            entries[name] = write_events(events, folder / name)
    if memory.held_out is not None:
        (folder / _HOLDOUT).mkdir()
        entries["holdout"] = _write_holdout(memory.held_out, folder / _HOLDOUT)
    return entries


def _write_holdout(source: Source[Any], folder: Path) -> dict[str, Any]:
    if source.stored is not None:
        facts = write_chunks((chunk.context for chunk in source.held_out()), folder)
        return facts | {"first": facts["events"] - len(source), "in_chunks": True}
    holdout = source.held_out_whole()
    first = int(holdout.scored[0]) if holdout.context.chronology is None else len(holdout.context) - len(holdout)
    return write_events(holdout.context, folder) | {"first": first}


def _write_fingerprints(trained_on: TrainedOn, folder: Path) -> dict[str, Any]:
    entries = []
    for number, piece in enumerate(trained_on.pieces):
        fingerprints, file = piece.read(), folder / _piece_name(number)
        file.parent.mkdir(exist_ok=True)
        fingerprints.save(file)
        entries.append({"columns": fingerprints.columns, "days": piece.days})
    return {"fingerprint_columns": entries[0]["columns"]} | ({"fingerprint_pieces": entries} if entries[1:] else {})


def _load_piece(run: Run, number: int, columns: list[str]) -> Fingerprints:
    return Fingerprints.load(run.file(_piece_name(number)), columns)


def _piece_name(number: int) -> str:
    return f"{_TRAINED_ON}/{number}.parquet" if number else f"{_TRAINED_ON}.parquet"
