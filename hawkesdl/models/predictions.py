"""The columns of a prediction. Importing this does not load torch."""

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.ordering import feed_order, window_codes
from hawkesdl.events.settings import OUTCOME_PREFIX
from hawkesdl.events.table import EventTable, Observed
from hawkesdl.models.interface import IntensityModel, Model
from hawkesdl.models.outcomes import OutcomeHead
from hawkesdl.models.waits import QUANTILES, knows_waits, next_event
from hawkesdl.notices import notify

PREFIXES = ("p_", "intensity_", "rate_", "lower_", "upper_", "wait_", OUTCOME_PREFIX)


def predictions(model: Model, rows: pd.DataFrame) -> pd.DataFrame:
    """`p_<class>`. An intensity model adds `intensity_<type>` and, where rows have a `time`, `rate_<type>`."""
    names = [f"p_{name}" for name in model.classes.names]
    table = pd.DataFrame(np.exp(model.log_probabilities(rows)), columns=names, copy=False)
    if not isinstance(model, IntensityModel):
        return table
    values = {"intensity": np.exp(model.log_intensities(rows))}
    if "time" in rows:
        values["rate"] = values["intensity"] * model.baseline(rows["time"].to_numpy(float))[:, None]
    parts = [
        pd.DataFrame(array, columns=[f"{kind}_{label}" for label in model.classes.types])
        for kind, array in values.items()
    ]
    return pd.concat([table, *parts], axis=1)


def outcome_predictions(head: OutcomeHead, rows: pd.DataFrame) -> pd.DataFrame:
    """The head's outputs, given as much of each row's class as the rows have."""
    from hawkesdl.models.forward.replay import replayed  # numba is slow to load

    for column in head.reads.outcomes:
        if head.has_past and not column.late and column.name not in rows:
            notify(f"The rows have no {column.name!r}, so its earlier values count as missing.")
    return pd.DataFrame(replayed(head, rows, None, head.summarise), columns=list(head.outputs), copy=False)


def wait_predictions(model: Model, rows: pd.DataFrame, tick: float) -> pd.DataFrame:
    """`wait_mean` and `wait_<quantile>`: of the time from each row's event to the next. Rows may be in any order."""
    if not isinstance(model, IntensityModel):
        raise ConfigError("A ratio model does not know when events come. For waits, fit with --method likelihood.")
    if not knows_waits(model):
        raise ConfigError("This model's waits depend on how its covariates will move. `hawkesdl forecast` gives them.")
    if len(model.classes.types) == 1 and "type" not in rows:
        rows = rows.assign(type=model.classes.types[0])
    if absent := [name for name in ("time", "type") if name not in rows]:
        raise DataError(f"A wait follows an event, but the rows have no {absent[0]!r}. Add that column.")
    codes, labels = window_codes(rows)
    order = feed_order(rows["time"].to_numpy(float), codes, len(labels))[0]
    order = np.arange(len(rows)) if order is None else order
    events = EventTable(rows.take(order), pd.DataFrame({"window": labels}), observed=Observed(tick=tick))
    law = next_event(model, events, np.argsort(order))
    names = [f"wait_{name}" for name in ("mean", *QUANTILES)]
    return pd.DataFrame(np.column_stack([law.mean_wait, law.quantiles]), columns=names)
