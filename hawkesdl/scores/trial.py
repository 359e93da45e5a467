"""One model on events that it has not seen. What several scores need is computed once, when the first asks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from hawkesdl.events.between.features import timed_rows, unknown_between
from hawkesdl.events.history import with_history
from hawkesdl.events.split import HeldOut
from hawkesdl.models.interface import IntensityModel, Model
from hawkesdl.models.level.level import Level
from hawkesdl.notices import notify
from hawkesdl.scores.classification import event_scores
from hawkesdl.scores.grid import DiscreteStates
from hawkesdl.scores.probabilities import Probabilities
from hawkesdl.scores.timing import Rates, Span
from hawkesdl.seeds import stream

PIECE_EVENTS = 125_000  # enough to place the grid and the bins of calibration, as the first piece does
_LEAST_PIECES = 4  # fewer would save little memory


@dataclass(frozen=True, eq=False)
class ScoringSet:
    """Held-out events, and the process that drew them if it is known. Any number of models can share one.

    source: where the events came from, as `scored_on` reports it.
    left_out: how many training events came with them.
    seed: that of a fresh sample.
    weight: how many events each stands for.
    further: what reads each of the other chunks of a large source. `held_out` is then the first, spread over it all.
    chunk: which of those this is, as a piece.
    """

    held_out: HeldOut
    source: str = "holdout"
    left_out: int = 0
    truth: IntensityModel | None = None
    discrete_states: DiscreteStates = field(default_factory=dict)
    seed: int | None = None
    weight: float = 1
    further: Sequence[Callable[[], HeldOut]] = ()
    chunk: int = 0

    @property
    def rows(self) -> pd.DataFrame:
        return self.held_out.rows

    @cached_property
    def true_probabilities(self) -> Probabilities:
        assert self.truth is not None
        return Probabilities.of(self.truth, self.rows_for(self.truth))

    def rows_for(self, model: Model) -> pd.DataFrame:
        """With the covariates that `model` computes from their past."""
        frame = with_history(self.held_out.context.frame, model.history)
        return self.rows if frame is self.held_out.context.frame else self.held_out.pick(frame)

    def pieces(self, model: Model) -> Iterator["ScoringSet"]:
        """All the events, in pieces that bound the memory of scoring. The first is an even sample of them."""
        yield from self._interleaved(model)
        for chunk, read in enumerate(self.further, 1):
            yield from replace(self, held_out=read(), chunk=chunk)._interleaved(model)

    def _interleaved(self, model: Model) -> Iterator["ScoringSet"]:
        """Times can be scored only in whole spans, but classes in any selection of events."""
        context, scored, count = self.held_out.context, self.held_out.scored, len(self.held_out) // PIECE_EVENTS
        if count < _LEAST_PIECES or isinstance(model, IntensityModel):
            yield self
            return
        frame = with_history(with_history(context.frame, model.history), self.truth.history if self.truth else None)
        context = replace(context, frame=frame)
        for first in range(count):
            yield replace(self, held_out=HeldOut(context, scored[first::count], timed=False))

    def thinned(self, most: int) -> "ScoringSet":
        """Evenly spaced events. Neighbours share their covariates, so a few say nearly as much of a risk as all."""
        size = len(self.held_out)
        if size <= most:
            return self
        kept = HeldOut(self.held_out.context, self.held_out.scored[np.arange(most) * size // most], timed=False)
        return replace(self, held_out=kept, weight=size / most)


@dataclass(frozen=True, eq=False)
class Trial:
    model: Model
    test: ScoringSet
    seed: int
    level: Level | None = field(default=None, kw_only=True)

    @cached_property
    def probabilities(self) -> Probabilities:
        if self.rates is not None:
            return self.rates.probabilities
        return Probabilities.of(self.model, self.test.rows_for(self.model))

    @cached_property
    def event_scores(self) -> pd.DataFrame:
        return event_scores(self.probabilities, self.test.rows)

    @cached_property
    def rates(self) -> Rates | None:
        """None unless the model knows time, and the events' times can be scored."""
        model, held_out = self.model, self.test.held_out
        if not isinstance(model, IntensityModel):
            return None
        if unknown := unknown_between(held_out.context, model.type_covariates, model.history):
            reason = f"{', '.join(unknown)} must be known between events. Add --states."
        elif not held_out.timed or not len(timed_rows(held_out.context, False)):
            reason = "the scored events must fill a span of time by themselves."
        else:
            models = [model] if self._timed_truth is None else [model, self._timed_truth]
            return Rates.of(model, Span.of(held_out, models, stream(self.seed, "evaluation", "nodes")), self.level)
        if not (unknown and self.test.chunk):  # the first chunk has said so
            notify(f"No log-likelihood or residuals: {reason}")
        return None

    @cached_property
    def true_rates(self) -> Rates | None:
        if self.rates is None or self._timed_truth is None:
            return None
        return Rates.of(self._timed_truth, self.rates.span)

    @property
    def _timed_truth(self) -> IntensityModel | None:
        truth, events = self.test.truth, self.test.held_out.context
        return None if truth is None or unknown_between(events, truth.type_covariates, truth.history) else truth
