"""How well a model says when events come: its log-likelihood, and its risk where the truth is known.

    log-likelihood = sum over events of log rate_i(t) + log p(k | i)  -  integral of sum over types of rate_i(t) dt

i, k: an event's type and mark. rate_i(t) = baseline(t) * intensity_i(X_t), per second.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.events.between.features import at_events, measured, nodes_at_once, timed_rows
from hawkesdl.events.between.quadrature import Nodes, Rule, nodes_at_events, place_nodes, spans
from hawkesdl.events.split import HeldOut
from hawkesdl.events.table import EventTable
from hawkesdl.models.interface import IntensityModel
from hawkesdl.models.level.filtered import FilteredLevel, intensities_at
from hawkesdl.models.level.level import Level
from hawkesdl.models.references import ConstantRates
from hawkesdl.scores.probabilities import Probabilities, at_codes
from hawkesdl.scores.risk import BATCHES, estimate

_STRATA = 200_000  # in all, where the events are few
_FEW_TYPES = 25  # with more, there are fewer strata, as each node holds every type's rate


@dataclass(frozen=True, eq=False)
class Span:
    """The time in which held-out events were observed. rows: those of `events` whose times can be scored."""

    held_out: HeldOut
    rows: np.ndarray
    nodes: Nodes
    duration: float

    @classmethod
    def of(cls, held_out: HeldOut, models: Sequence[IntensityModel], rng: np.random.Generator) -> "Span":
        """With nodes that resolve each of `models`, which are then all judged on the same ones."""
        events = held_out.context
        events.observed.check_rates()
        states = any(measured(model.type_covariates, model.history) for model in models)
        histories = [model.history for model in models if model.history is not None]
        fastest = min(histories, key=lambda history: min(history.scales), default=None)
        strata = _STRATA * _FEW_TYPES / max([_FEW_TYPES, *(len(model.classes.types) for model in models)])
        summaries = [model.summary() for model in models if hasattr(model, "summary")]
        periods = tuple({summary["baseline_period"] for summary in summaries if "baseline_period" in summary})
        rule = Rule(float(np.clip(strata / len(held_out), 2 if histories else 1, 30)), 2_000_000, True, periods)
        starts, ends = spans(events, states)
        nodes = place_nodes(events, rule, rng, fastest, states)
        return cls(held_out, timed_rows(events, states), nodes, float((ends - starts).sum()))

    @property
    def events(self) -> EventTable:
        return self.held_out.context

    @cached_property
    def positions(self) -> np.ndarray:
        """Of `rows` among the held-out events."""
        return np.searchsorted(self.held_out.scored, self.rows)

    @cached_property
    def gaps(self) -> np.ndarray:
        """For each node, the position in `rows` of the next event, with the windows laid end to end."""
        return np.searchsorted(self.rows, self.nodes.seen)


@dataclass(frozen=True, eq=False)
class Rates:
    """A model over a span. intensities: (nodes, types). baseline: at the nodes. frame: the events as it reads them.

    probabilities: of each held-out event. log_rates: (types) at each of the span's `rows`.
    level: if the model has one, all of these are at its filtered value.
    """

    span: Span
    intensities: np.ndarray
    baseline: np.ndarray
    frame: pd.DataFrame
    probabilities: Probabilities
    log_rates: np.ndarray
    level: FilteredLevel | None = None

    @classmethod
    def of(cls, model: IntensityModel, span: Span, level: Level | None = None) -> "Rates":
        events, nodes, names, types = span.events, span.nodes, model.type_covariates, len(model.classes.types)
        frame, filtered = at_events(events, names, model.history), FilteredLevel(level, events) if level else None
        probabilities, frame = Probabilities.of(model, span.held_out.pick(frame)), frame.iloc[span.rows]
        with np.errstate(divide="ignore"):
            log_rates = model.log_intensities(frame) + np.log(model.baseline(frame["time"].to_numpy()))[:, None]
        if filtered:
            of_events = nodes_at_events(events)
            log_rates += np.log(filtered.on_types(np.exp(log_rates), of_events.take(span.rows)))
            logs = filtered.on_classes(probabilities.logs, of_events.take(span.held_out.scored))
            probabilities = replace(probabilities, logs=logs)
        intensities = np.empty((len(nodes), types), float if types <= _FEW_TYPES else np.float32, "F")
        for start in range(0, len(nodes), size := nodes_at_once(events, types, len(names))):
            part = slice(start, start + size)
            intensities[part] = intensities_at(model, events, nodes.take(part), filtered)
        return cls(span, intensities, model.baseline(nodes.times), frame, probabilities, log_rates, filtered)

    @cached_property
    def types(self) -> np.ndarray:
        return self.probabilities.types.classes.codes(self.frame)

    @cached_property
    def expected(self) -> np.ndarray:
        """The events of each type that are expected before each of `rows` since the last, and after them all."""
        weights, size = self.span.nodes.weights * self.baseline, len(self.span.rows) + 1
        return np.column_stack([np.bincount(self.span.gaps, weights * column, size) for column in self.intensities.T])

    @cached_property
    def log_marks(self) -> np.ndarray:
        """log p(k | i) of each of `rows`."""
        probabilities = self.probabilities.for_labels_of(self.frame)
        return at_codes(probabilities.log_marks[self.span.positions], probabilities.classes.codes(self.frame))

    @cached_property
    def terms(self) -> np.ndarray:
        """The log-likelihood of each of `rows` and the wait before it. The last also takes the wait after it."""
        logs, waits = at_codes(self.log_rates, self.types) + self.log_marks, self.expected.sum(1)
        terms = np.where(np.isnan(logs), 0, logs) - waits[:-1]  # an event of an unknown class adds only its wait
        terms[-1:] -= waits[-1]
        return terms


def likelihood_totals(rates: Rates, reference: ConstantRates) -> pd.Series:
    """What `log_likelihoods` needs. Those of several spans add up."""
    span = rates.span
    labelled = Probabilities.of(reference, rates.frame.head(1)).for_labels_of(rates.frame)
    constant = labelled.values[0] * reference.rates.sum()
    poisson = float(labelled.classes.counts(rates.frame) @ np.log(constant) - constant.sum() * span.duration)
    log_types = at_codes(rates.log_rates, rates.types) - np.logaddexp.reduce(rates.log_rates, axis=1)
    known = ~np.isnan(log_types + rates.log_marks)
    totals = {"all": rates.terms.sum(), "types": log_types[known].sum(), "marks": rates.log_marks[known].sum()}
    sizes = {"events": len(span.rows), "duration": span.duration, "expected": rates.expected.sum()}
    return pd.Series(totals | sizes | {"poisson": poisson}, dtype=float)


def log_likelihoods(totals: pd.Series) -> dict[str, Any]:
    per_event, per_time = ((totals / totals[size]).to_dict() for size in ("events", "duration"))
    return {
        "log_likelihood": float(totals["all"]),
        "log_likelihood_per_event": per_event["all"],
        "time_log_likelihood_per_event": per_event["all"] - per_event["types"] - per_event["marks"],
        "type_log_likelihood_per_event": per_event["types"],
        "mark_log_likelihood_per_event": per_event["marks"],
        "log_likelihood_per_time": per_time["all"],
        "poisson_log_likelihood_per_event": per_event["poisson"],
        "poisson_log_likelihood_per_time": per_time["poisson"],
        "expected_events": float(totals["expected"]),
    }


def likelihood_risk(fitted: Rates, true: Rates) -> dict[str, Any]:
    """The risk of section 2, per unit of time, with standard errors, and the error of the intensities.

        likelihood_risk          = (the truth's log-likelihood - the fit's) / T
        expected_likelihood_risk = 1/T  integral of sum over i of  r log(r / s) - r + s,  plus the marks' expected risk
        intensity_errors         = for each type, the root mean square over time of  (fitted / true intensity - 1)

    r, s: the true and the fitted rate of type i. The intensities are those at a baseline of mean 1.
    """
    span, classes = fitted.span, fitted.probabilities.classes
    weights = span.nodes.weights
    order = pd.Index(true.probabilities.types.classes.names).get_indexer(fitted.probabilities.types.classes.names)
    by_gap = np.minimum(np.arange(len(span.rows) + 1) * BATCHES // len(span.rows), BATCHES - 1)

    def by_batch(values: np.ndarray, batches: np.ndarray) -> np.ndarray:
        return np.bincount(batches, values, BATCHES) * BATCHES / span.duration

    excess, errors, level = np.zeros(len(weights)), {}, np.average(true.baseline, weights=weights)
    for label, estimated, truth in zip(classes.types, fitted.intensities.T, true.intensities.T[order], strict=True):
        r, s = truth * true.baseline, estimated * fitted.baseline
        excess += r * np.log(r / s, out=np.zeros(len(r)), where=r > 0) - r + s
        ratios = np.divide(estimated, truth * level, out=np.ones(len(r)), where=truth > 0)
        errors[str(label)] = float(np.average((ratios - 1) ** 2, weights=weights) ** 0.5)
    truth, rows = true.probabilities.on(classes), span.positions
    shares = truth.values[rows]
    marks = np.subtract(
        truth.log_marks[rows], fitted.probabilities.log_marks[rows], out=np.zeros(shares.shape), where=shares > 0
    )
    expected = by_batch(weights * excess, by_gap[span.gaps]) + by_batch((shares * marks).sum(1), by_gap[:-1])
    return {
        **estimate("likelihood_risk", by_batch(true.terms - fitted.terms, by_gap[:-1])),
        **estimate("expected_likelihood_risk", expected),
        "intensity_error": max(errors.values()),
        "intensity_errors": errors,
    }
