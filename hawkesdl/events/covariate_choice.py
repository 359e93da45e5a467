"""Which columns a fit reads, and the checks that none of them is the answer in disguise."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, DataError, suggestion
from hawkesdl.events.classes import Label
from hawkesdl.events.reading.layout import folded
from hawkesdl.events.table import OUTCOME_PREFIX, RESERVED, EventTable

Names = tuple[str, ...]
MarkNames = Names | dict[Label, Names]

MAX_CATEGORIES = 1000
_SAMPLE = 5000
_ENOUGH = 60  # with fewer events, a column can match the labels by chance
_OUTCOME_WORDS = {"size", "price", "volume", "magnitude", "mag", "qty", "quantity", "amount", "notional"}
_STATE_WORDS = {"bid", "ask", "queue", "mid", "tick", "book", "last", "prev", "previous", "past", "lag", "history"}
_OWN_WORDS = {"log", "event", "order", "trade"}  # which leave a size that of the event itself
_BY_NAME = "List the covariates to use with --type-covariates and --mark-covariates"


def choose_covariates(
    events: EventTable,
    type_covariates: Sequence[str] | None = None,
    mark_covariates: Sequence[str] | Mapping[Label, Sequence[str]] | None = None,
) -> tuple[Names, MarkNames]:
    """X and Y: those asked for, else those that the data lists, else every other column. All are checked."""
    sample = events.frame.iloc[:: 1 + len(events) // _SAMPLE]
    for_types = _chosen(events, type_covariates, events.type_covariates)
    for_marks: MarkNames
    if "mark" not in sample:
        if mark_covariates:
            raise ConfigError("Mark covariates were given, but the events have no 'mark' column. Leave them out.")
        for_marks = ()
    elif isinstance(mark_covariates, Mapping):
        types = {str(label): label for label in sorted(events.frame["type"].unique().tolist())}
        asked = {str(label): names for label, names in mark_covariates.items()}
        if unknown := [label for label in asked if label not in types]:
            raise ConfigError(
                f"Mark covariates name the type {unknown[0]!r}, which no event has. {suggestion(unknown[0], types)}"
            )
        for_marks = {label: _chosen(events, asked.get(key), events.mark_covariates) for key, label in types.items()}
    else:
        for_marks = _chosen(events, mark_covariates, events.mark_covariates)
    mark_names = mark_covariate_names(for_marks)
    # What a simulation or an ingest lists, and what is computed from earlier events, is sound by construction.
    trusted = {*(events.type_covariates or ()), *(events.mark_covariates or ()), *events.history_names}
    for name in dict.fromkeys([*for_types, *mark_names]):
        if name not in trusted:
            _check_usable(events.frame[name], sample[name])
            _check_no_leak(sample, name, "type" if name in for_types else None, "mark" if name in mark_names else None)
    return for_types, for_marks


def choose_outcomes(events: EventTable, asked: Sequence[str] | None, trusted: Collection[str]) -> Names:
    """The outcomes that may be read as soon as their event has come, which a later return or a duration may not.

    They are those `asked` for, or else the `trusted` and those that are named as the event's size.
    """
    present = [name for name in events.frame if name.startswith(OUTCOME_PREFIX)]
    for name in (*(asked or ()), *trusted):
        if name not in present:
            raise ConfigError(f"The events have no outcome {name!r}. {suggestion(name, present)}".strip())
    if asked is not None:
        return tuple(dict.fromkeys(asked))
    sizes = [name for name in present if is_size(name) and events.frame[name].dtype.kind in "iuf"]
    return tuple(name for name in present if name in trusted or name in sizes)


def is_size(outcome: str) -> bool:
    """Whether it is named as the size of its event. An `amount` may be a claim that takes months to settle."""
    words = words_of(outcome.removeprefix(OUTCOME_PREFIX)) - _OWN_WORDS
    return bool(words) and words <= _OUTCOME_WORDS - {"amount"}


def words_of(name: str) -> set[str]:
    return set(folded(re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name)).split("_"))


def mark_covariate_names(covariates: Sequence[str] | Mapping[Label, Sequence[str]]) -> Names:
    """Each name once, whether the types share one list or have their own."""
    groups = covariates.values() if isinstance(covariates, Mapping) else [covariates]
    return tuple(dict.fromkeys(name for group in groups for name in group))


def _chosen(events: EventTable, asked: Sequence[str] | None, listed: Names | None) -> Names:
    if asked is not None:
        return tuple(dict.fromkeys(_known(events, name) for name in asked))
    if listed is not None:
        return listed
    for name in events.covariates:
        words = words_of(name)
        is_state = words & _STATE_WORDS or (events.states is not None and name in events.states)
        if words & _OUTCOME_WORDS and not is_state:
            raise DataError(
                f"The column {name!r} looks like an outcome of the event itself, which would leak the answer. "
                f"{_BY_NAME} (from: {', '.join(events.covariates[:20])}), or rename it {OUTCOME_PREFIX}{name}."
            )
        if _is_identifier(events.frame[name].iloc[:_SAMPLE], "id" in words):
            raise DataError(f"The column {name!r} looks like an identifier, which predicts nothing. {_BY_NAME}.")
    return events.covariates


def _is_identifier(values: pd.Series, called_id: bool) -> bool:
    if values.dtype.kind not in "iu" or len(values) < 10:
        return False
    return values.is_unique and (called_id or int(values.max()) - int(values.min()) == len(values) - 1)


def _known(events: EventTable, name: str) -> str:
    if name in events.covariates:
        return name
    if folded(name) in RESERVED or folded(name).startswith(OUTCOME_PREFIX):
        raise ConfigError(
            f"{name!r} describes the event itself, so it cannot be a covariate. Covariates are known just before "
            f"the event. {suggestion('', events.covariates)}"
        )
    if len(alike := [other for other in events.covariates if folded(other) == folded(name)]) == 1:
        return alike[0]
    raise ConfigError(f"The events have no covariate {name!r}. {suggestion(name, events.covariates)}".strip())


def _check_usable(values: pd.Series, sample: pd.Series) -> None:
    if values.dtype.kind in "Mm":
        raise DataError(
            f"The column {values.name!r} holds dates or times, and a covariate is a number or a category. "
            f"{_BY_NAME}, or turn it into a number."
        )
    if values.dtype.kind not in "iufb":
        count = values.nunique()
        if count > MAX_CATEGORIES or (count > 20 and sample.nunique() > sample.count() / 2):
            raise DataError(
                f"The column {values.name!r} has {count:,} labels in {len(values):,} events, so it looks like "
                f"an identifier, not a category (the limit is {MAX_CATEGORIES:,}). {_BY_NAME}, or group its values."
            )


def _check_no_leak(sample: pd.DataFrame, name: str, *labels: str | None) -> None:
    """Refuse a covariate that settles the type, or each type's mark, without one exception."""
    values = sample[name]
    codes = pd.factorize(values, sort=True, use_na_sentinel=False)[0]
    types = pd.factorize(sample["type"])[0]
    for label in filter(None, labels):
        groups = types if label == "mark" else np.zeros_like(types)
        if _settles(codes, pd.factorize(sample[label])[0], groups, values.dtype.kind in "iuf"):
            raise DataError(
                f"The column {name!r} gives the {label} away: it tells the {label} of all {len(sample):,} events "
                "checked. A covariate must be known before the event. Leave it out of --type-covariates and "
                f"--mark-covariates, or rename it {OUTCOME_PREFIX}{name}."
            )


def _settles(codes: np.ndarray, labels: np.ndarray, groups: np.ndarray, ordered: bool) -> bool:
    """Whether, within each group, the value (or for numbers, its range) fixes the label.

    The evidence is how often the label changes from one event to the next: labels that come in long runs match any
    slow covariate, and a rare label can fall at the extreme of an honest one.
    """
    by_group = np.argsort(groups, kind="stable")
    if ((np.diff(labels[by_group]) != 0) & (np.diff(groups[by_group]) == 0)).sum() < _ENOUGH / 2:
        return False
    order = np.lexsort((codes, groups))
    same_group = np.diff(groups[order]) == 0
    same_value, changes = same_group & (np.diff(codes[order]) == 0), same_group & (np.diff(labels[order]) != 0)
    if (same_value & changes).any():
        return False
    one_range_each = changes.sum() == len(np.unique(groups * (labels.max() + 1) + labels)) - len(np.unique(groups))
    return bool(same_value.mean() > 0.8 or (ordered and one_range_each))
