"""Which models a comparison takes, on which covariates, and the events that each reads."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from hawkesdl.config.tree import Config
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.between.features import measured, unknown_between
from hawkesdl.events.between.quadrature import spans
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.classes import Classes
from hawkesdl.learners.boosting import Boosting, is_installed
from hawkesdl.learners.registry import rival_learners
from hawkesdl.models.settings import ModelSettings
from hawkesdl.notices import notify
from hawkesdl.scores.walk_forward import Fold
from hawkesdl.workflows.comparing.entrants import Entrant, intensity_entrants, ratio_entrants
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.specifying.problem import Problem, specify_source, without_history
from hawkesdl.workflows.specifying.unread_columns import without_ignored

QUICK_EVENTS, QUICK_CLASSES = 50_000, 8


@dataclass(frozen=True, eq=False)
class Lineup:
    """sources: the same events, with what each kind of model reads: `labels`, `ratios`, `times` and `intensities`."""

    classes: Classes
    entrants: list[Entrant]
    sources: dict[str, Source[Dataset]]
    covariate_sets: dict[str, ModelSettings]


def choose_lineup(source: Source[Dataset], folds: list[Fold], config: Config, given: Mapping[str, Any]) -> Lineup:
    """`given`: the user's own networks and classifiers, by name."""
    classes, cut = source.classes(), folds[0][0]
    user_models = rival_learners([config.model.learner, *config.compare.learners]) | dict(given)
    entrants, sources, covariate_sets = list[Entrant](), dict[str, Source[Dataset]](), dict[str, ModelSettings]()
    if len(classes) > 1:
        problem = specify_source(source, config.changed({"model.learner": "network", "model.method": "two-step"}), cut)
        problem.announce(config.model)
        covariate_sets, source = _covariate_sets(problem), problem.source
        read = [
            *problem.covariates,
            *(name for model in covariate_sets.values() for name in model.type_covariates or ()),
        ]
        sources = {"labels": source.plain().without_states(), "ratios": source.reading(read).without_states()}
        entrants += ratio_entrants(problem, classes, covariate_sets, user_models, folds)
        if covariate_sets and "lightgbm" not in user_models and _wants_boosting(len(source), classes, config):
            trees = Boosting(replace(problem.specification, classes=classes))
            name = "lightgbm (all)" if len(covariate_sets) > 1 else "lightgbm"
            entrants.append(Entrant(name, "ratios", trees.fit, folds, quick=False, tune=trees.tuned_as))
        config = config.changed({"model.mark_covariates": problem.specification.model.mark_covariates})
    if _wants_intensities(source, classes, config):
        named = covariate_sets["all"].type_covariates if covariate_sets else config.model.type_covariates
        source = source.changed(_from_first_states)
        problem = _intensity_problem(source, classes, named, cut, config)
        sources |= {"times": source, "intensities": problem.source}
        entrants += intensity_entrants(problem, classes, user_models, folds, config)
    names = [entrant.name for entrant in entrants]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ConfigError(f"Two models would be called {repeated[0]!r}. Give yours another name.")
    if left_out := [name for name in user_models if not any(f"{other} ".startswith(f"{name} ") for other in names)]:
        raise ConfigError(f"{left_out[0]!r} has nothing to learn here: it needs covariates, and two classes or more.")
    sources = {name: _for_workers(events) for name, events in sources.items()}
    return Lineup(classes, entrants, sources, covariate_sets)


def _for_workers(source: Source[Dataset]) -> Source[Dataset]:
    """Where the events came from may be Python code or a fitted model, and no fit reads it."""
    return replace(source, table=replace(source.table, truth=None, run=None, drawn_from=None))


def _from_first_states(events: Dataset) -> Dataset:
    """All models of time are scored on the same time, which starts once the states are known."""
    return (
        events
        if events.states is None
        else replace(events, windows=events.windows.assign(start=spans(events, True)[0]))
    )


def _covariate_sets(problem: Problem) -> dict[str, ModelSettings]:
    """`all` the chosen covariates and, where they are fewer, the field's usual ones or those without history."""
    dataset, chosen = problem.dataset, problem.specification.model
    if not problem.covariates:
        notify("The events have no covariates, so no ratio model is fitted. --history adds some.")
        return {}

    if usual := dataset.domain.reference_covariates(dataset, problem.covariates):
        name, of_types = usual
        of_marks, count = of_types if "mark" in dataset.frame else (), len(of_types)
        fewer = chosen.model_copy(update={"type_covariates": of_types, "mark_covariates": of_marks})
    else:
        name, count = "base", len(measured(problem.covariates, dataset.history))
        fewer = without_history(chosen, dataset.history_names)
    return {name: fewer, "all": chosen} if 0 < count < len(problem.covariates) else {"all": chosen}


def _wants_boosting(events: int, classes: Classes, config: Config) -> bool:
    asked = config.compare.lightgbm
    if asked and not is_installed():
        raise ConfigError("compare.lightgbm needs that package: pip install lightgbm")
    if asked is not None or not is_installed():
        return bool(asked)
    if not (quick := events <= QUICK_EVENTS and len(classes) <= QUICK_CLASSES):
        notify("Tuning LightGBM takes longer on this many events or classes; --set compare.lightgbm=true adds it.")
    return quick


def _wants_intensities(source: Source[Dataset], classes: Classes, config: Config) -> bool:
    asked, dataset = config.compare.intensities, source.table
    if len(classes) < 2 and asked is False:
        raise DataError(
            "All the events are of one class, so only their times can be compared. Check 'type' and 'mark'."
        )
    if asked is not False and len(classes) > 1 and dataset.observed.doubt is not None:
        notify(f"The models of time are left out. {dataset.observed.doubt}")
        return False
    if asked is not None or len(classes) < 2 or config.model.of_intensities:
        return asked is not False
    if len(source) > QUICK_EVENTS or len(classes) > QUICK_CLASSES:
        notify("Intensity models take longer on this many events or classes; --set compare.intensities=true adds them.")
        return False
    return any(chunk.duration > 0 for chunk in source.plain().chunks())


def _intensity_problem(
    source: Source[Dataset], classes: Classes, named: tuple[str, ...] | None, cut: int, config: Config
) -> Problem:
    """On history, and on those covariates that are known between events."""
    dataset = without_ignored(next(source.chunks()), config.model)
    names = named if named is not None else dataset.type_covariates or dataset.covariates
    if unknown := unknown_between(dataset, names, dataset.history):
        notify(f"The models of time leave out {', '.join(unknown)}, since no --states give the values between events.")
    method = "likelihood" if classes.marks is None else "mixed"
    changes = {
        "model.learner": "network",
        "model.method": method,
        "model.type_covariates": [name for name in names if name not in unknown],
        "history.enabled": config.history.enabled is not False,
    }
    return specify_source(source, config.changed(changes), cut)
