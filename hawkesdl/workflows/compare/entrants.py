"""The models that `compare` ranks, each with what fits it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hawkesdl.config.tree import Config, Origin
from hawkesdl.errors import ConfigError
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.classes import Classes
from hawkesdl.learners.registry import find_learner, is_classifier
from hawkesdl.learners.specification import Specification
from hawkesdl.models.interface import Model
from hawkesdl.models.references import ClassTransitions, ConstantRates, Frequencies
from hawkesdl.models.settings import ModelSettings
from hawkesdl.notices import notify
from hawkesdl.scores.walk_forward import Fold
from hawkesdl.workflows import late_marks
from hawkesdl.workflows.dataset import Dataset
from hawkesdl.workflows.specify import Problem
from hawkesdl.workflows.unread_settings import as_read

Fitter = Callable[[Source[Dataset]], Model]


@dataclass(frozen=True, eq=False)
class Entrant:
    """source: which of the lineup's it reads. fit: from the events before a fold to a model.

    quick: it fits in a fraction of a network's time.
    specification: what `fit` gives to a learner, if it has one.
    tune: from its model of the first fold, which is the past of all, to the `fit` of the others.
    """

    name: str
    source: str
    fit: Fitter
    folds: list[Fold]
    quick: bool = True
    specification: Specification | None = None
    tune: Callable[[Model], Fitter] | None = None


def check_models(given: object) -> None:
    """Before any work, as the user's own models may be fitted last."""
    if not isinstance(given, Mapping):
        raise ConfigError("`models` is a dictionary from names to networks or classifiers, such as {'mine': Network}.")
    for name, model in given.items():
        if not (isinstance(model, str) or callable(model) or is_classifier(model)):
            raise ConfigError(
                f"The model {name!r} is neither a network nor a classifier with both `fit` and `predict_proba`."
            )


def _entrant(name: str, problem: Problem, classes: Classes, folds: list[Fold], **changes: Any) -> Entrant:
    model = problem.specification.model.model_copy(update=changes)
    learner, source = find_learner(model.learner), "intensities" if model.of_intensities else "ratios"
    specification = replace(problem.specification, classes=classes, model=model)
    return Entrant(name, source, partial(learner.fit, specification=specification), folds, learner.quick, specification)


def with_settings_as_read(
    entrants: list[Entrant], config: Config, origins: Mapping[str, Origin], marked: bool
) -> list[Entrant]:
    """A setting goes to each model that reads it, and is refused if none does."""
    asked = {entrant.name: entrant.specification for entrant in entrants if entrant.specification}
    configs = [config.model_copy(update={"model": specification.model}) for specification in asked.values()]
    read = dict(zip(asked, as_read(configs, origins, marked, given=config), strict=True))

    def as_it_reads(entrant: Entrant) -> Entrant:
        specification = replace(asked[entrant.name], network=read[entrant.name].network)
        fit = partial(find_learner(specification.model.learner).fit, specification=specification)
        return replace(entrant, fit=fit, specification=specification)

    return [as_it_reads(entrant) if entrant.name in asked else entrant for entrant in entrants]


def ratio_entrants(
    problem: Problem,
    classes: Classes,
    covariate_sets: dict[str, ModelSettings],
    own: dict[str, Any],
    folds: list[Fold],
) -> list[Entrant]:
    entrants = [
        Entrant("frequencies", "labels", partial(Frequencies.fit, classes=classes), folds),
        Entrant("markov", "labels", partial(ClassTransitions.fit, classes=classes), folds),
    ]
    kinds = [("linear", "linear", "two-step")]
    if classes.marks is None:  # the two methods are then one
        kinds.append(("network", "network", "two-step"))
    else:
        kinds += [(method, "network", method) for method in ("one-step", "two-step")]
    kinds += [(name, learner, "two-step") for name, learner in own.items()]
    for set_name, model in covariate_sets.items():
        covariates = {"type_covariates": model.type_covariates, "mark_covariates": model.mark_covariates}
        for name, learner, method in kinds:
            label = f"{name} ({set_name})" if len(covariate_sets) > 1 else name
            entrants.append(_entrant(label, problem, classes, folds, learner=learner, method=method, **covariates))
    if set(problem.covariates) & set(problem.dataset.history_names):
        entrants.append(_entrant("recurrent", problem, classes, folds, learner="recurrent"))
    return entrants


def intensity_entrants(
    problem: Problem, classes: Classes, own: dict[str, Any], folds: list[Fold], config: Config
) -> list[Entrant]:
    """A constant rate, the classical Hawkes process, and its rivals."""
    method = problem.specification.model.method
    # With no ratio models to fit, there is time to spare.
    fits = config.compare.intensity_fits or (1 if len(classes) > 1 else len(folds))
    folds = [(int(group[0, 0]), int(group[-1, 1])) for group in np.array_split(folds, min(fits, len(folds)))]
    learners = {f"{method} network": "network"}
    if config.history.enabled is not False:
        learners[f"{method} recurrent"] = "recurrent"
    if len(classes) < 2:
        learners[f"{method} linear"] = "linear"
    learners |= {f"{name} {method}": learner for name, learner in own.items() if not is_classifier(learner)}
    classical = [_entrant("hawkes", problem, classes, folds, learner="hawkes", method="likelihood")]
    if problem.dataset.observed.late_marks:
        notify(f"{late_marks.REASON} Intensity models that would read it are left out.")
        classical, learners = [], {name: it for name, it in learners.items() if not late_marks.reads_marks_at_once(it)}
    return [
        Entrant("poisson", "times", partial(ConstantRates.fit, classes=classes), folds),
        *classical,
        *(_entrant(name, problem, classes, folds, learner=learner) for name, learner in learners.items()),
    ]
