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
from hawkesdl.learners.recurrent.arrays import parts
from hawkesdl.learners.recurrent.encoders import summarise
from hawkesdl.learners.recurrent.kernels import WAIT_FEATURES
from hawkesdl.learners.recurrent.linear_rate import LinearRate
from hawkesdl.learners.recurrent.linear_shares import LinearShares
from hawkesdl.learners.recurrent.network import Member, RecurrentNetwork
from hawkesdl.learners.recurrent.sequence import EventFeatures, EventSequence, Spans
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
        """How many weights are in use. The shares add up to 1, which fixes one of theirs."""
        count = sum(map(np.count_nonzero, (self.shares.backgrounds, self.shares.effects, self.shares.recurrence))) - 1
        if self.rate is not None:
            hats, used = np.split(self.rate.weights, [len(self.features.kernels.knots)])
            count += len(np.unique(hats)) + int(np.count_nonzero(self.rate.mix[:, used > 0]))
        return int(count)


@dataclass(frozen=True, eq=False)
class _Pass:
    """The result of one pass over the events, with the `source` arrays that it was computed from.

    summaries: (steps, members, values). habits: (steps, classes).
    """

    steps: EventSequence
    summaries: Tensor
    offsets: np.ndarray
    source: tuple[Any, ...]


class Predictor:
    """The linear models and the networks. It keeps its latest pass, as scores ask about the same events many times."""

    def __init__(self, linear: LinearModels, network: RecurrentNetwork, threads: int | None = None) -> None:
        self.linear, self.network, self.threads = linear, network.eval(), threads
        self._latest: _Pass | None = None

    @property
    def widths(self) -> dict[str, int]:
        """The number of columns in each group of features that `answer` reads."""
        shape = self.network.architecture
        states = 2 * shape.width * len(self.network.members)
        return {"state": states, "wait": WAIT_FEATURES, "share": len(shape.groups), "basis": shape.bases}

    def read(self, frame: pd.DataFrame, past: Past, strict: bool, answered: bool) -> np.ndarray:
        """The features at each query of `past`, as (queries, features), or else what `answer` makes of them."""
        width = len(self.linear.classes) if answered else sum(self.widths.values())
        table = np.empty((len(past.stop), width), np.float32)
        with workers(self.threads) as team:
            done = self._pass(frame, past, strict, team)
            spans = done.steps.spans(past, self.linear.features.kernels)

            def fill(part: slice) -> None:
                columns = self._columns(done, spans[part])
                table[part] = (self.answer(columns, columns[:, :0]) if answered else columns).cpu().numpy()

            team.map(fill, parts(len(table)))
        return table

    def answer(self, columns: Tensor, covariates: Tensor, marks: bool = True) -> Tensor:
        """The log-intensity of each class or, in a ratio model, its log-probability."""
        network = self.network
        summaries, waits, shares, bases = columns.split(list(self.widths.values()), 1)
        summaries = summaries.reshape(len(columns), len(network.members), 2 * network.architecture.width)
        logs = network.log_probabilities(summaries, waits, covariates, shares, marks)
        if self.linear.rate is None:
            return logs
        return logs + (network.weights(summaries, covariates) * bases).sum(1, keepdim=True).log()

    def _columns(self, done: _Pass, spans: Spans) -> Tensor:
        linear, kernels, steps = self.linear, self.linear.features.kernels, done.steps
        shares = linear.shares.logs(done.offsets[spans.steps], steps.counts_at(spans, kernels))
        pieces = [kernels.describe(spans.ages), shares]
        if linear.rate is not None:
            pieces.append(linear.rate.bases(steps, spans, kernels))
        rows, others = (torch.from_numpy(own).to(done.summaries.device) for own in (spans.steps, np.hstack(pieces)))
        return torch.cat([done.summaries.index_select(0, rows).flatten(1), others], 1)

    def _pass(self, frame: pd.DataFrame, past: Past, strict: bool, team: Workers) -> _Pass:
        features, network, device = self.linear.features, self.network, self.network.mixture_weights.device
        codes, values = features.classes.codes(frame), features.values(frame)
        source: tuple[Any, ...] = (past.times.copy(), past.edges, codes, values, strict)
        if (latest := self._latest) is not None and all(
            np.array_equal(*pair) for pair in zip(latest.source, source, strict=True)
        ):
            return latest
        steps = EventSequence.of(features, past, codes, values, strict)
        summaries = torch.empty(len(steps), len(network.members), 2 * network.architecture.width, device=device)
        if network.members:
            inputs, classes = (torch.from_numpy(own).to(device) for own in (steps.all_inputs(features), steps.codes))
            jobs = zip(network.members, summaries.unbind(1), strict=True)
            team.map(lambda job: summarise(cast(Member, job[0]), inputs, classes, steps.edges, job[1]), jobs)
        offsets = self.linear.shares.offsets(steps, self.linear.classes.codes(frame))
        self._latest = latest = _Pass(steps, summaries, offsets, source)
        return latest


class RecurrentHistory(History):
    """The history of a recurrent model. Its `scales` only say how finely to integrate, and how far back to look."""

    predictor: InstanceOf[Predictor] = Field(exclude=True, description="What computes the columns.")
    answered: bool = Field(description="With no covariates to wait for, the columns are the model's own answers.")

    @property
    def names(self) -> tuple[str, ...]:
        if self.answered:
            return tuple(f"{LEARNED_PREFIX}{name}" for name in self.predictor.linear.classes.names)
        widths = self.predictor.widths.items()
        return tuple(f"{LEARNED_PREFIX}{group}_{n}" for group, width in widths for n in range(width))

    def columns(self, frame: pd.DataFrame, past: Past) -> pd.DataFrame:
        table = self.predictor.read(frame, past, self.strict, self.answered)
        return pd.DataFrame(table, columns=list(self.names), copy=False)
