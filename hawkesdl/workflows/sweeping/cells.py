"""A grid of config values, and its cells."""

import json
import math
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import pandas as pd

from hawkesdl.config.overrides import dotted, split_assignments
from hawkesdl.config.yaml_text import parse_value, parse_yaml
from hawkesdl.errors import ConfigError
from hawkesdl.models.settings import LearnerChoice, ModelSettings

MAX_CELLS, MAX_FITS = 10_000, 200_000
HORIZON = "simulation.horizon"  # the key along which slopes are taken

Grid = dict[str, list[Any]]
# {"network.depth": [2, 4]}, or ["network.depth=2,4"] as on the command line.
GridSource = Mapping[str, Any] | Iterable[str]

_UNREAD = ("sweep", "ingest", "compare", "intervals", "training.threads", "evaluation.figures")


def parse_grid(source: GridSource, replicates: int = 1) -> Grid:
    pairs = dotted(source) if isinstance(source, Mapping) else _typed(source)
    grid: Grid = {}
    for key, given in pairs:
        listed = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        values = list(given) if listed else [given]
        values = [value if key == "model.learner" and callable(value) else _plain(value) for value in values]
        if key in grid:
            raise ConfigError(f"The grid has {key} twice. Give all of its values at once, as {key}=V1,V2.")
        if any(f"{key}.".startswith(f"{unread}.") for unread in _UNREAD):
            raise ConfigError(f"The grid key {key} would change no fit. Take it out of the grid.")
        if not values or len(set(map(as_json, values))) < len(values):
            hint = " Networks count by their names, so give each its own." if any(map(callable, values)) else ""
            raise ConfigError(
                f"The grid's {key} is {as_json(values)[:80]}: it needs one value or more, each once.{hint}"
            )
        grid[key] = values
    cells = math.prod(map(len, grid.values()))
    if cells > MAX_CELLS or cells * replicates > MAX_FITS:
        raise ConfigError(
            f"The grid has {cells:,} cells and {cells * replicates:,} fits; a sweep takes up to {MAX_CELLS:,} and "
            f"{MAX_FITS:,}. Use fewer values or replicates."
        )
    return grid


def named(grid: Grid) -> Grid:
    """As a run keeps it: with the name of each network that was given in Python."""
    return json.loads(json.dumps(grid, default=_name))


def combinations(grid: Grid) -> dict[str, dict[str, Any]]:
    """Each cell's values, by a name that does not depend on the order of the keys."""
    cells = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    return {as_json(cell): cell for cell in cells}


def cell_table(grid: Grid) -> pd.DataFrame:
    """One row per cell: a column for each key, and its name as `cell`. Values of mixed or nested kinds become text."""
    cells = combinations(grid)
    columns: dict[str, list[Any]] = {}
    for key, values in grid.items():
        kinds = set(map(type, values))
        native = kinds <= {int, float} or kinds == {bool}
        columns[key] = [cell[key] if native else _text(cell[key]) for cell in cells.values()]
    return pd.DataFrame(columns | {"cell": list(cells)})


def describe(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={_text(value)}" for key, value in values.items())


def as_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False, default=_name)


def _name(network: LearnerChoice) -> str:
    return ModelSettings(learner=network).learner_name


def _text(value: Any) -> str:
    if callable(value):
        return _name(value)
    return value if isinstance(value, str) else as_json(value)


def _plain(value: Any) -> Any:
    """As JSON holds it, and with 1000.0 the same value as 1000."""
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value if isinstance(value, int | float | None) else str(value)


def _typed(assignments: Iterable[str]) -> Iterable[tuple[str, list[Any]]]:
    for key, text in split_assignments(assignments, "--grid", "KEY=V1,V2, such as network.depth=2,4,8"):
        if text.startswith(("[", "{", "'", '"')):
            yield key, parse_yaml(f"[{text}]", f"--grid {key}")
        else:
            yield key, [parse_value(value, f"--grid {key}") for value in text.split(",") if value.strip()]
