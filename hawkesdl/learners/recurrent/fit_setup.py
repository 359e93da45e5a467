"""The events and settings of one recurrent fit, and the features that it chooses for them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from hawkesdl.events.between.quadrature import Nodes
from hawkesdl.events.classes import Classes
from hawkesdl.events.decay import Past
from hawkesdl.events.table import EventTable
from hawkesdl.learners.recurrent.features import EventFeatures
from hawkesdl.learners.recurrent.knots import choose_kernels
from hawkesdl.learners.recurrent.recipe import Recipe
from hawkesdl.learners.recurrent.sequence import EventSequence
from hawkesdl.learners.specification import Offset
from hawkesdl.learners.training.scaling import NumericScaling, Scaling, learn_scaling
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.heads import Head


@dataclass(frozen=True, eq=False)
class FitSetup:
    """What every stage of a fit needs.

    classes: the classes that it predicts.
    past_classes: the classes that it reads of earlier events, which have marks even in a `ratio` fit.
    with_survey: adds a column's values in the rest of a large source to those in these events.
    """

    events: EventTable
    classes: Classes
    past_classes: Classes
    heads: list[Head]
    outcomes: list[str]
    recipe: Recipe
    seed: int
    device: torch.device
    with_survey: Callable[[pd.Series], pd.Series] = lambda column: column
    offset: Offset | None = None

    @property
    def timed(self) -> bool:
        """Whether it models when events come, and not only their classes."""
        return self.heads[0].intensity

    @property
    def strict(self) -> bool:
        """Whether tied events are hidden from one another."""
        return self.timed or not self.events.observed.ordered_ties

    @cached_property
    def types(self) -> np.ndarray:
        """The code of each event's type."""
        return self.classes.without_marks().codes(self.events.frame)

    @cached_property
    def offset_at_events(self) -> np.ndarray:
        """The offset just before each event, as (events, 1) or (events, types)."""
        if self.offset is None:
            return np.ones((len(self.events), 1))
        past, zeros = self.past(), np.zeros(len(self.events), np.intp)
        return self.offset(Nodes(past.times, zeros.astype(float), self.events.window_positions(), past.stop, zeros))

    def scalings(self) -> list[Scaling]:
        """Learn the scalings of the heads' covariates."""
        names = dict.fromkeys(name for head in self.heads for name in head.covariates)
        return [learn_scaling(self.with_survey(self.events.frame[name])) for name in names]

    def features(self, covariates: list[Scaling], baseline: Baseline) -> EventFeatures:
        """Choose what to read of earlier events. The commonest classes each get a source, as far as memory allows."""
        events, recipe = self.events, self.recipe.kernels
        kernels = choose_kernels(events, recipe)
        outcomes = [learn_scaling(events.frame[name]) for name in self.outcomes]
        positions = np.cumsum([0, *(len(scaling.inputs) for scaling in outcomes)]).tolist()
        numbers = [position for position, scaling in zip(positions, outcomes, strict=False) if _is_number(scaling)]
        weight_inputs = numbers[: recipe.most_weight_inputs]
        affordable = recipe.most_counts / len(events) / len(kernels.scales) - len(weight_inputs)
        ranks = np.argsort(np.argsort(-self.past_classes.counts(events.frame), kind="stable"))
        sources = np.minimum(ranks, int(np.clip(affordable, recipe.least_sources, recipe.most_sources)) - 1)
        warm_up = int(np.clip(len(events) * recipe.warm_up_share, 2, recipe.warm_up))
        scalings = outcomes + covariates
        return EventFeatures(self.past_classes, sources, scalings, weight_inputs, warm_up, kernels, baseline)

    def past(self) -> Past:
        return Past.at_events(self.events.frame["time"].to_numpy(), self.events.window_edges(), self.strict)

    def sequence(self, features: EventFeatures, past: Past) -> EventSequence:
        frame = self.events.frame
        return EventSequence.of(features, past, features.classes.codes(frame), features.values(frame), self.strict)


def _is_number(scaling: Scaling) -> bool:
    return isinstance(scaling, NumericScaling) and not scaling.constant
