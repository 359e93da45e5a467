"""`--states` in a forecast: how things stand at an origin and, only if they are a scenario, how they go on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hawkesdl.config.tree import Config
from hawkesdl.errors import DataError
from hawkesdl.events.between.states import just_earlier
from hawkesdl.events.reader import read_rows
from hawkesdl.events.table import SOURCE, SOURCES
from hawkesdl.models.forward.columns import as_floats
from hawkesdl.models.forward.given import GivenPath
from hawkesdl.models.forward.observation import Observation
from hawkesdl.models.interface import covariates_of
from hawkesdl.notices import notify
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.fits.fitted import Fit
from hawkesdl.workflows.forecasting.dynamics import Dynamics

_STRAGGLING = 5  # mean waits by which a record of states may outlast its events by chance


@dataclass(frozen=True, eq=False)
class GivenStates:
    """rows: in order of time. Without a `window`, they serve every window."""

    rows: pd.DataFrame
    fitted: Fit
    config: Config
    dynamics: Dynamics

    @classmethod
    def of(cls, states: inputs.Table | None, fitted: Fit, config: Config, dynamics: Dynamics) -> "GivenStates | None":
        """None unless they are a table, and the model reads covariates."""
        if states is not None and not dynamics.stepper.reads.covariates:
            notify("The model reads no covariates, so --states is not used.")
            return None
        if states is None or inputs.facts_of(states):
            return None
        wanted, facts = covariates_of(fitted.model), fitted.origin["facts"]
        rows = inputs.as_model_reads(read_rows(states, config.table), states, set(wanted) - {SOURCE}, facts)
        if "time" not in rows:
            raise DataError("The states have no column 'time'. Each row holds from just after its time until the next.")
        if set(wanted).isdisjoint(rows) and not fitted.domain.takes_further_states():
            raise DataError(
                f"The states hold none of the model's covariates, such as {wanted[0]!r}. Check their names."
            )
        fitted.note_out_of_range(rows)
        if delays := fitted.joint.delays:  # they follow from each path, whatever the table says
            rows = rows.assign(**{name: np.nan for name, source in delays.covariate_of.items() if source in rows})
        return cls(rows.sort_values("time", kind="stable"), fitted, config, dynamics)

    def added_to(self, past: Observation) -> Observation:
        """States that begin too late to be joined to the events still say how things stand."""
        if "window" in self.rows and str(past.subject) not in self._by_window:
            return past
        rows, columns = self._of(past), self.dynamics.stepper.reads.covariates
        values = as_floats([column for column in columns if column.name in rows], rows, "The states")
        return past.with_states(self._changes(past), values, np.array([column.name in rows for column in columns]))

    def are_scenario(self, past: Observation, first_origin: float, observed_until: float) -> bool:
        """They are if they hold only the future, or run on where the events stop. Otherwise they are a record."""
        times, settings = self._of(past)["time"].to_numpy(float), self.config.forecast
        if times[0] >= max(settings.at, default=observed_until):
            return True
        if first_origin < observed_until or self.dynamics.events_move_states:
            return False
        return bool(times[-1] - first_origin > min(_STRAGGLING / self.dynamics.rate, max(settings.horizons) / 2))

    def go_on_after(self, past: Observation, time: float) -> bool:
        return bool(self._of(past)["time"].iloc[-1] > time)

    def path(self, past: Observation) -> GivenPath:
        rows, model = self._of(past), self.fitted.model
        of_marks = set(model.mark_covariates).difference(model.type_covariates, rows)
        rows = rows.assign(**dict.fromkeys(of_marks, np.nan))
        return GivenPath(self._changes(past), as_floats(self.dynamics.stepper.reads.covariates, rows, "The states"))

    @cached_property
    def _by_window(self) -> dict[str, np.ndarray]:
        return {str(label): rows for label, rows in self.rows.groupby("window").indices.items()}

    def _of(self, past: Observation) -> pd.DataFrame:
        if "window" in self.rows and str(past.subject) not in self._by_window:
            raise DataError(
                f"The states have no row for the window {past.subject!r}. Add some, or drop their `window`."
            )
        rows = self.rows.iloc[self._by_window[str(past.subject)]] if "window" in self.rows else self.rows
        for place, column in enumerate(self.dynamics.stepper.reads.covariates):
            if column.name == SOURCE and SOURCE not in rows and SOURCES in self.fitted.origin["facts"]:
                code = int(np.nan_to_num(past.events.covariates[-1:, place], nan=-1).max(initial=-1))
                rows = rows.assign(**{SOURCE: column.levels[code] if 0 <= code < len(column.levels) else "unnamed"})
        return rows

    def _changes(self, past: Observation) -> np.ndarray:
        """Like those of a table of counts, a scenario's covariates hold for their own period."""
        times, table = self._of(past)["time"].to_numpy(float), self.config.table
        at_stamp = table.states_at_stamp or ("before" if table.has_counts else "after")
        return just_earlier(times, past.tick) if at_stamp == "before" else times
