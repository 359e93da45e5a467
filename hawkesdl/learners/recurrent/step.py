"""A recurrent model, one event at a time. Its networks are the torch modules that were trained."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from hawkesdl.learners.recurrent.encoders import zero_state
from hawkesdl.learners.recurrent.features import StepRows
from hawkesdl.learners.recurrent.history import LinearModels
from hawkesdl.learners.recurrent.kernels import INSTANT
from hawkesdl.learners.recurrent.network import Member, RecurrentNetwork
from hawkesdl.learners.training.scaling import Scaling, as_row, blurred, scaled
from hawkesdl.learners.training.workers import full_precision
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.forward.interface import Reads
from hawkesdl.models.step import LONG_AGO, Answer, Event, Step
from hawkesdl.models.tracing.nested import mapped
from hawkesdl.models.tracing.torch_calls import call
from hawkesdl.models.tracing.traced import lookup


class _Past(NamedTuple):
    """The state after the latest step. `code`, `values` and `jumps` describe that step, as a tie may add to it."""

    time: np.ndarray
    first_time: np.ndarray
    depth: np.ndarray
    code: np.ndarray
    values: np.ndarray  # (1, inputs), summed over its events
    jumps: np.ndarray  # (1, sources)
    counts: np.ndarray  # (sources, scales)
    recent: np.ndarray  # (classes, memories)
    latest: np.ndarray  # (steps that the delay kernel reads, 1 + sources), of their times and jumps
    members: list[tuple[np.ndarray, Any]]  # each one's summary of the past, and its encoder's state


class RecurrentStep(Step):
    def __init__(
        self,
        linear: LinearModels,
        network: RecurrentNetwork,
        scalings: Sequence[Scaling],
        strict: bool,
        baseline: Baseline,
    ) -> None:
        covariates = {scaling.name: scaling.column for scaling in scalings}
        outcomes = [replace(s.column, optional=True) for s in linear.features.scalings if s.name not in covariates]
        self.reads = Reads(linear.features.classes, tuple(covariates.values()), tuple(outcomes), bool(covariates))
        self.linear, self.network, self.scalings, self.kernels = linear, network, scalings, linear.features.kernels
        self.strict, self.baseline, self.blurred = strict, baseline, blurred(scalings)
        self.members = cast(list[Member], list(network.members))
        self._call = partial(call, device=network.mixture_weights.device)
        self._memories = linear.shares.recurrence != 0

    def start(self) -> _Past:
        """The encoders have read the empty step that opens a window."""
        features, zero = self.linear.features, np.zeros(1)
        sources = features.class_sources + len(features.weight_inputs)
        values, jumps = np.zeros((1, sum(len(scaling.inputs) for scaling in features.scalings))), np.zeros((1, sources))
        counts = np.zeros((sources, len(self.kernels.scales)))
        recent = np.zeros((len(self.linear.classes), self._memories.sum()))
        latest = np.zeros((self.kernels.depth, 1 + sources))
        states = [mapped(lambda tensor: tensor.cpu().numpy(), zero_state(member, 1)) for member in self.members]
        members = self._encoded(StepRows(zero, zero, zero, zero, zero, values, jumps, counts[None]), zero - 1, states)
        return _Past(zero + LONG_AGO, zero, zero, zero - 1, values, jumps, counts, recent, latest, members)

    def update(self, seen: _Past, whole: _Past, event: Event) -> _Past:
        """The event's step, with any events that are tied with it, takes the place of all that it did not see."""
        linear, features, joins, time = self.linear, self.linear.features, event.tied > 0, event.time
        columns, given = (*self.reads.covariates, *self.reads.outcomes), [*event.covariates, *event.outcomes]
        inputs = as_row(scaled(features.scalings, columns, given).values())
        known = lookup(self.reads.codes_among(features.classes), event.code)
        source = lookup(np.append(features.sources, -1)[self.reads.codes_among(features.classes)], event.code)
        of_source = source == np.arange(features.class_sources)
        jumps = np.concatenate([of_source[None], np.exp(inputs[:, features.weight_inputs])], 1)
        jumps, values = jumps + np.where(joins, whole.jumps, 0), inputs + np.where(joins, whole.values, 0)
        sizes, wait, depth = event.tied + 1, time - seen.time, seen.depth + 1
        code = np.where(joins, np.where(whole.code == known, known, -1), known)
        first_time = np.where(seen.depth > 0, seen.first_time, time)
        counts = seen.counts * np.exp(-wait / self.kernels.scales) + jumps.reshape(-1, 1)
        of_class = lookup(self.reads.codes_among(linear.classes), event.code) == np.arange(len(linear.classes))
        kept = np.where(joins, 1, np.exp(-1 / linear.shares.memories[self._memories]))
        latest = np.concatenate([np.column_stack([time, jumps]), seen.latest])[:-1]
        rows = StepRows(time, wait, time - first_time, depth, sizes, values / sizes, jumps, counts[None])
        members = self._encoded(rows, code, [state for _, state in seen.members])
        recent = whole.recent * kept + of_class[:, None]
        return _Past(time, first_time, depth, code, values, jumps, counts, recent, latest, members)

    def read(self, past: _Past, time: np.ndarray, covariates: np.ndarray) -> Answer:
        kernels, shares, tick = self.kernels, self.linear.shares, np.array([self.kernels.tick], float)
        age, lags = np.where(past.depth > 0, time - past.time, kernels.knots[-1] + tick), time - past.latest[:, 0]
        decays, inputs = self._decays(age), as_row(scaled(self.scalings, self.reads.covariates, covariates).values())
        summaries = np.empty((1, 0, 2 * self.network.architecture.width), np.float32)
        summaries = np.concatenate([summaries, *(summary for summary, _ in past.members)], 1)

        counts = np.column_stack([past.counts * decays, kernels.delayed(lags, tick) @ past.latest[:, 1:]])
        offsets = shares.backgrounds + shares.recurrence_factors * (past.recent @ shares.recurrence[self._memories])
        linear = _as_single(shares.logs(offsets, _as_single(counts[None])))
        sizes = np.exp(self._call(self.network.log_probabilities, summaries, kernels.describe(age), inputs, linear))
        if self.baseline.groups:
            sizes = sizes * self.baseline.by_type(time)[:, self.linear.classes.type_index]
        if (rate := self.linear.rate) is None:
            return Answer(np.ones(1), sizes[0])

        # Knots and delays lie on the clock, so a line's mean over a tick is its height in the middle of that tick.
        weights, hats = self._call(self.network.weights, summaries, inputs)[0], len(kernels.knots)
        heights = (past.counts * rate.mix[:, :-1]).sum(0).clip(0, rate.caps)  # a bound is tighter if it knows the sign
        total = np.interp(age - tick / 2, kernels.knots, weights[:hats]) + (weights[hats:-1] * heights * decays).sum()
        if kernels.depth:
            steps = np.floor(np.interp(lags - tick / 2, kernels.delays, np.arange(len(kernels.delays))))
            delayed = lookup(np.append(np.diff(kernels.areas) / np.diff(kernels.delays), 0), steps)
            total = total + (weights[-1] * (past.latest[:, 1:] @ rate.mix[:, -1]).clip(0) * delayed).sum()
        return Answer(total, sizes[0])

    def _decays(self, age: np.ndarray) -> np.ndarray:
        """`Kernels.decays` over a tick, in a form in which each factor moves one way, so that its bounds are tight."""
        scales, tick = self.kernels.scales, self.kernels.tick
        if not tick:
            return np.exp(age * (-1 / scales))
        lengths = age.clip(INSTANT * tick, tick) / scales
        at_start = np.exp((age - tick).clip(0) * (-1 / scales))
        return at_start * np.where(lengths < 1e-4, 1 - lengths / 2, -np.expm1(-lengths) / lengths)

    def _encoded(self, rows: StepRows, code: np.ndarray, states: list[Any]) -> list[tuple[np.ndarray, Any]]:
        inputs, codes = self.linear.features.inputs(rows)[None], code.reshape(1, 1).astype(np.int64)
        with full_precision:
            return [
                self._call(member, inputs, codes, state) for member, state in zip(self.members, states, strict=True)
            ]


def _as_single(values: Any) -> Any:
    return values.typed(np.float32)
