"""`simulate`: a config's process to events."""

from hawkesdl.events.storage import write_events
from hawkesdl.experiments.configuration.config import ConfigSource, load_config, write_config
from hawkesdl.experiments.configuration.overrides import Overrides
from hawkesdl.experiments.data.datasets import Dataset, counts_by_name, inputs_of, truth_record
from hawkesdl.experiments.storage.recording import new_run
from hawkesdl.experiments.storage.runs import Out, open_run
from hawkesdl.seeds import derive
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.sampling import sample


def simulate(
    config: ConfigSource = None,
    *,
    horizon: float | None = None,
    seed: int | None = None,
    overrides: Overrides = None,
    out: Out | None = None,
) -> Dataset:
    """Simulate the process that `config` describes; by default, the paper's example. With `out`, save it as a run."""
    settings = load_config(config, overrides, horizon=horizon, seed=seed)
    if settings.simulation is None:
        settings = settings.changed({"simulation": {}})
    assert settings.simulation is not None
    process, seed = Process(settings.simulation), derive(settings.seed, "data")
    if out is None:
        return Dataset.of(sample(process, seed), truth=settings.simulation)
    with new_run("simulate", "simulate", out) as draft:
        events = sample(process, seed)
        write_config(settings, draft.folder, "seed", "simulation")
        draft.record |= write_events(events, draft.folder)
        draft.record |= {"truth": truth_record(settings.simulation), "seeds": {"root": settings.seed, "data": seed}}
        draft.metrics = {
            "events": len(events),
            "windows": len(events.windows),
            "duration": events.duration,
            "covariates": events.covariates,
            "classes": counts_by_name(events, process.classes),
            "seed": settings.seed,
        }
    run = open_run(draft.path)
    return Dataset.of(events, truth=settings.simulation, run=run, inputs=inputs_of(run))
