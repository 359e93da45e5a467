"""Which events a fit is scored on. None of them is one that it was trained on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.evaluation.forecast import Forecast, same_classes
from hawkesdl.events.history import with_history
from hawkesdl.events.predictor import Predictor
from hawkesdl.events.table import EventTable
from hawkesdl.experiments.configuration.config import Config
from hawkesdl.experiments.data import sources
from hawkesdl.experiments.data.datasets import Dataset
from hawkesdl.experiments.fits.fitted import Fit
from hawkesdl.experiments.notices import notify
from hawkesdl.seeds import derive
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.sampling import sample
from hawkesdl.simulation.settings import SimulationSettings

_REMEDY = "Fit again with --holdout 0.2, or pass other events with --data."


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The rows `scored` of `events`. The others are training events, which are their past and no more.

    left_out: how many training events the user's data held.
    truth: the process, if it is known and the scored events fill a span of time.
    seed: that of a fresh sample.
    """

    events: Dataset
    scored: slice | np.ndarray
    source: str
    left_out: int = 0
    truth: Process | None = None
    seed: int | None = None

    @cached_property
    def rows(self) -> pd.DataFrame:
        return self.events.frame.iloc[self.scored]

    @property
    def span(self) -> EventTable:
        """The scored events with the time that they were observed in."""
        assert isinstance(self.scored, slice)
        return self.events.part(self.scored.start, self.scored.stop)

    def forecast(self, predictor: Predictor) -> Forecast:
        return Forecast.of(predictor, with_history(self.events.frame, predictor.history).iloc[self.scored])


def held_out(
    fitted: Fit, config: Config, data: sources.Data | None = None, states: sources.Table | None = None
) -> HeldOut:
    """The new events of `data`; else a fresh sample of the fit's process; else the events that it kept aside."""
    if data is not None:
        config = config.changed({"ingest.spread_cap": fitted.origin["facts"].get("spread_cap")})
        return _new_events(fitted, sources.open_data(data, config, states, config.model.of_intensities), config)
    if states is not None:
        raise DataError("--states describes the events of --data. Give both, or neither.")
    if fitted.truth is not None:
        return fresh_sample(fitted.truth, config)
    if fitted.holdout is None:
        raise DataError(f"The fit was trained on all of its events (holdout 0), so none is left to score. {_REMEDY}")
    context = Dataset.of(fitted.holdout.context)
    return HeldOut(context, slice(fitted.holdout.first, len(context)), "holdout")


def fresh_sample(truth: SimulationSettings, config: Config) -> HeldOut:
    """New events of the process, from a stream that no training sample comes from."""
    process, seed = Process(truth), derive(config.seed, "evaluation")
    events = Dataset.of(sample(process, seed, config.evaluation.horizon, keep_states=config.model.of_intensities))
    if not len(events):
        raise DataError("The fresh sample has no events. Lengthen it with --set evaluation.horizon=T.")
    return HeldOut(events, slice(0, len(events)), "fresh sample", truth=process, seed=seed)


def _new_events(fitted: Fit, dataset: Dataset, config: Config) -> HeldOut:
    new = np.flatnonzero(~fitted.trained_on(dataset.frame))
    left_out = len(dataset) - len(new)
    if not len(new):
        if dataset.truth is None:
            raise DataError(
                f"The model was trained on all {left_out:,} of these events, so they are no test. {_REMEDY}"
            )
        notify("The model was trained on all of these events, so a fresh sample of their process is scored instead.")
        return fresh_sample(dataset.truth, config)
    if left_out:
        notify(f"The model was trained on {left_out:,} of these events. Only the other {len(new):,} are scored.")
    if new[-1] - new[0] >= len(new):
        return HeldOut(dataset, new, "data", left_out)
    truth = None if dataset.truth is None else Process(dataset.truth)
    comparable = truth is not None and same_classes(truth.classes, fitted.model.classes)
    return HeldOut(dataset, slice(int(new[0]), int(new[-1]) + 1), "data", left_out, truth if comparable else None)
