"""`simulate`: a config's process to events."""

from hawkesdl.experiments.config import Config, ConfigSource, load_config, write_config
from hawkesdl.experiments.datasets import Dataset, in_run, record_dataset
from hawkesdl.experiments.overrides import Overrides
from hawkesdl.experiments.recording import new_run
from hawkesdl.experiments.runs import Out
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
    settings = load_config(config, overrides, {"simulation.horizon": horizon, "seed": seed})
    if settings.simulation is None:
        settings = settings.changed({"simulation": {}})
    if out is None:
        return _draw(settings)
    with new_run("simulate", "simulate", out) as draft:
        dataset = _draw(settings)
        write_config(settings, draft.folder, "seed", "simulation")
        record_dataset(draft, dataset)
        draft.record["seeds"] = {"root": settings.seed, "data": derive(settings.seed, "data")}
    return in_run(dataset, draft)


def _draw(config: Config) -> Dataset:
    assert config.simulation is not None
    return Dataset.of(sample(Process(config.simulation), derive(config.seed, "data")), truth=config.simulation)
