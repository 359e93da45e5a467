"""What a recurrent model reads of each earlier event, and the inputs that its encoders get."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from hawkesdl.events.classes import Classes
from hawkesdl.events.covariate_choice import Names, choose_outcomes
from hawkesdl.events.table import EventTable
from hawkesdl.learners.recurrent.arrays import Array
from hawkesdl.learners.recurrent.kernels import Kernels
from hawkesdl.learners.recurrent.recipe import RECIPE
from hawkesdl.learners.training.scaling import NumericScaling, Scaling, learn_scaling
from hawkesdl.models.baseline.factors import Baseline

_LEAST_SPREAD = 0.2  # so that an input that hardly varied in training cannot become huge later
_LEAST_SPREAD_OF_TOTALS = 0.01  # under inhibition, a slow count of all events matters though it hardly varies


class StepRows(NamedTuple):
    """Some steps of an `EventSequence`, which describes the fields.

    `waits` run from the previous step, and `elapsed` from the first event of the window.
    """

    times: np.ndarray
    waits: np.ndarray
    elapsed: np.ndarray
    depths: np.ndarray
    sizes: np.ndarray
    values: np.ndarray
    jumps: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True, eq=False)
class EventFeatures:
    """How an event is read once it has come. It adds to the decayed count of a source, and is input to the encoders.

    sources: the source of each of the `classes`. Rare classes share the last one.
    scalings: the scalings of the event's outcomes and covariates.
    weight_inputs: the positions of the scaled values z that are sources too, to which an event adds exp(z).
    warm_up: the number of events after which the encoders no longer see how old the window is.
    centres, spreads: what standardises the encoders' inputs.
    """

    classes: Classes
    sources: Array
    scalings: list[Scaling]
    weight_inputs: Annotated[list[int], Field(alias="weighing")]
    warm_up: Annotated[int, Field(alias="settled")]
    kernels: Kernels
    baseline: Baseline
    centres: Array = field(default_factory=lambda: np.zeros(1))
    spreads: Array = field(default_factory=lambda: np.ones(1))

    @property
    def class_sources(self) -> int:
        """The number of sources that count classes. They come before those of the `weight_inputs`."""
        return int(self.sources.max()) + 1

    @property
    def counts(self) -> int:
        """The number of inputs that are counts: one for each source and one for all, at every other scale."""
        return (self.class_sources + len(self.weight_inputs) + 1) * len(self.kernels.scales[::-2])

    def values(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the scaled outcomes and covariates, as (events, values). An absent column counts as missing."""
        columns = frame.reindex(columns=[scaling.name for scaling in self.scalings])
        encoded = [scaling.encode(columns[scaling.name]) for scaling in self.scalings]
        return np.concatenate([np.empty((0, len(frame)), np.float32), *encoded]).T

    def inputs(self, steps: StepRows) -> np.ndarray:
        """Return what the encoders read at these steps, as (steps, inputs)."""
        kernels, depths, sizes = self.kernels, steps.depths, steps.sizes.clip(1)
        counts, relative_scales = steps.counts[:, :, ::-2], kernels.scales[::-2] / kernels.mean_wait
        elapsed = steps.elapsed / kernels.mean_wait
        # What events before the window would add. Without it, a slow count tells little but the window's age.
        unseen = relative_scales * np.exp(-np.minimum(elapsed[:, None] / relative_scales, 30))
        columns = [
            kernels.describe(steps.waits) * (depths > 1)[:, None],
            steps.jumps[:, : self.class_sources] / sizes[:, None],
            steps.values,
            depths == 0,
            depths == 1,
            np.log(sizes),
            np.log1p(np.minimum(depths, self.warm_up)),
            np.log1p(np.minimum(elapsed, self.warm_up)),
            np.log(self.baseline.at(steps.times).clip(1e-3)) * (depths > 0),
            np.log1p(counts).reshape(len(depths), -1),
            np.log1p(counts[:, : self.class_sources].sum(1) + unseen),
        ]
        return ((np.column_stack(columns) - self.centres) / self.spreads).astype(np.float32)

    def standardised(self, sample: StepRows) -> "EventFeatures":
        """Return a copy whose centres and spreads give the inputs at the `sample` about unit size."""
        inputs = self.inputs(sample).astype(float)
        least = np.full(inputs.shape[1], _LEAST_SPREAD)
        least[-len(self.kernels.scales[::-2]) :] = _LEAST_SPREAD_OF_TOTALS
        return replace(self, centres=inputs.mean(0), spreads=inputs.std(0).clip(least))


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
