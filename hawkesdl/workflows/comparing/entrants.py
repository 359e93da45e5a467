"""The models that `compare` ranks, each with what fits it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hawkesdl.config.tree import Config, Origin
from hawkesdl.errors import ConfigError
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.classes import Classes
from hawkesdl.learners.joint import fit_joint
from hawkesdl.learners.registry import LEARNERS, MIXTURE, USUAL, Learner, find_learner, is_classifier
from hawkesdl.learners.specification import Specification
from hawkesdl.models.interface import Model
from hawkesdl.models.joint import JointModel
from hawkesdl.models.references import ClassTransitions, ConstantRates, Frequencies
from hawkesdl.models.settings import Method, ModelSettings
from hawkesdl.notices import notify
from hawkesdl.scores.walk_forward import Fold
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.specifying import late_marks
from hawkesdl.workflows.specifying.default_learner import suits_mixture
from hawkesdl.workflows.specifying.problem import Problem, exogenous
from hawkesdl.workflows.specifying.unread_settings import as_read

Fitter = Callable[[Source[Dataset]], Model | JointModel]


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
    if learner.has_kernels:
        covariates = {"type_covariates": exogenous(problem.dataset, problem.covariates), "mark_covariates": ()}
        model = model.model_copy(update=covariates)
    specification = replace(problem.specification, classes=classes, model=model)
    return Entrant(
        name, source, partial(fit_joint, learner, specification=specification), folds, learner.quick, specification
    )


def with_settings_as_read(
    entrants: list[Entrant], config: Config, origins: Mapping[str, Origin], marked: bool
) -> list[Entrant]:
    """A setting goes to each model that reads it, and is refused if none does."""
    asked = {entrant.name: entrant.specification for entrant in entrants if entrant.specification}
    configs = [config.model_copy(update={"model": specification.model}) for specification in asked.values()]
    read = dict(zip(asked, as_read(configs, origins, marked, given=config), strict=True))

    def as_it_reads(entrant: Entrant) -> Entrant:
        specification = replace(asked[entrant.name], network=read[entrant.name].network)
        fit = partial(fit_joint, find_learner(specification.model.learner), specification=specification)
        return replace(entrant, fit=fit, specification=specification)

    return [as_it_reads(entrant) if entrant.name in asked else entrant for entrant in entrants]


def ratio_entrants(
    problem: Problem,
    classes: Classes,
    covariate_sets: dict[str, ModelSettings],
    user_models: dict[str, Any],
    folds: list[Fold],
) -> list[Entrant]:
    """The reference models, the user's, and every registered learner that can predict the classes."""
    usable: tuple[Method, ...] = (
        ("two-step", "one-step", "ratio") if classes.marks is None else ("two-step", "one-step")
    )
    has_history = problem.dataset.history_among(problem.covariates) is not None
    on_each_set, once = list[tuple[str, Any, Method]](), list[Entrant]()
    for name, learner in sorted(_learners_for(problem), key=lambda item: not item[1].quick):
        method = _first_method(learner, usable)
        if method is None or (learner.learns_history and not has_history):
            continue
        if learner.learns_history or learner.has_kernels:
            once.append(_entrant(name, problem, classes, folds, learner=name, method=method))
        elif name == USUAL and classes.marks is not None:  # the paper's two methods, which without marks are one
            on_each_set += [("one-step", name, "one-step"), ("two-step", name, "two-step")]
        else:
            on_each_set.append((name, name, method))
    on_each_set += [(name, choice, "two-step") for name, choice in user_models.items()]

    entrants = [
        Entrant("frequencies", "labels", partial(Frequencies.fit, classes=classes), folds),
        Entrant("markov", "labels", partial(ClassTransitions.fit, classes=classes), folds),
    ]
    for set_name, model in covariate_sets.items():
        covariates = {"type_covariates": model.type_covariates, "mark_covariates": model.mark_covariates}
        for name, choice, method in on_each_set:
            label = f"{name} ({set_name})" if len(covariate_sets) > 1 else name
            entrants.append(_entrant(label, problem, classes, folds, learner=choice, method=method, **covariates))
    return entrants + once


def intensity_entrants(
    problem: Problem, classes: Classes, user_models: dict[str, Any], folds: list[Fold], config: Config
) -> list[Entrant]:
    """A constant rate, every registered learner that can model time, and the user's networks."""
    asked = problem.specification.model.method
    # With no ratio models to fit, there is time to spare.
    fits = config.compare.intensity_fits or (1 if len(classes) > 1 else len(folds))
    folds = [(int(group[0, 0]), int(group[-1, 1])) for group in np.array_split(folds, min(fits, len(folds)))]
    rows = list[tuple[str, Any, Method]]()
    for name, learner in sorted(_learners_for(problem), key=lambda item: (not item[1].has_kernels, item[1].quick)):
        method = _first_method(learner, (asked, "likelihood", "mixed"))
        if method is None or (learner.learns_history and config.history.enabled is False):
            continue
        if name == "linear" and len(classes) > 1:  # it has a row among the ratio models
            continue
        rows.append((f"{method} {name}" if len(learner.methods) > 1 else name, name, method))
    rows += [(f"{name} {asked}", choice, asked) for name, choice in user_models.items() if not is_classifier(choice)]
    if problem.dataset.observed.late_marks:
        notify(f"{late_marks.REASON} Intensity models that would read it are left out.")
        rows = [(name, choice, method) for name, choice, method in rows if not late_marks.reads_marks_at_once(choice)]
    return [
        Entrant("poisson", "times", partial(ConstantRates.fit, classes=classes), folds),
        *(_entrant(name, problem, classes, folds, learner=choice, method=method) for name, choice, method in rows),
    ]


def _learners_for(problem: Problem) -> list[tuple[str, Learner]]:
    """The mixture is slow, so it is ranked only where it would be the default."""
    return [(name, learner) for name, learner in LEARNERS.items() if name != MIXTURE or suits_mixture(problem)]


def _first_method(learner: Learner, methods: Iterable[Method]) -> Method | None:
    return next((method for method in methods if method in learner.methods), None)
