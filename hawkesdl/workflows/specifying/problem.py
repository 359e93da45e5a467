"""From what a user asked for to what a learner is given: the method, the history and the covariates, all settled."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import Any

from hawkesdl.config.tree import Config
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.between.features import check_known_between
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.classes import Classes
from hawkesdl.events.clock import DAY
from hawkesdl.events.covariate_choice import MarkNames, Names, choose_covariates, mark_covariate_names
from hawkesdl.events.history import HISTORY_PREFIX, with_history
from hawkesdl.events.settings import HistorySettings
from hawkesdl.events.split import DEFAULT_HOLDOUT, before
from hawkesdl.events.table import COHORT, OUTCOME_PREFIX, SOURCE, SOURCES, Observed
from hawkesdl.learners.registry import USUAL, Learner, find_learner
from hawkesdl.learners.specification import Specification
from hawkesdl.markets.domain import domain_of
from hawkesdl.models.settings import AUTO, ModelSettings
from hawkesdl.notices import notify
from hawkesdl.seeds import derive
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.specifying import late_marks
from hawkesdl.workflows.specifying.delay_choice import found_delays, named_delays, with_delays, without_delays
from hawkesdl.workflows.specifying.modelled_outcomes import (
    with_amounts_in_rates,
    with_modelled_outcomes,
    with_outcome_covariates,
)
from hawkesdl.workflows.specifying.unread_columns import unanswered_columns, unnamed_running_counts, without_ignored

_LEAST_COHORT_EVENTS = 250


@dataclass(frozen=True, eq=False)
class Problem:
    """dataset: with every covariate that the specification names.

    source: the same events as chunks. If they stay on disk, `dataset` has their columns, and no rows.
    """

    dataset: Dataset
    source: Source[Dataset]
    learner: Learner
    specification: Specification

    @property
    def covariates(self) -> Names:
        return self.specification.model.named_covariates

    def recorded(self, config: Config) -> Config:
        """`config` with these choices written out, so that it repeats them."""
        model = self.specification.model
        changes: dict[str, Any] = {f"model.{key}": getattr(model, key) for key in _SETTLED}
        if model.method == "ratio":
            changes["model.mark_covariates"] = ()
        if self.dataset.history_among(self.covariates) is not None:
            changes["history.enabled"] = True
        if self.specification.weights:
            changes["history.weights"] = self.specification.weights
        return config.changed(changes)

    def announce(self, asked: ModelSettings) -> None:
        """Say what was chosen on the user's behalf."""
        model = self.specification.model
        read = model.model_copy(update={"mark_covariates": ()}) if model.method == "ratio" else model
        if unread := unanswered_columns(self.dataset, read):
            notify(f"Columns that are not read: {', '.join(unread)}.")
        for name in unnamed_running_counts(self.dataset, model):
            notify(
                f"{name} is not read: it counts a subject's earlier events, and so would hide part of the other "
                "covariates' effects. To read it, name it in --type-covariates."
            )
        self._announce_outcomes(asked)
        if self.learner.has_kernels and not model.type_covariates:
            return
        if (doubt := self.dataset.observed.doubt_about_states) is not None:
            notify(f"Each event takes the state from before its own timestamp. {doubt}")
        if asked.delays is True and (delays := self.specification.delays):
            found = "; ".join(f"{name} {spans}" for name, spans in delays.describe().items())
            notify(f"Found delays, which join the covariates: {found}. --set model.delays=false leaves them out.")
        model = without_delays(model, self.specification.delays)
        asked = without_delays(asked, self.specification.delays)
        if asked.type_covariates != model.type_covariates:
            notify(f"Type covariates: {self._listed(model.type_covariates or ())}.")
        if asked.mark_covariates != model.mark_covariates and "mark" in self.dataset.frame and model.method != "ratio":
            notify(f"Mark covariates: {self._listed(mark_covariate_names(model.mark_covariates or ()))}.")

    def _announce_outcomes(self, asked: ModelSettings) -> None:
        model, weights = self.specification.model, self.specification.weights
        if asked.outcomes is None and model.outcomes:
            notify(f"Reading these outcomes of earlier events, assumed known at once: {', '.join(model.outcomes)}.")
        modelled = model.modelled_outcomes
        for name in (name for name in modelled if name not in model.known_after):
            notify(
                f"Earlier values of {name} are not read, as it may be known only after its event. If it is known at "
                f"once, add --set model.known_after.{name}=0. Otherwise give its delay there, so that training leaves "
                "out the values that overlap the holdout."
            )
        if model.outcome_covariates and asked.outcome_covariates is None:
            notify(f"Covariates of the modelled outcomes: {', '.join(model.outcome_covariates)}.")
        for name in (name for name in model.amounts if name in weights):
            notify(f"The {name} of an event weighs its effect on later events.")
        outcomes = (name for name in self.dataset.frame if name.startswith(OUTCOME_PREFIX) and name not in modelled)
        unread = ", ".join(name for name in outcomes if name not in (*(model.outcomes or ()), *weights))
        if not unread or asked.outcomes is not None:
            return
        if self.learner.learns_history and (asked.learner != AUTO or self.dataset.type_covariates is None):
            notify(f"Outcomes not read, as they drift or may be known late: {unread}. To read any, set model.outcomes.")
        elif self.dataset.type_covariates is None:
            notify(f"Outcomes not read: {unread}. To weight earlier events by any, set history.weights.")

    def _listed(self, names: Names) -> str:
        shown = [name for name in names if name not in self.dataset.history_names]
        if computed := len(names) - len(shown):
            shown.append(f"{computed} computed from earlier events")
        if self.learner.learns_history:
            shown.append("a state learned from earlier events")
        return ", ".join(shown) or "none"


