"""What an intensity head adds to the events: the time at risk between them, and the baseline that scales it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.estimation.baseline import DAY, Baseline, find_period, fit_baseline
from hawkesdl.estimation.heads import Head
from hawkesdl.estimation.observations import NODE, Observations
from hawkesdl.estimation.scaling import Scaling
from hawkesdl.estimation.settings import ModelSettings
from hawkesdl.estimation.training.trainer import Trained
from hawkesdl.events.between import at_nodes, measured, timed_rows
from hawkesdl.events.history import History
from hawkesdl.events.quadrature import Nodes, Rule, clock_tick, place_nodes, recurring_gaps
from hawkesdl.events.table import EventTable
from hawkesdl.seeds import stream

_MOST_ROUNDS = 3
_WORTH_A_ROUND = 0.02  # root mean square change of the baseline
_PIECE = 65_536


@dataclass(frozen=True, eq=False)
class Timeline:
    """Events and nodes together in the order of time. `order` picks them from the table's events, then the nodes."""

    events: EventTable
    nodes: Nodes
    covariates: pd.DataFrame
    order: np.ndarray

    @classmethod
    def of(cls, events: EventTable, head: Head, history: History | None, model: ModelSettings, seed: int) -> "Timeline":
        """`events` hold their covariates as `between.at_events` gives them."""
        states = bool(measured(head.covariates, history))
        history = history if len(measured(head.covariates, history)) < len(head.covariates) else None
        if history is not None:
            if model.learner == "network":
                _check_clock(events)
            rule = Rule(float(np.clip(40_000 / len(events), 1, 2)), len(events))
        else:  # the states are constant on each piece, so only a baseline needs more than one node there
            strata = 0.1 if model.baseline == "constant" else max(1, 100_000 / len(events))
            rule = Rule(strata, max(500_000, 4 * len(events)))
        nodes = place_nodes(events, rule, stream(seed, "training", "nodes"), history, states)
        rows = timed_rows(events, states)
        if not len(rows):
            raise DataError("Every event is at the very start of its window, so there is no rate to learn.")
        order = np.insert(len(events) + np.arange(len(nodes)), np.searchsorted(nodes.seen, rows, side="right"), rows)
        return cls(events, nodes, at_nodes(events, nodes, head.covariates, history), order)

    def column(self, name: str) -> pd.Series:
        """At the events and the nodes, so that a scaling covers every value that the covariate takes."""
        return pd.concat([self.events.frame[name], self.covariates[name]], ignore_index=True)

    def observations(self, head: Head, scalings: dict[str, Scaling], codes: np.ndarray) -> Observations:
        inputs = [row[self.order] for name in head.covariates for row in scalings[name].encode(self.column(name))]
        exposure = np.append(np.zeros(len(codes)), self.nodes.weights).astype(np.float32)
        codes = np.append(codes, np.full(len(self.nodes), NODE, codes.dtype))
        return Observations(head, inputs, codes[self.order], exposure[self.order])

    @property
    def times(self) -> np.ndarray:
        return np.append(self.events.frame["time"].to_numpy(), self.nodes.times)[self.order]


def _check_clock(events: EventTable) -> None:
    recurring = recurring_gaps(events, 0) if not clock_tick(events) else ()
    # Shorter gaps recur through the rounding of the numbers alone.
    least = 1000 * np.spacing(events.frame["time"].abs().max())
    if gap := next((gap for gap in recurring if gap > least), None):
        raise DataError(
            f"Many events come exactly {gap:.6g} s after the one before, though the times keep to no one clock. A "
            "network could raise its likelihood without limit by spiking there. Round every 'time' to one coarser "
            "step, or use --learner hawkes."
        )


def backfit(
    timeline: Timeline,
    observations: list[Observations],
    model: ModelSettings,
    train: Callable[[list[Observations]], list[Trained]],
) -> tuple[list[Trained], Baseline]:
    """Fit the baseline and the intensity head, which is the first, in turn until the baseline settles."""
    seen, times, cyclic = observations[0], timeline.times, model.baseline == "periodic"
    assert seen.exposure is not None
    period = model.period or (find_period(timeline.events) if cyclic else DAY)
    nodes = np.flatnonzero(seen.codes == NODE)
    event_times, expected = np.delete(times, nodes), seen.exposure[nodes].astype(float)
    baseline, trained = fit_baseline(period, cyclic, event_times, times[nodes], expected), list[Trained]()
    for remaining in reversed(range(_MOST_ROUNDS)):
        factor = baseline.at(times)
        scaled = replace(seen, exposure=(seen.exposure * factor).astype(np.float32))
        trained = [*train([scaled]), *trained[1:]] if trained else train([scaled, *observations[1:]])
        if not remaining:
            break
        expected = seen.exposure[nodes] * _total_intensity(trained[0], seen, nodes)
        refitted = fit_baseline(period, cyclic, event_times, times[nodes], expected)
        if np.average((refitted.at(times[nodes]) - factor[nodes]) ** 2, weights=expected) < _WORTH_A_ROUND**2:
            return trained, refitted
        baseline = refitted
    return trained, baseline


def _total_intensity(trained: Trained, seen: Observations, rows: np.ndarray) -> np.ndarray:
    totals = []
    for part in np.array_split(rows, 1 + len(rows) // _PIECE):
        inputs = np.array([values[part] for values in seen.encoded], np.float32).reshape(-1, len(part))
        totals.append(np.exp(trained.ensemble.log_rates(inputs)).sum(0))
    return np.concatenate(totals)
