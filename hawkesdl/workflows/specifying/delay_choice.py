"""Which delayed covariates a fit reads: those that are named, or else those that a search of its events finds."""

from dataclasses import replace

import numpy as np

from hawkesdl.errors import ConfigError, suggestion
from hawkesdl.events.between.delays import SLACK, Delays
from hawkesdl.events.between.state_path import StatePath
from hawkesdl.events.covariate_choice import Names
from hawkesdl.events.split import before
from hawkesdl.events.table import EventTable
from hawkesdl.learners.registry import find_learner
from hawkesdl.models.forward.analogues import follows_events
from hawkesdl.models.settings import ModelSettings
from hawkesdl.seeds import stream
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.specifying.delay_search import find_delays, steps_to_try

_LEAST_CHANGES = 8  # within windows, of a covariate whose delays are searched for
_MOST_DIVISOR = 16  # of the states' step, to make named delays whole numbers of steps


def named_delays(dataset: Dataset, model: ModelSettings, cut: int) -> Delays | None:
    if isinstance(model.delays, bool) or not model.delays:
        return None
    if dataset.states is None or dataset.states_sampled or dataset.domain.takes_further_states():
        raise ConfigError("model.delays needs an event table, with the covariates over time in --states.")
    for name in model.delays:
        if name not in dataset.states or name not in dataset.covariates:
            known = [other for other in dataset.covariates if other in dataset.states]
            raise ConfigError(f"model.delays names {name!r}, which the states lack. {suggestion(name, known)}")
    if model.delay_step is not None:
        return Delays.of(model.delays, model.delay_step)
    seconds = np.hstack([delay for delays in model.delays.values() for delay in delays])
    usual = _usual_step(_training(dataset, cut)) or seconds.min()
    steps = (usual / divisor for divisor in range(1, _MOST_DIVISOR + 1))
    whole = (step for step in steps if np.allclose(seconds / step, np.rint(seconds / step), rtol=0.01))
    return Delays.of(model.delays, next(whole, min(usual, seconds.min())))


def found_delays(dataset: Dataset, model: ModelSettings, cut: int, seed: int) -> Delays | None:
    """Among the settled covariates of a model of time, and from the events before `cut` alone."""
    if model.delays is not True or not model.of_intensities or dataset.states is None:
        return None
    # A formula has no delays, and a book's past is that of its orders.
    if dataset.truth is not None or dataset.states_sampled or dataset.domain.takes_further_states():
        return None
    present = [name for name in model.type_covariates or () if name in dataset.states]
    if not present or not (training := _training(dataset, cut)).duration or follows_events(training):
        return None
    candidates = [name for name in present if _moves(training, name)]
    if not candidates or not (usual := _usual_step(training)):
        return None
    steps = steps_to_try(training, usual) if model.delay_step is None else [model.delay_step]
    learner = find_learner(model.learner)
    with_history = learner.learns_history or learner.has_kernels or bool(dataset.history_among(model.named_covariates))
    return find_delays(training, candidates, present, steps, with_history, stream(seed, "training", "delays"))


def with_delays(model: ModelSettings, delays: Delays | None) -> ModelSettings:
    """With the choice written out. The delayed covariates join each list that has their covariate, and none of them."""
    if delays is None:
        return model
    for covariate in delays.covariates:
        if covariate not in model.named_covariates:
            raise ConfigError(f"model.delays names {covariate!r}, which the fit does not read. Add it as a covariate.")

    def joined(names: Names) -> Names:
        return (*names, *(name for name, covariate in delays.covariate_of.items() if covariate in names))

    model = without_delays(model, delays).with_covariates(joined)
    return model.model_copy(update={"delays": delays.seconds, "delay_step": delays.step})


def without_delays(model: ModelSettings, delays: Delays | None) -> ModelSettings:
    delayed = delays.covariate_of if delays else {}
    return model.with_covariates(lambda names: tuple(name for name in names if name not in delayed))


def _training(dataset: Dataset, cut: int) -> EventTable:
    """Without the states that come after the cut."""
    events = before(dataset, cut)
    assert events.states is not None
    ends = events.windows["end"].to_numpy(float)[events.window_positions(events.states)]
    return replace(events, states=events.states[events.states["time"].to_numpy() <= ends])


def _moves(training: EventTable, name: str) -> bool:
    assert training.states is not None
    if training.states[name].dtype.kind not in "biuf":
        return False
    edges, values = training.window_edges(training.states), training.states[[name]].to_numpy(float, na_value=np.nan)
    changes = StatePath(training.states["time"].to_numpy(), edges, values).changes
    return bool(changes.sum() - np.count_nonzero(np.diff(edges)) >= _LEAST_CHANGES)


def _usual_step(training: EventTable) -> float:
    """The gap between rows of states that come regularly, or else a short and round one. 0 if there are no gaps."""
    assert training.states is not None
    gaps = np.diff(training.states["time"].to_numpy(float))
    gaps = gaps[(np.diff(training.window_positions(training.states)) == 0) & (gaps > 0)]
    if not len(gaps):
        return 0
    short = np.quantile(gaps, 0.25, method="lower")
    alike = gaps[np.abs(gaps / short - 1) < 0.1]
    if len(alike) < len(gaps) / 4:
        return max(float(f"{short:.0e}"), training.observed.tick)
    roundings = (float(f"{alike.mean():.{digits}g}") for digits in range(1, 13))
    return next(step for step in roundings if abs(step / alike.mean() - 1) < SLACK**2)
