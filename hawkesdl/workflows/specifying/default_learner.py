"""Which learner a fit uses when none is named: `network`, or `recurrent` where it reads the past better."""

from dataclasses import replace

import numpy as np

from hawkesdl.config.tree import Config
from hawkesdl.errors import DataError
from hawkesdl.events.settings import HistorySettings
from hawkesdl.events.split import HeldOut, before, cut_at
from hawkesdl.learners.settings import NetworkSettings
from hawkesdl.models.settings import AUTO
from hawkesdl.notices import notify
from hawkesdl.scores.probabilities import at_codes
from hawkesdl.scores.risk import BATCHES
from hawkesdl.scores.trial import ScoringSet, Trial
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.specifying.problem import Problem, reads_past, specify

_LEAST_EVENTS, _MOST_EVENTS = 2000, 30_000  # of a trial: fewer cannot tell the two apart, and more take too long
_TRAINED_SHARE = 0.75
# The gain, in standard errors. A close trial of rates goes to recurrent, which holds its level better when run forward.
_NEEDED_FOR_RATIOS, _NEEDED_FOR_RATES = 1, -2


def has_choice(dataset: Dataset, config: Config) -> bool:
    """Whether the learner is left open, and can be another than `network`."""
    return config.model.learner == AUTO and reads_past(dataset, config) and not tunes_network(config)


def specify_by_default(dataset: Dataset, config: Config, cut: int) -> Problem:
    """As `specify`. The recurrent learner is ahead on the past alone; beside covariates, it has to win a trial."""
    if not has_choice(dataset, config):
        return specify(dataset, config, cut)
    if config.model.of_intensities and dataset.observed.late_marks:
        return replace(specify(dataset, config, cut), choice={"learner_choice": "recurrent would read marks too soon"})
    recurrent = specify(dataset, config.changed({"model.learner": "recurrent"}), cut)
    if not recurrent.covariates:
        return replace(recurrent, choice={"learner_choice": "earlier events are all that the fit reads"})
    network = specify(dataset, config, cut)
    if cut < _LEAST_EVENTS:
        return replace(network, choice={"learner_choice": "too few events for a trial of recurrent"})
    stop = cut if cut <= _MOST_EVENTS else cut_at(dataset, _MOST_EVENTS / len(dataset))
    first = cut_at(dataset, _TRAINED_SHARE * stop / len(dataset))
    classical = [specify(dataset, own, cut) for own in _classical(dataset, config)]
    try:
        scores = [_log_likelihoods(own, first, stop) for own in (recurrent, network, *classical)]
    except DataError as error:  # the earliest events may lack what the rest have
        return replace(network, choice={"learner_choice": f"no trial of recurrent was possible: {error}"})
    if classical and scores[-1].mean() >= max(own.mean() for own in scores):
        notify("In a trial, neither the past nor further covariates added to the classical ones.")
        return replace(classical[0], choice={"learner_choice": "in a trial, the classical covariates did best"})
    gains = scores[0] - scores[1]
    batches = [batch.mean() for batch in np.array_split(gains, BATCHES)]
    gain, error_of_gain = float(gains.mean()), float(np.std(batches, ddof=1) / np.sqrt(BATCHES))
    notify(f"In a trial, recurrent gained {gain:.4f} ± {error_of_gain:.4f} nats per event over network.")
    facts = {"learner_choice": "by a trial", "recurrent_gain": gain, "recurrent_gain_standard_error": error_of_gain}
    needed = _NEEDED_FOR_RATES if config.model.of_intensities else _NEEDED_FOR_RATIOS
    return replace(recurrent if gain > needed * error_of_gain else network, choice=facts)


def _classical(dataset: Dataset, config: Config) -> list[Config]:
    """The few covariates of the domain's classical model, if it has one. Where they are all, more only add noise."""
    names, model = dataset.domain.classical_covariates(), config.model
    if not names or config.history.enabled or (model.type_covariates, model.mark_covariates) != (None, None):
        return []
    return [config.changed({"model.type_covariates": names, "model.mark_covariates": names})]


def tunes_network(config: Config) -> bool:
    """Whether a setting asks for something that only the network learner has."""
    training, shaping = config.training, {"scales", "by", "gap", "recent"}
    return (
        config.network != NetworkSettings()
        or config.history.model_dump(include=shaping) != HistorySettings().model_dump(include=shaping)
        or config.intervals.level is not None
        or training.asks_for_descent
        or training.plan != "auto"
        or not training.merge
    )


def _log_likelihoods(problem: Problem, first: int, stop: int) -> np.ndarray:
    """Of each event between two cuts, by a fit of those before them."""
    if stop - first < BATCHES:
        raise DataError("too many events share one time")
    model = problem.learner.fit(before(problem.dataset, first), problem.specification)
    trial = Trial(model, ScoringSet(HeldOut.between(problem.dataset, first, stop)), problem.specification.seed)
    if trial.rates is not None:
        return trial.rates.terms
    return at_codes(trial.probabilities.logs, model.classes.codes(trial.test.rows))
