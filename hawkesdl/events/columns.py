"""The columns of a user's table: their names, their labels and their covariates' values."""

import re

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, DataError, suggestion
from hawkesdl.events.classes import Label
from hawkesdl.events.layout import folded
from hawkesdl.events.numbers import cell_error, parse_numbers, stray_word
from hawkesdl.events.settings import ReadSettings
from hawkesdl.events.table import OUTCOME_PREFIX, RESERVED

LABELS = ("type", "mark", "window")
TIME_NAMES = ("timestamp", "datetime", "date_time", "date")
_NAMELESS = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__|\.\.\.\d+|")
_TRUTH = {"true": "True", "false": "False"}


def named_columns(
    frame: pd.DataFrame, place: str, settings: ReadSettings, reserved: tuple[str, ...] = RESERVED
) -> dict[str, pd.Series]:
    """The columns under the names that the event table gives them, without row numbers or nameless columns."""
    mapped = {folded(old): new for new, old in settings.columns.items()}
    columns: dict[str, pd.Series] = {}
    nameless = []
    for original, values in frame.items():
        name = str(original).strip()
        if folded(name) not in mapped and (_NAMELESS.fullmatch(name) or _is_index(name, values)):
            nameless.append(values)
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
        stamps = [values for values in nameless if values.dtype.kind == "M"]
        if stand_ins or stamps:
            columns["time"] = columns.pop(stand_ins[0]) if stand_ins else stamps[0]
    return columns


def check_column_map(frame: pd.DataFrame, place: str, settings: ReadSettings) -> None:
    for new, old in settings.columns.items():
        if not {folded(old), folded(new)} & set(map(folded, frame.columns)):
            raise ConfigError(
                f"table.columns takes {new!r} from {old!r}, which {place} lacks. {suggestion(old, frame)}"
            )


def labels_of(values: pd.Series, place: str, required: bool = True) -> pd.Series:
    """Integers if every label is a whole number (1.0 is 1), and otherwise categories of text."""
    if values.dtype.kind in "iu" and isinstance(values.dtype, np.dtype):
        return values
    codes, labels = _coded(values)
    if (codes < 0).any():
        if required:
            raise cell_error(place, values, int(codes.argmin()), "is no label. Fill it in, or remove the row.")
    elif all(isinstance(label, int) for label in labels):
        return pd.Series(np.array(labels, np.int64)[codes], name=values.name)
    return _categories(codes, labels, values.name)


def covariate_of(values: pd.Series, place: str, categorical: bool, decimal: str | None) -> pd.Series:
    """Finite numbers or categories, with NaN where a value is missing."""
    if categorical or isinstance(values.dtype, pd.CategoricalDtype):
        return _categories(*_coded(values), values.name)
    if values.dtype.kind in "Mm":
        return values
    if values.dtype.kind not in "iufb":
        values = parse_numbers(values.astype("str"), place, decimal)
    if values.dtype == "str":
        if (row := stray_word(values)) is not None:
            problem = "is not a number, as most of the column is. Mend it, or list the column in table.categorical."
            raise cell_error(place, values, row, problem)
        values = _categories(*_coded(values), values.name)
        if not set(values.cat.categories) <= set(_TRUTH.values()):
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


def _coded(values: pd.Series) -> tuple[np.ndarray, list[Label]]:
    codes, distinct = pd.factorize(values)
    labels = [_label(value) for value in distinct]
    if "" in labels:
        codes = np.where(codes == labels.index(""), -1, codes)
    return codes, labels


def _label(value: object) -> Label:
    text = str(value).strip().removesuffix(" 00:00:00")
    whole = re.fullmatch(r"([-+]?\d{1,18})([.,]0{1,2}|\.0+)?", text.replace("\u2212", "-"))
    return int(whole[1]) if whole else _TRUTH.get(text.lower(), text)


def _categories(codes: np.ndarray, labels: list[Label], name: object) -> pd.Series:
    texts = pd.Index([str(label) for label in labels], dtype="str")
    categories = texts[texts != ""].unique().sort_values()
    return pd.Series(
        pd.Categorical.from_codes(np.append(categories.get_indexer(texts), -1)[codes], categories), name=name
    )
