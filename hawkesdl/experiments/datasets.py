"""Events that remember where they came from, and the runs that hold them."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from hawkesdl.events.classes import Classes
from hawkesdl.events.storage import load_events, write_events
from hawkesdl.events.table import EventTable
from hawkesdl.experiments.recording import Draft
from hawkesdl.experiments.runs import Run, open_run
from hawkesdl.simulation.settings import SimulationSettings

KINDS = ("simulate", "ingest")


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(EventTable):
    """An event table (`frame` is its DataFrame) with its origin.

    truth: the process that drew the events, if they are simulated.
    run: the run that holds them, if one does.
    inputs: the SHA-256 of each file that they were read from.
    """

    truth: SimulationSettings | None = None
    run: Run | None = None
    inputs: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, events: EventTable, **origin: Any) -> "Dataset":
        return cls(**{item.name: getattr(events, item.name) for item in fields(events)} | origin)

    def __repr__(self) -> str:
        windows = f"{len(self.windows):,} window{'s' * (len(self.windows) != 1)}"
        return f"Dataset of {len(self):,} events in {windows}, {self.duration:,.6g} s\n{self.frame!r}"


def describe(events: EventTable) -> dict[str, Any]:
    """The metrics of a run that holds events."""
    return {
        "events": len(events),
        "windows": len(events.windows),
        "duration": events.duration,
        "covariates": events.covariates,
        "classes": class_counts(events, Classes.of(events.frame)),
    }


def class_counts(events: EventTable, classes: Classes) -> dict[str, int]:
    counts = np.bincount(classes.codes(events.frame), minlength=len(classes))
    return dict(zip(classes.names, counts.tolist(), strict=True))


def record_dataset(draft: Draft, dataset: Dataset) -> None:
    draft.record |= write_events(dataset, draft.folder)
    draft.record |= {"truth": truth_record(dataset.truth), "inputs": dataset.inputs}
    draft.metrics = describe(dataset)


def in_run(dataset: Dataset, draft: Draft) -> Dataset:
    """`dataset`, pointing at the finished run that now holds it."""
    run = open_run(draft.path)
    return replace(dataset, run=run, inputs=_inputs(run))


def load_dataset(run: Run) -> Dataset:
    events = load_events(run.verified(), run.record)
    return Dataset.of(events, truth=truth_of(run), run=run, inputs=_inputs(run))


def truth_record(truth: SimulationSettings | None) -> dict[str, Any] | None:
    return None if truth is None else truth.model_dump(mode="json")


def truth_of(run: Run) -> SimulationSettings | None:
    """None also where Python functions made the process, since a run cannot hold them."""
    recorded = run.record.get("truth")
    truth = None if recorded is None else SimulationSettings.model_validate(recorded)
    return truth if truth is not None and truth.rebuildable else None


def _inputs(run: Run) -> dict[str, str]:
    files = run.record["files"].items()
    return {str(run.path / name): entry["sha256"] for name, entry in files if name.endswith(".parquet")}
