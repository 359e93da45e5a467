"""The config tree, and how a file, `--set` and flags make one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from hawkesdl.config.keys import explain
from hawkesdl.config.overrides import (
    Overrides,
    as_section,
    assigned,
    dotted,
    flag_changes,
    merged,
    parse_overrides,
)
from hawkesdl.config.packaged import find_config, packaged_configs
from hawkesdl.config.sweep_settings import SweepSettings
from hawkesdl.config.yaml_text import MAX_BYTES, format_yaml, parse_yaml
from hawkesdl.errors import ConfigError, RunError
from hawkesdl.events.settings import HistorySettings, ReadSettings
from hawkesdl.learners.settings import NetworkSettings, TrainingSettings
from hawkesdl.markets.settings import IngestSettings
from hawkesdl.models.forward.settings import ForecastSettings
from hawkesdl.models.settings import IntervalSettings, ModelSettings
from hawkesdl.runs import store
from hawkesdl.scores.settings import CompareSettings, EvaluationSettings
from hawkesdl.settings import Settings
from hawkesdl.simulation.settings import SimulationSettings

# What a fit depends on, and so what its run records.
FIT_SECTIONS = ("seed", "data", "states", "domain", "table", "history", "simulation", "model", "network", "training")

_PATHS = ("data", "states")


class Config(Settings):
    """Every setting. A command reads the sections that it needs."""

    seed: int = Field(0, ge=0, description="The random seed.")
    data: Path | tuple[Path, ...] | None = Field(
        None, description="The events: a run or a table. `fit` pools a list of them."
    )
    states: Path | None = Field(None, description="A table of covariates over time.")
    domain: Literal["markets"] | None = Field(
        None, description="`markets` says that a table holds orders as `ingest` writes them."
    )
    table: ReadSettings = Field(default_factory=ReadSettings, description="How an event table is read.")
    history: HistorySettings = Field(
        default_factory=HistorySettings, description="Covariates that are computed from earlier events."
    )
    simulation: SimulationSettings | None = Field(
        None, description="The process to simulate. Without `types` of its own, it varies the paper's example."
    )
    ingest: IngestSettings = Field(default_factory=IngestSettings, description="How vendor files become events.")
    model: ModelSettings = Field(default_factory=ModelSettings, description="Which model is fitted.")
    network: NetworkSettings = Field(default_factory=NetworkSettings, description="The shape of the networks.")
    training: TrainingSettings = Field(default_factory=TrainingSettings, description="How a fit is trained.")
    intervals: IntervalSettings = Field(
        default_factory=IntervalSettings, description="Confidence intervals for a fit's probabilities and rates."
    )
    evaluation: EvaluationSettings = Field(default_factory=EvaluationSettings, description="How a fit is scored.")
    forecast: ForecastSettings = Field(default_factory=ForecastSettings, description="What a forecast computes.")
    compare: CompareSettings = Field(default_factory=CompareSettings, description="How models are compared.")
    sweep: SweepSettings = Field(
        default_factory=SweepSettings, description="Which fits a sweep makes, and where they run."
    )

    def changed(self, changes: Mapping[str, Any]) -> "Config":
        """A checked copy with these dotted keys replaced."""
        return load_config(self, changes)


# A YAML path, a packaged name, nested dictionaries, or a config already made.
ConfigSource = str | Path | Mapping[str, Any] | Config | None
# Where a setting comes from, if not from the user: a packaged config, or an earlier run.
Origin = Literal["packaged", "run"]
_PACKAGED = "packaged_settings"


def load_config(source: ConfigSource = None, overrides: Overrides = None, **flags: Any) -> Config:
    """`source`, changed by `overrides`, and then by those of the commands' `flags` that are not None."""
    if not isinstance(source, str | Path | Mapping | Config | None):
        raise ConfigError(
            f"A config is a path, a packaged name or a dictionary, not the {type(source).__name__} given."
        )
    values = read_config(find_config(source)) if isinstance(source, str | Path) else as_section(source)
    given = flag_changes(flags)
    for key, value in (parse_overrides(overrides) | given).items():
        if key.startswith("simulation."):
            values = _with_example(values | {"simulation": values.get("simulation") or {}})
        values = assigned(values, key.split("."), value)
    values = _with_name_lists(_with_example(values))
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        place = f"In {source}: " if isinstance(source, str | Path) and not (overrides or given) else ""
        raise ConfigError(place + explain(error, Config, values)) from None


