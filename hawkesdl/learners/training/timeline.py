"""What an intensity head adds to the events: the time at risk between them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.between.features import at_nodes, measured, timed_rows
from hawkesdl.events.between.quadrature import Nodes, Rule, place_nodes, recurring_gaps
from hawkesdl.events.classes import Classes
from hawkesdl.events.history import History
from hawkesdl.events.table import EventTable
from hawkesdl.learners.specification import Offset, Specification
from hawkesdl.learners.training.head_data import NODE, IntensityData
from hawkesdl.learners.training.scaling import Scaling
from hawkesdl.models.baseline.choice import Proposal, propose_baseline
from hawkesdl.models.heads import Head, classes_for
from hawkesdl.seeds import stream

# Strata per event under history. Few events can afford more, and among many the nodes' noise no longer matters.
_EVENTS, _STRATA = (20_000, 40_000, 250_000, 600_000), (2, 1, 1, 0.25)
# Of the last node's weight. With none, the rate could rise without limit at an event that no node resembles.
_EVENT_EXPOSURE = 1e-6


@dataclass(frozen=True, eq=False)
class Timeline:
    """Events and nodes together in the order of time. `order` picks them from the table's events, then the nodes.

    offset: at the nodes, as `Specification.offset` gives it.
    """

    events: EventTable
    nodes: Nodes
    covariates: pd.DataFrame
    order: np.ndarray
    history: History | None
    proposal: Proposal | None
    classes: Classes
    offset: np.ndarray | None

    @classmethod
    def of(
        cls,
        events: EventTable,
        head: Head,
        history: History | None,
        specification: Specification,
        seed: int,
        offset: Offset | None,
    ) -> "Timeline":
        """`events` hold their covariates as `at_events` gives them."""
        classes = classes_for(specification.model, specification.classes)
        states = bool(measured(head.covariates, history))
        history = history if len(measured(head.covariates, history)) < len(head.covariates) else None
        proposal = propose_baseline(events, specification.model, states, classes)
        if history is not None:
            rule = Rule(float(np.interp(len(events), _EVENTS, _STRATA)), len(events))
        else:  # the states are constant on each piece, so only a baseline or an offset needs more than one node there
            strata = 0.1 if proposal is None and offset is None else max(1, 100_000 / len(events))
            rule = Rule(strata, max(500_000, 4 * len(events)))
        nodes = place_nodes(events, rule, stream(seed, "training", "nodes"), history, states)
        rows = timed_rows(events, states)
        if not len(rows):
            raise DataError("Every event is at the very start of its window, so there is no rate to learn.")
        order = np.insert(len(events) + np.arange(len(nodes)), np.searchsorted(nodes.seen, rows, side="right"), rows)
        if events.observed.shared_calendar:  # the trainer's folds are runs of these rows
            order = order[np.argsort(np.append(events.frame["time"], nodes.times)[order], kind="stable")]
        covariates = at_nodes(events, nodes, head.covariates, history)
        return cls(events, nodes, covariates, order, history, proposal, classes, offset(nodes) if offset else None)

    def column(self, name: str) -> pd.Series:
        """At the events and the nodes, so that a scaling covers every value that the covariate takes."""
        return pd.concat([self.events.frame[name], self.covariates[name]], ignore_index=True)

    def observations(self, head: Head, scalings: dict[str, Scaling], codes: np.ndarray) -> IntensityData:
        inputs = [row[self.order] for name in head.covariates for row in scalings[name].encode(self.column(name))]
        near = self.nodes.weights[(np.searchsorted(self.nodes.seen, np.arange(len(codes)), side="right") - 1).clip(0)]
        exposure = np.append(_EVENT_EXPOSURE * near, self.nodes.weights).astype(np.float32)
        codes = np.append(codes, np.full(len(self.nodes), NODE, codes.dtype))
        windows = np.append(self.events.window_positions(), self.nodes.windows)[self.order]
        data = IntensityData(
            head,
            inputs,
            codes[self.order],
            exposure[self.order],
            head.types(self.classes),
            scalings=tuple(scalings[name] for name in head.covariates for _ in scalings[name].inputs),
            subjects=self.events.subjects.astype(np.int32)[windows],
        )
        if self.offset is None:
            return data
        return data.under(np.vstack([np.ones((len(self.events), self.offset.shape[1])), self.offset])[self.order])

    def without_history(self) -> "Timeline":
        """Once they are encoded, the history covariates at the nodes would only take up memory."""
        return replace(self, covariates=self.covariates[measured(list(self.covariates), self.history)].copy())

    @property
    def times(self) -> np.ndarray:
        return np.append(self.events.frame["time"].to_numpy(), self.nodes.times)[self.order]


def check_no_fixed_delay(events: EventTable) -> None:
    recurring = () if events.observed.tick else recurring_gaps(events)
    # Shorter gaps recur through the rounding of the numbers alone.
    least = 1000 * np.spacing(events.frame["time"].abs().max())
    if gap := next((gap for gap in recurring if gap > least), None):
        raise DataError(
            f"Many events come exactly {gap:.6g} s after the one before, though the times are not multiples of one "
            "step. A network could raise its likelihood without limit by spiking there. Give the precision that "
            "matters with --set table.tick=SECONDS, or use --learner hawkes."
        )
