"""A counting-process table, whose rows are times at risk, as events and as the time observed."""

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.clock import DAY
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
                "table.columns.window=NAME. If each row is a subject, add a column 'window' that numbers them."
            )
        rows = _starting_in_turn(rows, place)
    else:
        rows = _with_exclusive_starts(rows, dated)
    # Such as a follow-up that ends on the day of an event.
    if not (idle := (rows["start"] == rows["time"]) & (counts[rows.index] == 0)).all():
        rows = rows[~idle]
    bounds = rows.filter(["window", "start"]).assign(end=rows["time"])
    covariates = rows[[name for name in rows if is_covariate(name) and name != "start"]]
    at_risk = AtRisk.checked(bounds, covariates, place)
    starts, ends = (bounds[name].to_numpy() for name in ("start", "end"))
    return events, at_risk, known_in_hindsight(covariates, counts[rows.index], starts, ends)


def running_counts(rows: pd.DataFrame, counts: np.ndarray) -> list[str]:
    """The covariates that rise by one after each of a subject's events, and at no other time."""
    if not (names := [str(name) for name in rows.select_dtypes("number") if is_covariate(name) and name != "start"]):
        return []
    earlier, later = _successive(rows)
    if counts[earlier].sum() < _LEAST_REPEATS:
        return []
    columns = {name: rows[name].to_numpy(float) for name in names}
    return [name for name, values in columns.items() if (values[later] - values[earlier] == counts[earlier]).all()]


def _successive(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The positions of each two rows of a subject that follow one another."""
    subjects = pd.factorize(rows["window"])[0] if "window" in rows else np.zeros(len(rows), int)
    order = np.lexsort((rows["time"].to_numpy(), subjects))
    continues = np.diff(subjects[order]) == 0
    return order[:-1][continues], order[1:][continues]


def _with_exclusive_starts(rows: pd.DataFrame, dated: bool) -> pd.DataFrame:
    """Rows may name their first day at risk, the day after the last stop. As gaps, those would cut off every past."""
    earlier, later = _successive(rows)
    starts, stops = (rows[name].to_numpy(float) for name in ("start", "time"))
    gaps = starts[later] - stops[earlier]
    if len(gaps) < _LEAST_REPEATS or (step := gaps.min()) not in (1, DAY) or np.median(gaps) > step:
        return rows
    notify("Each row starts one step of time after the last one stopped, so its start is taken to be at risk too.")
    return rows.assign(start=np.where(dated | (starts != 0), starts - step, 0))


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
