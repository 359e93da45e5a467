"""Changes to a config by dotted key, as `--set` and the keyword shortcuts make them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from hawkesdl.config.yaml_text import parse_value
from hawkesdl.errors import ConfigError
from hawkesdl.models.settings import HEAD_SETTINGS

# {"network.depth": 8}, or ["network.depth=8"] as on the command line.
Overrides = Mapping[str, Any] | Iterable[str] | None

FLAG_KEYS = {
    "method": "model.method",
    "learner": "model.learner",
    "type_covariates": "model.type_covariates",
    "mark_covariates": "model.mark_covariates",
    **{key: f"model.{key}" for key in HEAD_SETTINGS.values()},
    "history": "history.enabled",
    "holdout": "training.holdout",
    "device": "training.device",
    "intervals": "intervals.level",
    "horizon": "simulation.horizon",
    "windows": "simulation.windows",
    "horizons": "forecast.horizons",
    "at": "forecast.at",
    "every": "forecast.every",
    "paths": "forecast.paths",
    "keep_paths": "forecast.keep_paths",
    "format": "ingest.format",
    "events": "ingest.events",
    "moves": "ingest.moves",
    "replicates": "sweep.replicates",
    "jobs": "sweep.jobs",
    "scheduler": "sweep.scheduler",
    "seed": "seed",
}


def flag_changes(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given, by the config key that each stands for. A command may name that key itself."""
    return {FLAG_KEYS.get(flag, flag): value for flag, value in flags.items() if value is not None}


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        return dict(overrides)
    pairs = split_assignments(overrides or (), "--set", "KEY=VALUE, such as network.depth=8")
    return {key: parse_value(text, f"--set {key}") for key, text in pairs}


def split_assignments(assignments: Iterable[str], flag: str, form: str) -> Iterator[tuple[str, str]]:
    for assignment in [assignments] if isinstance(assignments, str) else assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise ConfigError(f"{flag} {assignment!r} should be {form}.")
        yield key, text


def assigned(values: Any, path: list[str], value: Any) -> Any:
    """A copy of `values` with `value` at `path`. Whatever is off the path is shared, and never changed."""
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(values, list | tuple) and step.isdecimal() and int(step) < len(values):
        return [assigned(item, rest, value) if index == int(step) else item for index, item in enumerate(values)]
    section = as_section(values)
    key = next((key for key in section if str(key) == step), step)  # the label 0 is typed as "0"
    return section | {key: assigned(section.get(key), rest, value)}


def merged(base: Any, changes: Any) -> Any:
    """Sections merge key by key; any other value replaces the base's."""
    if not (isinstance(base, Mapping) and isinstance(changes, Mapping)):
        return changes
    return {**base, **{key: merged(base.get(key), value) for key, value in changes.items()}}


def dotted(section: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """`network: {depth: 8}` as `network.depth` and 8."""
    for key, value in section.items():
        yield from dotted(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(f"{prefix}{key}", value)]


def as_section(values: Any) -> dict[Any, Any]:
    """The keys that were given, one level deep. Unlike a dump, this keeps Python functions as they are."""
    if isinstance(values, BaseModel):
        return {name: value for name, value in values if name in values.model_fields_set or name == "kind"}
    return dict(values) if isinstance(values, Mapping) else {}
