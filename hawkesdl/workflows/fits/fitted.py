"""A fitted model with all that judging it needs, in memory or as a run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hawkesdl.config.tree import FIT_SECTIONS, Config, config_of, load_config, write_config
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.between.features import measured
from hawkesdl.events.between.held_covariates import HELD, OF_SUBJECTS
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.clock import rows_on_clock
from hawkesdl.events.counted_rows import with_counted_history
from hawkesdl.events.history import with_history
from hawkesdl.events.reading.columns import LABELS
from hawkesdl.events.reading.feed_clock import FeedClock
from hawkesdl.events.reading.numeric_times import SPREADSHEET
from hawkesdl.events.reading.row_events import STATUS_NAMES_TYPES
from hawkesdl.events.reading.stated_unit import LEAST_EVENTS
from hawkesdl.events.settings import ReadSettings
from hawkesdl.events.split import HeldOut
from hawkesdl.events.table import ROW_EVENTS, Observed
from hawkesdl.learners.joint import load_joint
from hawkesdl.learners.registry import USUAL, find_learner, is_built_in
from hawkesdl.markets.domain import domain_of
from hawkesdl.models.domain import Domain
from hawkesdl.models.interface import FittedModel, covariates_of
from hawkesdl.models.intervals import Intervals, WithPast
from hawkesdl.models.joint import HEADS_FOLDER, JointModel
from hawkesdl.models.predictions import outcome_predictions, predictions, wait_predictions
from hawkesdl.models.references import ConstantRates
from hawkesdl.models.settings import AUTO, LearnerChoice, ModelSettings
from hawkesdl.notices import notify
from hawkesdl.runs import store
from hawkesdl.runs.atomic import format_json
from hawkesdl.runs.recording import Draft, new_run
from hawkesdl.simulation.settings import SimulationSettings
from hawkesdl.wording import outline
from hawkesdl.workflows.data.dataset import truth_of, truth_record
from hawkesdl.workflows.data.inputs import (
    Data,
    Table,
    as_model_reads,
    events_already_read,
    facts_of,
    open_rows,
    states_as_model_reads,
)
from hawkesdl.workflows.data.source_fit import SourceFit
from hawkesdl.workflows.fits.memory import Memory, SavedMemory, write_memory
from hawkesdl.workflows.fits.missing_past import check_past
from hawkesdl.workflows.fits.state_columns import with_state_columns

if TYPE_CHECKING:
    from hawkesdl.models.forward.stream import Stream

_ORIGIN = ("seeds", "parent", "inputs", "facts", "class_counts")
_ORIGIN_SINCE_FORMAT_2 = {"observed": {"ordered_ties": True}, "timed_share": 1.0}
_OFTEN_BEYOND = 0.05  # of the rows. Fewer may lie beyond a small sample's range by chance
_INHERITED = ("tick", "ordered_ties", "shared_calendar")  # by later tables, from what was observed


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model: what `fit` returns and `load` opens.

    joint: its `model`, which the learner returned, with the parts that all learners share.
    config: every setting, with the covariates and the holdout settled.
    metrics: what the run reports in `metrics.json`.
    origin: `seeds`, `parent`, `inputs`, the data's `facts`, what was `observed`, the `class_counts` of the
        training events, and the `timed_share` of them that did not merely open a window.
    truth: the process that drew the events, if they were simulated.
    run: where the fit is saved, if it is.
    drawn_from: the fitted model that drew the events, if one did.
    """

    joint: JointModel
    config: Config
    metrics: dict[str, Any]
    origin: dict[str, Any]
    truth: SimulationSettings | None
    memory: Memory | SavedMemory
    run: store.Run | None = None
    drawn_from: SourceFit | None = None

    @property
    def model(self) -> FittedModel:
        return self.joint.model

    @property
    def domain(self) -> Domain:
        return domain_of(self.origin["facts"])

    @property
    def intervals(self) -> Intervals | None:
        """The refits behind the intervals, if they were asked for."""
        return self.memory.intervals

    @cached_property
    def holdout(self) -> HeldOut | None:
        """The held-out events for `evaluate`, if there are any, all in memory."""
        return None if self.memory.held_out is None else self.memory.held_out.held_out_whole()

    @property
    def duration(self) -> float:
        """The seconds over which the training events were observed."""
        return self.metrics.get("duration", np.nan)

    @property
    def constant_rates(self) -> ConstantRates:
        """Of the training events: what the model has to beat."""
        counts, names = pd.Series(self.origin["class_counts"]), self.model.classes.names
        # Each `<type>_<mark>` was counted, even if the model omits the marks.
        owners = [max((name for name in names if f"{key}_".startswith(f"{name}_")), key=len) for key in counts.index]
        counts = counts.groupby(owners).sum().reindex(names, fill_value=0)
        # An event that only opens its window counts towards the frequencies, but not towards the rate.
        duration = self.duration / (self.origin["timed_share"] or np.nan)
        return ConstantRates(self.model.classes, counts.to_numpy(), duration)

    @property
    def reading(self) -> ReadSettings:
        """How to read further tables: as the training table was, and on its clock, but with windows of their own."""
        facts = self.origin["facts"]
        origin = self.config.table.origin or facts.get("time_origin")
        found, stated = self.origin["observed"], self.config.table.model_dump()
        settled = {f"table.{key}": found[key] for key in _INHERITED if found.get(key) and stated[key] is None}
        settled["table.labels"] = dict.fromkeys(facts.get("labels_as_written", ()), "text") | stated["labels"]
        if STATUS_NAMES_TYPES in facts:
            settled["table.labels"].setdefault("status", settled["table.labels"].get("type", "number"))
        if stated["subject_covariates"] is None and self.config.model.of_intensities:
            read = [name for name in facts.get(OF_SUBJECTS, ()) if name in covariates_of(self.model)]
            settled["table.subject_covariates"] = read or None
        if stated["date_order"] is None:
            settled["table.date_order"] = facts.get("date_order")
        if facts.get("time_format") == SPREADSHEET and not (stated["time_format"] or stated["time_unit"]):
            settled["table.time_format"] = SPREADSHEET  # a few rows would pass for seconds
        return self.config.changed({"table.origin": origin, "table.windows": None, **settled}).table

    @property
    def feed_clock(self) -> FeedClock:
        """How a stream, an exported graph and a forecast read times."""
        reading, windows = self.reading, self.memory.windows
        stamping = Observed.model_validate(self.origin["observed"]).stamping
        first_time, last_time = (0, 0) if windows is None else (windows["start"].min(), windows["end"].max())
        mean_wait = self.duration / sum(self.origin["class_counts"].values())
        return FeedClock.of(reading, self.origin["facts"], stamping, last_time, first_time, mean_wait)

    @property
    def curves(self) -> pd.DataFrame:
        """Training and validation loss, by head and step."""
        return self.model.curves

    @property
    def coefficients(self) -> pd.DataFrame | None:
        """Estimates and standard errors, for a parametric learner."""
        return self.model.coefficients

    def predict(self, data: Data, *, states: Table | None = None, waits: bool = False) -> pd.DataFrame:
        """A row of probabilities `p_<type>_<mark>` for each row of `data`, in order, with a DataFrame's index.

        An intensity model adds `intensity_<type>` and, where the rows have a `time`, `rate_<type>`.
        A fit with intervals adds `lower_<type>_<mark>` and `upper_<type>_<mark>`, and likewise `lower_rate_<type>`.
        A fit with amounts adds their mean and quantiles, given the row's class, such as `outcome_size_mean`.
        One with a place adds each coordinate's mean and standard deviation.
        `waits` adds the mean and quantiles of the time from each row's event to the next, as `wait_*`.
        `states` gives the covariates over time, which a fit with delays needs.
        """
        table = pd.concat(self.predict_in_chunks(data, states=states, waits=waits), ignore_index=True)
        return table.set_axis(data.index) if isinstance(data, pd.DataFrame) and len(data) == len(table) else table

    def predict_in_chunks(
        self, data: Data, *, states: Table | None = None, waits: bool = False
    ) -> Iterator[pd.DataFrame]:
        """The rows of `predict`, a few days at a time for a large run."""
        wanted, facts, level = self.joint.covariates, self.origin["facts"], self.joint.level
        self.domain.check_alike(facts_of(data))
        reading = self.reading.model_copy(update={"windows": self.config.table.windows})
        if states is not None and events_already_read(data) is not None:
            raise DataError("--states goes with a table of rows. A run or a Dataset has its own states.")
        for read in open_rows(data, reading, wanted, facts, level is not None and level.facts.needs_states):
            rows, between = with_state_columns(read, data, states, self.joint.delays, self.reading)
            if self.model.history is not None or self.config.model.of_intensities or self._heads_have_past:
                self.check_unit(data, rows, self.config)
            rows = as_model_reads(rows, data, wanted, facts)
            between = None if between is None else states_as_model_reads(between, rows, wanted, facts)
            yield self._predict(rows, between, waits)

    def check_unit(self, data: Data, rows: pd.DataFrame, config: Config) -> None:
        """Of the `rows` that `config` read from `data`. Events' `frame` has seconds, whatever their table had."""
        if not (isinstance(data, pd.DataFrame) and config.table.time_unit):
            return
        unit = replace(self, config=config).feed_clock.stated_unit
        if not (unit and {"time", "type"} <= set(rows) and len(rows) >= LEAST_EVENTS):
            return
        numbers = rows["time"] / unit.seconds
        waits = numbers.sort_values().groupby(rows.get("window", lambda _: 0)).diff()
        if unit.evident_in(numbers.max(), waits.mean()) == "s":
            raise DataError(
                f"These times look like seconds, but a table is read in table.time_unit, which is {unit.name}. Give "
                "the events themselves in place of their `frame`, or make the column of times timedeltas."
            )

    def note_out_of_range(self, rows: pd.DataFrame) -> None:
        """Say so if some of these rows lie beyond the range of a covariate in training."""
        names = measured(covariates_of(self.model), self.model.history)
        for name, scaling in {scaling.name: scaling for scaling in getattr(self.model, "scalings", ())}.items():
            if scaling.kind != "numeric" or name not in names or name not in rows or rows[name].dtype.kind not in "iuf":
                continue
            if (share := scaling.share_beyond(rows[name].dropna())) > _OFTEN_BEYOND:
                ends = scaling.knots or scaling.span
                notify(
                    f"{share:.0%} of the values of {name!r} lie beyond {ends[0]:.4g} to {ends[-1]:.4g}, the range that "
                    f"the model learned, and {'count as its nearest end' if scaling.knots else 'it extrapolates'}."
                )

    @property
    def _heads_have_past(self) -> bool:
        return any(head.has_past for head in self.joint.heads)

    def _announce_unit(self, reader: str) -> None:
        if unit := self.feed_clock.stated_unit:
            notify(f"The table's times were in {unit.name}, but {reader} takes seconds.")

    def _are_unobserved(self, rows: pd.DataFrame) -> bool:
        """Whether they lack the count or status of the fit's table, and have no type or repeat, as events would."""
        table = self.config.table
        if not (table.has_counts or table.has_status) or "time" not in rows or {ROW_EVENTS, "type"} & set(rows):
            return False
        are_events, lacking = rows.duplicated().any(), "count" if table.has_counts else "status"
        reading = "and some repeat, so each counts as an event" if are_events else "so they count as not observed"
        notify(f"The rows have no {lacking}, {reading}. Add that column to say what came.")
        return not are_events

    def _predict(self, rows: pd.DataFrame, states: pd.DataFrame | None, waits: bool) -> pd.DataFrame:
        wanted, reading = covariates_of(self.model), self.reading
        lacks_history = self.model.history is not None and not set(wanted) <= set(rows)
        if waits and ROW_EVENTS in rows:
            raise DataError(
                "--waits counts from each row's event, but these rows have a status or a count. Use forecast."
            )
        if not waits and self._are_unobserved(rows):
            rows = rows.assign(**{ROW_EVENTS: np.nan})
        if lacks_history or waits or (self._heads_have_past and "time" in rows):
            origin = None if reading.origin is None else np.datetime64(reading.origin, "D")
            rows = rows_on_clock(rows, reading.tick or 0, origin)
        with_past: WithPast = with_counted_history if ROW_EVENTS in rows and "time" in rows else with_history
        if self.model.history is not None and lacks_history:
            rows = with_past(rows, self.model.history)
            shared_calendar = bool(self.origin["observed"].get("shared_calendar"))
            check_past(rows, self.model.history, self.memory.windows, shared_calendar)
        self.note_out_of_range(rows)
        held = self.origin["facts"].get(HELD, ())
        table = predictions(self.model, rows, self.joint.level, reading.tick or 0, states, held)
        for head in self.joint.heads:
            # A row without an event would pass for one in the head's past.
            kept = (rows[ROW_EVENTS] > 0).to_numpy() if head.has_past and ROW_EVENTS in rows else slice(None)
            table = table.join(outcome_predictions(head, rows.iloc[kept]).set_axis(table.index[kept]))
        if waits:
            table = table.join(wait_predictions(self.model, rows, reading.tick or 0, self.joint.level))
        if self.intervals is not None:
            table = table.join(self.intervals.predict(rows, table, with_past))
        return table

    def stream(self) -> "Stream":
        """The model for one window of a live feed, with no past yet."""
        losses = self.curves["training_loss"].tolist()
        facts = self.joint.summary(), self.origin["class_counts"], self.origin["seeds"], losses
        self._announce_unit("a stream")
        return self.domain.stream(self.joint, format_json(facts), self.feed_clock)

    def export(self, out: str | Path, *, float64: bool = False) -> Path:
        """Write the model as one ONNX file, as `hawkesdl.export` does."""
        from hawkesdl.workflows.fits.onnx_file import onnx_path, write_onnx  # onnx is slow to load

        self._announce_unit("the graph")
        return write_onnx(self.joint, self.metrics, self.feed_clock, onnx_path(out), float64)

    def trained_on(self, events: pd.DataFrame) -> np.ndarray:
        """For each row of an event table's `frame`, whether the model was trained on that event."""
        return self.memory.trained_on.seen(events, self.model.classes.without_marks(), self.domain.can_be_recut)

    def seen_in(self, source: Source[Any]) -> np.ndarray:
        """As `trained_on`, a chunk at a time."""
        return np.concatenate(self.seen_by_chunk(source))

    def seen_by_chunk(self, source: Source[Any]) -> list[np.ndarray]:
        types = self.model.classes.without_marks()
        history, delays = self.model.history, self.joint.delays
        reads_times = self.config.model.of_intensities or history is not None or bool(delays) or self._heads_have_past
        return self.memory.trained_on.seen_by_chunk(source, types, self.domain.can_be_recut, same_unit=reads_times)

    def save(self, out: store.Out = store.NEXT) -> "Fit":
        """Write the fit as a run, by default the next in `runs/`, and return it with `run` set."""
        with new_run("fit", label_of(self.config.model), out) as draft:
            self.record(draft)
        return self.saved_in(store.open_run(draft.path))

    def saved_in(self, run: store.Run) -> "Fit":
        """With `run` set. What was read from a large ingest now comes from the run, so the ingest may go."""
        if not isinstance(self.memory, Memory) or not self.memory.reads_source:
            return replace(self, run=run)
        memory = SavedMemory(replace(run, path=run.path.absolute()), self.model, _loader(self.config))
        return replace(self, run=run, memory=memory)

    def record(self, draft: Draft) -> None:
        self.joint.save(draft.folder)
        write_config(self.config, draft.folder, *FIT_SECTIONS, "evaluation", "intervals")
        draft.metrics = self.metrics
        if self.drawn_from is not None:
            draft.record |= self.drawn_from.save(draft.folder)
        draft.record |= self.origin | write_memory(self.memory, draft.folder)
        draft.record |= {
            "type_covariates": self.config.model.type_covariates,
            "mark_covariates": self.config.model.mark_covariates,
            "truth": truth_record(self.truth),
        }

    def __repr__(self) -> str:
        covariates = {"type_covariates": self.model.type_covariates, "mark_covariates": self.model.mark_covariates}
        return outline(self, self.metrics, covariates)


