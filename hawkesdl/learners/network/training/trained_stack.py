"""What an optimiser returns."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from hawkesdl.errors import TrainingError
from hawkesdl.learners.network.stack import Stack


@dataclass(frozen=True)
class TrainedStack:
    """curve: (step, training loss, validation loss or NaN), in nats an event.

    scores: each member's loss in nats, as an optimiser that needs no validation judges it.
    determined: the most weights of a member that the data, and not the prior, determine.
    covariance: of the weights of a linear fit.
    """

    stack: Stack
    steps: int
    stopped: str
    curve: list[tuple[int, float, float]]
    scores: Sequence[float] = ()
    determined: float = 0
    covariance: Tensor | None = None


def check_finite(losses: Tensor, step: int, stack: Stack) -> None:
    if not losses.isfinite().all():
        if stack.weights.isfinite().all():
            cause = f"the outputs overflowed, with weights up to {stack.weights.abs().max():.3g}"
        else:
            cause = "a gradient overflowed and spoilt the weights"
        raise TrainingError(
            f"The loss turned {losses[~losses.isfinite()][0].item()} at step {step}: {cause}. "
            "Look for extreme covariates, or try a shallower network."
        )
