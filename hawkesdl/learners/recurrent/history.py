"""The past as a recurrent model reads it: columns at any time, from one pass of the encoders over the events."""

from dataclasses import dataclass
from typing import Annotated, Any, cast

import numpy as np
import pandas as pd
import torch
from pydantic import Field, InstanceOf
from torch import Tensor

from hawkesdl.events.classes import Classes
from hawkesdl.events.decay import Past
from hawkesdl.events.history_recipe import LEARNED_PREFIX, History
from hawkesdl.learners.recurrent.arrays import row_blocks
from hawkesdl.learners.recurrent.encoders import summarise
from hawkesdl.learners.recurrent.features import EventFeatures
from hawkesdl.learners.recurrent.kernels import WAIT_FEATURES
from hawkesdl.learners.recurrent.linear_rate import LinearRate
from hawkesdl.learners.recurrent.linear_shares import LinearShares
from hawkesdl.learners.recurrent.network import Member, RecurrentNetwork
from hawkesdl.learners.recurrent.sequence import EventSequence, Spans
from hawkesdl.learners.training.workers import Workers, workers


@dataclass(frozen=True, eq=False)
class LinearModels:
    """The parts of a recurrent model other than its networks. `classes` are those that it predicts."""

    classes: Classes
    features: Annotated[EventFeatures, Field(alias="reading")]
    rate: LinearRate | None
    shares: LinearShares

    @property
    def parameters(self) -> int:
        """The number of weights in use. The shares add up to 1, which fixes one of theirs."""
        count = sum(map(np.count_nonzero, (self.shares.backgrounds, self.shares.effects, self.shares.recurrence))) - 1
        if self.rate is not None:
            hats, used = np.split(self.rate.weights, [len(self.features.kernels.knots)])
            count += len(np.unique(hats)) + int(np.count_nonzero(self.rate.mix[:, used > 0]))
        return int(count)


@dataclass(frozen=True, eq=False)
class _Pass:
    """The result of one pass over the events.

    summaries: each member's summary of the past, as (steps, members, values).
    offsets: the terms of the linear shares that only change at events, as (steps, classes).
    key: the arrays that it was computed from.
    """

    sequence: EventSequence
    summaries: Tensor
    offsets: np.ndarray
    key: tuple[Any, ...]


class Predictor:
    """Runs the linear models and the networks on whole tables.

    It keeps its latest pass over the events, since scores ask about the same events many times.
    """

    def __init__(self, linear: LinearModels, network: RecurrentNetwork, threads: int | None = None) -> None:
        self.linear, self.network, self.threads = linear, network.eval(), threads
        self._latest: _Pass | None = None

    @property
    def widths(self) -> dict[str, int]:
        """The number of columns in each group that `answer` reads."""
        shape = self.network.architecture
        states = 2 * shape.width * len(self.network.members)
        return {"state": states, "wait": WAIT_FEATURES, "share": len(shape.groups), "basis": shape.bases}

    def read(self, frame: pd.DataFrame, past: Past, strict: bool, answered: bool) -> np.ndarray:
        """Return the columns at each query of `past` or, if `answered`, what `answer` makes of them."""
        width = len(self.linear.classes) if answered else sum(self.widths.values())
        table = np.empty((len(past.stop), width), np.float32)
        with workers(self.threads) as team:
            encoded = self._pass(frame, past, strict, team)
            spans = encoded.sequence.spans(past, self.linear.features.kernels)

            def fill(block: slice) -> None:
                columns = self._columns(encoded, spans[block])
                table[block] = (self.answer(columns, columns[:, :0]) if answered else columns).cpu().numpy()

            team.map(fill, row_blocks(len(table)))
        return table

    def answer(self, columns: Tensor, covariates: Tensor, marks: bool = True) -> Tensor:
        """Return the log-intensity of each class or, in a ratio model, its log-probability."""
        network = self.network
        summaries, waits, shares, bases = columns.split(list(self.widths.values()), 1)
        summaries = summaries.reshape(len(columns), len(network.members), 2 * network.architecture.width)
        logs = network.log_probabilities(summaries, waits, covariates, shares, marks)
        if self.linear.rate is None:
            return logs
        return logs + (network.weights(summaries, covariates) * bases).sum(1, keepdim=True).log()

    def _columns(self, encoded: _Pass, spans: Spans) -> Tensor:
        linear, kernels, sequence = self.linear, self.linear.features.kernels, encoded.sequence
        shares = linear.shares.logs(encoded.offsets[spans.steps], sequence.counts_at(spans, kernels))
        others = [kernels.describe(spans.ages), shares]
        if linear.rate is not None:
            others.append(linear.rate.bases(sequence, spans, kernels))
        device = encoded.summaries.device
        summaries = encoded.summaries.index_select(0, torch.from_numpy(spans.steps).to(device))
        return torch.cat([summaries.flatten(1), torch.from_numpy(np.hstack(others)).to(device)], 1)

    def _pass(self, frame: pd.DataFrame, past: Past, strict: bool, team: Workers) -> _Pass:
        features, network, device = self.linear.features, self.network, self.network.mixture_weights.device
        codes, values = features.classes.codes(frame), features.values(frame)
        key: tuple[Any, ...] = (past.times.copy(), past.edges, codes, values, strict)
        latest = self._latest
        if latest is not None and all(map(np.array_equal, latest.key, key)):
            return latest
        sequence = EventSequence.of(features, past, codes, values, strict)
        summaries = torch.empty(len(sequence), len(network.members), 2 * network.architecture.width, device=device)
        if network.members:
            inputs = torch.from_numpy(sequence.inputs(features)).to(device)
            classes = torch.from_numpy(sequence.codes).to(device)
            jobs = zip(network.members, summaries.unbind(1), strict=True)
            team.map(lambda job: summarise(cast(Member, job[0]), inputs, classes, sequence.edges, job[1]), jobs)
        offsets = self.linear.shares.offsets(sequence, self.linear.classes.codes(frame))
        self._latest = latest = _Pass(sequence, summaries, offsets, key)
        return latest


class RecurrentHistory(History):
    """The history of a recurrent model. Its `scales` only say how finely to integrate, and how far back to look."""

    predictor: InstanceOf[Predictor] = Field(exclude=True, description="What computes the columns.")
    answered: bool = Field(description="Whether the columns are the predictions, as when it has no covariates.")

    @property
    def names(self) -> tuple[str, ...]:
        if self.answered:
            return tuple(f"{LEARNED_PREFIX}{name}" for name in self.predictor.linear.classes.names)
        widths = self.predictor.widths.items()
        return tuple(f"{LEARNED_PREFIX}{group}_{n}" for group, width in widths for n in range(width))

    def columns(self, frame: pd.DataFrame, past: Past) -> pd.DataFrame:
        table = self.predictor.read(frame, past, self.strict, self.answered)
        return pd.DataFrame(table, columns=list(self.names), copy=False)
