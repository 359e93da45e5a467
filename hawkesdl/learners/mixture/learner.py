"""Fit `network` and `recurrent` to the same events, and choose the weight of each.

The first is the better with covariates, and the second with the past. Their errors differ, so where they are about as
good as each other, their mean is better than both.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from hawkesdl.events.between.features import measured
from hawkesdl.events.between.quadrature import Nodes
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.split import before, cut_at
from hawkesdl.events.table import EventTable
from hawkesdl.learners.mixture.likelihood import WEIGHTS, log_likelihoods
from hawkesdl.learners.mixture.model import RECURRENT_FOLDER, WEIGHT, Mixture
from hawkesdl.learners.network import learner as network
from hawkesdl.learners.network.model import NetworkModel
from hawkesdl.learners.recurrent import learner as recurrent
from hawkesdl.learners.recurrent.features import outcomes_to_read
from hawkesdl.learners.specification import Specification, Start
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.interface import FittedModel
from hawkesdl.models.settings import ModelSettings

_OVERFIT = 2  # times the root of the number of events: the nats by which a part may lead on its own training events
_MOST_JUDGED = 20_000  # events on which the weight is chosen
_MOST_MIRRORED = 30_000  # events. More show the symmetry by themselves
_MANY, _SAMPLE = 200_000, 20_000  # events from which the second part must first show its worth, on a sample
_SAMPLE_MEMBERS = 2  # of the recurrent part, after its pilots
_WORTH = 0.001  # nats per event


def fit(source: Source[Any], specification: Specification) -> Mixture:
    """The first part is the network or, in a model of time, the recurrent one, whose baseline both then have."""
    if specification.start is not None:
        return _resumed(source, specification, specification.start)
    timed = specification.model.of_intensities
    first: Any = (recurrent if timed else network).fit(source, specification)

    def with_second(events: Source[Any], of_recurrent: Specification = specification) -> Mixture:
        if timed:
            return Mixture.of(_network_under(first.description.baseline, events, specification), first, 1)
        return Mixture.of(first, recurrent.fit(_with_mirror_image(events, specification), of_recurrent), 0)

    if len(source) >= _MANY or source.is_large:
        events = _earliest(source, 2 * _SAMPLE)
        cut = cut_at(events, 0.5)
        smaller = specification.network.model_copy(update={"ensemble": _SAMPLE_MEMBERS})
        alone = with_second(Source.of(before(events, cut)), replace(specification, network=smaller))
        scores = log_likelihoods(alone, events, specification)[cut:].mean(0)
        if scores.max() < scores[alone.weight == WEIGHTS] + _WORTH:  # it would slow every fit and prediction
            return alone
    mixture = with_second(source)
    scores = log_likelihoods(mixture, _earliest(source, _MOST_JUDGED), specification)
    doubt = _OVERFIT * np.sqrt(len(scores)) * abs(WEIGHTS - 0.5)
    return replace(mixture, weight=float(WEIGHTS[np.argmax(scores.sum(0) - doubt)]))


def load(folder: Path, model: ModelSettings, device: str) -> Mixture:
    parts = network.load(folder, model, device), recurrent.load(folder / RECURRENT_FOLDER, model, device)
    return Mixture.of(*parts, parts[0].report[WEIGHT])


def _resumed(source: Source[Any], specification: Specification, start: Start) -> Mixture:
    """Each part that has some weight goes on, and keeps it."""
    mixture = cast(Mixture, start.model)

    def after(part: FittedModel) -> Specification:
        return replace(specification, start=replace(start, model=part))

    if mixture.weight > 0:
        mixture = replace(mixture, recurrent=recurrent.fit(source, after(mixture.recurrent)))
    if mixture.weight < 1:
        baseline = mixture.recurrent.description.baseline
        mixture = replace(mixture, network=_network_under(baseline, source, after(mixture.network)))
    return mixture


def _network_under(baseline: Baseline, source: Source[Any], specification: Specification) -> NetworkModel:
    """With this baseline, which is flat in a ratio model, in place of its own."""

    def offset(events: EventTable, nodes: Nodes) -> np.ndarray:
        return baseline.by_type(nodes.times) * (specification.offset(events, nodes) if specification.offset else 1)

    model = specification.model.model_copy(update={"baseline": "constant", "period": None})
    given = replace(specification, model=model, offset=offset if baseline else specification.offset)
    return replace(network.fit(source, given), factor=baseline or None)


def _earliest(source: Source[Any], count: int) -> EventTable:
    events = next(source.chunks(spread=True))
    return before(events, cut_at(events, min(count / len(events), 1)))


def _with_mirror_image(source: Source[Any], specification: Specification) -> Source[Any]:
    """The events and then their image, if they have one. The two halves fall alike into the folds of validation.

    Only the recurrent part learns from both. The network keeps what real difference there is between the sides.
    """
    if specification.mirror_image is None or len(source) > _MOST_MIRRORED or source.is_large:
        return source
    events = source.whole()
    model, labels = specification.model, list(events.frame.filter(["time", "type", "mark"]))
    outcomes = outcomes_to_read(events, model.outcomes, specification.weights)
    read = [*labels, *measured(model.named_covariates, events.history), *outcomes]
    frame = events.frame[read].assign(window=events.window_positions())
    image = specification.mirror_image(events.frame, read)
    if image is None or (specification.classes.codes(image) < 0).any():
        return source
    frame = pd.concat([frame, image.assign(window=frame["window"] + len(events.windows))], ignore_index=True)
    windows = pd.concat([events.windows[["start", "end"]]] * 2, ignore_index=True)
    return Source.of(replace(events, frame=frame, windows=windows.assign(window=windows.index), states=None))
