"""Covariates computed from earlier events: decayed counts, the time since the last event, and recent types."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pydantic import Field

from hawkesdl.errors import ConfigError, DataError, suggestion
from hawkesdl.events.classes import Classes, Label
from hawkesdl.events.decay import Past, decayed_counts
from hawkesdl.events.ordering import feed_order, window_codes
from hawkesdl.events.settings import HistorySettings, Scale, Weighting
from hawkesdl.events.split import before
from hawkesdl.events.table import OUTCOME_PREFIX, EventTable
from hawkesdl.settings import Settings

HISTORY_PREFIX = "history_"
MAX_COLUMNS = 2000
MAX_VALUES = 2_000_000_000
_MOST_CLASSES_COUNTED = 16
_MOST_CHOSEN_SCALES = 8


class History(Settings):
    """The recipe of the history covariates. It is saved with a model, so that `predict` computes the same ones."""

    types: tuple[Label, ...] = Field(description="The types that are counted.")
    marks: tuple[tuple[Label, ...], ...] | None = Field(None, description="Each type's marks, to count by class.")
    scales: tuple[Scale, ...] = Field(description="Decay times, in seconds.")
    log: bool = Field(True, description="Give log(1 + count) as float32. Otherwise the count, as float64.")
    gap: bool = Field(False, description="Add the log time since the last event.")
    lags: tuple[int, ...] = Field((), description="Add the type of each of these latest events.")
    weights: dict[str, Weighting] = Field({}, description="Add each type's count weighted by these outcomes.")
    strict: bool = Field(False, description="An event sees only earlier times, not earlier rows at its own time.")

    @property
    def classes(self) -> Classes:
        return Classes(self.types, self.marks)

    @property
    def count_names(self) -> tuple[str, ...]:
        """The columns of the plain counts, by class and then by scale."""
        return self._scaled("count", self.classes.names)

    @property
    def names(self) -> tuple[str, ...]:
        types = self.classes.without_marks().names
        weighted = [name for outcome in self.weights for name in self._scaled(outcome, types)]
        suffixes = [""] if len(types) == 2 else [f"_is_{name}" for name in types[1:]]
        recent = [f"{HISTORY_PREFIX}type_{lag}{suffix}" for lag in self.lags for suffix in suffixes]
        return (*self.count_names, *weighted, *[f"{HISTORY_PREFIX}gap"] * self.gap, *recent)

    def strictly(self) -> "History":
        """The recipe that intensity models use."""
        return self.model_copy(update={"strict": True})

    def at_events(self, events: EventTable) -> pd.DataFrame:
        """The columns as they stood just before each event."""
        past = Past.at_events(events.frame["time"].to_numpy(), events.window_edges(), self.strict)
        return self.columns(events.frame, past)

    def at_times(self, events: EventTable, times: np.ndarray, windows: np.ndarray | None = None) -> pd.DataFrame:
        """The columns at any `times`, from strictly earlier events. `windows` are positions in `events.windows`."""
        past = Past.at_times(events.frame["time"].to_numpy(), events.window_edges(), times, windows)
        return self.columns(events.frame, past)

    def columns(self, frame: pd.DataFrame, past: Past) -> pd.DataFrame:
        """A row for each query of `past`, whose events are the rows of `frame`."""
        if len(past.stop) * len(self.names) > MAX_VALUES:
            raise DataError(
                f"{len(self.names):,} history covariates on {len(past.stop):,} rows pass the limit of "
                f"{MAX_VALUES:,} values. Give fewer history.scales, or set history.by=type."
            )
        codes = type_codes = self.classes.without_marks().codes(frame)
        if self.marks is not None:
            codes = self.classes.codes(frame)
        columns = self._counts(past, codes, len(self.classes), None)
        for outcome, weighting in self.weights.items():
            columns += self._counts(past, type_codes, len(self.types), _weights(frame, outcome, weighting))
        if self.gap:
            # Bounded by the scales, so that a tie and a window's first event have finite values.
            gaps = np.minimum(past.query_times - past.latest(past.times, -np.inf), 100 * max(self.scales))
            columns.append(np.log((gaps + min(self.scales) / 100).astype(np.float32)))
        for lag in self.lags:
            recent = past.latest(type_codes, -1, lag)
            indicators = [(recent == code).astype(np.float32) for code in range(len(self.types))]
            columns += [indicators[1] - indicators[0]] if len(self.types) == 2 else indicators[1:]
        return pd.DataFrame(dict(zip(self.names, columns, strict=True)), copy=False)

    def _counts(self, past: Past, codes: np.ndarray, size: int, weights: np.ndarray | None) -> list[np.ndarray]:
        counts = decayed_counts(past, codes, size, self.scales, weights, np.float32 if self.log else np.float64)
        if self.log:
            np.log(np.add(counts, 1, out=counts), out=counts)
        return [counts[:, code, scale] for code in range(size) for scale in range(len(self.scales))]

    def _scaled(self, what: str, labels: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(f"{HISTORY_PREFIX}{what}_{label}_{scale:.12g}s" for label in labels for scale in self.scales)


def plan_history(training: EventTable, settings: HistorySettings, classes: Classes | None = None) -> History:
    """Settle what `settings` leave open, from events that are not held out."""
    classes = classes or Classes.of(training.frame)
    by = settings.by or ("class" if len(classes) <= _MOST_CLASSES_COUNTED else "type")
    recent = settings.recent if settings.recent is not None else 3 if len(classes.types) == 2 else 1
    first_lag = 2 if "last_sign" in training.frame and len(classes.types) == 2 else 1  # no column twice
    history = History(
        types=classes.types,
        marks=classes.marks if by == "class" else None,
        scales=tuple(sorted(set(settings.scales or _scales_of(training)))),
        gap=settings.gap,
        lags=tuple(range(first_lag, recent + 1)),
        weights=settings.weights,
    )
    if len(history.names) > MAX_COLUMNS:
        raise ConfigError(
            f"These settings give {len(history.names):,} history covariates; the limit is {MAX_COLUMNS:,}. "
            "Give fewer history.scales, lower history.recent, or set history.by=type."
        )
    return history


def add_history(
    events: EventTable, settings: HistorySettings, training_rows: int | None = None, classes: Classes | None = None
) -> EventTable:
    """`events` with history covariates in place of any it had. The recipe follows its first `training_rows`."""
    if settings.enabled is False:
        return events
    history = plan_history(events if training_rows is None else before(events, training_rows), settings, classes)
    stale = {*history.names, *events.history_names}

    def extended(names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return None if names is None else (*(name for name in names if name not in stale), *history.names)

    kept = events.frame[[name for name in events.frame if name not in stale]]
    return replace(
        events,
        frame=pd.concat([kept, history.at_events(events).set_axis(kept.index)], axis=1),
        history=history,
        type_covariates=extended(events.type_covariates),
        mark_covariates=extended(events.mark_covariates) if "mark" in kept else events.mark_covariates,
    )


def with_history(rows: pd.DataFrame, history: History | None) -> pd.DataFrame:
    """`rows`, in their own order, with the history covariates that they lack computed from their events."""
    lacking = [name for name in history.names if name not in rows] if history else []
    if history is None or not lacking:
        return rows
    frame = rows.assign(type=history.types[0]) if len(history.types) == 1 and "type" not in rows else rows
    needed = ["time", "type", *["mark"] * (history.marks is not None), *history.weights]
    if absent := [name for name in needed if name not in frame]:
        raise DataError(
            f"The rows have no column {lacking[0]!r}, and no {absent[0]!r} to compute it from. Supply the model's "
            f"history covariates, or events with the columns {', '.join(needed)}."
        )
    times, (codes, labels) = frame["time"].to_numpy(float), window_codes(frame)
    order, edges, _ = feed_order(times, codes, len(labels))
    if order is not None:
        frame, times = frame[needed].take(order), times[order]
    computed = history.columns(frame, Past.at_events(times, edges, history.strict))[lacking]
    if order is not None:
        computed = computed.take(np.argsort(order))
    return pd.concat([rows, computed.set_axis(rows.index)], axis=1)


def _scales_of(events: EventTable) -> list[float]:
    """Round scales, evenly spread in logarithm from the short gaps to the span of about a hundred events."""
    gaps = np.diff(events.frame["time"].to_numpy())
    borders = events.window_edges()
    gaps[borders[(borders > 0) & (borders < len(events))] - 1] = 0
    gaps = gaps[gaps > 0]
    if not len(gaps):
        raise DataError("No two training events of one window differ in time, so history has no scale. Check 'time'.")
    longest = min(100 * gaps.mean(), gaps.sum() / len(events.windows) / 3)
    shortest = min(np.quantile(gaps[:: 1 + len(gaps) // 200_000], 0.02), longest / 10)
    low, high = np.round(2 * np.log10(np.clip([shortest, longest], 1e-9, 1e12)))  # in half decades
    steps = np.round(np.linspace(low, high, int(min(_MOST_CHOSEN_SCALES, max(4, (high - low) // 2 + 1)))))
    return [float(f"{10 ** (step / 2):.0e}") for step in steps]


def _weights(frame: pd.DataFrame, outcome: str, weighting: Weighting) -> np.ndarray:
    outcomes = [name for name in frame if name.startswith(OUTCOME_PREFIX) and frame[name].dtype.kind in "iuf"]
    if outcome not in outcomes:
        raise ConfigError(
            f"history.weights names {outcome!r}, which is not a numeric outcome_* column. "
            + (suggestion(outcome, outcomes) or "Rename one with table.columns, such as {outcome_size: size}.")
        )
    values = frame[outcome].to_numpy(float)
    with np.errstate(all="ignore"):
        weights = np.exp(values) if weighting == "exp" else np.log1p(values) if weighting == "log" else values
    if len(bad := np.flatnonzero(~((weights >= 0) & (weights <= 1e25)))):
        raise DataError(
            f"Column {outcome!r}, event {bad[0] + 1:,}: {values[bad[0]]} gives the weight {weights[bad[0]]} under "
            f"{weighting!r}. Weights lie between 0 and 1e25: mend the value, or change history.weights."
        )
    return weights
