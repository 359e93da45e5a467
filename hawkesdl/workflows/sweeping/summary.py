"""What a sweep's rows say, however many there are so far: the means by cell, and the slopes."""

import pandas as pd

from hawkesdl.scores.replicates import cell_means, slopes
from hawkesdl.workflows.sweeping.cells import HORIZON, Grid, cell_table
from hawkesdl.workflows.sweeping.ledger import FAILURES, RESULTS, Ledger

SUMMARY, SLOPES = "summary", "slopes"

ERRORS = ("l2_error", "linf_error", "expected_risk")
SCORES = ("log_likelihood_per_event", "log_loss", "type_log_loss")
RISK_OF_TIME = "expected_likelihood_risk"
NEXT_EVENT = ("next_type_accuracy", "next_time_rmse", "next_time_mae")

_AVERAGED = (
    *ERRORS,
    "risk",
    RISK_OF_TIME,
    "intensity_error",
    *SCORES,
    *NEXT_EVENT,
    "place_log_likelihood_per_event",
    "accuracy",
    "parameters",
    "steps",
    "seconds",
)


def sweep_tables(ledger: Ledger, grid: Grid) -> dict[str, pd.DataFrame]:
    results, cells = ledger.table(RESULTS), cell_table(grid)
    averaged = [name for name in _AVERAGED if name in results]
    averaged += [name for name in results if name.startswith("amount_log_likelihood_per_event.")]
    tables = {RESULTS: results, FAILURES: ledger.table(FAILURES), SUMMARY: cell_means(cells, results, averaged)}
    if len(grid.get(HORIZON, ())) > 1:
        others = [key for key, values in grid.items() if key != HORIZON and len(values) > 1]
        errors = [name for name in (*ERRORS, "risk", RISK_OF_TIME) if name in results]
        tables[SLOPES] = slopes(results, HORIZON, others, errors)
    return tables
