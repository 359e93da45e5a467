"""`simulate`: a config's process to events."""

from pathlib import Path

from hawkesdl.config.overrides import Overrides
from hawkesdl.config.tree import ConfigSource, load_config, write_config
from hawkesdl.errors import ConfigError
from hawkesdl.events.storage import write_events
from hawkesdl.runs import store
from hawkesdl.runs.recording import new_run
from hawkesdl.runs.store import Out, open_run
from hawkesdl.seeds import derive
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.sampling import sample
from hawkesdl.workflows.dataset import Dataset, counts_by_name, inputs_of, truth_of, truth_record


def simulate(
    config: ConfigSource = None,
    *,
    horizon: float | None = None,
    seed: int | None = None,
    overrides: Overrides = None,
    out: Out | None = None,
) -> Dataset:
    """Simulate the process that `config` describes; by default, the paper's example. With `out`, save it as a run."""
    settings = load_config(_with_process(config), overrides, horizon=horizon, seed=seed)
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


def _with_process(config: ConfigSource) -> ConfigSource:
    """A config with no process varies the paper's example, unless it is about other events."""
    settings = load_config(config)
    if settings.simulation is not None:
        return config
    recorded = isinstance(config, str | Path) and Path(config).expanduser().with_name(store.RECORD)
    run = store.open_run(recorded.parent) if recorded and recorded.exists() else None
    if run is not None and (truth := truth_of(run)) is not None:
        return settings.changed({"simulation": truth})
    if run is not None or settings.data is not None:
        raise ConfigError(
            "This config describes work on events that were given, and has no `simulation` to draw from. "
            "For the paper's example, run `hawkesdl simulate` with no config."
        )
    return config
