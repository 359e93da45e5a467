"""A fitted model with all that judging it needs, in memory or as a run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hawkesdl.events.history import with_history
from hawkesdl.events.predictor import covariates_of
from hawkesdl.events.settings import ReadSettings
from hawkesdl.events.spread import with_capped_spread
from hawkesdl.events.storage import load_events, write_events
from hawkesdl.events.table import EventTable
from hawkesdl.experiments.configuration.config import FIT_SECTIONS, Config, config_of, write_config
from hawkesdl.experiments.data.datasets import truth_of, truth_record
from hawkesdl.experiments.data.sources import Data, open_rows
from hawkesdl.experiments.fits import fingerprints
from hawkesdl.experiments.fits.fingerprints import Fingerprints
from hawkesdl.experiments.fits.learners import Learned, load_learned
from hawkesdl.experiments.storage import runs
from hawkesdl.experiments.storage.recording import Draft, new_run
from hawkesdl.experiments.wording import outline
from hawkesdl.simulation.settings import SimulationSettings

if TYPE_CHECKING:
    from hawkesdl.estimation.intervals.halves import Intervals

_HOLDOUT, _INTERVALS = "holdout", "intervals"
_ORIGIN = ("seeds", "parent", "inputs", "facts", "class_counts")


@dataclass(frozen=True, eq=False)
class Holdout:
    """The events kept aside are `context` from row `first` on.

    The rows before are the training events of the same window, which are their past and must not be scored.
    """

    context: EventTable
    first: int

    @classmethod
    def of(cls, events: EventTable, cut: int) -> "Holdout | None":
        if cut == len(events):
            return None
        edges = events.window_edges()
        window_start = int(edges[np.searchsorted(edges, cut, side="right") - 1])
        return cls(events.part(window_start, len(events)), cut - window_start)

    @property
    def events(self) -> EventTable:
        return self.context.part(self.first, len(self.context))


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What `fit` returns and `load` opens.

    model: the networks or the Hawkes process, which answer the `Predictor` protocol.
    config: every setting, with the covariates and the holdout settled.
    metrics: the run's `metrics.json`.
    origin: `seeds`, `parent`, `inputs`, the data's `facts`, and the `class_counts` of the training events.
    truth: the process that drew the events, if they were simulated.
    run: where the fit is saved, if it is.
    """

    model: Learned
    config: Config
    metrics: dict[str, Any]
    origin: dict[str, Any]
    truth: SimulationSettings | None
    # Read on first use, so that predicting with a saved fit does not pay for them.
    _holdout: Callable[[], Holdout | None]
    _trained_on: Callable[[], Fingerprints]
    run: runs.Run | None = None
    _intervals: "Callable[[], Intervals | None]" = lambda: None

    @property
    def intervals(self) -> "Intervals | None":
        """The refits behind the intervals, if they were asked for."""
        return self._intervals()

    @property
    def holdout(self) -> Holdout | None:
        """The events kept aside for `evaluate`, if any were."""
        return self._holdout()

    @property
    def reading(self) -> ReadSettings:
        """How to read further tables: as the training table was, and on its clock, but with windows of their own."""
        origin = self.config.table.origin or self.origin["facts"].get("time_origin")
        return self.config.changed({"table.origin": origin, "table.windows": None}).table

    @property
    def curves(self) -> pd.DataFrame:
        """Training and validation loss, by head and step."""
        return self.model.curves

    @property
    def coefficients(self) -> pd.DataFrame | None:
        """Estimates and standard errors, for a parametric learner."""
        return self.model.coefficients

    def predict(self, data: Data) -> pd.DataFrame:
        """A row of probabilities `p_<type>_<mark>` for each row of `data`, in order, with a DataFrame's index.

        An intensity model adds `intensity_<type>` and, where the rows have a `time`, `rate_<type>`.
        A fit with intervals adds `lower_<type>_<mark>` and `upper_<type>_<mark>`.
        """
        rows = with_capped_spread(open_rows(data, self.reading), self.origin["facts"].get("spread_cap"))
        if not set(covariates_of(self.model)) <= set(rows):
            rows = with_history(rows, self.model.history)
        predictions = self.model.predict(rows)
        if self.intervals is not None:
            predictions = predictions.join(self.intervals.predict(rows))
        if isinstance(data, pd.DataFrame) and len(data) == len(predictions):
            return predictions.set_axis(data.index)
        return predictions

    def trained_on(self, events: pd.DataFrame) -> np.ndarray:
        """For each row of an event table's `frame`, whether the model was trained on that event."""
        return self._trained_on().seen(events, self.model.classes.without_marks())

    def save(self, out: runs.Out = runs.NEXT) -> "Fit":
        """Write the fit as a run, by default the next in `runs/`, and return it with `run` set."""
        with new_run("fit", label_of(self.config), out) as draft:
            self.record(draft)
        return replace(self, run=runs.open_run(draft.path))

    def record(self, draft: Draft) -> None:
        self.model.save(draft.folder)
        if self.intervals is not None:
            self.intervals.save(draft.folder / _INTERVALS)
        write_config(self.config, draft.folder, *FIT_SECTIONS, "evaluation", _INTERVALS)
        self._trained_on().save(draft.folder)
        held_out = None
        if self.holdout is not None:
            (draft.folder / _HOLDOUT).mkdir()
            held_out = write_events(self.holdout.context, draft.folder / _HOLDOUT) | {"first": self.holdout.first}
        draft.metrics = self.metrics
        draft.record |= self.origin | {
            "type_covariates": self.config.model.type_covariates,
            "mark_covariates": self.config.model.mark_covariates,
            "truth": truth_record(self.truth),
            "holdout": held_out,
            "fingerprint_columns": self._trained_on().columns,
        }

    def __repr__(self) -> str:
        covariates = {"type_covariates": self.model.type_covariates, "mark_covariates": self.model.mark_covariates}
        return outline(self, self.metrics, covariates)


def label_of(config: Config) -> str:
    model = config.model
    return "fit" + f"-{model.method}" * (model.learner != "hawkes") + f"-{model.learner}" * (model.learner != "network")


def load_fit(run: runs.Run, device: str | None = None) -> Fit:
    """The fit in `run`. It predicts on `device`, whichever device it was trained on."""
    config = config_of(run).changed({"training.device": device or "auto"})
    missing = {*_ORIGIN, "holdout", "fingerprint_columns"} - run.record.keys()
    if missing:
        raise runs.damaged(run.path, f"{runs.RECORD} has no {min(missing)!r}")
    run = replace(run, path=run.path.absolute())  # a notebook may change directory before the lazy reads
    folder = run.verified()
    trained_on = partial(Fingerprints.load, folder / fingerprints.FILE, run.record["fingerprint_columns"])
    origin = {key: run.record[key] for key in _ORIGIN}
    model = load_learned(folder, config)
    holdout, intervals = cache(lambda: _holdout(run)), cache(lambda: _intervals(run, model, config))
    return Fit(model, config, run.metrics, origin, truth_of(run), holdout, cache(trained_on), run, intervals)


def _intervals(run: runs.Run, model: Any, config: Config) -> "Intervals | None":
    if "interval_level" not in run.metrics:
        return None

    from hawkesdl.estimation.intervals.halves import Intervals

    return Intervals.load(lambda name: run.verified(f"{_INTERVALS}/{name}".rstrip("/")), model, config.training.device)


def _holdout(run: runs.Run) -> Holdout | None:
    facts = run.record["holdout"]
    return None if facts is None else Holdout(load_events(run.verified(_HOLDOUT), facts), facts["first"])
