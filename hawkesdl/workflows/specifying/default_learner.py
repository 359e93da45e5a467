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
    network = specify(dataset, _with_delays_of(recurrent, config), cut)
    if cut < _LEAST_EVENTS:
        return replace(network, choice={"learner_choice": "too few events for a trial of recurrent"})
    classical = [specify(dataset, settings, cut) for settings in _classical(dataset, config)]
    try:
        return _winner_of_trial(recurrent, network, classical, *_trial_cuts(dataset, cut))
    except DataError as error:  # the earliest events may lack what the rest have
        return replace(network, choice={"learner_choice": f"no trial of recurrent was possible: {error}"})


def _with_delays_of(problem: Problem, config: Config) -> Config:
    """So that one search serves both learners."""
    delays = problem.specification.delays
    return config.changed({"model.delays": delays.seconds, "model.delay_step": delays.step}) if delays else config


def _trial_cuts(dataset: Dataset, cut: int) -> tuple[int, int]:
    """A trial fits the events before the first, and scores those from there to the second."""
    stop = cut if cut <= _MOST_EVENTS else cut_at(dataset, _MOST_EVENTS / len(dataset))
    return cut_at(dataset, _TRAINED_SHARE * stop / len(dataset)), stop


def _winner_of_trial(recurrent: Problem, network: Problem, classical: list[Problem], first: int, stop: int) -> Problem:
    """The classical problem, of which there is at most one, has to beat both of the others."""
    of_recurrent, of_network = _log_likelihoods(recurrent, first, stop), _log_likelihoods(network, first, stop)
    for problem in classical:
        if _log_likelihoods(problem, first, stop).mean() >= max(of_recurrent.mean(), of_network.mean()):
            notify("In a trial, neither the past nor further covariates added to the classical ones.")
            return replace(problem, choice={"learner_choice": "in a trial, the classical covariates did best"})
    gains = of_recurrent - of_network
    batches = [batch.mean() for batch in np.array_split(gains, BATCHES)]
    gain, error = float(gains.mean()), float(np.std(batches, ddof=1) / np.sqrt(BATCHES))
    notify(f"In a trial, recurrent gained {gain:.4f} ± {error:.4f} nats per event over network.")
    facts = {"learner_choice": "by a trial", "recurrent_gain": gain, "recurrent_gain_standard_error": error}
    needed = _NEEDED_FOR_RATES if network.specification.model.of_intensities else _NEEDED_FOR_RATIOS
    return replace(recurrent if gain > needed * error else network, choice=facts)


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
