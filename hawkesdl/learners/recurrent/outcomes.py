"""Which outcomes of earlier events a recurrent fit reads. Importing this does not load torch."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from hawkesdl.events.covariate_choice import Names, choose_outcomes
from hawkesdl.events.table import EventTable
from hawkesdl.learners.recurrent.recipe import RECIPE
from hawkesdl.learners.training.scaling import NumericScaling, learn_scaling


def outcomes_to_read(training: EventTable, asked: Sequence[str] | None, weighing: Collection[str]) -> Names:
    """Return those `asked` for, or else the `weighing` ones and the sizes that tell something of each event."""
    names = choose_outcomes(training, asked, weighing)
    if asked is not None:
        return names
    return tuple(name for name in names if name in weighing or _is_informative(training.frame[name]))


def _is_informative(column: pd.Series) -> bool:
    """A constant tells nothing, and a level, such as a price, only tells the date."""
    scaling = learn_scaling(column)
    if not isinstance(scaling, NumericScaling) or scaling.constant:
        return bool(scaling.inputs)
    values = scaling.encode(column)[0]
    return bool(np.mean(np.diff(values) ** 2) >= 2 * (1 - RECIPE.level) * values.var())
