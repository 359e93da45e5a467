"""The models of `compare` that also say when events come."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from hawkesdl.errors import DataError
from hawkesdl.evaluation.baselines import class_counts, frequency_forecast
from hawkesdl.evaluation.forecast import Forecast
from hawkesdl.evaluation.timing import Rates, Span, poisson_terms
from hawkesdl.events.classes import Classes
from hawkesdl.events.predictor import IntensityPredictor
from hawkesdl.experiments.configuration.config import Config
from hawkesdl.experiments.data.datasets import Dataset
from hawkesdl.experiments.fits.fitting import prepare
from hawkesdl.experiments.fits.intensity_defaults import known_between
from hawkesdl.experiments.fits.learners import learn
from hawkesdl.experiments.notices import notify
from hawkesdl.progress import progress
from hawkesdl.seeds import stream

QUICK_EVENTS, QUICK_CLASSES = 50_000, 8


@dataclass(frozen=True, eq=False)
class Timed:
    """Each model's forecast over all the folds, and the log-likelihood of each event with the wait before it."""

    forecasts: dict[str, Forecast]
    terms: dict[str, np.ndarray]
    duration: float


def wants_intensities(dataset: Dataset, classes: Classes, config: Config) -> bool:
    asked = config.compare.intensities
    if len(classes) < 2 and asked is False:
        raise DataError(
            "All the events are of one class, so only their times can be compared. Check 'type' and 'mark'."
        )
    if asked is not None or len(classes) < 2 or config.model.of_intensities:
        return asked is not False
    if len(dataset) > QUICK_EVENTS or len(classes) > QUICK_CLASSES:
        notify("Intensity models take longer on this many events or classes; --set compare.intensities=true adds them.")
        return False
    return bool(dataset.duration > 0)


def walk_intensities(dataset: Dataset, classes: Classes, folds: list[tuple[int, int]], config: Config) -> Timed:
    """A constant rate, the classical Hawkes process, and its rivals on history and the covariates that are known."""
    named = config.model.type_covariates
    names = known_between(dataset, named if named is not None else dataset.type_covariates or dataset.covariates)
    method = "likelihood" if classes.marks is None else "mixed"
    rival = config.changed({"model.learner": "network", "model.method": method, "model.type_covariates": names})
    dataset, rival = prepare(dataset, rival.changed({"history.enabled": config.history.enabled is not False}), False)
    entrants = {"hawkes": config.changed({"model.learner": "hawkes"}), f"{method} network": rival}
    if len(classes) < 2:  # there is time to spare, with no ratio models to fit
        entrants[f"{method} linear"] = rival.changed({"model.learner": "linear"})
    logs: dict[str, list[np.ndarray]] = {name: [] for name in ("poisson", *entrants)}
    terms: dict[str, list[np.ndarray]] = {name: [] for name in logs}
    duration, fits = 0.0, config.compare.intensity_fits or (1 if len(classes) > 1 else len(folds))
    groups = np.array_split(np.array(folds), min(fits, len(folds)))
    folds = [(int(group[0, 0]), int(group[-1, 1])) for group in groups]
    with progress("Comparing intensities", len(folds)) as advance:
        for first, stop in folds:
            past = dataset.part(0, first)
            models = {name: cast(IntensityPredictor, learn(past, own, classes)) for name, own in entrants.items()}
            rng = stream(config.seed, "evaluation", first)
            span, counts = (
                Span.of(dataset.part(0, stop), first, [*models.values()], rng),
                class_counts(classes, past.frame),
            )
            logs["poisson"].append(frequency_forecast(classes, counts, stop - first).log_probabilities)
            terms["poisson"].append(poisson_terms(span, classes, counts, past.duration))
            for name, model in models.items():
                rates = Rates.of(model, span)
                logs[name].append(rates.forecast.log_probabilities)
                terms[name].append(rates.terms)
            duration += span.duration
            advance(1)
    forecasts = {name: Forecast(classes, np.concatenate(parts)) for name, parts in logs.items()}
    return Timed(forecasts, {name: np.concatenate(parts) for name, parts in terms.items()}, duration)
