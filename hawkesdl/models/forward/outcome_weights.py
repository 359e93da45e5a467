"""The weight of an event from its outcome, as `history.weights` defines it, for one event at a time."""

import math

from hawkesdl.compiled import part
from hawkesdl.events.settings import Weighting
from hawkesdl.models.forward.columns import Column

WEIGHTINGS = {"exp": 1, "log": 2}  # any other is the value itself
_RANGES = {"exp": (-1e300, math.log(1e25)), "log": (0, 1e300)}


def weighing_column(outcome: str, weighting: Weighting) -> Column:
    return Column(outcome, (), *_RANGES.get(weighting, (0, 1e25)))


@part
def weight_of(value: float, weighting: int) -> float:
    return math.exp(value) if weighting == 1 else math.log1p(value) if weighting == 2 else value