_SETTLED = (
    "method",
    "learner",
    "type_covariates",
    "mark_covariates",
    "outcomes",
    "known_after",
    "outcome_covariates",
    "delays",
    "delay_step",
)


def specify_source(
    source: Source[Dataset], config: Config, cut: int, settle: Callable[[Dataset, Config, int], Problem] | None = None
) -> Problem:
    """`settle`, by default `specify`. Events on disk are judged by one chunk, spread over those before `cut`."""
    settle = settle or specify
    if source.stored is None:
        return settle(source.table, config, cut)
    sample = next(source.before(cut).chunks(spread=True))
    problem = settle(sample, config, len(sample))
    settled = problem.dataset
    outline = replace(settled, frame=settled.frame.head(0).copy(), states=None)
    facts = config.ingest.model_dump() | outline.facts
    specification = replace(problem.specification, classes=source.classes())
    source = source.changed(partial(_settled_like, outline, problem.covariates, facts))
    return replace(problem, dataset=outline, source=source, specification=specification)


def _settled_like(outline: Dataset, covariates: Names, facts: dict[str, Any], chunk: Dataset) -> Dataset:
    """A chunk with the covariates that `specify` gave to another."""
    chunk = inputs.with_derived(chunk, covariates, facts)
    frame = chunk.frame
    if chunk.history != outline.history:
        frame = with_history(frame.drop(columns=list(chunk.history_names), errors="ignore"), outline.history)
    return replace(outline, frame=frame, windows=chunk.windows, states=chunk.states)


def holdout_share(dataset: Dataset, config: Config) -> float | date:
    """A simulation holds nothing out, as a fresh sample of its process is the better test. Nor does a small cohort."""
    if config.training.holdout is not None:
        return config.training.holdout
    return DEFAULT_HOLDOUT if dataset.truth is None and not is_small_cohort(dataset) else 0


def is_small_cohort(dataset: Dataset) -> bool:
    """Its effects need every event, and a share of them would be too few to score."""
    return COHORT in dataset.facts and len(dataset) < _LEAST_COHORT_EVENTS


def with_only_method(config: Config, dataset: Dataset) -> Config:
    """Events of one class, with their time at risk or an outcome to model, can only mean a model of time.

    So can rows with a status, since a ratio of competing events would pass over all those that end in none.
    """
    table, frame = config.table, dataset.frame
    is_meant = table.has_status or table.has_counts or table.windows or config.model.outcome_heads
    if not is_meant or with_usable_method(config.model).of_intensities:
        return config
    one_class = "mark" not in frame and frame["type"].nunique() == 1
    return config.changed({"model.method": "likelihood"}) if one_class or table.has_status else config


def with_usable_method(asked: ModelSettings) -> ModelSettings:
    methods = find_learner(asked.learner).methods
    return asked if asked.method in methods else asked.model_copy(update={"method": methods[0]})


