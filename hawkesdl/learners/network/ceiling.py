"""The most that a linear head's log-intensities may be.

Its rate is a power of the recent counts, and can feed on the events that it brings. A fixed ceiling would only hold
such a burst at the highest rate for ever. So as any count goes far beyond the training range, the ceiling comes down
to the steady rate that would keep that count at the top of the range.
"""

import math
from collections.abc import Sequence
from itertools import cycle

import torch
from torch import Tensor, nn

from hawkesdl.events.history import History
from hawkesdl.learners.training.scaling import NumericScaling, Scaling
from hawkesdl.settings import Settings

COUNT_MARGIN = math.log(6)  # beyond the highest log count of the training data, where the ceiling is down
_STEEPNESS = 15  # per unit of a log count, so that it is out of reach within the training range
_HEADROOM = math.log(10)  # over the highest log-intensity of the training data
_OUT_OF_REACH = 1000.0


class Ceiling(Settings):
    """highest, average: of each log-intensity in the training data.

    offsets, slopes: for each input x, no log-intensity is more than offset - slope * x above its average.
    """

    highest: tuple[float, ...]
    average: tuple[float, ...]
    offsets: tuple[float, ...]
    slopes: tuple[float, ...]

    @classmethod
    def of(cls, highest: Tensor, average: Tensor, scalings: Sequence[Scaling], history: History | None) -> "Ceiling":
        """scalings: that of each input. Those of the counts clip at the margin."""
        seconds = dict(zip(history.count_names, cycle(history.scales))) if history else {}
        offsets, slopes = [_OUT_OF_REACH] * len(scalings), [0.0] * len(scalings)
        for position, scaling in enumerate(scalings):
            if scaling.name in seconds and isinstance(scaling, NumericScaling):
                steady = scaling.knots[-1] - COUNT_MARGIN - math.log(seconds[scaling.name])
                slopes[position] = _STEEPNESS * scaling.scale
                offsets[position] = max(0, steady - average.logsumexp(0).item()) + slopes[position] * scaling.scores[-1]
        return cls(highest=highest.tolist(), average=average.tolist(), offsets=offsets, slopes=slopes)


class CeilingModule(nn.Module):
    top: Tensor
    average: Tensor
    offsets: Tensor
    slopes: Tensor

    def __init__(self, ceiling: Ceiling, like: Tensor) -> None:
        super().__init__()
        self.register_buffer("top", like.new_tensor(ceiling.highest) + _HEADROOM)
        self.register_buffer("average", like.new_tensor(ceiling.average))
        self.register_buffer("offsets", like.new_tensor(ceiling.offsets))
        self.register_buffer("slopes", like.new_tensor(ceiling.slopes))
        self.reads_counts = any(ceiling.slopes)

    def forward(self, inputs: Tensor, outputs: Tensor) -> Tensor:
        """Their last axes run over the inputs and the outputs."""
        outputs = torch.minimum(outputs, self.top)
        if not self.reads_counts:
            return outputs
        return torch.minimum(outputs, self.average - (inputs * self.slopes - self.offsets).amax(-1, keepdim=True))