def read_config(path: Path, extending: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A file's values, on top of those of the config that it `extends`, with its paths made absolute."""
    values = _own_values(path)
    for key in _PATHS:
        if isinstance(values.get(key), str | int):
            values[key] = _beside(path, str(values[key]))
        elif isinstance(values.get(key), list):
            values[key] = [_beside(path, str(name)) for name in values[key]]
    if isinstance(windows := as_section(values.get("table")).get("windows"), str):
        values["table"]["windows"] = str(_beside(path, windows))
    if "extends" not in values:
        return values
    base = find_config(str(values.pop("extends")), path.parent)
    if base.resolve() in extending:
        raise ConfigError(f"{path} extends {base}, and so extends itself. Remove one `extends`.")
    inherited = read_config(base, (*extending, base.resolve()))
    if "grid" in as_section(values.get("sweep")):  # as with --grid, a grid replaces the whole of the last
        inherited = assigned(inherited, ["sweep", "grid"], {})
    return merged(inherited, values)


def _own_values(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        values = parse_yaml(file.read(MAX_BYTES + 1), str(path))
    if not isinstance(values, dict | None):
        raise ConfigError(f"{path} is not a config, which holds `key: value` lines. A table goes after --data.")
    # A heading whose lines are all commented out says nothing.
    return {key: value for key, value in (values or {}).items() if value is not None or key not in Config.model_fields}


def setting_origins(source: ConfigSource, overrides: Overrides = None, **flags: Any) -> dict[str, Origin]:
    """The keys of `load_config`'s result that the user did not write, with the kind of config that they come from."""
    if not isinstance(source, str | Path):
        return {}
    path = find_config(source)
    origins, values = dict[str, Origin](), _own_values(path)
    if path.resolve() in (packaged.resolve() for packaged in packaged_configs().values()):
        origins = {key: "packaged" for key, _ in dotted(read_config(path))}
    elif path.name == store.CONFIG and path.with_name(store.RECORD).exists():
        packaged = _recorded_as_packaged(path.parent)
        origins = {key: "packaged" if (key, value) in packaged.items() else "run" for key, value in dotted(values)}
    elif "extends" in values:
        base = find_config(str(values["extends"]), path.parent)
        origins = setting_origins(base, dict(dotted(values)))
    return unwritten(origins, parse_overrides(overrides) | flag_changes(flags))


def packaged_record(config: Config, origins: Mapping[str, Origin]) -> dict[str, Any]:
    """For the record of a run of several learners, which do not all read a packaged config's network."""
    network = dotted(config.network.model_dump(mode="json"), "network.")
    return {_PACKAGED: {key: value for key, value in network if origins.get(key) == "packaged"}}


def _recorded_as_packaged(folder: Path) -> dict[str, Any]:
    try:
        return as_section(store.read_record(folder).get(_PACKAGED))
    except RunError:  # its config may still be whole
        return {}


def unwritten(origins: Mapping[str, Origin], changes: Mapping[str, Any]) -> dict[str, Origin]:
    """`origins` by whole setting, less those that `changes` replace."""
    settings = {".".join(key.split(".")[: 3 if key.startswith("network.") else 2]): it for key, it in origins.items()}
    return {key: it for key, it in settings.items() if not any(overlap(key, changed) for changed in changes)}


def overlap(key: str, other: str) -> bool:
    """Whether two dotted keys are the same, or one lies under the other."""
    return f"{key}.".startswith(f"{other}.") or f"{other}.".startswith(f"{key}.")


def write_config(config: Config, folder: Path, *sections: str) -> None:
    """A run's resolved `config.yaml`: the sections that its command read, with every default spelt out."""
    values = {key: value for key, value in config.model_dump(include=set(sections)).items() if value is not None}
    values |= {key: _absolute(values[key]) for key in _PATHS if key in values}
    if "table" in values and config.table.windows is not None:
        values["table"]["windows"] = str(Path(config.table.windows).absolute())
    (folder / store.CONFIG).write_text(format_yaml(values), encoding="utf-8")


def _absolute(paths: Path | tuple[Path, ...]) -> str | list[str]:
    return str(paths.absolute()) if isinstance(paths, Path) else [str(path.absolute()) for path in paths]


def config_of(run: store.Run) -> Config:
    return load_config(run.file(store.CONFIG))


def _beside(config: Path, name: str) -> Path:
    return (config.parent / Path(name).expanduser()).absolute()


def _with_example(values: dict[str, Any]) -> dict[str, Any]:
    simulation = values.get("simulation")
    if not isinstance(simulation, Mapping) or "types" in simulation:
        return values
    return values | {"simulation": merged(read_config(packaged_configs()["paper"])["simulation"], simulation)}


def _with_name_lists(values: dict[str, Any]) -> dict[str, Any]:
    """Covariates may be written `a,b`, as they are after their flags."""
    for key, names in as_section(values.get("model")).items():
        if key in ("type_covariates", "mark_covariates", "ignored_columns") and isinstance(names, str):
            values = assigned(values, ["model", key], [name.strip() for name in names.split(",") if name.strip()])
    return values