def label_of(model: ModelSettings) -> str:
    """It names the method where there was a choice, and any learner but the default."""
    words = ["fit"]
    if len(find_learner(model.learner).methods) > 1:
        words.append(model.method)
    if model.learner not in (AUTO, USUAL):
        words.append(model.learner_name)
    return "-".join(words)


def _loader(config: Config) -> Callable[[Path], FittedModel]:
    return partial(find_learner(config.model.learner).load, model=config.model, device=config.training.device)


def choose_fit(
    fit: Fit | str | Path | store.Run | None, device: str | None = None, learner: LearnerChoice | None = None
) -> Fit:
    """`fit` itself, the one saved there, or the latest. learner: it is used if it is a network of the user's own."""
    own = None if learner is None or is_built_in(learner) else learner
    return fit if isinstance(fit, Fit) else load_fit(store.choose_run(fit, "fit"), device, own)


def load_fit(run: store.Run, device: str | None = None, learner: LearnerChoice | None = None) -> Fit:
    """The fit in `run`. It predicts on `device`, whichever device it was trained on.

    learner: the network that it was given in Python, if it was. A run holds only that network's name and weights.
    """
    saved = config_of(run)
    if learner not in (None, saved.model.learner) and (is_built_in(learner) or is_built_in(saved.model.learner)):
        raise ConfigError(
            f"{run.path} was fitted by the learner {saved.model.learner_name}. Give `learner` only for a network of "
            "your own, and give the one that the fit was trained with."
        )
    config = load_config(saved, device=device or "auto", learner=learner)
    missing = {*_ORIGIN, "holdout", "fingerprint_columns"} - run.record.keys()
    if missing:
        raise store.damaged(run.path, f"{store.RECORD} has no {min(missing)!r}")
    run = replace(run, path=run.path.absolute())  # a notebook may change directory before the lazy reads
    origin = {key: run.record[key] for key in _ORIGIN}
    origin |= {key: run.record.get(key, default) for key, default in _ORIGIN_SINCE_FORMAT_2.items()}
    load_model = _loader(config)
    model = load_model(run.verified())
    if "labels" not in saved.table.model_fields_set and saved.simulation is None:
        # A run from before this setting was trained with 038 read as 38.
        config = config.changed({"table.labels": dict.fromkeys((*LABELS, *covariates_of(model)), "number")})
    memory = SavedMemory(run, model, load_model)
    for name in (name for name in run.record["files"] if name.startswith(f"{HEADS_FOLDER}/")):
        run.file(name)  # checks it
    joint = load_joint(model, run.path)
    fitted = Fit(joint, config, run.recorded_metrics, origin, truth_of(run), memory, run, SourceFit.of(run))
    return fitted if "metrics" in run.record else replace(fitted, metrics=fitted.metrics | _recovered_metrics(fitted))


def _recovered_metrics(fitted: Fit) -> dict[str, Any]:
    """An older run has its metrics only in `metrics.json`, which may have been edited. Its other files tell these."""
    model, memory, events = fitted.config.model, fitted.memory, sum(fitted.origin["class_counts"].values())
    metrics = {"method": model.method, "learner": model.learner_name, "events": events, **fitted.model.summary()}
    observed = Observed.model_validate(fitted.origin["observed"])
    if observed.stopped_by_events and observed.tick:  # how much of each last tick was seen follows from the events
        if memory.training is not None and len(memory.training) == events:
            metrics["duration"] = memory.training.duration
    elif memory.windows is not None:
        metrics["duration"] = float((memory.windows["end"] - memory.windows["start"]).sum())
    elif memory.held_out is not None and memory.held_out.first == events:  # they are all its past
        metrics["duration"] = memory.held_out.before(events).whole().duration
    elif fitted.truth is not None and not fitted.config.training.holdout:
        metrics["duration"] = float(fitted.truth.horizon * fitted.truth.windows)
    return metrics
