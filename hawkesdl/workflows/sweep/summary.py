"""The tables of a sweep, and which of their metrics lead."""

from dataclasses import dataclass, field

import pandas as pd

from hawkesdl.workflows.results import Result
from hawkesdl.workflows.sweep.cells import Grid
from hawkesdl.workflows.sweep.ledger import FAILURES, RESULTS

SUMMARY, SLOPES = "summary", "slopes"

ERRORS = ("l2_error", "linf_error", "expected_risk")
SCORES = ("log_likelihood_per_event", "log_loss", "type_log_loss")
RISK_OF_TIME = "expected_likelihood_risk"


@dataclass(frozen=True, eq=False, repr=False)
class SweepTables(Result):
    grid: Grid = field(default_factory=dict)

    @property
    def results(self) -> pd.DataFrame:
        """One row per fit."""
        return self.tables[RESULTS]

    @property
    def summary(self) -> pd.DataFrame:
        """One row per cell: its `replicates` so far, and each metric's mean and standard error."""
        return self.tables[SUMMARY]

    @property
    def slopes(self) -> pd.DataFrame | None:
        """Of each error against the horizon on log scales, where the grid varies it."""
        return self.tables.get(SLOPES)

    @property
    def failures(self) -> pd.DataFrame:
        return self.tables[FAILURES]

    @property
    def headline(self) -> list[str]:
        """The metrics that are drawn: errors where the truth is known, else the first score that every cell has."""
        fitted = self.summary[self.summary["replicates"] > 0]
        known = [name for name in ERRORS if name in fitted and fitted[name].gt(0).any()]  # one class has no errors
        if RISK_OF_TIME in fitted and fitted[RISK_OF_TIME].notna().all():
            known.insert(0, RISK_OF_TIME)
        losses = [name for name in SCORES if name in fitted and fitted[name].notna().all()]
        return known or losses[:1]
