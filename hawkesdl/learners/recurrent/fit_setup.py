"""What a recurrent fit is asked for, and what it will read of the events."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from hawkesdl.events.classes import Classes
from hawkesdl.events.decay import Past
from hawkesdl.events.table import EventTable
from hawkesdl.learners.recurrent.knots import choose_kernels
from hawkesdl.learners.recurrent.recipe import Recipe
from hawkesdl.learners.recurrent.sequence import EventFeatures, EventSequence
from hawkesdl.learners.training.scaling import NumericScaling, Scaling, learn_scaling
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.heads import Head


@dataclass(frozen=True, eq=False)
class FitSetup:
    """The events and settings of one fit.

    classes: those that it predicts. read: those of earlier events, which have marks even in a `ratio` fit.
    """

    events: EventTable
    classes: Classes
    read: Classes
    heads: list[Head]
    outcomes: list[str]
    recipe: Recipe
    seed: int
    device: torch.device
    with_survey: Callable[[pd.Series], pd.Series] = lambda column: column

    @property
    def timed(self) -> bool:
        return self.heads[0].intensity

    @property
    def strict(self) -> bool:
        return self.timed or not self.events.observed.ordered_ties

    def scalings(self) -> list[Scaling]:
        """The scalings of the heads' covariates."""
        names = dict.fromkeys(name for head in self.heads for name in head.covariates)
        return [learn_scaling(self.with_survey(self.events.frame[name])) for name in names]

    def features(self, covariates: list[Scaling], baseline: Baseline) -> EventFeatures:
        events, recipe = self.events, self.recipe.kernels
        kernels = choose_kernels(events, recipe)
        outcomes = [learn_scaling(events.frame[name]) for name in self.outcomes]
        firsts = np.cumsum([0, *(len(own.inputs) for own in outcomes)]).tolist()
        weighing = [first for first, own in zip(firsts, outcomes, strict=False) if _is_number(own)]
        weighing = weighing[: recipe.most_weighing]
        affordable = recipe.most_counts / len(events) / len(kernels.scales) - len(weighing)
        ranks = np.argsort(np.argsort(-self.read.counts(events.frame), kind="stable"))
        sources = np.minimum(ranks, int(np.clip(affordable, recipe.least_sources, recipe.most_sources)) - 1)
        settled = int(np.clip(len(events) * recipe.settled_share, 2, recipe.settled))
        return EventFeatures(self.read, sources, outcomes + covariates, weighing, settled, kernels, baseline)

    def past(self) -> Past:
        return Past.at_events(self.events.frame["time"].to_numpy(), self.events.window_edges(), self.strict)

    def steps(self, features: EventFeatures, past: Past) -> EventSequence:
        frame = self.events.frame
        return EventSequence.of(features, past, features.classes.codes(frame), features.values(frame), self.strict)


def _is_number(scaling: Scaling) -> bool:
    return isinstance(scaling, NumericScaling) and not scaling.constant
