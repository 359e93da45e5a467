"""A counting-process table, whose rows are times at risk, as events and as the time observed."""

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.observed.at_risk import AtRisk
from hawkesdl.events.observed.hindsight import known_in_hindsight
from hawkesdl.events.table import is_covariate
from hawkesdl.notices import notify

RUNNING_COUNTS = "running_counts"  # the fact that names them

_LEAST_REPEATS = 8  # rows that follow an event of their subject. With fewer, chance gives the pattern


def split_counting_process(
    rows: pd.DataFrame, counts: np.ndarray | None, dated: bool, place: str
) -> tuple[pd.DataFrame, AtRisk, dict[str, str]]:
    """The events, the times at risk, and what any covariate tells of how they ended. counts: each row's events."""
    if counts is None:
        raise DataError(
            f"{place} does not say which rows end in an event. Name that column with --set table.columns.status=NAME."
        )
    events = rows[[name for name in rows if not is_covariate(name)]][counts > 0].reset_index(drop=True)
    if "start" not in rows:
        if dated or "window" not in rows:
            raise DataError(
                f"{place} does not say when each row's time at risk starts. Name that column with --set "
                "table.columns.start=NAME. If each subject starts at time 0, name the column of subjects with "
                "table.columns.window=NAME."
            )
        rows = _starting_in_turn(rows, place)
    bounds = rows.filter(["window", "start"]).assign(end=rows["time"])
    covariates = rows[[name for name in rows if is_covariate(name) and name != "start"]]
    at_risk = AtRisk.checked(bounds, covariates, place)
    starts, ends = (bounds[name].to_numpy() for name in ("start", "end"))
    return events, at_risk, known_in_hindsight(covariates, counts[rows.index], starts, ends)


def running_counts(rows: pd.DataFrame, counts: np.ndarray) -> list[str]:
    """The covariates that rise by one after each of a subject's events, and at no other time."""
    if not (names := [str(name) for name in rows.select_dtypes("number") if is_covariate(name) and name != "start"]):
        return []
    subjects = pd.factorize(rows["window"])[0] if "window" in rows else np.zeros(len(rows), int)
    order = np.lexsort((rows["time"].to_numpy(), subjects))
    continues = np.diff(subjects[order]) == 0
    earlier, later = order[:-1][continues], order[1:][continues]
    if counts[earlier].sum() < _LEAST_REPEATS:
        return []
    columns = {name: rows[name].to_numpy(float) for name in names}
    return [name for name, values in columns.items() if (values[later] - values[earlier] == counts[earlier]).all()]


def _starting_in_turn(rows: pd.DataFrame, place: str) -> pd.DataFrame:
    """Each starts where its subject's last one stopped. An event and the end of follow-up may share a time."""
    in_order = rows.sort_values("time", kind="stable").drop_duplicates(["window", "time"])
    starts = in_order.groupby("window")["time"].shift()
    if (later := starts.notna()).any():
        for name, values in in_order[later].select_dtypes("number").items():
            if is_covariate(str(name)) and _follows(values, starts[later]):
                raise DataError(
                    f"{place}: {name!r} looks like the start of each row's time at risk. If it is, use --set "
                    f"table.columns.start={name}. If not, add a column 'start'."
                )
    notify("The rows have no start, so each subject is taken to be at risk from time 0 until its last row.")
    return in_order.assign(start=starts.fillna(0)).sort_index()


def _follows(values: pd.Series, stops: pd.Series) -> bool:
    """Whether most values are the stops of the rows before, in whichever unit."""
    ratios = values / stops
    return bool(ratios.median() > 0 and stops.nunique() > 2 and np.isclose(ratios, ratios.median()).mean() > 0.5)
