"""Events that remember where they came from, and the runs that hold them."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hawkesdl.events.chunks.source import Source
from hawkesdl.events.chunks.storage import load_events, open_events
from hawkesdl.events.classes import Classes
from hawkesdl.events.table import EventTable
from hawkesdl.runs.store import Run
from hawkesdl.simulation.settings import SimulationSettings
from hawkesdl.wording import counted
from hawkesdl.workflows.data.source_fit import SourceFit

if TYPE_CHECKING:
    from hawkesdl.models.domain import Domain

KINDS = ("simulate", "ingest")


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(EventTable):
    """An event table (`frame` is its DataFrame) with its origin.

    truth: the process that drew the events, if they are simulated.
    run: the run that holds them, if one does.
    inputs: the SHA-256 of each file that they were read from.
    report: for an ingest, the rows that were kept and dropped, by reason.
    drawn_from: the fitted model that drew the events, if one did.
    """

    truth: SimulationSettings | None = None
    run: Run | None = None
    inputs: dict[str, str] = field(default_factory=dict)
    report: dict[str, Any] | None = None
    drawn_from: SourceFit | None = None

    @classmethod
    def of(cls, events: EventTable, **origin: Any) -> "Dataset":
        return cls(**{item.name: getattr(events, item.name) for item in fields(events)} | origin)

    @property
    def domain(self) -> "Domain":
        from hawkesdl.markets.domain import domain_of  # `simulate CONFIG` starts without it

        return domain_of(self.facts)

    def __repr__(self) -> str:
        windows = counted(len(self.windows), "window")
        return f"Dataset of {len(self):,} events in {windows}, {self.duration:,.6g} s\n{self.frame!r}"


def counts_by_name(events: EventTable, classes: Classes) -> dict[str, int]:
    return dict(zip(classes.names, classes.counts(events.frame).tolist(), strict=True))


def load_dataset(run: Run, states: bool = True) -> Dataset:
    return _of_run(load_events(_verified(run, states), run.record, states), run)


def open_source(run: Run, states: bool = True) -> Source[Dataset]:
    """As `load_dataset`, but a large ingest stays on disk."""
    if run.kind != "ingest":
        return Source.of(load_dataset(run, states))
    source = open_events(_verified(run, states), run.record, states)
    return Source(_of_run(source.table, run), source.first, source.stop, source.stored)


def _verified(run: Run, states: bool) -> Path:
    return run.verified(skip=() if states else ("states.parquet",))


def _of_run(events: EventTable, run: Run) -> Dataset:
    report = run.recorded_metrics if run.kind == "ingest" else None
    origin = {"run": run, "inputs": inputs_of(run), "report": report, "drawn_from": SourceFit.of(run)}
    return Dataset.of(events, truth=truth_of(run), **origin)


def truth_record(truth: SimulationSettings | None) -> dict[str, Any] | None:
    return None if truth is None else truth.model_dump(mode="json")


def truth_of(run: Run) -> SimulationSettings | None:
    """None also where Python functions made the process, since a run cannot hold them."""
    recorded = run.record.get("truth")
    truth = None if recorded is None else SimulationSettings.model_validate(recorded)
    return truth if truth is not None and truth.rebuildable else None


def inputs_of(run: Run) -> dict[str, str]:
    files = run.record["files"].items()
    return {
        str(run.path / name): entry["sha256"] for name, entry in files if name.endswith(".parquet") and "/" not in name
    }