def specify(dataset: Dataset, config: Config, cut: int) -> Problem:
    """The time scales of any history follow the events before `cut` alone."""
    config = with_amounts_in_rates(dataset, with_modelled_outcomes(dataset, config), cut)
    model, learner = with_usable_method(config.model), find_learner(config.model.learner)
    if model.learner == AUTO:
        model = model.model_copy(update={"learner": USUAL})
    dataset = without_ignored(dataset, model)
    dataset = dataset.domain.listed_for_training(dataset, cut)
    _check_observed(dataset.observed, model)
    if hides_marks := model.of_intensities and dataset.observed.late_marks:
        late_marks.check_learner(model)
    model = with_outcome_covariates(dataset, model)
    of_types: Names = ()
    of_marks: MarkNames = ()
    delays = named_delays(dataset, model, cut)
    model = without_delays(model, delays)
    dataset = inputs.with_derived(dataset, model.named_covariates, config.ingest.model_dump() | dataset.facts)
    if learner.has_kernels:
        of_types = _background_covariates(dataset, model.type_covariates)
    else:
        history = _history_for(dataset, model, config.history)
        if learner.learns_history:
            from hawkesdl.learners.recurrent.features import outcomes_to_read  # no other learner pays for its imports

            outcomes = outcomes_to_read(before(dataset, cut), model.outcomes, config.history.weights)
            outcomes = tuple(name for name in outcomes if not model.known_after.get(name))
            model = model.model_copy(update={"outcomes": outcomes})
            if not learner.reads_history_covariates:
                history, model = HistorySettings(enabled=False), without_history(model, dataset.history_names)
        dataset = inputs.with_asked_history(dataset, history, cut)
        if hides_marks:
            dataset, model = late_marks.with_history_by_type(dataset, model)
        of_types, of_marks = choose_covariates(dataset, model.type_covariates, model.mark_covariates)
        if history.enabled and dataset.history is not None:
            of_types, of_marks = _joined_by_history(of_types, of_marks, dataset.history.names)
            if model.of_intensities and not of_types:
                of_types = dataset.history.names
    model = model.model_copy(update={"type_covariates": of_types, "mark_covariates": of_marks})
    if delays := delays or found_delays(dataset, model, cut, config.seed):
        dataset = delays.added_to(dataset)
    model = with_delays(model, delays)
    specification = specification_of(_classes(dataset), model, config)
    specification = replace(specification, mirror_image=dataset.domain.mirror_image)
    return Problem(dataset, Source.of(dataset), learner, specification)


def exogenous(dataset: Dataset, names: Iterable[str]) -> Names:
    """Those that are known between events. An ingest has none, as its orders move its covariates."""
    of_run = dataset.type_covariates is not None and dataset.truth is None
    if dataset.states is None or (of_run and domain_of(dataset.facts).events_move_covariates):
        return ()
    return tuple(name for name in names if name in dataset.states and name not in dataset.history_names)


def _background_covariates(dataset: Dataset, asked: Names | None) -> Names:
    names = exogenous(dataset, dataset.type_covariates or dataset.covariates) if asked is None else asked
    if computed := [name for name in names if name.startswith(HISTORY_PREFIX)]:
        raise ConfigError(f"The kernels of the hawkes learner read earlier events, so leave out {computed[0]!r}.")
    return choose_covariates(dataset, names, ())[0] if names else ()


def reads_past(dataset: Dataset, config: Config) -> bool:
    """Whether a network would get all the history covariates, and not some that were picked by name."""
    dataset = without_ignored(dataset, config.model)
    history = _history_for(dataset, config.model, config.history)
    if any(name.startswith(HISTORY_PREFIX) for name in config.model.named_covariates):
        return False
    if history.enabled is not None:
        return history.enabled
    offered = dataset.history is not None or history.weights or inputs.is_self_exciting(dataset)
    return bool(offered) and config.model.type_covariates is None


def specification_of(classes: Classes, model: ModelSettings, config: Config) -> Specification:
    seed = derive(config.seed, "training")
    return Specification(classes, model, config.network, config.training, seed, config.history.weights)


def _check_observed(observed: Observed, model: ModelSettings) -> None:
    """On a clock finer than dates, a ratio fit takes the earlier state, which cannot leak, and says so."""
    if model.of_intensities:
        observed.check_rates()
    elif observed.doubt_about_states is not None and observed.tick >= DAY:
        raise DataError(observed.doubt_about_states)


def _history_for(dataset: Dataset, model: ModelSettings, asked: HistorySettings) -> HistorySettings:
    """An intensity with nothing else to read gets history. A bare table's columns must all be known between events."""
    if not model.of_intensities or model.type_covariates is not None:
        return asked
    if dataset.type_covariates is None:
        check_known_between(dataset, dataset.covariates, dataset.history)
    own = set(dataset.covariates) - ({SOURCE} if SOURCES in dataset.facts else set())
    return asked.model_copy(update={"enabled": True}) if asked.enabled is None and not own else asked


def without_history(model: ModelSettings, history: Names) -> ModelSettings:
    return model.with_covariates(lambda names: tuple(name for name in names if name not in history))


def _joined_by_history(of_types: Names, of_marks: MarkNames, history: Names) -> tuple[Names, MarkNames]:
    """History that was asked for joins the named covariates, unless they already choose among its columns."""
    if set(history) & {*of_types, *mark_covariate_names(of_marks)}:
        return of_types, of_marks
    if isinstance(of_marks, Mapping):
        return (*of_types, *history), {label: (*names, *history) for label, names in of_marks.items()}
    return (*of_types, *history), (*of_marks, *history)


def _classes(dataset: Dataset) -> Classes:
    """A short sample may lack a class that its process has, and that a fresh sample will show."""
    if dataset.truth is None:
        return Classes.of(dataset.frame)
    from hawkesdl.simulation.process import Process

    return Process(dataset.truth).classes
