"""Fitted and observed rates along each covariate, such as a cell's place field, and along the baseline's period."""

import numpy as np
import pandas as pd

from hawkesdl.events.between.features import at_nodes, measured
from hawkesdl.events.decay import Past
from hawkesdl.models.interface import Model
from hawkesdl.scores.probabilities import class_label
from hawkesdl.scores.timing import Rates

BINS, MOST_COVARIATES, MOST_TYPES = 40, 4, 6
SINCE_LAST = "log10 s since an event"
_MOST_NODES = 1_000_000


def profile_table(model: Model, fitted: Rates, true: Rates | None, period: float | None) -> pd.DataFrame:
    """A row for each type and each bin of a covariate: `curve`, `covariate`, `value`, `level` (a category's label),
    `seconds` spent there, `events`, and the mean rate while there: `observed`, `fitted` and, if known, `true`.
    """
    span, history = fitted.span, model.history
    part = slice(_MOST_NODES)  # the first stretch of a long sample shows the same curves
    nodes = span.nodes.take(part)
    rows = np.arange(len(span.rows) if len(nodes) == len(span.nodes) else span.gaps[part][-1])
    names = measured(model.type_covariates, history)[: MOST_COVARIATES - (period is not None) - (history is not None)]
    between = at_nodes(span.events, nodes, names, None)
    axes = {name: (between[name], fitted.frame[name].iloc[rows]) for name in names}
    times = fitted.frame["time"].to_numpy()[rows]
    if period is not None:
        axes[f"time modulo {period:g} s"] = pd.Series(nodes.times % period), pd.Series(times % period)
    if history is not None:
        every, edges = span.events.frame["time"].to_numpy(), span.events.window_edges()
        pasts = Past(every, edges, nodes.times, edges[nodes.windows], nodes.seen), Past.at_events(every, edges, True)
        at_node, at_event = (pd.Series(np.log10(past.query_times - past.latest(every, -np.inf))) for past in pasts)
        axes[SINCE_LAST] = at_node, at_event.iloc[span.rows[rows]]
    labels = fitted.probabilities.classes.types
    shown = np.sort(np.argsort(-fitted.expected.sum(0), kind="stable")[:MOST_TYPES])
    tables = []
    for name, (at_node, at_event) in axes.items():
        node_bins, event_bins, bins = _binned(at_node, at_event)
        size = len(bins) + 1  # the last takes what is outside
        seconds = np.bincount(node_bins, nodes.weights, size)[:-1]
        for position in shown:
            events = np.bincount(event_bins[fitted.types[rows] == position], minlength=size)[:-1]
            totals = {"observed": events}
            for column, rates in {"fitted": fitted, "true": true}.items():
                if rates is not None:
                    type_code = rates.probabilities.types.classes.names.index(str(labels[position]))
                    expected = nodes.weights * rates.baseline[part] * rates.intensities[part, type_code]
                    totals[column] = np.bincount(node_bins, expected, size)[:-1]
            means = {column: total / np.where(seconds > 0, seconds, np.nan) for column, total in totals.items()}
            table = bins.assign(curve=class_label(labels[position]), covariate=name, seconds=seconds, events=events)
            tables.append(table.assign(**means)[seconds > 0])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _binned(at_node: pd.Series, at_event: pd.Series) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """The bin of each node and of each event, and each bin's `value` and `level`."""
    levels = at_node.value_counts().index if at_node.iloc[:: 1 + len(at_node) // 5000].nunique() <= BINS else None
    if at_node.dtype.kind not in "biuf":
        levels = at_node.value_counts().index[:BINS]
        bins = pd.DataFrame({"value": np.arange(len(levels), dtype=float), "level": levels.astype(str)})
    elif levels is not None and len(levels) <= BINS:
        levels = levels.sort_values()
        bins = pd.DataFrame({"value": levels.astype(float), "level": ""})
    else:
        values = [column.to_numpy(float, na_value=np.nan) for column in (at_node, at_event)]
        finite = [numbers[np.isfinite(numbers)] for numbers in values]
        ends = np.array([np.quantile(numbers, [0.002, 0.998]) for numbers in finite if len(numbers)])
        borders = np.linspace(ends.min(), ends.max(), int(np.clip(len(at_event) ** 0.5 / 2, 24, BINS)) + 1)
        places = [(np.searchsorted(borders, numbers) - 1) % len(borders) for numbers in values]
        return places[0], places[1], pd.DataFrame({"value": (borders[1:] + borders[:-1]) / 2, "level": ""})
    return levels.get_indexer(at_node) % (len(levels) + 1), levels.get_indexer(at_event) % (len(levels) + 1), bins
