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
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.history import with_history
from hawkesdl.events.split import before, cut_at
from hawkesdl.events.table import EventTable
from hawkesdl.learners.mixture.model import Mixture
from hawkesdl.learners.network import learner as network
from hawkesdl.learners.recurrent import learner as recurrent
from hawkesdl.learners.recurrent.features import outcomes_to_read
from hawkesdl.learners.specification import Specification, Start
from hawkesdl.models.interface import FittedModel
from hawkesdl.models.settings import ModelSettings

_WEIGHTS = np.linspace(0, 1, 11)
_OVERFIT = 2  # times the root of the number of events: the nats by which a part may lead on its own training events
_MOST_JUDGED = 50_000  # events on which the weight is chosen
_MOST_MIRRORED = 30_000  # events. More show the symmetry by themselves
_MANY, _SAMPLE = 200_000, 20_000  # events from which the recurrent part must first show its worth, on a sample
_WORTH = 0.001  # nats per event


def fit(source: Source[Any], specification: Specification) -> Mixture:
    if specification.start is not None:
        return _resumed(source, specification, specification.start)
    first = network.fit(source, specification)
    if len(source) < _MANY and not source.is_large:
        second = recurrent.fit(Source.of(_with_mirror_image(source.whole(), specification)), specification)
    else:
        events = _earliest(source, 2 * _SAMPLE)
        cut = cut_at(events, 0.5)
        second = recurrent.fit(Source.of(before(events, cut)), specification)
        scores = _log_likelihoods(first, second, events)[cut:].mean(0)
        if scores.max() < scores[0] + _WORTH:  # it would take most of the time of every fit and prediction
            return Mixture(first, second, 0)
        second = recurrent.fit(source, specification)
    scores = _log_likelihoods(first, second, _earliest(source, _MOST_JUDGED))
    doubt = _OVERFIT * np.sqrt(len(scores)) * abs(_WEIGHTS - 0.5)
    return Mixture(first, second, round(float(_WEIGHTS[np.argmax(scores.sum(0) - doubt)]), 1))


def load(folder: Path, model: ModelSettings, device: str) -> Mixture:
    return Mixture.of_saved(network.load(folder, model, device), recurrent.load(folder / Mixture.FOLDER, model, device))


def _resumed(source: Source[Any], specification: Specification, start: Start) -> Mixture:
    """Each part that has some weight goes on, and keeps it."""
    earlier = cast(Mixture, start.model)

    def after(part: FittedModel) -> Specification:
        return replace(specification, start=replace(start, model=part))

    first = network.fit(source, after(earlier.network)) if earlier.weight < 1 else earlier.network
    second = recurrent.fit(source, after(earlier.recurrent)) if earlier.weight else earlier.recurrent
    return Mixture(first, second, earlier.weight)


def _earliest(source: Source[Any], count: int) -> EventTable:
    events = next(source.chunks(spread=True))
    return before(events, cut_at(events, min(count / len(events), 1)))


def _log_likelihoods(first: FittedModel, second: FittedModel, events: EventTable) -> np.ndarray:
    """Of each event's class, as (events, weights)."""
    codes = first.classes.codes(events.frame)[:, None]
    of_first, of_second = (
        np.exp(np.take_along_axis(model.log_probabilities(with_history(events.frame, model.history)), codes, 1))
        for model in (first, second)
    )
    return np.log(((1 - _WEIGHTS) * of_first + _WEIGHTS * of_second).clip(np.finfo(float).tiny))


def _with_mirror_image(events: EventTable, specification: Specification) -> EventTable:
    """The events and then their image, if they have one. The two halves fall alike into the folds of validation.

    Only the recurrent part learns from both. The network keeps what real difference there is between the sides.
    """
    model, labels = specification.model, list(events.frame.filter(["time", "type", "mark"]))
    if specification.mirror_image is None or len(events) > _MOST_MIRRORED:
        return events
    outcomes = outcomes_to_read(events, model.outcomes, specification.weights)
    read = [*labels, *measured(model.named_covariates, events.history), *outcomes]
    frame = events.frame[read].assign(window=events.window_positions())
    image = specification.mirror_image(events.frame, read)
    if image is None or (specification.classes.codes(image) < 0).any():
        return events
    frame = pd.concat([frame, image.assign(window=frame["window"] + len(events.windows))], ignore_index=True)
    windows = pd.concat([events.windows[["start", "end"]]] * 2, ignore_index=True)
    return replace(events, frame=frame, windows=windows.assign(window=windows.index), states=None)
