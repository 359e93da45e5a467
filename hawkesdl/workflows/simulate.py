"""`simulate`: a config's process, or a fitted model, to events."""

from pathlib import Path
from typing import TYPE_CHECKING

from hawkesdl.config.overrides import Overrides, parse_overrides
from hawkesdl.config.tree import ConfigSource, load_config
from hawkesdl.errors import ConfigError
from hawkesdl.events.chunks.storage import write_table
from hawkesdl.runs import store
from hawkesdl.runs.recording import check_free, new_run
from hawkesdl.runs.store import Out
from hawkesdl.seeds import derive
from hawkesdl.workflows.data.dataset import Dataset, truth_of
from hawkesdl.workflows.data.simulated import as_saved, record_simulation, simulate_process

if TYPE_CHECKING:
    from hawkesdl.workflows.fits.fitted import Fit


def simulate(
    config: ConfigSource = None,
    *,
    fit: "Fit | str | Path | store.Run | None" = None,
    horizon: float | None = None,
    windows: int | None = None,
    format: str | None = None,
    seed: int | None = None,
    overrides: Overrides = None,
    out: Out | None = None,
) -> Dataset:
    """Simulate the process of `config`, by default the paper's example, or a `fit`. With `out`, save it as a run.

    format: a vendor, as whose files the run of a simulated order book also holds it.
    """
    if format is not None and (fit is None or out is None):
        raise ConfigError(
            "--format adds files to the run of a simulation from a fit. Give --from, and in Python `out`."
        )
    if fit is not None:
        return _from_fit(fit, config, horizon, 1 if windows is None else windows, format, seed, overrides, out)
    settings = load_config(_with_process(config), overrides, horizon=horizon, windows=windows, seed=seed)
    return simulate_process(settings, out)


def _from_fit(
    fit: "Fit | str | Path | store.Run",
    config: ConfigSource,
    horizon: float | None,
    windows: int,
    format: str | None,
    seed: int | None,
    overrides: Overrides,
    out: Out | None,
) -> Dataset:
    from hawkesdl.workflows.fits.fitted import choose_fit
    from hawkesdl.workflows.forecasting.simulate_fit import from_fit

    if config is not None or parse_overrides(overrides):
        raise ConfigError("--from draws from the fit alone, so it takes no CONFIG and no --set. Leave them out.")
    settings = load_config(seed=seed)
    seed = derive(settings.seed, "data", "from a fit")
    if out is None:
        return from_fit(fit, seed, horizon, windows)[0]
    check_free(out)
    fitted = choose_fit(fit)
    write = None if format is None else fitted.domain.writer(format)
    events, _ = from_fit(fitted, seed, horizon, windows)
    assert events.drawn_from is not None
    with new_run("simulate", "simulate", out) as draft:
        record_simulation(draft, events, fitted.model.classes, settings, seed)
        for name, table in fitted.domain.further_tables(events).items():
            write_table(table, draft.folder / f"{name}.parquet")
        if write is not None:
            write(events, draft.folder / str(format))
        draft.record |= events.drawn_from.save(draft.folder) | {"parent": fitted.run and str(fitted.run.path)}
    return as_saved(events, draft)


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
