"""The columns of a prediction. Importing this does not load torch."""

import numpy as np
import pandas as pd

from hawkesdl.models.interface import IntensityModel, Model

PREFIXES = ("p_", "intensity_", "rate_", "lower_", "upper_")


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
