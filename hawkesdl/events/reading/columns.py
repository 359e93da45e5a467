"""The columns of a user's table: their names, and their covariates' values."""

import re

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, DataError, suggestion
from hawkesdl.events.reading.labels import TRUTH, categories_of
from hawkesdl.events.reading.layout import folded
from hawkesdl.events.reading.numbers import cell_error, parse_numbers, stray_word
from hawkesdl.events.settings import LabelReading, ReadSettings
from hawkesdl.events.table import OUTCOME_PREFIX, RESERVED
from hawkesdl.notices import notify

LABELS = ("type", "mark", "window")
TIME_NAMES = ("timestamp", "datetime", "date_time", "date")
_NAMELESS = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__|\.\.\.\d+|")


def named_columns(
    frame: pd.DataFrame, place: str, settings: ReadSettings, reserved: tuple[str, ...] = RESERVED
) -> dict[str, pd.Series]:
    """The columns under the names that the event table gives them, without row numbers or nameless columns."""
    mapped = {folded(old): new for new, old in settings.columns.items()}
    columns: dict[str, pd.Series] = {}
    nameless = {}
    for position, (original, values) in enumerate(frame.items(), 1):
        name = str(original).strip()
        if folded(name) not in mapped and (_NAMELESS.fullmatch(name) or _is_index(name, values)):
            nameless[position] = values
            continue
        name = mapped.get(folded(name), name)
        if folded(name) in reserved or folded(name).startswith(OUTCOME_PREFIX):
            name = folded(name)
        if name in columns:
            raise DataError(
                f"{place}: the columns {columns[name].name!r} and {original!r} would both be {name!r}. "
                "Remove one, or give it another name with table.columns."
            )
        columns[name] = values
    if "time" in reserved and "time" not in columns:
        stand_ins = [name for usual in TIME_NAMES for name in columns if folded(name) == usual]
        stamps = [position for position, values in nameless.items() if values.dtype.kind == "M"]
        if stand_ins or stamps:
            columns["time"] = columns.pop(stand_ins[0]) if stand_ins else nameless.pop(stamps[0])
    for position, values in nameless.items():
        row_numbers = values.dtype.kind in "iu" and (position == 1 or values.is_unique)
        if not row_numbers and values.notna().any():
            notify(f"{place}: column {position} has no name, so it is not read. To use it, give it one.")
    return columns


def check_column_map(frame: pd.DataFrame, place: str, settings: ReadSettings) -> None:
    for new, old in settings.columns.items():
        if not {folded(old), folded(new)} & set(map(folded, frame.columns)):
            raise ConfigError(
                f"table.columns takes {new!r} from {old!r}, which {place} lacks. {suggestion(old, frame)}"
            )


def covariate_of(
    values: pd.Series, place: str, categorical: bool, decimal: str | None, reading: LabelReading | None = None
) -> pd.Series:
    """Finite numbers or categories, with NaN where a value is missing."""
    if categorical or reading == "text" or isinstance(values.dtype, pd.CategoricalDtype):
        return categories_of(values, place, True, reading)
    if values.dtype.kind in "Mm":
        return values
    if values.dtype.kind not in "iufb":
        values = parse_numbers(values.astype("str"), place, decimal)
    if values.dtype == "str":
        if (row := stray_word(values)) is not None:
            problem = "is not a number, as most of the column is. Fix it, or list the column in table.categorical."
            raise cell_error(place, values, row, problem)
        values = categories_of(values, place, False, reading)
        if not set(values.cat.categories) <= set(TRUTH.values()):
            return values
        return (values == "True").astype(float).mask(values.isna())
    if values.dtype.kind == "b" or not isinstance(values.dtype, np.dtype):
        values = values.astype(float)
    if values.dtype.kind == "f" and (infinite := np.isinf(values.to_numpy())).any():
        raise cell_error(place, values, int(infinite.argmax()), "is infinite. Give a finite number, or leave it empty.")
    return values


def _is_index(name: str, values: pd.Series) -> bool:
    """What `reset_index` leaves. A covariate that is merely called index repeats, or has fractions."""
    return folded(name) in ("index", "level_0") and values.dtype.kind in "iu" and values.is_unique
