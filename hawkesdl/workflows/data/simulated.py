"""Events that are drawn from a config's process, and the run of any simulation."""

from dataclasses import replace

from hawkesdl.config.tree import Config, write_config
from hawkesdl.events.chunks.storage import write_events
from hawkesdl.events.classes import Classes
from hawkesdl.runs.recording import Draft, new_run
from hawkesdl.runs.store import Out, open_run
from hawkesdl.seeds import derive
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.sampling import sample
from hawkesdl.workflows.data.dataset import Dataset, counts_by_name, inputs_of, truth_record


def simulate_process(settings: Config, out: Out | None = None) -> Dataset:
    """Without a `simulation` in the settings, the paper's example."""
    if settings.simulation is None:
        settings = settings.changed({"simulation": {}})
    assert settings.simulation is not None
    process, seed = Process(settings.simulation), derive(settings.seed, "data")
    if out is None:
        return Dataset.of(sample(process, seed), truth=settings.simulation)
    with new_run("simulate", "simulate", out) as draft:
        events = Dataset.of(sample(process, seed), truth=settings.simulation)
        record_simulation(draft, events, process.classes, settings, seed)
    return as_saved(events, draft)


def record_simulation(draft: Draft, events: Dataset, classes: Classes, settings: Config, seed: int) -> None:
    write_config(settings, draft.folder, "seed", "simulation")
    draft.record |= write_events(events, draft.folder)
    draft.record |= {"truth": truth_record(events.truth), "seeds": {"root": settings.seed, "data": seed}}
    draft.metrics = {
        "events": len(events),
        "windows": len(events.windows),
        "duration": events.duration,
        "covariates": events.covariates,
        "classes": counts_by_name(events, classes),
        "seed": settings.seed,
    }


def as_saved(events: Dataset, draft: Draft) -> Dataset:
    run = open_run(draft.path)
    return replace(events, run=run, inputs=inputs_of(run))
