"""Which events a fit is scored on. None of them is one that it was trained on."""

from dataclasses import replace
from functools import partial

import numpy as np

from hawkesdl.config.tree import Config
from hawkesdl.errors import DataError
from hawkesdl.events.between.features import measured
from hawkesdl.events.between.held_covariates import with_state_rows
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.split import HeldOut
from hawkesdl.events.table import SOURCE, SOURCES
from hawkesdl.models.interface import IntensityModel, covariates_of
from hawkesdl.notices import notify
from hawkesdl.scores.probabilities import same_classes
from hawkesdl.scores.trial import ScoringSet
from hawkesdl.seeds import derive
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.sampling import sample
from hawkesdl.simulation.settings import SimulationSettings
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.data.source_fit import SourceFit
from hawkesdl.workflows.fits.fitted import Fit

_REMEDY = "Fit again with --holdout 0.2, or pass other events with --data."


def choose_scoring_set(
    fitted: Fit,
    config: Config,
    data: inputs.Data | None = None,
    states: inputs.Table | None = None,
    *,
    whole: bool = False,
) -> ScoringSet:
    """The new events of `data`; else a fresh sample of the fit's process; else the events that it held out.

    whole: `held_out` has them all, however many they are.
    """
    if data is not None:
        return _new_events(fitted, given_source(fitted, config, data, states), config, whole)
    if states is not None:
        raise DataError("--states describes the events of --data. Give both, or neither.")
    if fitted.truth is not None:
        return fresh_sample(fitted.truth, config)
    if (held_out := fitted.memory.held_out) is None:
        raise DataError(f"The fit was trained on all of its events (holdout 0), so none is left to score. {_REMEDY}")
    parts = _divided(held_out, whole).parts(spread=True)
    first, *further = (partial(held_out.held_out_chunk, windows) for windows in parts)
    test = ScoringSet(first(), further=further)
    fitted.note_out_of_range(test.rows)
    return _against_source(test, fitted.drawn_from, fitted)


def given_source(fitted: Fit, config: Config, data: inputs.Data, states: inputs.Table | None) -> Source[Dataset]:
    """The events of `data`, as the fit reads them."""
    source = inputs.source_of(data, config, states, config.model.of_intensities)
    fitted.check_unit(data, source.table.frame, config)
    fitted.domain.check_alike(source.table.facts)
    fitted.note_out_of_range(source.table.frame)
    return source.changed(partial(_as_read_by, fitted, data))


def fresh_sample(truth: SimulationSettings, config: Config) -> ScoringSet:
    """New events of the process, from a stream that no training sample comes from."""
    process, seed = Process(truth), derive(config.seed, "evaluation")
    events = sample(process, seed, config.evaluation.horizon, keep_states=config.model.of_intensities)
    if not len(events):
        raise DataError("The fresh sample has no events. Lengthen it with --set evaluation.horizon=T.")
    held_out = HeldOut(events, np.arange(len(events)))
    return ScoringSet(held_out, "fresh sample", truth=process, discrete_states=process.discrete_states, seed=seed)


def given_events(test: ScoringSet) -> Dataset:
    """The scored events, with where they were read from if the user gave them."""
    context = test.held_out.context
    return Dataset.of(context) if test.source == "data" else Dataset.of(context, run=None, inputs={})


def with_model_columns(fitted: Fit, data: inputs.Data, events: Dataset) -> Dataset:
    """The `events` of `data`, with those of the model's covariates that follow from their other columns."""
    wanted, facts = fitted.joint.covariates, fitted.origin["facts"]
    reads_only_source = SOURCES in facts and measured(fitted.model.type_covariates, fitted.model.history) == [SOURCE]
    if reads_only_source and fitted.config.model.of_intensities:
        events = with_state_rows(events)
    frame = inputs.as_model_reads(events.frame, data, wanted, facts)
    states = None if events.states is None else inputs.states_as_model_reads(events.states, frame, wanted, facts)
    events = replace(events, frame=frame, states=states)
    return fitted.joint.delays.added_to(events) if fitted.joint.delays else events


def _divided(source: Source[Dataset], whole: bool) -> Source[Dataset]:
    return source.undivided() if whole else source.finer()


def _against_source(test: ScoringSet, source: SourceFit | None, fitted: Fit) -> ScoringSet:
    """With the fitted model that drew the events as their truth, if one did."""
    truth = source.model if source is not None and test.held_out.timed else None
    if not isinstance(truth, IntensityModel) or not same_classes(truth.classes, fitted.model.classes):
        return test
    frame = test.held_out.context.frame
    labelled = [name for name in covariates_of(truth) if name in frame and frame[name].dtype.kind not in "iufb"]
    return replace(test, truth=truth, discrete_states={name: tuple(frame[name].dropna().unique()) for name in labelled})


def _as_read_by(fitted: Fit, data: inputs.Data, events: Dataset) -> Dataset:
    return inputs.with_history_of(with_model_columns(fitted, data, events), fitted.model.history)


def _new_events(fitted: Fit, source: Source[Dataset], config: Config, whole: bool) -> ScoringSet:
    dataset, seen = source.table, fitted.seen_in(source)
    left_out = int(seen.sum())
    if seen.all():
        if dataset.truth is None:
            raise DataError(
                f"The model was trained on all {left_out:,} of these events, so none can be scored. {_REMEDY}"
            )
        notify("The model was trained on all of these events, so a fresh sample of their process is scored instead.")
        return fresh_sample(dataset.truth, config)
    if left_out:
        notify(f"The model was trained on {left_out:,} of these events. Only the other {(~seen).sum():,} are scored.")
    first, *further = _divided(source, whole).picked(~seen)
    held_out = first()
    truth = Process(dataset.truth) if dataset.truth is not None and held_out.timed else None
    if truth is None or not same_classes(truth.classes, fitted.model.classes):
        return _against_source(ScoringSet(held_out, "data", left_out, further=further), dataset.drawn_from, fitted)
    return ScoringSet(held_out, "data", left_out, truth, truth.discrete_states)
